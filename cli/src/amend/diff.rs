//! What an amendment changes, for a person to read.

use std::time::Duration;

use interlock_core::{
    control::Control,
    json,
    proposal::plain,
    record::{Amendment, Subject},
    roster::Roster,
};
use similar::TextDiff;

use crate::{
    error::{Error, Result},
    terminal::visible,
};

/// After this the diff is still complete, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_secs(2);

/// A unified diff against the document in force, in which nothing can hide.
pub fn diff(control: &Control, Amendment { subject, version, document, .. }: &Amendment) -> Result<String> {
    let in_force = control.enacted(*subject);
    let (old, new) = (lines(*subject, &in_force.document)?, lines(*subject, document)?);
    let names = [in_force.version, *version].map(|version| format!("{subject} version {version}"));
    Ok(unified(&old, &new, names))
}

pub fn unified(old: &str, new: &str, names: [String; 2]) -> String {
    let changes = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
    let text = changes.unified_diff().header(&names[0], &names[1]).to_string();
    // A lone carriage return ends a line for YAML, and for the diff.
    text.split_inclusive(['\n', '\r']).map(|line| format!("{}\n", visible(line.trim_end_matches('\n')))).collect()
}

pub fn readable(subject: Subject, document: &str) -> Result<String> {
    match subject {
        Subject::Constitution => Ok(plain(document)),
        Subject::Roster => {
            let roster = Roster::parse(document).map_err(Error::Amend)?;
            Ok(serde_json::to_string_pretty(&roster).map_err(std::io::Error::from)? + "\n")
        }
    }
}

/// A roster gets a line for each party, so that no change shows without its name.
fn lines(subject: Subject, document: &str) -> Result<String> {
    if subject == Subject::Constitution {
        return Ok(plain(document));
    }
    let Roster { people, agents, hosts, daemons, revoked, tokens, predecessor } =
        Roster::parse(document).map_err(Error::Amend)?;
    let lines = (people.iter().map(|(name, person)| format!("person {name} {}\n", json(person))))
        .chain(agents.iter().map(|(name, agent)| format!("agent {name} {}\n", json(agent))))
        .chain(hosts.iter().map(|name| format!("host {name}\n")))
        .chain(tokens.iter().map(|(digest, token)| format!("token {digest} {}\n", json(token))))
        .chain(daemons.iter().map(|(role, keys)| format!("daemon {role} {}\n", json(keys))))
        .chain(revoked.iter().map(|serial| format!("revoked {}\n", json(serial))))
        .chain(predecessor.iter().map(|old| format!("predecessor {}\n", json(old))));
    Ok(lines.collect())
}
