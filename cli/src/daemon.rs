//! `interlock daemon`.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt as _, lchown},
    path::Path,
};

use interlock_core::roster::Role;
use interlock_launcher::Settings;
use interlock_runtime::home::Home;
use nix::{
    sys::{prctl, signal::Signal},
    unistd::{self, Gid, Uid},
};

use crate::{
    error::{Error, Exit, Result},
    init, notify,
};

/// One of the processes of a deployment.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Daemon(Role),
    Launcher,
    Notifier,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Daemon(role) => role.as_str(),
            Self::Launcher => "launcher",
            Self::Notifier => "notifier",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Daemon(role) => role.title(),
            Self::Launcher => "the launcher",
            Self::Notifier => "the notifier",
        }
    }

    fn named(name: &str) -> Result<Self, &'static str> {
        let mut all = Role::ALL.iter().copied().map(Self::Daemon).chain([Self::Launcher, Self::Notifier]);
        all.find(|part| part.name() == name)
            .ok_or("expected observer, governor, executor, ledger, launcher or notifier")
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// observer, governor, executor, ledger, launcher or notifier
    #[arg(value_name = "ROLE", value_parser = Part::named)]
    part: Part,
    /// As root: give the daemon's files to this uid, and run under it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..u32::MAX.into()))]
    uid: Option<u32>,
    /// Stop when this process, the parent, ends
    #[arg(long, value_name = "PID", hide = true)]
    parent: Option<i32>,
    /// Sandbox tools as on a kernel with this version of Landlock
    #[arg(long, value_name = "N", hide = true)]
    landlock_abi: Option<i32>,
}

pub fn run(mut home: Home, Options { part, uid, parent, landlock_abi }: Options) -> Result<Exit> {
    if let Some(uid) = uid {
        home = become_user(home, part, uid)?;
    } else if let Some(dir) = home.single_dir().filter(|dir| dir.is_dir()) {
        env::set_current_dir(dir).map_err(|cause| Error::file(dir, cause))?;
        home = Home::at(".");
    }
    // A change of user clears the parent-death signal, so this comes second.
    if let Some(parent) = parent {
        prctl::set_pdeathsig(Signal::SIGTERM).map_err(failed("follow the parent process"))?;
        if unistd::getppid().as_raw() != parent {
            return Ok(Exit::Done);
        }
    }
    interlock_runtime::supervisor::start_log();
    let Part::Daemon(role) = part else {
        if unistd::geteuid().is_root() {
            let title = part.title();
            return Err(Error::Usage(format!("{title} does not run as root; start it as its own user, or give --uid")));
        }
        if part == Part::Notifier {
            return notify::process::run(home);
        }
        home.config()?;
        let system = uid.is_none() && home.single_dir().is_none();
        let executor = system.then(|| init::owners::user(Role::Executor)).transpose()?;
        interlock_launcher::run(&home, &Settings { executor: executor.map(|user| user.uid), landlock_abi })?;
        return Ok(Exit::Done);
    };
    match role {
        Role::Observer => interlock_observer::run(home),
        Role::Governor => interlock_governor::run(home),
        Role::Executor => interlock_executor::run(home),
        Role::Ledger => interlock_ledger::run(home),
    }?;
    Ok(Exit::Done)
}

/// Gives up root for good, and returns the home as the new user can reach it.
fn become_user(mut home: Home, part: Part, uid: u32) -> Result<Home> {
    if !unistd::geteuid().is_root() {
        return Err(Error::Usage("only root can use --uid".into()));
    }
    // Nothing changes hands in a directory that is not a deployment.
    let has_witnesses = !home.config()?.witnesses.is_empty();
    let dirs = match part {
        Part::Daemon(Role::Executor) => vec![home.daemon_dir(Role::Executor), home.secrets_dir()],
        Part::Daemon(role) => vec![home.daemon_dir(role)],
        Part::Notifier => vec![home.notifier_dir()],
        Part::Launcher => {
            let dir = home.launcher_socket().with_file_name("");
            let made =
                fs::create_dir_all(&dir).and_then(|()| fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)));
            made.map_err(|cause| Error::file(&dir, cause))?;
            vec![dir]
        }
    };
    for dir in dirs {
        hand_over(&dir, uid, uid).map_err(|cause| Error::file(&dir, cause))?;
    }
    if let Some(dir) = home.single_dir() {
        enter(dir).map_err(|cause| Error::file(dir, cause))?;
        // To reach its witnesses, a Ledger needs the system's names and CA store, which it keeps where it can.
        let is_open = |dir: &Path| dir.metadata().is_ok_and(|dir| dir.permissions().mode() & 0o001 != 0);
        if part == Part::Daemon(Role::Ledger) && !(has_witnesses && env::current_dir()?.ancestors().all(is_open)) {
            // SQLite opens files by their absolute paths, which may lead through directories closed to this user.
            unistd::chroot(".").map_err(failed("make the home the root directory"))?;
        }
        home = Home::at(".");
    }
    unistd::setgroups(&[]).map_err(failed("drop root's groups"))?;
    unistd::setgid(Gid::from_raw(uid)).map_err(failed("change group"))?;
    unistd::setuid(Uid::from_raw(uid)).map_err(failed("change user"))?;
    Ok(home)
}

/// It neither descends nor follows links, since the daemon may have planted what is inside.
pub fn hand_over(dir: &Path, uid: u32, gid: u32) -> std::io::Result<()> {
    fs::read_dir(dir)?.try_for_each(|entry| lchown(entry?.path(), Some(uid), Some(gid)))?;
    std::os::unix::fs::chown(dir, Some(uid), Some(gid))
}

/// Makes `dir` the working directory, from which any user can reach what is public in it.
fn enter(dir: &Path) -> std::io::Result<()> {
    fs::set_permissions(dir, fs::Permissions::from_mode(dir.metadata()?.permissions().mode() | 0o111))?;
    env::set_current_dir(dir)
}

fn failed(step: &'static str) -> impl FnOnce(nix::Error) -> Error {
    move |cause| Error::Confine { step, cause }
}
