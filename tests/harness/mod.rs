//! A temporary deployment, and every way into it.

mod clients;
mod command;
mod forge;
mod launcher;
pub mod mcp;
mod provider;
mod web;

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt as _,
    path::PathBuf,
    process::{Child, ExitStatus},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

pub use clients::{Caller, Who, request};
pub use command::{Ran, interlock, run};
pub use forge::{Draft, Forge, batch, mismatch};
use interlock_core::roster::Role;
use interlock_proto::{StatusRequest, daemon_client::DaemonClient};
use interlock_runtime::home::{Config, Home};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, geteuid},
};
pub use provider::{Provider, Questions};
use tempfile::TempDir;
pub use web::{Got, Web};

/// The value of the secret `token`, which the provider demands.
pub const SECRET: &str = "tok-5d41402abc4b2a76";
pub const CONSTITUTION: &str = include_str!("constitution.yaml");
pub const TOOLS: &str = include_str!("tools.yaml");
/// Arguments that the tool `pay` is allowed.
pub const PAY: &str = r#"{"amount":1}"#;
/// Only ends a test that would otherwise hang.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A deployment with the agents `alice` and `bob` of tenant `acme`, `carol` of `globex`, and the person `admin`.
pub struct Gate {
    pub home: Home,
    pub config: Config,
    pub provider: Provider,
    /// Variables for the daemons that start from now on.
    pub env: Vec<(&'static str, std::ffi::OsString)>,
    pub launcher: Option<launcher::Launcher>,
    daemons: HashMap<Role, Child>,
    dir: TempDir,
}

impl Gate {
    /// Four running daemons with [`CONSTITUTION`] and [`TOOLS`].
    pub async fn standard() -> Self {
        Self::running(CONSTITUTION, TOOLS).await
    }

    pub async fn running(constitution: &str, tools: &str) -> Self {
        let mut gate = Self::new(constitution, tools).await;
        gate.start(Role::ALL).await;
        gate
    }

    /// Starts no daemon. In `tools`, `PROVIDER` stands for the provider's URL.
    pub async fn new(constitution: &str, tools: &str) -> Self {
        let (dir, provider) = (tempfile::tempdir().unwrap(), Provider::start());
        // As root, the daemons run as other users.
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        fs::write(dir.path().join("constitution"), constitution).unwrap();
        fs::write(dir.path().join("tools"), tools.replace("PROVIDER", &provider.url())).unwrap();
        fs::write(dir.path().join("token"), SECRET).unwrap();
        let init = "--home home init --constitution constitution --tools tools --secret token=token --admin admin \
                    --agent acme/alice --agent acme/bob --agent globex/carol";
        run(interlock().current_dir(&dir).args(init.split(' '))).await.exits(0);

        let home = Home::at(dir.path().join("home"));
        let config = fs::read_to_string(home.config_file()).unwrap();
        fs::write(home.config_file(), config.replace("127.0.0.1", &own_loopback_address())).unwrap();
        Self {
            config: home.config().unwrap(),
            home,
            provider,
            env: Vec::new(),
            launcher: None,
            daemons: HashMap::new(),
            dir,
        }
    }

    /// Starts daemons and waits until each one answers.
    pub async fn start(&mut self, roles: &[Role]) {
        roles.iter().for_each(|&role| self.spawn(role));
        if roles.contains(&Role::Executor) && self.launcher.is_none() {
            self.start_launcher(&[]).await;
        }
        for &role in roles {
            let mut daemon = DaemonClient::new(self.channel(Who::ADMIN, role));
            eventually(&format!("{role} answers"), async || {
                assert_eq!(self.daemons.get_mut(&role).unwrap().try_wait().unwrap(), None, "{role} exited");
                daemon.status(StatusRequest {}).await.ok()
            })
            .await;
        }
    }

    pub fn spawn(&mut self, role: Role) {
        let log = File::options().create(true).append(true).open(self.path(&format!("{role}.log"))).unwrap();
        let mut command = self.command(&["daemon", role.as_str()]);
        if geteuid().is_root() {
            command.args(["--uid", &(60600 + role as u32).to_string()]);
        }
        command.envs(self.env.clone());
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        assert!(self.daemons.insert(role, child).is_none(), "{role} was running");
    }

    /// Asks a daemon to stop, and demands that it does so cleanly.
    pub async fn stop(&mut self, role: Role) {
        signal(&self.daemons[&role], Signal::SIGTERM);
        assert!(self.exit_of(role).await.success(), "{role} did not stop cleanly");
    }

    pub fn signal(&self, role: Role, which: Signal) {
        signal(&self.daemons[&role], which);
    }

    /// Waits until a daemon has printed `text`.
    pub async fn logs(&self, role: Role, text: &str) {
        eventually(&format!("{role} logs {text}"), async || self.log(role).contains(text).then_some(())).await;
    }

    pub async fn kill(&mut self, role: Role) {
        signal(&self.daemons[&role], Signal::SIGKILL);
        self.exit_of(role).await;
    }

    /// Kills daemons and starts them again.
    pub async fn restart(&mut self, roles: &[Role]) {
        for &role in roles {
            self.kill(role).await;
        }
        self.start(roles).await;
    }

    pub async fn exit_of(&mut self, role: Role) -> ExitStatus {
        let child = self.daemons.get_mut(&role).unwrap();
        let status = eventually(&format!("{role} exits"), async || child.try_wait().unwrap()).await;
        self.daemons.remove(&role);
        status
    }

    /// What a daemon has printed, over all its runs.
    pub fn log(&self, role: Role) -> String {
        fs::read_to_string(self.path(&format!("{role}.log"))).unwrap_or_default()
    }

    /// A place for a test's own file, outside the home.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        for child in self.daemons.values_mut() {
            drop((child.kill(), child.wait()));
        }
        if std::thread::panicking() {
            Role::ALL.iter().for_each(|&role| eprintln!("--- {role}\n{}", self.log(role)));
        }
    }
}

/// Asks until `probe` has an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = soon(probe()).await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Fails the test where it would hang.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("gave up waiting")
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

/// On an address of its own, no other test can take a daemon's port while that daemon is down.
fn own_loopback_address() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let (process, gate) = (std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
    format!("127.{}.{}.{}", 1 + process / 256 % 254, process % 256, 1 + gate % 254)
}
