//! The process that starts one job, outlives all its processes, and cleans up after it.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    io::{self, BufRead as _, BufReader, IoSlice, PipeReader, PipeWriter, Read as _, Write as _},
    os::{
        fd::{AsFd as _, AsRawFd as _},
        unix::{fs::PermissionsExt as _, net::UnixStream, process::ExitStatusExt as _},
    },
    path::Path,
    process::Command,
};

use interlock_core::limits::{MESSAGE_BYTES, TOOL_FILE_BYTES, TOOL_MEMORY_BYTES, TOOL_OPEN_FILES, TOOL_PROCESSES};
use nix::{
    poll::PollTimeout,
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigSet, Signal},
        socket::{ControlMessage, MsgFlags, sendmsg},
    },
    unistd::{Pid, fchdir, getpid, getppid, setsid},
};

use crate::{
    Exit, Job, doing,
    family::{self, Events},
    files::{self, Site},
    filter, sys,
};

const LIMITS: [(Resource, u64); 5] = [
    (Resource::RLIMIT_CORE, 0),
    (Resource::RLIMIT_DATA, TOOL_MEMORY_BYTES),
    (Resource::RLIMIT_FSIZE, TOOL_FILE_BYTES),
    (Resource::RLIMIT_NOFILE, TOOL_OPEN_FILES),
    (Resource::RLIMIT_NPROC, TOOL_PROCESSES),
];

type Stdio = (PipeReader, PipeWriter, PipeWriter);

pub fn keep(mut stream: UnixStream, site: &Site, events: &Events, launcher: Pid) -> io::Result<()> {
    prctl::set_child_subreaper(true)?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if getppid() != launcher {
        return Ok(());
    }
    // Whoever hangs up before the job is whole wanted nothing started.
    let Ok((job, stdio)) = receive(&stream) else { return Ok(()) };
    let mut scratch = tempfile::Builder::new();
    let scratch = scratch.prefix("interlock-tool-").permissions(Permissions::from_mode(0o700)).tempdir_in(&site.temp);
    let scratch = scratch.map(tempfile::TempDir::keep).map_err(doing("no scratch directory"));
    let started = match &scratch {
        Ok(scratch) => start(&job, stdio, scratch, site).map_err(|cause| cause.to_string()),
        Err(cause) => Err(cause.to_string()),
    };
    drop(job);
    let exit = match started {
        Ok(leader) => watch(leader, &stream, events),
        Err(why) => Ok(Some(Exit::NotStarted(why))),
    };
    family::end_all_but(&BTreeSet::new())?;
    if let Ok(Some(exit)) = &exit {
        drop(stream.write_all(&serde_json::to_vec(exit)?));
    }
    drop(stream);
    if let Ok(scratch) = scratch {
        fs::remove_dir_all(&scratch).or_else(|_| unlock(&scratch).and_then(|()| fs::remove_dir_all(&scratch)))?;
    }
    exit.map(drop)
}

/// The pipes are made on this side, since only their maker's user can open them again as `/dev/stdin`.
fn receive(stream: &UnixStream) -> io::Result<(Job, Stdio)> {
    let ((stdin, feed), (output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let ends = [feed.as_raw_fd(), output.as_raw_fd(), errors.as_raw_fd()];
    let (greeting, rights) = ([IoSlice::new(b"1")], [ControlMessage::ScmRights(&ends)]);
    sendmsg::<()>(stream.as_raw_fd(), &greeting, &rights, MsgFlags::MSG_NOSIGNAL, None)?;
    let mut line = Vec::new();
    BufReader::new(stream.take(MESSAGE_BYTES as u64)).read_until(b'\n', &mut line)?;
    let whole = line.strip_suffix(b"\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((serde_json::from_slice(whole)?, (stdin, stdout, stderr)))
}

fn start(job: &Job, (stdin, stdout, stderr): Stdio, scratch: &Path, site: &Site) -> io::Result<Pid> {
    let (name, arguments) = job.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (program, handle) = site.program(name)?;
    let cwd = job.cwd.as_ref().map_or_else(|| files::pin(scratch), |cwd| site.pin(cwd.as_ref()))?;
    let mut sandbox = match &job.sandbox {
        Some(grants) => Some((site.ruleset(grants, name, scratch)?, grants.clone())),
        None => None,
    };
    let mut command = Command::new(program);
    command.args(arguments).stdin(stdin).stdout(stdout).stderr(stderr);
    command.env_clear().env("HOME", scratch).env("TMPDIR", scratch).envs(job.env.iter().cloned());
    let abi = site.abi;
    let child = sys::spawn(command, move || {
        setsid()?;
        SigSet::empty().thread_set_mask()?;
        fchdir(&cwd)?;
        sys::inherit_only(handle.as_ref())?;
        if let Some((ruleset, grants)) = sandbox.take() {
            files::enter(ruleset)?;
            sys::install_filter(&filter::program(&grants, abi, getpid()))?;
        }
        for (resource, most) in LIMITS {
            let most = most.min(getrlimit(resource)?.1);
            setrlimit(resource, most, most)?;
        }
        Ok(())
    })?;
    Ok(Pid::from_raw(child.id().cast_signed()))
}

/// `None` if the Executor hung up or the launcher ended first.
fn watch(leader: Pid, mut stream: &UnixStream, events: &Events) -> io::Result<Option<Exit>> {
    loop {
        let woken = events.wait(&[stream.as_fd()], PollTimeout::NONE)?;
        if woken.readable || woken.stop {
            return Ok(None);
        }
        if woken.draining {
            drop(stream.write_all(b" "));
        }
        // Bounded, so that a job which makes orphans without end cannot keep this loop from its other duties.
        for (child, status) in std::iter::from_fn(sys::reap_any).take(TOOL_PROCESSES as usize) {
            if child == leader {
                return Ok(status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)));
            }
        }
    }
}

/// Opens up directories that the tool closed to its own user.
fn unlock(top: &Path) -> io::Result<()> {
    let mut dirs = vec![top.to_owned()];
    while let Some(dir) = dirs.pop() {
        fs::set_permissions(&dir, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(dir)?.flatten();
        dirs.extend(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|dir| dir.path()));
    }
    Ok(())
}
