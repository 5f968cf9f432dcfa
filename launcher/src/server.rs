//! Takes the Executor's connections, and forks a keeper for each.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    io,
    os::{
        fd::AsFd as _,
        unix::{
            fs::{MetadataExt as _, PermissionsExt as _},
            net::{UnixListener, UnixStream},
        },
    },
    path::Path,
    time::Instant,
};

use interlock_core::{limits::RUNNING_TOOLS, roster::Role};
use interlock_runtime::{Error, home::Home, server::DRAIN, supervisor::Supervisor};
use nix::{
    poll::PollTimeout,
    sys::{
        prctl,
        signal::kill,
        socket::{getsockopt, sockopt::PeerCredentials},
    },
    unistd::{Uid, getpid},
};

use crate::{
    family::{self, Events},
    files::Site,
    keeper,
    socket::{Address, answers},
    sys,
};

const TICK_MS: u16 = 500;

#[derive(Default)]
pub struct Settings {
    /// Who may bring jobs. Without it, whoever owns the Executor's directory.
    pub executor: Option<Uid>,
    /// Use no more of Landlock than this version offers, as on an older kernel.
    pub landlock_abi: Option<i32>,
}

/// Serves until it is asked to stop. The calling process must have one thread and no children.
pub fn run(home: &Home, settings: &Settings) -> Result<(), Error> {
    prctl::set_dumpable(false)
        .and(prctl::set_no_new_privs())
        .and(prctl::set_child_subreaper(true))
        .map_err(Error::other)?;
    family::children()?;
    let site = Site::new(home, sys::landlock_abi().min(settings.landlock_abi.unwrap_or(i32::MAX)))?;
    let (events, socket) = (Events::new()?, home.launcher_socket());
    let mut listener = Some(listen(&socket).map_err(|cause| Error::file(&socket, cause))?);
    let supervisor = Supervisor::connect()?;
    supervisor.ready();
    tracing::info!("listening, with Landlock ABI {}", site.abi);

    let (mut keepers, mut stopped, launcher) = (BTreeSet::new(), None::<Instant>, getpid());
    let mut pulsed = Instant::now();
    while stopped.is_none_or(|since| !keepers.is_empty() && since.elapsed() < DRAIN) {
        // At the limit, connections wait in the kernel's queue.
        let open = listener.as_ref().filter(|_| keepers.len() < RUNNING_TOOLS);
        let woken = events.wait(open.map(|open| open.as_fd()).as_slice(), PollTimeout::from(TICK_MS))?;
        while let Some((child, status)) = sys::reap_any() {
            if keepers.remove(&child) && !status.success() {
                tracing::warn!("a keeper ended with {status}; ending its job");
                family::end_all_but(&keepers)?;
            }
        }
        if supervisor.pulse().is_some_and(|pulse| pulsed.elapsed() >= pulse) {
            supervisor.alive();
            pulsed = Instant::now();
        }
        if woken.stop {
            supervisor.stopping();
            listener = None;
            keepers.iter().for_each(|&keeper| _ = kill(keeper, family::DRAINING));
            stopped.get_or_insert_with(Instant::now);
        }
        let Some(Ok((stream, _))) = listener.as_ref().filter(|_| woken.readable).map(UnixListener::accept) else {
            continue;
        };
        if !is_executor(&stream, home, settings) {
            continue;
        }
        match sys::fork(|| {
            listener = None;
            keeper::keep(stream, &site, &events, launcher)
        }) {
            Ok(keeper) => drop(keepers.insert(keeper)),
            Err(cause) => tracing::warn!("cannot fork for a job: {cause}"),
        }
    }
    Ok(())
}

fn listen(socket: &Path) -> io::Result<UnixListener> {
    if let Some(dir) = socket.parent().filter(|dir| !dir.exists()) {
        fs::create_dir(dir)?;
    }
    if answers(socket) {
        return Err(io::Error::other("another launcher is running here"));
    }
    drop(fs::remove_file(socket));
    let listener = UnixListener::bind(&Address::of(socket)?.path)?;
    // The Executor is another user. Each connection's uid is checked.
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn is_executor(stream: &UnixStream, home: &Home, settings: &Settings) -> bool {
    let owner = || Some(home.daemon_dir(Role::Executor).metadata().ok()?.uid());
    let Ok(peer) = getsockopt(stream, PeerCredentials).map(|peer| peer.uid()) else { return false };
    let known = settings.executor.map(Uid::as_raw).or_else(owner) == Some(peer);
    // Root only asks whether the launcher is up.
    if !known && peer != 0 {
        tracing::warn!("refused uid {peer}, which is not the Executor's");
    }
    known
}
