//! Makes a deployment from its description.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use interlock_certs::{Authority, Identity};
use interlock_core::{
    Name,
    control::origin_of,
    key::{Purpose, SigningKey},
    record::{Amendment, Record, Subject},
    roster::{Agent, Duty, Person, Role, Roster},
    seal::Sealer,
};
use interlock_executor::tools::Toolbox;
use interlock_policy::{Constitution, FlawKind, lint};
use interlock_runtime::{
    fresh,
    home::{Config, Home, SIGNING_KEY},
};
use zeroize::Zeroizing;

use super::{ADMIN, AGENT, HOST, TENANT, draft::Draft, name, owners, ports};
use crate::{
    certs,
    error::{Error, Result},
    input::BOM,
    passphrase::Passphrase,
    signer,
};

/// A file's text, and what to call it in an error.
pub struct Source {
    pub name: String,
    pub text: String,
}

pub struct Blueprint {
    pub constitution: Source,
    pub tools: Source,
    /// `admin` if empty.
    pub admins: Vec<Name>,
    /// The tenants and names of agents besides `agent`.
    pub agents: Vec<(Name, Name)>,
    pub secrets: Vec<(Name, Zeroizing<String>)>,
}

impl Source {
    pub fn new(name: &str, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }
}

impl Blueprint {
    /// Makes all of the deployment or none of it, with no passphrase on any key.
    pub fn build(&self, home: &Home) -> Result<Config> {
        self.build_with(home, |_| Ok(BTreeMap::new()))
    }

    /// Once all input is known to be good, and before anything is made, `ask` gives the admins' passphrases.
    pub fn build_with(
        &self,
        home: &Home,
        ask: impl FnOnce(&[Name]) -> Result<BTreeMap<Name, Passphrase>>,
    ) -> Result<Config> {
        if home.config_file().exists() {
            return Err(Error::file(home.name(), "a deployment already exists here, and init never overwrites"));
        }
        self.check_files()?;
        let groups = Constitution::parse(&self.constitution.name, &self.constitution.text)?.groups();
        let identities = self.identities()?;
        let passphrases = ask(&self.admins())?;
        let [observer, governor, executor, ledger] = ports::places(home)?;

        let mut draft = Draft::default();
        draft.adopt_dir(&home.config_dir)?;
        draft.public_dir(&home.state_dir)?;
        let mut founders = Founders::new(home, &mut draft)?;
        for identity in Role::ALL.iter().copied().map(Identity::Daemon).chain(identities) {
            let passphrase = identity.name().and_then(|name| passphrases.get(name));
            founders.enrol(home, &mut draft, identity, passphrase)?;
        }
        founders.roster.people.values_mut().for_each(|admin| admin.groups = groups.clone());
        draft.private_dir(&home.secrets_dir())?;
        for (name, value) in &self.secrets {
            draft.private_file(&home.secrets_dir().join(&**name), value)?;
        }
        let origin = founders.found_ledger(&home.database(), &self.constitution.text)?;
        draft.adopt_file(&home.constitution_file(), &self.constitution.text)?;
        draft.adopt_file(&home.tools_file(), &self.tools.text)?;
        if home.single_dir().is_none() {
            owners::hand_over(home)?;
        }

        let admin = self.admins.first().cloned().unwrap_or_else(|| name(ADMIN));
        let config = Config {
            interlock: 1,
            origin,
            admin,
            agent: None,
            otlp: None,
            observer,
            governor,
            executor,
            ledger,
            witnesses: Vec::new(),
        };
        // Last, because this file is what makes the directory a deployment.
        draft.public_file(&home.config_file(), &config_text(&config))?;
        draft.keep()?;
        Ok(config)
    }

    fn check_files(&self) -> Result<()> {
        let tools = Toolbox::check(&self.tools.name, &self.tools.text)?;
        let flaws = lint(&self.constitution.name, &self.constitution.text, Some(&tools.catalogue()), fresh::now())?;
        // A tool that is not there may be added later.
        if let Some(flaw) = flaws.into_iter().find(|flaw| flaw.is_error() && flaw.kind != FlawKind::UnknownTool) {
            return Err(Error::Flaw(flaw.into()));
        }
        let needed = tools.secret_names();
        let mut given = BTreeSet::new();
        for (name, value) in &self.secrets {
            if !given.insert(name.clone()) {
                return Err(Error::Usage(format!("the secret `{name}` is given twice")));
            }
            if value.trim_start_matches(BOM).trim().is_empty() {
                return Err(Error::Secret(format!("the file of the secret `{name}` is empty")));
            }
        }
        needed.difference(&given).next().map_or(Ok(()), |name| {
            Err(Error::Secret(format!("{} needs the secret `{name}`; add --secret {name}=FILE", self.tools.name)))
        })
    }

    fn admins(&self) -> Vec<Name> {
        if self.admins.is_empty() { vec![name(ADMIN)] } else { self.admins.clone() }
    }

    /// Everyone but the daemons. Names are unique across kinds, since `--as` takes only a name.
    fn identities(&self) -> Result<Vec<Identity>> {
        let agents: BTreeSet<_> = self.agents.iter().cloned().chain([(name(TENANT), name(AGENT))]).collect();
        let named = (self.admins().into_iter().map(|name| (name.clone(), Identity::Person(name))))
            .chain(agents.into_iter().map(|(tenant, name)| (name.clone(), Identity::Agent { tenant, name })))
            .chain([(name(HOST), Identity::Host(name(HOST)))]);
        let mut identities = BTreeMap::new();
        for (name, identity) in named {
            if identities.insert(name.clone(), identity).is_some() {
                return Err(Error::Usage(format!("two identities are named `{name}`; each needs a name of its own")));
            }
        }
        Ok(identities.into_values().collect())
    }
}

/// The first roster as it grows, and the keys that will enact it.
struct Founders {
    authority: Authority,
    roster: Roster,
    admins: BTreeMap<Name, SigningKey>,
    governor: SigningKey,
}

impl Founders {
    fn new(home: &Home, draft: &mut Draft) -> Result<Self> {
        let (issued, key_file) = (Authority::generate()?, home.ca_key());
        key_file.parent().map_or(Ok(()), |dir| draft.private_dir(dir))?;
        draft.private_file(&key_file, &issued.key)?;
        draft.public_file(&home.ca_certificate(), &issued.certificate)?;
        let authority = Authority::from_pem(&issued.certificate, &issued.key)?;
        Ok(Self { authority, roster: Roster::default(), admins: BTreeMap::new(), governor: fresh::signing_key() })
    }

    fn enrol(
        &mut self,
        home: &Home,
        draft: &mut Draft,
        identity: Identity,
        passphrase: Option<&Passphrase>,
    ) -> Result<()> {
        let dir = match &identity {
            Identity::Daemon(role) => home.daemon_dir(*role),
            Identity::Notifier => home.notifier_dir(),
            Identity::Agent { name, .. } | Identity::Host(name) | Identity::Person(name) => home.identity_dir(name),
        };
        certs::issue_into(home, draft, &self.authority, &identity, &dir)?;
        let mut save = |key: &SigningKey| {
            draft.private_file(&dir.join(SIGNING_KEY), &signer::pem(key, passphrase)?).map(|()| key.public())
        };
        match identity {
            Identity::Daemon(role) => {
                let key = if role == Role::Governor { &self.governor } else { &fresh::signing_key() };
                self.roster.daemons.insert(role, [save(key)?].into());
            }
            Identity::Person(name) => {
                let key = fresh::signing_key();
                let roles = Duty::ALL.iter().copied().collect();
                self.roster.people.insert(
                    name.clone(),
                    Person { key: save(&key)?, roles, groups: BTreeSet::new(), tenants: BTreeSet::new() },
                );
                self.admins.insert(name, key);
            }
            Identity::Agent { tenant, name } => {
                self.roster.agents.insert(name, Agent::of(tenant));
            }
            Identity::Notifier => (),
            Identity::Host(name) => drop(self.roster.hosts.insert(name)),
        }
        Ok(())
    }

    /// Creates the ledger with its first roster and constitution, and returns its origin.
    fn found_ledger(self, database: &Path, constitution: &str) -> Result<String> {
        let roster = interlock_core::json(&self.roster);
        let origin = origin_of(&roster);
        let sealer = Sealer::new(self.governor, origin.clone(), Role::Governor, fresh::id());
        let genesis =
            [(Subject::Roster, roster), (Subject::Constitution, constitution.into())].map(|(subject, text)| {
                let mut amendment = Amendment::first(subject, text);
                let statement = amendment.statement(&origin);
                let sign = |(name, key): (&Name, &SigningKey)| (name.clone(), key.sign(Purpose::Amendment, &statement));
                amendment.signatures = self.admins.iter().map(sign).collect();
                sealer.seal(vec![Record::Amendment(amendment).encode()])
            });
        interlock_ledger::create(database, &origin, &genesis)?;
        Ok(origin)
    }
}

fn config_text(config: &Config) -> String {
    let Config { interlock, origin, admin, .. } = config;
    let place = |&role: &Role| {
        let http = config.place(role).http.as_ref().map(|http| format!("  http: {http}\n")).unwrap_or_default();
        format!("{role}:\n  address: {}\n{http}", config.place(role).address)
    };
    let places: String = Role::ALL.iter().map(place).collect();
    format!("interlock: {interlock}\norigin: {origin}\nadmin: \"{admin}\"\n{places}")
}
