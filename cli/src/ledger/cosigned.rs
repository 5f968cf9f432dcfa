//! The outside witnesses, as `ledger checkpoint`, `ledger verify`, `status` and `doctor` see them.

use std::path::Path;

use interlock_core::{checkpoint::Note, cosignature::WitnessKey, limits::NOTE_BYTES};
use interlock_proto::WitnessStanding;
use serde_json::{Value, json};

use super::{Reader, reader::Head};
use crate::{
    Global,
    call::or_null,
    error::{Error, Result},
    input::{self, BOM},
};

#[derive(clap::Args)]
pub struct Witnesses {
    /// A witness's key, or a file that holds it. The checkpoint must carry its cosignature. It may be repeated
    #[arg(long, value_name = "KEY")]
    witness: Vec<String>,
}

#[derive(clap::Args)]
pub struct Options {
    /// Print instead the latest checkpoint that every witness in interlock.yaml has cosigned
    #[arg(long, conflicts_with = "witness")]
    cosigned: bool,
    #[command(flatten)]
    witnesses: Witnesses,
}

impl Options {
    /// The checkpoint that was asked for.
    pub async fn choose(&self, global: &Global, reader: &Reader) -> Result<Note> {
        let mut keys = self.witnesses.keys()?;
        if self.cosigned {
            keys.extend(global.home().config()?.witnesses.into_iter().map(|witness| witness.key));
            if keys.is_empty() {
                return Err(Error::Usage("interlock.yaml names no `witnesses`; add one, or give --witness".into()));
            }
        }
        if keys.is_empty() {
            return reader.head().await.map(|Head { note, checkpoint, .. }| Note { text: note, claim: checkpoint });
        }
        latest(reader, &keys).await
    }
}

impl Witnesses {
    /// Demands the cosignatures on the checkpoint that was given. Without one, a live ledger must supply it.
    pub async fn demand(&self, global: &Global, checkpoints: &mut Vec<Note>, is_live: bool) -> Result<()> {
        let keys = self.keys()?;
        if keys.is_empty() {
            return Ok(());
        }
        if checkpoints.is_empty() && is_live {
            checkpoints.push(latest(&super::reader(global)?, &keys).await?);
        }
        let advice = "--witness needs --checkpoint; `interlock ledger checkpoint --cosigned` prints one";
        let note = checkpoints.first().ok_or_else(|| Error::Usage(advice.into()))?;
        let missing = keys.iter().find(|key| !key.has_cosigned(&note.text));
        missing.map_or(Ok(()), |key| Err(Error::NotCosigned(key.name().into())))
    }

    /// What the cosignatures vouch for, which may be less than the whole log.
    pub fn extent(&self, checkpoints: &[Note]) -> Option<u64> {
        checkpoints.first().filter(|_| !self.witness.is_empty()).map(|note| note.claim.size)
    }

    fn keys(&self) -> Result<Vec<WitnessKey>> {
        let read = |given: &String| {
            let text = if Path::new(given).exists() { &input::read(given.as_ref(), NOTE_BYTES)? } else { given };
            text.trim_start_matches(BOM).parse().map_err(|problem| Error::Usage(format!("--witness: {problem}")))
        };
        self.witness.iter().map(read).collect()
    }
}

async fn latest(reader: &Reader, keys: &[WitnessKey]) -> Result<Note> {
    let notes = reader.witnesses().await?.notes.into_iter().filter_map(|text| Note::new(text).ok());
    let mut cosigned = notes.filter(|note| keys.iter().all(|key| key.has_cosigned(&note.text)));
    let none = "the Ledger has no checkpoint that all those witnesses have cosigned; `interlock status` shows why";
    cosigned.find(|note| note.claim.origin == reader.origin).ok_or(Error::Unverified(none))
}

pub fn as_line(WitnessStanding { name, cosigned, lag_entries, lag_seconds, problem }: &WitnessStanding) -> String {
    let line = format!("witness {name} has cosigned {cosigned} entries and lags by {lag_entries}");
    if problem.is_empty() { line } else { format!("{line}, for {lag_seconds} s: {problem}") }
}

pub fn as_json(WitnessStanding { name, cosigned, lag_entries, lag_seconds, problem }: &WitnessStanding) -> Value {
    json!({
        "name": name, "cosigned": cosigned, "lag_entries": lag_entries, "lag_seconds": lag_seconds,
        "problem": or_null(problem),
    })
}
