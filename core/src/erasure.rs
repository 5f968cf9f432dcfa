//! The authority to erase payloads: an admin's signature, or the schedule in the constitution that the admins signed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    ActionId, Digest, Millis, Name, Rejection,
    control::Control,
    key::{Purpose, Signature, SigningKey},
    limits::ERASURE_ACTIONS,
    record::Subject,
    roster::{Duty, Roster},
};

/// The constitution's key for the schedule.
pub const SCHEDULE_KEY: &str = "erase_after";

/// The payloads of the actions that `selects` names are erased, if they began before this record and are not open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Erasure {
    pub selects: Selection,
    pub by: Authority,
}

/// An action is selected if it meets each part that is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub actions: BTreeSet<ActionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Name>,
    /// Compared with the Ledger's time of the action's first entry. The time in its id is only the Observer's word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Authority {
    /// `number` counts the signed erasures before this one, so a signature is good once.
    Admin { name: Name, number: u64, signature: Signature },
    /// The digest of the constitution whose schedule it follows.
    Constitution(Digest),
}

impl Erasure {
    pub fn signed(selects: Selection, name: Name, control: &Control, key: &SigningKey) -> Self {
        let number = control.erasures();
        let signature = key.sign(Purpose::Erasure, &selects.statement(control.origin(), number));
        Self { selects, by: Authority::Admin { name, number, signature } }
    }

    /// What a schedule that keeps payloads for `keep_ms` erases at `now`.
    pub fn scheduled(keep_ms: u64, control: &Control, now: Millis) -> Self {
        let selects = Selection { before: Some(now.saturating_sub(keep_ms)), ..Selection::default() };
        Self { selects, by: Authority::Constitution(control.basis().constitution) }
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.by, Authority::Admin { .. })
    }

    /// `now` is the time of its entry. Only a scheduled erasure depends on it.
    pub fn check(&self, control: &Control, now: Millis) -> Result<(), Rejection> {
        self.selects.check()?;
        let holds = match &self.by {
            Authority::Admin { number, .. } if *number != control.erasures() => {
                return Err(Rejection::malformed("another erasure has been signed since; sign this one again"));
            }
            Authority::Admin { name, number, signature } => {
                let (statement, roster) = (self.selects.statement(control.origin(), *number), control.roster());
                let key = roster.voting_key(name).filter(|_| self.selects.is_open_to(name, roster));
                key.is_some_and(|key| key.signed(Purpose::Erasure, &statement, signature))
            }
            Authority::Constitution(digest) => {
                let in_force = control.enacted(Subject::Constitution);
                let is_due = |(before, keep_ms): (Millis, u64)| before.saturating_add(keep_ms) <= now;
                *digest == in_force.digest && self.selects.before.zip(schedule(&in_force.document)).is_some_and(is_due)
            }
        };
        holds.then_some(()).ok_or(Rejection::NotEntitled)
    }
}

impl Selection {
    pub fn check(&self) -> Result<(), Rejection> {
        if *self == Self::default() {
            Err(Rejection::malformed("an erasure names actions, a tenant or a time"))
        } else if self.actions.len() > ERASURE_ACTIONS {
            Err(Rejection::malformed(format_args!("an erasure names at most {ERASURE_ACTIONS} actions; split it")))
        } else {
            Ok(())
        }
    }

    /// `began` is the time of the action's first entry.
    pub fn holds(&self, action: ActionId, tenant: &Name, began: Millis) -> bool {
        (self.actions.is_empty() || self.actions.contains(&action))
            && self.tenant.as_ref().is_none_or(|selected| selected == tenant)
            && self.before.is_none_or(|before| began < before)
    }

    /// Whether the person may sign for this. An admin who is limited to some tenants must name one of them.
    pub fn is_open_to(&self, name: &str, roster: &Roster) -> bool {
        let admin = roster.person(name, Duty::Admin);
        admin.is_some_and(|admin| admin.reaches(self.tenant.as_deref().unwrap_or_default()))
    }

    fn statement(&self, origin: &str, number: u64) -> Vec<u8> {
        let actions = self.actions.iter().map(ActionId::to_string).collect::<Vec<_>>().join(" ");
        let (tenant, before) = (self.tenant.as_deref(), self.before.map(|before| before.to_string()));
        format!("{origin}\n{number}\n{actions}\n{}\n{}\n", tenant.unwrap_or_default(), before.unwrap_or_default())
            .into()
    }
}

impl std::fmt::Display for Authority {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Admin { name, .. } => write!(f, "signed by {name}"),
            Self::Constitution(_) => f.write_str("on schedule"),
        }
    }
}

/// How long a constitution keeps payloads, by its first line that starts with the key.
///
/// The Ledger and verifiers read no YAML. A constitution in which YAML means anything else does not load.
pub fn schedule(constitution: &str) -> Option<u64> {
    let mut lines = constitution.trim_start_matches('\u{feff}').lines();
    let value = lines.find_map(|line| line.strip_prefix(SCHEDULE_KEY)?.strip_prefix(": "))?;
    let value = value.split('#').next()?.trim().trim_matches(['"', '\'']);
    humantime::parse_duration(value).ok()?.as_millis().try_into().ok().filter(|&keep_ms| keep_ms > 0)
}
