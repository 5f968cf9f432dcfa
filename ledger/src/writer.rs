//! The one thread that writes: group commit, acknowledgements, halts, and the lapse of overdue actions.

mod outage;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use interlock_core::{
    ActionId, Digest, Rejection,
    control::Control,
    limits::BATCH_RECORDS,
    record::{Lapse, Record},
};
use interlock_proto::{AppendReply, Appended};
use interlock_runtime::{ControlView, Error, fresh, node::Node, replies::Reply, trace::Stage};
use tokio::sync::{oneshot, watch};

use crate::{
    book::{Book, Checked, Placed},
    erasing::Eraser,
    files::Files,
    store::Result,
};

/// How long a transaction stays open. Nobody waits on this timer: a durable append commits as soon as it can.
const LINGER: Duration = Duration::from_millis(20);
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

pub struct Job {
    /// A batch that did not verify comes with the number of its records.
    pub batches: Vec<Result<Checked, (Rejection, usize)>>,
    pub sequenced: Option<Reply<AppendReply>>,
    pub durable: Option<Reply<AppendReply>>,
    /// Whether `durable` can wait for a commit that comes anyway.
    pub unhurried: bool,
    pub stage: Stage,
}

/// A person's halt or erasure, and who waits for it to be on disk.
type Urgent = (Record, oneshot::Sender<Placed>);

#[derive(Clone)]
pub struct Writer {
    /// Each job holds a [`Reply`], and the streams bound the number of those.
    pub jobs: mpsc::Sender<Job>,
    pub published: Arc<Published>,
    halts: mpsc::Sender<Urgent>,
}

impl Writer {
    /// Records a person's word ahead of every job that waits, whether or not its answer is awaited.
    pub fn record(&self, record: Record) -> oneshot::Receiver<Placed> {
        let (answer, answered) = oneshot::channel();
        drop(self.halts.send((record, answer)));
        // An empty job wakes the thread.
        let stage = Stage::start("append", None);
        drop(self.jobs.send(Job { batches: Vec::new(), sequenced: None, durable: None, unhurried: true, stage }));
        answered
    }
}

/// What is on disk, for readers.
pub struct Published {
    pub tree: watch::Sender<(u64, Digest)>,
    control: watch::Sender<Arc<Control>>,
    watchers: Mutex<HashMap<ActionId, watch::Sender<()>>>,
}

impl Published {
    pub fn control(&self) -> ControlView {
        ControlView(self.control.subscribe())
    }

    /// Fires after each commit that changes the action.
    pub fn watch(&self, action: ActionId) -> watch::Receiver<()> {
        self.watchers().entry(action).or_default().subscribe()
    }

    fn watchers(&self) -> MutexGuard<'_, HashMap<ActionId, watch::Sender<()>>> {
        self.watchers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Starts the thread. It ends when the [`Writer`] is dropped, or when it is unsure of a commit: then the Ledger stops,
/// and learns the truth from the disk when it starts again.
pub fn start(node: Arc<Node>, book: Book, files: Files) -> Result<(Writer, oneshot::Receiver<Result<()>>), Error> {
    node.take_up_key(book.control().roster())?;
    let published = Arc::new(Published {
        tree: watch::Sender::new((book.frontier().size(), book.frontier().root())),
        control: watch::Sender::new(book.control().clone()),
        watchers: Mutex::default(),
    });
    let mut thread = Thread {
        eraser: Eraser::new(node.home.database()),
        node,
        book,
        files,
        published: published.clone(),
        voided_at: 0,
        waiting: Vec::new(),
        hurried: false,
        uncommitted_bytes: 0,
        has_started: false,
    };
    let begun = thread.begin();
    let ((jobs, queue), (halts, urgent), (end, ended)) = (mpsc::channel(), mpsc::channel(), oneshot::channel());
    thread::Builder::new().name("writer".into()).spawn(move || end.send(thread.run(begun, &queue, &urgent)))?;
    Ok((Writer { jobs, published, halts }, ended))
}

struct Thread {
    node: Arc<Node>,
    book: Book,
    files: Files,
    eraser: Eraser,
    published: Arc<Published>,
    /// The control position at which voided requests were last ended.
    voided_at: u64,
    /// The acknowledgements that the next commit releases.
    waiting: Vec<(Reply<AppendReply>, Vec<Appended>, Option<Stage>)>,
    /// Whether any of them holds up a call.
    hurried: bool,
    uncommitted_bytes: usize,
    has_started: bool,
}

impl Thread {
    /// Records the Ledger's start, if that is still to do, and shows readers what is on disk.
    fn begin(&mut self) -> Result<()> {
        if !self.has_started {
            self.record([Record::Start(self.node.start())])?;
        }
        self.commit()?;
        self.has_started = true;
        self.node.health.report(None);
        Ok(())
    }

    fn serve(&mut self, queue: &mpsc::Receiver<Job>, urgent: &mpsc::Receiver<Urgent>) -> Result<()> {
        let (mut opened, mut swept) = (Instant::now(), Instant::now());
        loop {
            let patience = match (self.hurried, self.book.has_uncommitted()) {
                (true, _) => Duration::ZERO,
                (false, true) => LINGER,
                (false, false) => SWEEP_INTERVAL.min(self.eraser.rest()),
            };
            let idle = match queue.recv_timeout(patience) {
                Ok(job) => {
                    let halted = urgent.try_iter().try_for_each(|urgent| self.urgent(urgent));
                    if !self.book.has_uncommitted() {
                        opened = Instant::now();
                    }
                    self.sequence(job, halted)?;
                    false
                }
                Err(mpsc::RecvTimeoutError::Timeout) => true,
                Err(mpsc::RecvTimeoutError::Disconnected) => return self.commit(),
            };
            if idle || opened.elapsed() > LINGER {
                self.commit()?;
                if swept.elapsed() >= SWEEP_INTERVAL {
                    self.sweep()?;
                    swept = Instant::now();
                }
                if self.eraser.rest().is_zero() {
                    self.erase()?;
                }
            }
        }
    }

    fn urgent(&mut self, (record, answer): Urgent) -> Result<()> {
        let placed = self.record([record])?.pop();
        self.commit()?;
        drop(answer.send(placed.unwrap_or(Err(Rejection::NotSealed))));
        Ok(())
    }

    fn erase(&mut self) -> Result<()> {
        let Self { book, files, eraser, .. } = self;
        let Some(erasure) = eraser.step(book.store(), files, book.control(), fresh::now())? else { return Ok(()) };
        self.record([Record::Erasure(erasure)])?;
        self.commit()
    }

    /// If the halts before the job have failed, the job is told of that fault.
    fn sequence(&mut self, job: Job, halted: Result<()>) -> Result<()> {
        let results = match halted.and_then(|()| self.place(job.batches)) {
            Ok(results) => results,
            Err(error) => {
                self.waiting.extend(job.sequenced.map(|reply| (reply, Vec::new(), None)));
                self.waiting.extend(job.durable.map(|reply| (reply, Vec::new(), None)));
                return Err(error);
            }
        };
        if let Some(reply) = job.sequenced {
            reply.send(AppendReply { results: results.clone(), ..AppendReply::default() });
        }
        self.hurried |= job.durable.is_some() && !job.unhurried;
        self.waiting.extend(job.durable.map(|reply| (reply, results, Some(job.stage))));
        Ok(())
    }

    fn place(&mut self, batches: Vec<Result<Checked, (Rejection, usize)>>) -> Result<Vec<Appended>> {
        let (now, mut results) = (fresh::now(), Vec::new());
        for batch in batches {
            let keeps_key = |batch: Checked| {
                let records = &batch.opened.records;
                let kept = records.iter().try_for_each(|signed| self.node.check_keeps_key(signed.record()));
                kept.map_err(|rejection| (rejection, records.len())).map(|()| batch)
            };
            let roster = self.book.control().basis().roster;
            let placed = match batch.and_then(keeps_key) {
                Ok(batch) => {
                    self.uncommitted_bytes += batch.payload_bytes();
                    self.book.append(batch, now)?
                }
                Err((rejection, records)) => vec![Err(rejection); records],
            };
            results.extend(placed.into_iter().map(|placed| Appended { time: self.book.time(), ..placed.into() }));
            // The Ledger's own next record may need a new key, which it takes up only from a durable roster.
            if roster != self.book.control().basis().roster {
                self.flush()?;
            }
            // A control record is sealed alone, so it follows the batch. That is before any claim of the batch's grants.
            while let Some(owed) = self.book.owed() {
                self.record([owed])?;
                self.hurried = true;
            }
        }
        Ok(results)
    }

    fn commit(&mut self) -> Result<()> {
        let position = self.book.control().position();
        if std::mem::replace(&mut self.voided_at, position) < position || self.book.may_void(fresh::now()) {
            let voided = self.book.voided(fresh::now())?;
            self.lapse(&voided)?;
        }
        self.flush()
    }

    /// Readers hear before writers do, so that whoever has an acknowledgement finds it under the next checkpoint.
    fn flush(&mut self) -> Result<()> {
        self.files.check()?;
        let changed = self.book.commit()?;
        self.files.written()?;
        self.uncommitted_bytes = 0;
        let (frontier, control) = (self.book.frontier(), self.book.control());
        if self.published.tree.borrow().0 != frontier.size() {
            self.files.mark((frontier.size(), frontier.root()));
            // In one step: whoever has read a control record's line can follow the control up to it, and each checkpoint
            // is signed as the roster under it demands.
            self.published.tree.send_modify(|tree| {
                if self.published.control.borrow().position() != control.position() {
                    self.node.follow_roster(control.roster());
                    self.published.control.send_replace(control.clone());
                }
                *tree = (frontier.size(), frontier.root());
            });
        }
        let watchers = self.published.watchers();
        changed.iter().filter_map(|action| watchers.get(action)).for_each(|watcher| watcher.send_replace(()));
        self.hurried = false;
        self.waiting
            .drain(..)
            .for_each(|(reply, results, _)| reply.send(AppendReply { results, ..AppendReply::default() }));
        Ok(())
    }

    fn sweep(&mut self) -> Result<()> {
        self.published.watchers().retain(|_, watcher| !watcher.is_closed());
        let due = self.book.due(fresh::now())?.into_iter();
        self.lapse(&due.map(|action| Lapse { action, halted: false, closed: false }).collect::<Vec<_>>())?;
        self.book.catch_up_index()?;
        self.commit()
    }

    fn lapse(&mut self, lapses: &[Lapse]) -> Result<()> {
        for batch in lapses.chunks(BATCH_RECORDS) {
            self.record(batch.iter().cloned().map(Record::Lapse))?;
        }
        Ok(())
    }

    /// Appends records of the Ledger's own, under the same rules as anyone's.
    fn record(&mut self, records: impl IntoIterator<Item = Record>) -> Result<Vec<Placed>> {
        let sealed = self.node.sealer.seal(records.into_iter().map(|record| record.encode()).collect());
        self.book.append(Checked::without_payloads(sealed, self.book.control())?, fresh::now())
    }
}
