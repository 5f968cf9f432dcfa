//! The daemons, the launcher and the notifier of one deployment, as children of this process.

use std::{
    ffi::OsString,
    fs::{File, TryLockError},
    os::unix::fs::{MetadataExt as _, OpenOptionsExt as _},
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use interlock_core::{Digest, Name, roster::Role};
use interlock_runtime::{
    Shutdown,
    home::{Config, Home},
    server::DRAIN,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, Uid, geteuid},
};
use tokio::{
    io::{AsyncBufReadExt as _, BufReader},
    process::{Child, ChildStderr, Command},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tonic::Code;

use crate::{
    caller::Caller,
    daemon::Part,
    error::{Error, Result},
    notify,
    terminal::{self, visible},
};

/// Each needs those before it, so they stop in reverse.
const START_ORDER: [Part; 6] = [
    Part::Daemon(Role::Ledger),
    Part::Notifier,
    Part::Launcher,
    Part::Daemon(Role::Executor),
    Part::Daemon(Role::Governor),
    Part::Daemon(Role::Observer),
];
/// Neither systemd nor the distributions assign these uids. A deployment takes one block of them.
const UIDS: std::ops::Range<u32> = 60600..61180;
const UID_BLOCK: u32 = 6;
const START_TIMEOUT: Duration = Duration::from_secs(60);
const START_POLL: Duration = Duration::from_millis(10);
const STOP_TIMEOUT: Duration = DRAIN.saturating_add(Duration::from_secs(5));
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What becomes of the children's stderr.
#[derive(Clone, Copy, PartialEq)]
pub enum Logs {
    Shown,
    /// A child's last error is still reported when it ends.
    Hidden,
}

pub struct Fleet {
    members: Vec<Member>,
    caller: Caller,
    home: Home,
    _lock: File,
}

/// The uid that all the daemons have to share, unless we are root and can give each its own.
pub fn shared_uid() -> Option<Uid> {
    Some(geteuid()).filter(|uid| !uid.is_root())
}

impl Fleet {
    /// Starts nothing yet. `person` will ask the daemons whether they are ready.
    pub fn new(home: &Home, person: Option<&Name>, logs: Logs) -> Result<Self> {
        let caller = Caller::person(home, person)?;
        let (lock, program) = (lock(home)?, std::env::current_exe()?);
        let member = |(part, uid): (Part, u32)| {
            let mut arguments: Vec<OsString> = vec!["daemon".into(), part.name().into()];
            arguments.push(format!("--parent={}", std::process::id()).into());
            arguments.extend(shared_uid().is_none().then(|| format!("--uid={uid}").into()));
            Member {
                part,
                program: program.clone(),
                arguments,
                home: home.single_dir().map(PathBuf::from),
                logs,
                process: None,
            }
        };
        let parts = START_ORDER.into_iter().zip(first_uid(home, &caller.config.origin)..);
        let members =
            parts.filter(|&(part, _)| part != Part::Notifier || notify::is_configured(home)).map(member).collect();
        Ok(Self { members, caller, home: home.clone(), _lock: lock })
    }

    pub fn config(&self) -> &Config {
        &self.caller.config
    }

    /// Starts the daemons, keeps them running while `work` lasts, and stops them. `None` if `shutdown` came first.
    pub async fn run<T>(mut self, shutdown: &Shutdown, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        let serve = async {
            for member in &mut self.members {
                member
                    .start(&self.caller, &self.home)
                    .await
                    .map_err(|cause| Error::Start { title: member.part.title(), cause })?;
            }
            tokio::select! {
                done = work => done.map(Some),
                _ = join_all(self.members.iter_mut().map(Member::keep_running)) => Ok(None),
            }
        };
        let ended = tokio::select! {
            ended = serve => ended,
            () = shutdown.wait() => Ok(None),
        };
        for member in self.members.iter_mut().rev() {
            member.stop().await;
        }
        ended
    }
}

/// One child: this same program, with other arguments.
struct Member {
    part: Part,
    program: PathBuf,
    arguments: Vec<OsString>,
    home: Option<PathBuf>,
    logs: Logs,
    process: Option<Process>,
}

struct Process {
    child: Child,
    last_words: JoinHandle<String>,
}

impl Member {
    async fn start(&mut self, caller: &Caller, home: &Home) -> Result<(), String> {
        let pid = self.spawn()?;
        let (part, started) = (self.part, Instant::now());
        let ready = async {
            loop {
                let obstacle = match part {
                    Part::Launcher if interlock_launcher::answers(&home.launcher_socket()) => return Ok(()),
                    Part::Launcher => "it does not listen".to_owned(),
                    Part::Notifier if notify::process::state_file(home).exists() => return Ok(()),
                    Part::Notifier => "it has not read the ledger".to_owned(),
                    Part::Daemon(role) => match caller.status(role).await {
                        Ok(status) if Some(status.pid) == pid => return Ok(()),
                        Ok(status) => format!("process {} answers in its place", status.pid),
                        Err(status) if status.code() == Code::Unavailable => status.message().to_owned(),
                        Err(status) => return Err(status.message().to_owned()),
                    },
                };
                if started.elapsed() > START_TIMEOUT {
                    return Err(obstacle);
                }
                sleep(START_POLL).await;
            }
        };
        tokio::select! {
            ready = ready => ready,
            cause = self.ended() => Err(cause),
        }
    }

    async fn keep_running(&mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let since = Instant::now();
            let cause = self.ended().await;
            terminal::note(format_args!("{} stopped ({}); starting it again", self.part.title(), visible(&cause)));
            pause = if since.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
            while let Err(cause) = self.spawn() {
                terminal::note(format_args!("{} could not start: {cause}", self.part.title()));
                sleep(LONGEST_PAUSE).await;
            }
        }
    }

    async fn stop(&mut self) {
        let Some(Process { mut child, last_words }) = self.process.take() else { return };
        // A child has an id until it is reaped, so the id cannot be a stranger's.
        let Some(pid) = child.id().map(|pid| Pid::from_raw(pid.cast_signed())) else { return };
        let asked = kill(pid, Signal::SIGTERM).and(kill(pid, Signal::SIGCONT));
        if asked.is_err() || timeout(STOP_TIMEOUT, child.wait()).await.is_err() {
            terminal::note(format_args!("{} did not stop when asked; killing it", self.part.title()));
            drop(child.kill().await);
        }
        drop(last_words.await);
    }

    fn spawn(&mut self) -> Result<Option<u32>, String> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).envs(self.home.iter().map(|home| ("INTERLOCK_HOME", home)));
        // In a group of its own, a child does not see Ctrl-C, and stops only in its turn.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| format!("{}: {cause}", self.program.display()))?;
        let (pid, last_words) = (child.id(), tokio::spawn(relay(self.part.name(), self.logs, child.stderr.take())));
        self.process = Some(Process { child, last_words });
        Ok(pid)
    }

    /// Waits for the child to end, and says why it did.
    async fn ended(&mut self) -> String {
        let Some(process) = &mut self.process else { return "it is not running".into() };
        let status = process.child.wait().await;
        let last_words = (&mut process.last_words).await.unwrap_or_default();
        self.process = None;
        match (last_words.strip_prefix("error: "), status) {
            (Some(error), _) => error.to_owned(),
            (None, Ok(status)) => status.to_string(),
            (None, Err(cause)) => cause.to_string(),
        }
    }
}

/// Passes a child's log on under its name, and returns the last line.
async fn relay(name: &'static str, logs: Logs, stderr: Option<ChildStderr>) -> String {
    let mut last = String::new();
    let Some(mut lines) = stderr.map(|stderr| BufReader::new(stderr).split(b'\n')) else { return last };
    while let Ok(Some(line)) = lines.next_segment().await {
        last = String::from_utf8_lossy(&line).into_owned();
        if logs == Logs::Shown {
            terminal::note(format_args!("{name:<9} {}", visible(&last)));
        }
    }
    last
}

fn lock(home: &Home) -> Result<File> {
    let path = home.state_dir.join("up.lock");
    let file = File::options().append(true).create(true).mode(0o600).open(&path);
    let file = file.map_err(|cause| Error::file(&path, cause))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::file(&home.state_dir, "`interlock up` is already running here")),
        Err(TryLockError::Error(cause)) => Err(Error::file(&path, cause)),
    }
}

/// A home keeps the block that it has, whose first uid is the Ledger's: a restore can change the origin.
fn first_uid(home: &Home, origin: &str) -> u32 {
    if let Ok(uid) = home.daemon_dir(Role::Ledger).metadata().map(|dir| dir.uid())
        && UIDS.contains(&uid)
        && (uid - UIDS.start).is_multiple_of(UID_BLOCK)
    {
        return uid;
    }
    let [a, b, c, d, ..] = Digest::of(origin).0;
    UIDS.start + u32::from_be_bytes([a, b, c, d]) % (UIDS.len() as u32 / UID_BLOCK) * UID_BLOCK
}
