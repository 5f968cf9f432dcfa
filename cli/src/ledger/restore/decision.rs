//! The admins' decision to go on from an older backup, and `interlock ledger sign-restore`.
//!
//! It is a file that goes from admin to admin, since no daemon runs. Its signatures are those of the new log's first
//! records, so they count in no other log.

use std::{
    collections::BTreeMap,
    io::Write as _,
    path::{Path, PathBuf},
};

use interlock_core::{
    ActionId, Name,
    control::origin_of,
    halt::{Halt, HaltId, Reach},
    json,
    key::{Purpose, Signature},
    limits::MESSAGE_BYTES,
    record::{Amendment, Subject},
    roster::{Duty, Role, Roster},
    succession::Predecessor,
};
use interlock_runtime::{fresh, home::SIGNING_KEY};
use serde::{Deserialize, Serialize};

use super::{Backup, site::Site};
use crate::{
    Global,
    error::{Error, Result},
    input::{self, BOM},
    ledger::backup::parent,
    signer::{self, Consent},
    terminal::{self, visible},
};

const LOST: &str = "\
Whatever was recorded after the backup is lost:
  revocations and amendments   a person, agent, token or certificate revoked since is valid again, and a later rule is gone
  effects                      calls that ran since are on no record, and would run again if asked for again
  spending and keys            budgets and idempotency keys are as in the backup, with what was held counted as spent
  halts and pins               only the halts below stand, and a server first seen since is pinned afresh
  erasures                     payloads erased since are back, in the old log
Requests, approvals and grants of the old log are void.";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub roster: Roster,
    pub constitution: String,
    halts: BTreeMap<HaltId, Reach>,
    /// The backup's actions that had not ended. The new log does not know them.
    unsettled: Vec<ActionId>,
    signatures: BTreeMap<Name, Signed>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Signed {
    roster: Signature,
    constitution: Signature,
    halts: Vec<Halt>,
}

#[derive(clap::Args)]
pub struct Options {
    /// What `ledger restore --decision` drafted
    decision: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

pub fn sign(global: &Global, Options { decision: path, consent }: Options) -> Result<()> {
    let home = global.home();
    let config = home.config()?;
    let (name, mut decision) =
        (global.identity.clone().unwrap_or(config.admin), Decision::read(&path, &config.origin)?);
    let admin = decision.roster.person(&name, Duty::Admin).map(|admin| admin.key);
    let admin = admin.ok_or_else(|| Error::file(&path, format_args!("`{name}` is no admin in the backup's roster")))?;
    decision.show()?;
    consent.ask(&format!("Sign as {name} to go on without what was lost?"))?;

    let (key, origin) = (signer::read(&home.identity_dir(&name).join(SIGNING_KEY))?, decision.origin());
    if key.public() != admin {
        return Err(Error::file(&path, format_args!("the backup's roster has another key for `{name}`")));
    }
    let [roster, constitution] =
        decision.amendments().map(|first| key.sign(Purpose::Amendment, &first.statement(&origin)));
    let halts = decision.halts.iter().map(|(&id, reach)| Halt::signed(&origin, id, reach.clone(), name.clone(), &key));
    decision.signatures.insert(name.clone(), Signed { roster, constitution, halts: halts.collect() });
    let text = decision.text()?;
    let save = || {
        let mut file = tempfile::NamedTempFile::new_in(parent(&path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(path.metadata()?.permissions())?;
        file.as_file().sync_all()?;
        Ok(file.persist(&path).map(drop)?)
    };
    save().map_err(|cause: std::io::Error| Error::file(&path, cause))?;
    decision.report(global)
}

/// How a backup of `size` entries falls short of a log that was `seen` to have so many.
pub fn shortfall(size: u64, seen: u64) -> String {
    match seen {
        0 => format!("the backup has {size} entries, and nothing shows how many the ledger had"),
        _ if seen > size => format!("the backup is older than the ledger: it has {size} of at least {seen} entries"),
        _ => format!("the backup has {size} entries, which may not be those that the ledger had"),
    }
}

impl Decision {
    /// A daemon keeps the key that it has now, which may be later than the backup.
    pub(super) fn draft(site: &Site, Backup { archive, kept, control }: &Backup, seen: u64) -> Result<Self> {
        let (mut roster, halt) = (control.roster().clone(), fresh::id());
        for &role in Role::ALL {
            roster.daemons.insert(role, [site.key(role, control.roster())?.public()].into());
        }
        roster.check().and_then(|()| control.check_revives_no_key(&roster)).map_err(Error::Amend)?;
        roster.predecessor =
            Some(Predecessor { origin: kept.origin.clone(), size: kept.size, root: kept.root, seen, halt });
        let latched = site.latched()?.into_iter().filter(|halt| !control.halts().is_lifted(halt.id));
        let standing = control.halts().active().map(|(halt, _)| halt.clone()).chain(latched);
        Ok(Self {
            roster,
            constitution: control.enacted(Subject::Constitution).document.clone(),
            halts: standing.map(|halt| (halt.id, halt.reach)).chain([(halt, Reach::Everything)]).collect(),
            unsettled: archive.unsettled()?,
            signatures: BTreeMap::new(),
        })
    }

    /// Demands a decision to leave the log `origin`.
    pub fn read(path: &Path, origin: &str) -> Result<Self> {
        let decision: Self = serde_json::from_str(input::read(path, MESSAGE_BYTES)?.trim_start_matches(BOM))
            .map_err(|cause| Error::file(path, format_args!("this is not a decision to restore: {cause}")))?;
        let old = decision.roster.predecessor.as_ref().filter(|old| old.origin == origin);
        let old = old.ok_or_else(|| Error::file(path, format_args!("it is not a decision about {origin}")))?;
        let is_halted = decision.halts.get(&old.halt) == Some(&Reach::Everything);
        is_halted.then_some(decision).ok_or_else(|| Error::file(path, "it does not start the new log halted"))
    }

    pub fn text(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self).map_err(std::io::Error::from)? + "\n")
    }

    pub fn origin(&self) -> String {
        origin_of(&json(&self.roster))
    }

    /// Whether it told the admins of all that a draft made `now` would.
    pub fn covers(&self, now: &Self) -> bool {
        let (Some(then), Some(old)) = (&self.roster.predecessor, &now.roster.predecessor) else { return false };
        // A restore that was cut short has left the new log's own first entries in place.
        let first_entries = 2 * (self.halts.len() as u64 + super::genesis::OTHER_RECORDS);
        (old.seen <= then.seen || old.seen == first_entries)
            && now.halts.iter().all(|(id, reach)| *id == old.halt || self.halts.get(id) == Some(reach))
            && (&self.roster.daemons, &self.unsettled) == (&now.roster.daemons, &now.unsettled)
    }

    /// How many more admins must sign.
    pub fn needed(&self) -> usize {
        self.roster.quorum().saturating_sub(self.valid().count())
    }

    /// The new log's first roster and constitution, and its halts, as the admins have signed them.
    pub fn signed(&self) -> ([Amendment; 2], Vec<Halt>) {
        let [mut roster, mut constitution] = self.amendments();
        for (name, signed) in self.valid() {
            roster.signatures.insert(name.clone(), signed.roster);
            constitution.signatures.insert(name.clone(), signed.constitution);
        }
        ([roster, constitution], self.valid().next().map(|(_, signed)| signed.halts.clone()).unwrap_or_default())
    }

    pub fn show(&self) -> Result<()> {
        let Some(Predecessor { origin, size, root, seen, .. }) = &self.roster.predecessor else { return Ok(()) };
        let roster = serde_json::to_string_pretty(&self.roster).map_err(std::io::Error::from)?;
        let halts: String = self.halts.iter().map(|(id, reach)| format!("  {id}  {reach}\n")).collect();
        let unsettled: String = self.unsettled.iter().map(|action| format!("  {action}\n")).collect();
        let text = format!(
            "The new log's roster:\n{roster}\n\nIts constitution:\n{}\n\n\
             {origin} ends at size {size} and root {root}: {}.\n{} follows it.\n\n{LOST}\n\n\
             It starts with these halts:\n{halts}\n\
             {} actions had not ended. They are not carried over, so find out what became of each before you resume:\n{unsettled}",
            self.constitution.trim_end(),
            shortfall(*size, *seen),
            self.origin(),
            self.unsettled.len(),
        );
        text.lines().for_each(|line| terminal::note(visible(line)));
        Ok(())
    }

    pub fn report(&self, global: &Global) -> Result<()> {
        Ok(match (global.json, self.needed()) {
            (true, needed) => terminal::print_json(&serde_json::json!({ "origin": self.origin(), "needed": needed })),
            (_, 0) => terminal::print("The decision is signed. Run `interlock ledger restore` with it."),
            (_, needed) => terminal::print(format_args!(
                "Nothing has changed yet. {needed} more of the admins must run `interlock ledger sign-restore` on the decision."
            )),
        }?)
    }

    fn amendments(&self) -> [Amendment; 2] {
        [(Subject::Roster, json(&self.roster)), (Subject::Constitution, self.constitution.clone())]
            .map(|(subject, document)| Amendment::first(subject, document))
    }

    /// The admins who have signed all of it, as it is now.
    fn valid(&self) -> impl Iterator<Item = (&Name, &Signed)> {
        let origin = self.origin();
        let [roster, constitution] = self.amendments().map(|first| first.statement(&origin));
        self.signatures.iter().filter(move |(name, signed)| {
            let Some(admin) = self.roster.person(name, Duty::Admin) else { return false };
            admin.key.signed(Purpose::Amendment, &roster, &signed.roster)
                && admin.key.signed(Purpose::Amendment, &constitution, &signed.constitution)
                && signed.halts.iter().map(|halt| (&halt.id, &halt.reach)).eq(&self.halts)
                && signed.halts.iter().all(|halt| halt.check_signed(&origin, &self.roster).is_ok())
        })
    }
}
