//! The kill switch: one person or one rule halts, and the admins' quorum resumes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    ActionId, Name, Rejection,
    key::{Purpose, Signature, SigningKey},
    roster::{Duty, Person, Roster},
};

pub type HaltId = Uuid;

/// Whom a halt stops.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Everything,
    Tenant(Name),
    Agent(Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Halt {
    pub id: HaltId,
    pub reach: Reach,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Cause {
    Person {
        name: Name,
        signature: Signature,
    },
    /// A `halt` rule fired on this action.
    Rule(ActionId),
    /// Safe-hold: this action ended a run of refusals. One person lifts it.
    Refusals(ActionId),
}

/// One person's signature for lifting one halt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub halt: HaltId,
    pub name: Name,
    pub signature: Signature,
}

/// The halts in force, and what the earlier ones have left behind.
#[derive(Clone, Debug, Default)]
pub struct Halts {
    /// Each with the people who have signed for lifting it.
    active: BTreeMap<HaltId, (Halt, BTreeSet<Name>)>,
    lifted: BTreeMap<HaltId, Halt>,
    /// For each reach, how many of its halts are in force, and the control position of the latest.
    reaches: BTreeMap<Reach, (usize, u64)>,
}

impl Reach {
    pub fn includes(&self, tenant: &Name, agent: &Name) -> bool {
        Self::around(tenant, agent).contains(self)
    }

    /// Whether the roster names what it stops.
    pub fn is_in(&self, roster: &Roster) -> bool {
        match self {
            Self::Everything => true,
            Self::Tenant(tenant) => roster.agents.values().any(|agent| agent.tenant == *tenant),
            Self::Agent(agent) => roster.agents.contains_key(agent),
        }
    }

    /// The person, if they may sign this halt.
    pub fn halter<'r>(&self, name: &str, roster: &'r Roster) -> Option<&'r Person> {
        roster.person(name, Duty::Admin).or_else(|| self.approver(name, roster))
    }

    fn approver<'r>(&self, name: &str, roster: &'r Roster) -> Option<&'r Person> {
        let tenant = match self {
            Reach::Everything => None,
            Reach::Tenant(tenant) => Some(tenant),
            Reach::Agent(agent) => roster.agents.get(agent).map(|agent| &agent.tenant),
        };
        let person = roster.person(name, Duty::Approver)?;
        tenant.map_or(person.tenants.is_empty(), |tenant| person.reaches(tenant)).then_some(person)
    }

    /// The reaches that take in an agent.
    pub fn around(tenant: &Name, agent: &Name) -> [Self; 3] {
        [Self::Everything, Self::Tenant(tenant.clone()), Self::Agent(agent.clone())]
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("everything"),
            Self::Tenant(name) => write!(f, "tenant {name}"),
            Self::Agent(name) => write!(f, "agent {name}"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person { name, .. } => write!(f, "by {name}"),
            Self::Rule(action) => write!(f, "by a rule, on action {action}"),
            Self::Refusals(action) => write!(f, "in safe-hold after refusals up to action {action}"),
        }
    }
}

impl Halt {
    pub fn signed(origin: &str, id: HaltId, reach: Reach, name: Name, key: &SigningKey) -> Self {
        let signature = key.sign(Purpose::Halt, &Self::statement(origin, id, &reach));
        Self { id, reach, cause: Cause::Person { name, signature } }
    }

    /// Demands the signature of an admin, or of an approver whose tenants hold all that the halt stops.
    pub fn check_signed(&self, origin: &str, roster: &Roster) -> Result<(), Rejection> {
        let Cause::Person { name, signature } = &self.cause else { return Err(Rejection::NotEntitled) };
        let person = self.reach.halter(name, roster);
        let statement = Self::statement(origin, self.id, &self.reach);
        let holds = person.is_some_and(|person| person.key.signed(Purpose::Halt, &statement, signature));
        holds.then_some(()).ok_or(Rejection::NotEntitled)
    }

    /// How many signatures lift it.
    pub fn quorum(&self, roster: &Roster) -> usize {
        if matches!(self.cause, Cause::Refusals(_)) { 1 } else { roster.quorum() }
    }

    fn lifter<'r>(&self, name: &str, roster: &'r Roster) -> Option<&'r Person> {
        let reviewer = || self.reach.approver(name, roster).filter(|_| matches!(self.cause, Cause::Refusals(_)));
        roster.person(name, Duty::Admin).or_else(reviewer)
    }

    fn statement(origin: &str, id: HaltId, reach: &Reach) -> Vec<u8> {
        format!("{origin}\n{id}\n{reach}\n").into()
    }
}

impl Resume {
    /// The signature names the halt's reach too, so that it lifts only what the person was shown.
    pub fn signed(origin: &str, halt: &Halt, name: Name, key: &SigningKey) -> Self {
        Self {
            halt: halt.id,
            name,
            signature: key.sign(Purpose::Resume, &Halt::statement(origin, halt.id, &halt.reach)),
        }
    }
}

impl Halts {
    /// Each halt in force, oldest first, with the people who have signed for lifting it.
    pub fn active(&self) -> impl Iterator<Item = (&Halt, &BTreeSet<Name>)> {
        self.active.values().map(|(halt, signers)| (halt, signers))
    }

    pub fn is_lifted(&self, id: HaltId) -> bool {
        self.lifted.contains_key(&id)
    }

    /// Whether this very halt is on record. The Ledger alone could put a lesser one under its id.
    pub fn is_recorded(&self, halt: &Halt) -> bool {
        self.by_id(halt.id) == Some(halt)
    }

    /// A halt that is in force, or was.
    pub fn by_id(&self, id: HaltId) -> Option<&Halt> {
        self.active.get(&id).map(|(halt, _)| halt).or_else(|| self.lifted.get(&id))
    }

    /// Whether a halt is in force for the agent.
    pub fn stop(&self, tenant: &Name, agent: &Name) -> bool {
        self.void(tenant, agent, u64::MAX)
    }

    /// Whether a halt is in force for the agent, or has been since there were `position` control records.
    pub fn void(&self, tenant: &Name, agent: &Name, position: u64) -> bool {
        let hit = |reach| self.reaches.get(reach).is_some_and(|&(count, latest)| count > 0 || latest >= position);
        !self.reaches.is_empty() && Reach::around(tenant, agent).iter().any(hit)
    }

    pub(crate) fn add(&mut self, halt: &Halt, position: u64, origin: &str, roster: &Roster) -> Result<(), Rejection> {
        if self.by_id(halt.id).is_some() {
            return Err(Rejection::Duplicate);
        }
        if matches!(halt.cause, Cause::Person { .. }) {
            halt.check_signed(origin, roster)?;
        }
        let (count, latest) = self.reaches.entry(halt.reach.clone()).or_default();
        (*count, *latest) = (*count + 1, position);
        self.active.insert(halt.id, (halt.clone(), BTreeSet::new()));
        Ok(())
    }

    pub(crate) fn resume(&mut self, resume: &Resume, origin: &str, roster: &Roster) -> Result<(), Rejection> {
        let (halt, signers) = self.active.get_mut(&resume.halt).ok_or(Rejection::NoSuchHalt)?;
        let statement = Halt::statement(origin, halt.id, &halt.reach);
        let signer = halt.lifter(&resume.name, roster);
        if !signer.is_some_and(|signer| signer.key.signed(Purpose::Resume, &statement, &resume.signature)) {
            return Err(Rejection::NotEntitled);
        }
        let is_new = signers.insert(resume.name.clone());
        if signers.iter().filter(|name| halt.lifter(name, roster).is_some()).count() < halt.quorum(roster) {
            return is_new.then_some(()).ok_or(Rejection::Duplicate);
        }
        self.reaches.entry(halt.reach.clone()).and_modify(|(count, _)| *count -= 1);
        self.lifted.extend(self.active.remove(&resume.halt).map(|(halt, _)| (halt.id, halt)));
        Ok(())
    }

    /// A name may pass to another key, so no signature outlasts the roster under which it was checked.
    pub(crate) fn forget_signers(&mut self) {
        self.active.values_mut().for_each(|(_, signers)| signers.clear());
    }
}
