//! A client of any daemon, as one of the deployment's identities.

use std::time::Duration;

use interlock_certs::{Credentials, Identity};
use interlock_core::{Millis, Name, control::Control, roster::Role};
use interlock_proto::{
    DaemonStatus, FollowControlRequest, StatusRequest, daemon_client::DaemonClient, ledger_client::LedgerClient,
};
use interlock_runtime::{
    client,
    client::Remote,
    home::{Config, Home},
};
use tonic::Status;

use crate::{
    daemon::Part,
    error::{Error, Result},
    init,
};

/// A stopped process still accepts connections, so a question about its health needs a limit of its own.
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Caller {
    pub config: Config,
    pub name: Name,
    credentials: Credentials,
}

impl Caller {
    /// The named identity, or else a bundle's agent, or else the agent that every deployment has.
    pub fn agent(home: &Home, name: Option<&Name>) -> Result<Self> {
        let config = home.config()?;
        let name = name.or(config.agent.as_ref()).cloned().unwrap_or_else(|| init::name(init::AGENT));
        Self::new(home, config, &name)
    }

    /// The named identity, or else the first admin.
    pub fn person(home: &Home, name: Option<&Name>) -> Result<Self> {
        let config = home.config()?;
        let name = name.unwrap_or(&config.admin).clone();
        Self::new(home, config, &name)
    }

    /// The named identity, or else the host that every deployment has.
    pub fn host(home: &Home, name: Option<&Name>) -> Result<Self> {
        Self::new(home, home.config()?, &name.cloned().unwrap_or_else(|| init::name(init::HOST)))
    }

    pub fn is_person(&self) -> bool {
        matches!(self.credentials.own.identity, Identity::Person(_))
    }

    pub fn is_host(&self) -> bool {
        matches!(self.credentials.own.identity, Identity::Host(_))
    }

    pub fn notifier(home: &Home) -> Result<Self> {
        let (config, name) = (home.config()?, init::name(Part::Notifier.name()));
        Ok(Self { config, name, credentials: home.credentials(&home.notifier_dir())? })
    }

    /// Its `channel` is a new connection for a generated client, and its `explain` words that client's errors.
    pub fn remote(&self, role: Role) -> Remote {
        Remote::new(&self.config, role, &self.credentials)
    }

    /// The roster, constitution, catalogue and halts in force, verified here from the ledger's origin.
    pub async fn control(&self) -> Result<Control> {
        self.follow_control(None, |_, _| ()).await
    }

    /// Goes on from `known`, and shows `visit` each later state with its time.
    pub async fn follow_control(
        &self,
        mut known: Option<Control>,
        mut visit: impl FnMut(&Control, Millis),
    ) -> Result<Control> {
        // The last known record comes again, since only a record says how many there are.
        let (ledger, mut next) =
            (self.remote(Role::Ledger), known.as_ref().map_or(0, |known| known.position().saturating_sub(1)));
        let records =
            client!(LedgerClient, ledger.channel()).follow_control(FollowControlRequest { position: next }).await;
        let mut records = records.map_err(|status| ledger.explain(status))?.into_inner();
        while let Some(record) = records.message().await.map_err(|status| ledger.explain(status))? {
            next += 1;
            let control = match known.take() {
                Some(known) if known.position() == next => known,
                known => {
                    let sealed = record.batch.unwrap_or_default().sealed();
                    let control = sealed.and_then(|sealed| Control::follow(known, &self.config.origin, &sealed));
                    control.inspect(|control| visit(control, record.time)).map_err(interlock_runtime::Error::from)?
                }
            };
            if control.position() >= record.length {
                return Ok(control);
            }
            known = Some(control);
        }
        Err(Error::Unreadable(Role::Ledger))
    }

    pub async fn status(&self, role: Role) -> Result<DaemonStatus, Status> {
        let remote = self.remote(role);
        let mut client = DaemonClient::new(remote.channel());
        let answer = tokio::time::timeout(STATUS_TIMEOUT, client.status(StatusRequest {})).await;
        let answer = answer.map_err(|_| Status::unavailable(format!("{} is not answering in time", role.title())))?;
        answer.map(tonic::Response::into_inner).map_err(|status| remote.explain(status))
    }

    fn new(home: &Home, config: Config, name: &Name) -> Result<Self> {
        let dir = home.identity_dir(name);
        if matches!(dir.try_exists(), Ok(false)) {
            return Err(Error::NoIdentity(name.clone()));
        }
        let credentials = home.credentials(&dir)?;
        if credentials.own.expires < interlock_runtime::fresh::now() {
            return Err(Error::file(
                &dir,
                format_args!("the certificate has expired; `interlock certs issue {name}` makes a new one"),
            ));
        }
        Ok(Self { credentials, config, name: name.clone() })
    }
}
