//! Hashes, parses and checks signatures on every core, and hands the results to one audit in the order of the log.

use std::{
    collections::VecDeque,
    panic::resume_unwind,
    thread::{self, JoinHandle},
};

use interlock_core::{
    audit::{Audit, Scanned, Summary},
    limits::BATCH_BYTES,
};

use crate::error::Result;

/// The audit's own thread keeps up with no more.
const THREADS: usize = 8;

pub struct Pipeline {
    audit: Audit,
    /// Each piece under way, with its size.
    pieces: VecDeque<(usize, JoinHandle<Scanned>)>,
    room_bytes: usize,
}

impl Pipeline {
    pub fn new(audit: Audit) -> Self {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(THREADS);
        Self { audit, pieces: VecDeque::new(), room_bytes: (threads + 2) * BATCH_BYTES }
    }

    /// Takes the next whole lines, best about [`BATCH_BYTES`] of them.
    pub fn feed(&mut self, lines: Vec<u8>) -> Result<()> {
        self.pieces.push_back((lines.len(), thread::Builder::new().spawn(move || Scanned::text(&lines))?));
        self.drain_to(self.room_bytes)
    }

    pub fn finish(mut self) -> Result<Summary> {
        self.drain_to(0)?;
        Ok(self.audit.finish()?)
    }

    fn drain_to(&mut self, bytes: usize) -> Result<()> {
        while self.pieces.iter().map(|(size, _)| size).sum::<usize>() > bytes
            && let Some((_, piece)) = self.pieces.pop_front()
        {
            self.audit.take(piece.join().unwrap_or_else(|panic| resume_unwind(panic)))?;
        }
        Ok(())
    }
}
