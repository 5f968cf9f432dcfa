//! Who is who: people, agents, hosts and the daemons' keys.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Digest, Millis, Name, key::PublicKey, succession::Predecessor, verdict::spelled};

spelled! {
    /// One of the four daemons.
    Role {
        Observer = "observer",
        Governor = "governor",
        Executor = "executor",
        Ledger = "ledger",
    }
}

impl Role {
    /// The name as it stands in a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Observer => "the Observer",
            Self::Governor => "the Governor",
            Self::Executor => "the Executor",
            Self::Ledger => "the Ledger",
        }
    }
}

spelled! {
    /// What a person may do.
    Duty {
        Admin = "admin",
        Approver = "approver",
        Auditor = "auditor",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roster {
    pub people: BTreeMap<Name, Person>,
    pub agents: BTreeMap<Name, Agent>,
    pub hosts: BTreeSet<Name>,
    pub daemons: BTreeMap<Role, BTreeSet<PublicKey>>,
    /// Serial numbers, in hex, of certificates that are no longer accepted.
    pub revoked: BTreeSet<String>,
    /// By the digest of the token's text, which is kept nowhere.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tokens: BTreeMap<Digest, Token>,
    /// The log that this one follows. Only the first roster's counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predecessor: Option<Predecessor>,
}

/// Lets its bearer ask as an agent, at the HTTP door.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub agent: Name,
    pub expires: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Name>,
}

impl Token {
    const PREFIX: &str = "ilk_";

    /// A token's text, and its digest.
    pub fn mint(random: [u8; 32]) -> (String, Digest) {
        let text = format!("{}{}", Self::PREFIX, const_hex::encode(random));
        let digest = Digest::of(&text);
        (text, digest)
    }

    /// `None` if the text is no token of Interlock's.
    pub fn digest(text: &str) -> Option<Digest> {
        text.starts_with(Self::PREFIX).then(|| Digest::of(text))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub key: PublicKey,
    pub roles: BTreeSet<Duty>,
    pub groups: BTreeSet<Name>,
    /// The tenants whose requests the person may approve and halt. Empty stands for all.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tenants: BTreeSet<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub tenant: Name,
    /// What rules can read as `agent.NAME`.
    #[serde(serialize_with = "crate::canonical::write_sorted")]
    pub attributes: Map<String, Value>,
    /// The person on whose behalf the agent asks, who therefore cannot approve its requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Name>,
    /// With a key, the agent can be a validator in its groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<PublicKey>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<Name>,
}

impl Person {
    pub fn reaches(&self, tenant: &str) -> bool {
        self.tenants.is_empty() || self.tenants.contains(tenant)
    }
}

impl Agent {
    pub fn of(tenant: Name) -> Self {
        Self { tenant, attributes: Map::new(), owner: None, key: None, groups: BTreeSet::new() }
    }
}

impl Roster {
    /// Reads a roster that passes [`Self::check`].
    pub fn parse(document: &str) -> Result<Self, String> {
        let roster: Self = serde_json::from_str(document).map_err(|cause| format!("this is not a roster: {cause}"))?;
        roster.check().map(|()| roster)
    }

    pub fn person(&self, name: &str, duty: Duty) -> Option<&Person> {
        self.people.get(name).filter(|person| person.roles.contains(&duty))
    }

    pub fn agent(&self, tenant: &str, name: &str) -> Option<&Agent> {
        self.agents.get(name).filter(|agent| &*agent.tenant == tenant)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.people.contains_key(name) || self.agents.contains_key(name) || self.hosts.contains(name)
    }

    /// The key of a person or a validator.
    pub fn voting_key(&self, name: &str) -> Option<&PublicKey> {
        self.people.get(name).map(|person| &person.key).or_else(|| self.agents.get(name)?.key.as_ref())
    }

    pub fn is_daemon_key(&self, role: Role, key: &PublicKey) -> bool {
        self.daemons.get(&role).is_some_and(|keys| keys.contains(key))
    }

    pub fn daemon_keys(&self) -> impl Iterator<Item = (Role, PublicKey)> {
        self.daemons.iter().flat_map(|(&role, keys)| keys.iter().map(move |&key| (role, key)))
    }

    /// How many admins must sign an amendment: two wherever two exist.
    pub fn quorum(&self) -> usize {
        self.admin_count().clamp(1, 2)
    }

    /// Refuses a roster that could never be amended, or in which one key or name would count as two parties.
    pub fn check(&self) -> Result<(), String> {
        if self.admin_count() == 0 {
            return Err("the roster names no admin".into());
        }
        if let Some(role) = Role::ALL.iter().find(|role| self.daemons.get(role).is_none_or(BTreeSet::is_empty)) {
            return Err(format!("the roster has no key for {}", role.title()));
        }
        let mut names = BTreeSet::new();
        if let Some(name) =
            self.people.keys().chain(self.agents.keys()).chain(&self.hosts).find(|name| !names.insert(*name))
        {
            return Err(format!("the roster gives the name `{name}` to two parties"));
        }
        if let Some(owner) =
            self.agents.values().flat_map(|agent| &agent.owner).find(|owner| !self.people.contains_key(*owner))
        {
            return Err(format!("the roster names `{owner}` as an agent's owner, but has no such person"));
        }
        // Left behind, it would come to life when the name is enrolled again.
        if let Some(Token { agent, .. }) = self.tokens.values().find(|token| !self.agents.contains_key(&token.agent)) {
            return Err(format!("the roster holds a token of `{agent}`, but has no such agent"));
        }
        let validators = self.agents.values().flat_map(|agent| &agent.key);
        let mut keys =
            self.people.values().map(|person| &person.key).chain(validators).chain(self.daemons.values().flatten());
        let mut seen = BTreeSet::new();
        keys.find(|key| !seen.insert(*key)).map_or(Ok(()), |key| Err(format!("the roster holds the key {key} twice")))
    }

    fn admin_count(&self) -> usize {
        self.people.values().filter(|person| person.roles.contains(&Duty::Admin)).count()
    }
}
