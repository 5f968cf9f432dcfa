//! A daemon's own identity, and the order in which every daemon starts.

use std::{os::unix::fs::MetadataExt as _, sync::Arc};

use interlock_certs::Identity;
use interlock_core::{record::Start, roster::Role, seal::Sealer};
use nix::sys::signal::{SigSet, Signal};

use crate::{
    Error, Shutdown,
    client::Remote,
    confine, fresh,
    health::Health,
    home::{self, Config, Home},
    supervisor::Supervisor,
    tls::Keyring,
};

pub struct Node {
    pub role: Role,
    pub home: Home,
    pub config: Config,
    pub keyring: Keyring,
    pub sealer: Sealer,
    pub shutdown: Shutdown,
    pub supervisor: Supervisor,
    pub health: Health,
    shared_uid: bool,
}

impl Node {
    /// Checks the user and the keys, loads the configuration, confines the process and runs the daemon.
    pub fn run(role: Role, home: Home, daemon: impl AsyncFnOnce(Arc<Self>) -> Result<(), Error>) -> Result<(), Error> {
        let uid = nix::unistd::geteuid();
        if uid.is_root() {
            return Err(Error::other("a daemon does not run as root; use `interlock up`, or start it as its own user"));
        }
        confine::hide_memory()?;
        // A limit on the size of files then fails the write, as a full disk does.
        SigSet::from(Signal::SIGXFSZ).thread_block().map_err(Error::other)?;
        let (config, dir) = (home.config()?, home.daemon_dir(role));
        let credentials = home.credentials(&dir)?;
        if credentials.own.identity != Identity::Daemon(role) {
            return Err(Error::file(&dir, format_args!("the certificate is not that of {}", role.title())));
        }
        let keyring = Keyring::following(credentials, home.clone(), dir.clone());
        let sealer = Sealer::new(home::signing_key(&dir)?, config.origin.clone(), role, fresh::id());
        let owns = |other| home.daemon_dir(other).metadata().is_ok_and(|dir| dir.uid() == uid.as_raw());
        let shared_uid = Role::ALL.iter().any(|&other| other != role && owns(other));
        let supervisor = Supervisor::connect()?;
        confine::apply(role, &home)?;

        // Batches make one thread enough, and a second would spend more on wake-ups than it gains.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ended = runtime.block_on(async {
            let shutdown = Shutdown::on_signal()?;
            tokio::spawn(supervisor.clone().keep_alive());
            let health = Health::default();
            daemon(Arc::new(Self { role, home, config, keyring, sealer, shutdown, supervisor, health, shared_uid }))
                .await
        });
        runtime.shutdown_background();
        ended
    }

    pub fn remote(&self, role: Role) -> Remote {
        Remote::with(&self.config, role, self.keyring.clone())
    }

    /// What the daemon puts on record when it comes up.
    pub fn start(&self) -> Start {
        Start {
            role: self.role,
            instance: self.sealer.instance(),
            version: env!("CARGO_PKG_VERSION").into(),
            uid: nix::unistd::geteuid().as_raw(),
            shared_uid: self.shared_uid,
        }
    }
}
