//! Watches and ends the descendants of a subreaper, to which every orphan among them falls.

use std::{
    collections::BTreeSet,
    fs, io,
    os::fd::{AsFd as _, BorrowedFd},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{SigSet, Signal, kill},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::Pid,
};

use crate::{doing, sys};

/// By this the launcher tells a keeper that it waits for the job to end.
pub const DRAINING: Signal = Signal::SIGUSR1;

/// The signals that ask this process to stop, [`DRAINING`], and the one that tells of a child's end.
pub struct Events(SignalFd);

pub struct Woken {
    pub readable: bool,
    pub stop: bool,
    pub draining: bool,
}

impl Events {
    pub fn new() -> io::Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, DRAINING]);
        signals.thread_block()?;
        Ok(Self(SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?))
    }

    /// Waits for a signal, for one of `sources`, or for the timeout.
    pub fn wait(&self, sources: &[BorrowedFd], timeout: PollTimeout) -> io::Result<Woken> {
        let all = [self.0.as_fd()].into_iter().chain(sources.iter().copied());
        let mut all: Vec<_> = all.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        poll(&mut all, timeout)?;
        let (mut stop, mut draining) = (false, false);
        while let Some(signal) = self.0.read_signal()? {
            draining |= signal.ssi_signo == DRAINING as u32;
            stop |= ![Signal::SIGCHLD as u32, DRAINING as u32].contains(&signal.ssi_signo);
        }
        Ok(Woken { readable: all.get(1).is_some_and(|first| first.any() != Some(false)), stop, draining })
    }
}

pub fn children() -> io::Result<Vec<Pid>> {
    let list = fs::read_to_string("/proc/thread-self/children")
        .map_err(doing("the kernel does not list a process's children (CONFIG_PROC_CHILDREN)"))?;
    Ok(list.split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect())
}

/// Kills every descendant but the children in `spared` and theirs, one generation at a time.
///
/// Only children are signalled. A child keeps its id until it is reaped here, so the id is never a stranger's.
pub fn end_all_but(spared: &BTreeSet<Pid>) -> io::Result<()> {
    loop {
        let mut doomed = children()?;
        doomed.retain(|child| !spared.contains(child));
        if doomed.is_empty() {
            return Ok(());
        }
        for &child in &doomed {
            // A group can bear the child's id only if the child made it. Its members cannot outrun this by forking.
            let _ = kill(Pid::from_raw(-child.as_raw()), Signal::SIGKILL);
            kill(child, Signal::SIGKILL)?;
        }
        doomed.into_iter().for_each(sys::reap);
    }
}
