//! `interlock roster show`.

use std::fmt::Display;

use interlock_core::{control::Control, json, record::Subject};

use crate::{
    Global,
    error::Result,
    terminal::{self, visible},
};

pub fn run(global: &Global, control: &Control) -> Result<()> {
    let (roster, version) = (control.roster(), control.enacted(Subject::Roster).version);
    if global.json {
        let shown = serde_json::json!({ "version": version, "quorum": roster.quorum(), "roster": roster });
        return Ok(terminal::print_json(&shown)?);
    }
    terminal::print(format_args!("Roster version {version}. Admins who must sign an amendment: {}.", roster.quorum()))?;
    let row = |kind: &str, name: &str, facts: &[String]| {
        terminal::print(visible(format!("{kind:<8} {name:<16}{}", facts.concat()).trim_end()))
    };
    for (name, person) in &roster.people {
        let (roles, groups) = (fact("roles", &person.roles), fact("groups", &person.groups));
        row("person", name, &[roles, groups, fact("tenants", &person.tenants), fact("key", [person.key])])?;
    }
    for (name, agent) in &roster.agents {
        let attributes = agent.attributes.iter().map(|(name, value)| format!("{name}={}", json(value)));
        let (tenant, owner) = (fact("tenant", [&agent.tenant]), fact("owner", &agent.owner));
        let (groups, key) = (fact("groups", &agent.groups), fact("key", agent.key));
        row("agent", name, &[tenant, owner, fact("attributes", attributes), groups, key])?;
    }
    roster.hosts.iter().try_for_each(|name| row("host", name, &[]))?;
    roster.tokens.iter().try_for_each(|token| row("token", &super::token::line(token), &[]))?;
    roster.daemon_keys().try_for_each(|(role, key)| row("daemon", role.as_str(), &[fact("key", [key])]))?;
    Ok(roster.revoked.iter().try_for_each(|serial| row("revoked", serial, &[]))?)
}

/// Nothing, if there are no values.
fn fact(label: &str, values: impl IntoIterator<Item = impl Display>) -> String {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if values.is_empty() { String::new() } else { format!("  {label} {}", values.join(",")) }
}
