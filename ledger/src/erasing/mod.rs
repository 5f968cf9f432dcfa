//! Carries out the erasures on record, one at a time, in short steps between the writer's commits.
//!
//! An erasure deletes rows and empties the write-ahead log. In between, a ledger's first also zeroes what earlier
//! versions left in its pages. Each step commits with its progress, so it goes on after a crash.

mod recorded;
mod service;
mod traces;
mod walk;

use std::{
    path::PathBuf,
    sync::mpsc::{self, Receiver, TryRecvError},
    thread,
    time::{Duration, Instant},
};

use interlock_core::{
    Digest, Millis,
    control::Control,
    erasure::{self, Erasure},
    limits::{ERASURE_PERIOD_MS, ERASURES_SHOWN},
    record::Subject,
};

use crate::{
    files::Files,
    store::{Progress, Result, Stain, Store, StoreError, Trees},
};
pub use recorded::Recorded;
pub use service::Service;
use walk::{Found, Walk};

/// How long a step goes on taking more work. Calls wait for it, and for its commit.
const STEP: Duration = Duration::from_millis(4);
/// The pause when there is nothing to do, or a reader is in the way.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(10);
/// How often a tree is read again because calls changed its pages between the reading and the zeroing.
const PASSES: u32 = 8;

pub struct Eraser {
    database: PathBuf,
    not_before: Instant,
    cleaning: Cleaning,
    /// The constitution that was last read, how long it keeps payloads, and when to look for older ones.
    schedule: Option<(Digest, Option<u64>, Millis)>,
}

/// What is left once an erasure's rows are deleted. After a restart it starts afresh.
#[derive(Default)]
enum Cleaning {
    #[default]
    NotBegun,
    Reading(u32, Receiver<Result<Vec<Stain>>>),
    Zeroing(u32, Vec<Stain>, Trees),
    EmptyingLog,
}

impl Eraser {
    pub fn new(database: PathBuf) -> Self {
        Self { database, not_before: Instant::now(), cleaning: Cleaning::NotBegun, schedule: None }
    }

    /// How long until the next step.
    pub fn rest(&self) -> Duration {
        self.not_before.saturating_duration_since(Instant::now())
    }

    /// Takes one step, with no transaction open. Returns an erasure that the schedule wants on record.
    pub fn step(
        &mut self,
        store: &Store,
        files: &mut Files,
        control: &Control,
        now: Millis,
    ) -> Result<Option<Erasure>> {
        match self.try_step(store, files, control, now) {
            // Calls do not depend on an old entry, so they go on.
            Err(damage @ StoreError::Damaged(_)) => {
                tracing::error!("cannot erase, and will try again: {damage}");
                self.not_before = Instant::now() + RETRY;
                store.roll_back().map(|()| None)
            }
            stepped => stepped,
        }
    }

    fn try_step(
        &mut self,
        store: &Store,
        files: &mut Files,
        control: &Control,
        now: Millis,
    ) -> Result<Option<Erasure>> {
        let (start, cleaning) = (Instant::now(), std::mem::take(&mut self.cleaning));
        self.not_before = start + PAUSE;
        let Some((index, progress)) = store.erasure_to_do()? else { return self.scheduled(store, control, now) };
        files.check()?;
        let has_worked = match progress.next {
            Some(_) => delete(store, index, progress, start).map(|()| true)?,
            None => self.clean(cleaning, store, files, (index, progress), start)?,
        };
        files.written()?;
        if has_worked {
            // Calls get at least half of the writer's time.
            self.not_before = Instant::now() + start.elapsed();
        }
        Ok(None)
    }

    /// Says whether it got on.
    fn clean(
        &mut self,
        cleaning: Cleaning,
        store: &Store,
        files: &mut Files,
        (index, progress): (u64, Progress),
        start: Instant,
    ) -> Result<bool> {
        let has_worked;
        (self.cleaning, has_worked) = match cleaning {
            // Without `secure_delete`, earlier versions could leave a row's bytes in a page of any table.
            Cleaning::NotBegun if !store.was_ever_cleaned()? => (self.read(1, store.trees()?)?, false),
            Cleaning::NotBegun => (Cleaning::EmptyingLog, true),
            Cleaning::Reading(pass, stains) => match stains.try_recv() {
                Err(TryRecvError::Empty) => (Cleaning::Reading(pass, stains), false),
                Err(TryRecvError::Disconnected) => (Cleaning::NotBegun, false),
                Ok(Ok(stains)) => (Cleaning::Zeroing(pass, stains, Trees::new()), true),
                // Calls do not depend on it, so they go on.
                Ok(Err(cause)) => {
                    tracing::error!("the erasure at entry {index} cannot read the pages, and will try again: {cause}");
                    self.not_before = start + RETRY;
                    (Cleaning::NotBegun, false)
                }
            },
            Cleaning::Zeroing(pass, mut stains, mut changed) => {
                store.begin()?;
                while let Some(stain) = stains.pop() {
                    changed.extend((!store.scrub(&stain)?).then_some(stain.tree));
                    if start.elapsed() >= STEP {
                        break;
                    }
                }
                store.commit()?;
                match stains.is_empty() {
                    false => (Cleaning::Zeroing(pass, stains, changed), true),
                    true if changed.is_empty() || pass == PASSES => (Cleaning::EmptyingLog, true),
                    true => (self.read(pass + 1, changed)?, false),
                }
            }
            Cleaning::EmptyingLog if store.empty_log()? => {
                files.log_was_emptied();
                store.put_erasure(index, &Progress { done: true, ..progress })?;
                (Cleaning::NotBegun, true)
            }
            Cleaning::EmptyingLog => (Cleaning::EmptyingLog, false),
        };
        Ok(has_worked)
    }

    fn read(&self, pass: u32, trees: Trees) -> Result<Cleaning> {
        let ((found, stains), database) = (mpsc::channel(), self.database.clone());
        let read = move || drop(found.send(Store::open(&database).and_then(|store| store.stains(&trees))));
        thread::Builder::new().name("eraser".into()).spawn(read)?;
        Ok(Cleaning::Reading(pass, stains))
    }

    /// Nothing is recorded while there is nothing to erase.
    fn scheduled(&mut self, store: &Store, control: &Control, now: Millis) -> Result<Option<Erasure>> {
        let in_force = control.enacted(Subject::Constitution);
        self.schedule.take_if(|(digest, ..)| *digest != in_force.digest);
        let (_, keep_ms, due) =
            self.schedule.get_or_insert_with(|| (in_force.digest, erasure::schedule(&in_force.document), now));
        let Some(keep_ms) = keep_ms.filter(|_| *due <= now) else { return Ok(None) };
        *due = now + (keep_ms / 10).clamp(*ERASURE_PERIOD_MS.start(), *ERASURE_PERIOD_MS.end());
        let erasure = Erasure::scheduled(keep_ms, control, now);
        let mut walk = Walk { store, selects: &erasure.selects, end: store.size()?, next: Some(0) };
        while walk.next.is_some() {
            if let Some(Found::Ended(..)) = walk.step()? {
                return Ok(Some(erasure));
            }
        }
        Ok(None)
    }
}

fn delete(store: &Store, index: u64, mut progress: Progress, start: Instant) -> Result<()> {
    let erasure = recorded::erasure_at(store, index)?;
    let mut walk = Walk { store, selects: &erasure.selects, end: index, next: progress.next };
    store.begin()?;
    while walk.next.is_some() {
        match walk.step()? {
            Some(Found::Ended(id, stored)) => {
                traces::erase(store, id, &stored)?;
                progress.erased += 1;
            }
            Some(Found::Open(id)) => {
                progress.skipped += 1;
                progress.open.extend((progress.open.len() < ERASURES_SHOWN).then_some(id));
            }
            None => (),
        }
        if start.elapsed() >= STEP {
            break;
        }
    }
    let done = walk.next.is_none() && progress.erased == 0;
    store.put_erasure(index, &Progress { next: walk.next, done, ..progress })?;
    store.commit()
}
