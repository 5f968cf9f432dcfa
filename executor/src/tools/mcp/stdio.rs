//! A server that the launcher runs, with any number of requests in flight on its one pair of pipes.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use interlock_core::limits::{QUEUE_ITEMS, SECRET_BYTES, SERVER_MESSAGE_BYTES};
use interlock_launcher::{
    Exit, Job,
    client::{self, Pipes, Running},
};
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    net::unix::pipe,
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    rpc::{self, Fault, Heard, Pulse, Reply},
    session::Ask,
};

/// How long a server has to exit once its input is closed, or it has closed its output.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// What is kept of each end of a line that is too long.
const END_BYTES: usize = 256;
/// What is kept of stderr. Its end is told, and no secret that reaches into that has lost its start.
const STDERR_BYTES: usize = 4 * SECRET_BYTES as usize;

/// Dropping it ends the server.
pub struct Stdio {
    shared: Arc<Shared>,
    _keep: oneshot::Sender<Infallible>,
}

struct Shared {
    outbox: mpsc::Sender<Line>,
    waiting: Mutex<HashMap<u64, Waiting>>,
    stderr: Mutex<Vec<u8>>,
    pulse: Pulse,
}

enum Line {
    Request(u64),
    Other(String),
}

struct Waiting {
    /// Until it is written.
    text: Option<String>,
    reply: oneshot::Sender<Reply>,
}

/// Takes back a request that nobody waits for any more.
struct Asked<'a> {
    shared: &'a Shared,
    id: u64,
    cancels: bool,
}

impl Stdio {
    pub async fn start(launcher: &Path, job: &Job, pulse: Pulse) -> Result<Self, Fault> {
        let started = client::start(launcher, job).await;
        let (running, pipes) = started.map_err(|why| Fault::Unsent(format!("the launcher is not available: {why}")))?;
        let ((outbox, lines), (_keep, kept)) = (mpsc::channel(QUEUE_ITEMS), oneshot::channel());
        let shared = Arc::new(Shared { outbox, waiting: Mutex::default(), stderr: Mutex::default(), pulse });
        tokio::spawn(shared.clone().run(running, pipes, lines, kept));
        Ok(Self { shared, _keep })
    }

    pub async fn request(&self, id: u64, text: String, ask: &Ask<'_>) -> Reply {
        let gone = || Fault::Unsent("it has stopped".into());
        let place = self.shared.outbox.reserve().await.map_err(|_| gone())?;
        let (reply, replied) = oneshot::channel();
        let _asked = Asked { shared: &self.shared, id, cancels: ask.bounds.is_some() };
        lock(&self.shared.waiting).insert(id, Waiting { text: Some(text), reply });
        if self.shared.pulse.borrow().ended.is_some() {
            return Err(gone());
        }
        ask.mark_started();
        place.send(Line::Request(id));
        replied.await.unwrap_or_else(|_| Err(Fault::Lost("it has stopped".into())))
    }

    pub fn tell(&self, text: String) {
        self.shared.tell(text);
    }

    pub fn stderr(&self) -> Vec<u8> {
        lock(&self.shared.stderr).clone()
    }
}

impl Shared {
    async fn run(
        self: Arc<Self>,
        mut running: Running,
        Pipes { stdin, stdout, mut stderr }: Pipes,
        lines: mpsc::Receiver<Line>,
        kept: oneshot::Receiver<Infallible>,
    ) {
        // Its calls in flight go on, and the last of them drops it.
        let retire = async {
            if running.is_unwanted().await {
                self.pulse.send_modify(|beat| beat.ended = Some("the launcher is stopping".into()));
            }
        };
        let aside = async {
            tokio::join!(self.write(stdin, lines), self.overhear(&mut stderr), retire);
        };
        tokio::select! {
            _ = self.read(stdout) => {}
            () = aside => {}
            _ = kept => {}
        }
        let why = match timeout(EXIT_WAIT, async { tokio::join!(running.exit(), self.overhear(&mut stderr)).0 }).await {
            Ok(Ok(Exit::NotStarted(why))) => format!("its program did not start: {why}"),
            Ok(Ok(Exit::Code(code))) => format!("it exited with status {code}"),
            Ok(Ok(Exit::Signal(signal))) => format!("it was killed by signal {signal}"),
            Ok(Err(why)) => why.to_string(),
            Err(_) => "it closed its output".into(),
        };
        drop(running);
        self.pulse.send_modify(|beat| beat.ended = Some(why.clone()));
        for (_, Waiting { text, reply }) in lock(&self.waiting).drain() {
            drop(reply.send(Err(if text.is_some() { Fault::Unsent(why.clone()) } else { Fault::Lost(why.clone()) })));
        }
    }

    /// A server that has closed its input may still answer what it has read.
    async fn write(&self, mut stdin: pipe::Sender, mut lines: mpsc::Receiver<Line>) {
        while let Some(line) = lines.recv().await {
            let text = match line {
                Line::Request(id) => lock(&self.waiting).get_mut(&id).and_then(|waiting| waiting.text.take()),
                Line::Other(text) => Some(text),
            };
            if let Some(text) = text {
                drop(stdin.write_all((text + "\n").as_bytes()).await);
            }
        }
    }

    async fn read(&self, stdout: pipe::Receiver) -> io::Result<()> {
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        loop {
            let (mut line, mut head) = (Vec::new(), None);
            while !line.ends_with(b"\n") {
                if line.len() >= SERVER_MESSAGE_BYTES {
                    head = head.or_else(|| line.get(..END_BYTES).map(Vec::from));
                    line.drain(..line.len() - END_BYTES);
                }
                let room = (SERVER_MESSAGE_BYTES - line.len()) as u64;
                if (&mut stdout).take(room).read_until(b'\n', &mut line).await? == 0 {
                    return Ok(());
                }
            }
            let heard = match head {
                Some(head) => {
                    rpc::id_between(&head, &line).map_or(Heard::Nothing, |id| Heard::Reply(id, Err(Fault::TooLong)))
                }
                None => rpc::hear(&line, &self.pulse),
            };
            match heard {
                Heard::Reply(id, reply) => drop(lock(&self.waiting).remove(&id).map(|asker| asker.reply.send(reply))),
                Heard::Request(answer) => self.tell(answer),
                Heard::Nothing => {}
            }
        }
    }

    async fn overhear(&self, stderr: &mut pipe::Receiver) {
        let mut chunk = Vec::with_capacity(8 << 10);
        while stderr.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
            let mut kept = lock(&self.stderr);
            kept.append(&mut chunk);
            if kept.len() > 2 * STDERR_BYTES {
                kept.drain(..STDERR_BYTES);
            }
        }
    }

    /// A server that reads nothing misses it.
    fn tell(&self, text: String) {
        drop(self.outbox.try_send(Line::Other(text)));
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        let was_sent = lock(&self.shared.waiting).remove(&self.id).is_some_and(|waiting| waiting.text.is_none());
        if was_sent && self.cancels {
            self.shared.tell(rpc::cancellation(self.id));
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
