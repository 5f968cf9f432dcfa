//! The Executor's side of a job.

use std::{io, os::fd::AsFd as _, path::Path};

use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _, Interest},
    net::{UnixStream, unix::pipe},
};
use zeroize::Zeroizing;

use crate::{Exit, Job, socket::Address, sys};

/// The longest [`Exit`] that is believed.
const EXIT_BYTES: u64 = 64 * 1024;

/// A started job. Dropping it ends all the job's processes.
pub struct Running {
    stream: UnixStream,
    heard: Vec<u8>,
}

pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// Waits for a free place at the launcher and hands over the job. If this fails or is dropped, nothing starts.
pub async fn start(socket: &Path, job: &Job) -> io::Result<(Running, Pipes)> {
    let address = Address::of(socket)?;
    let mut stream = UnixStream::connect(&address.path).await?;
    drop(address);
    let ends = stream.async_io(Interest::READABLE, || sys::receive_descriptors(stream.as_fd())).await?;
    let [stdin, stdout, stderr] = ends.try_into().map_err(|_| io::Error::other("it hung up; its log says why"))?;
    let pipes = Pipes {
        stdin: pipe::Sender::from_owned_fd(stdin)?,
        stdout: pipe::Receiver::from_owned_fd(stdout)?,
        stderr: pipe::Receiver::from_owned_fd(stderr)?,
    };
    let mut line = Zeroizing::new(serde_json::to_vec(job)?);
    line.push(b'\n');
    stream.write_all(&line).await?;
    Ok((Running { stream, heard: Vec::new() }, pipes))
}

impl Running {
    /// Waits until no process of the job is left.
    pub async fn exit(&mut self) -> io::Result<Exit> {
        (&mut self.stream).take(EXIT_BYTES).read_to_end(&mut self.heard).await?;
        serde_json::from_slice(&self.heard).map_err(|_| io::Error::other("the launcher stopped"))
    }

    /// Waits for the launcher's first word on the job, and says whether that is its wish to stop.
    pub async fn is_unwanted(&mut self) -> bool {
        self.heard.extend(self.stream.read_u8().await);
        self.heard == b" "
    }

    /// Ends all the job's processes, and waits until they are gone.
    pub async fn kill(mut self) {
        drop(self.stream.shutdown().await);
        drop(self.exit().await);
    }
}
