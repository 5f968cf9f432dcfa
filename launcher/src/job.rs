//! What the Executor and a keeper say to each other, on one connection for each job.
//!
//! 1. The keeper sends one byte, with the Executor's ends of the job's stdin, stdout and stderr.
//! 2. The Executor sends the [`Job`] as a line of JSON. Until then nothing can start.
//! 3. When no process of the job is left, the keeper sends the [`Exit`] as JSON, and hangs up.
//!
//! The Executor ends a job early by hanging up. When the launcher is asked to stop, the keeper sends a space, so that
//! the Executor can end a job that would never end by itself.

use std::{collections::BTreeSet, path::PathBuf};

use serde::{Deserialize, Serialize};
use zeroize::Zeroize as _;

/// A relative path in a job starts at the directory of `tools.yaml`.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<String>,
    /// Besides `HOME` and `TMPDIR`. Of two entries with one name, the later counts.
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
    /// `None` is `sandbox: none`.
    pub sandbox: Option<Grants>,
}

/// What a sandboxed tool may reach besides the system's directories and its scratch directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
    pub network: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Exit {
    NotStarted(String),
    Code(i32),
    Signal(i32),
}

impl Drop for Job {
    fn drop(&mut self) {
        self.env.iter_mut().for_each(|(_, value)| value.zeroize());
    }
}
