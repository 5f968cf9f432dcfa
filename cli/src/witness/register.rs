//! What a witness has cosigned: one file for each origin, with its latest checkpoint.

use std::path::PathBuf;

use http::StatusCode;
use interlock_core::{
    Digest,
    checkpoint::{Checkpoint, LedgerKey, Note},
    cosignature::{Submission, WitnessKey},
    key::SigningKey,
    limits::NOTE_BYTES,
    merkle,
};
use interlock_runtime::fresh;

use crate::{
    certs::slot::Slot,
    error::{Error, Result},
    terminal::{self, visible},
};

/// A status code, and the body that goes with it.
pub type Refusal = (StatusCode, String);

pub struct Register {
    pub dir: PathBuf,
    pub slot: Slot,
    pub logs: Vec<LedgerKey>,
    pub signer: SigningKey,
    pub key: WitnessKey,
}

impl Register {
    /// Checks a checkpoint and stores it, in one step, and only then cosigns it.
    pub fn add(&mut self, body: &[u8]) -> Result<String, Refusal> {
        let refuse = |status, why: &str| Err((status, why.to_owned()));
        let Some(Submission { old, proof, note }) = str::from_utf8(body).ok().and_then(Submission::parse) else {
            return refuse(StatusCode::BAD_REQUEST, "expected the old size, a proof, an empty line and a checkpoint");
        };
        let keys: Vec<_> = self.logs.iter().filter(|log| log.origin == note.claim.origin).collect();
        if keys.is_empty() {
            return refuse(StatusCode::NOT_FOUND, "this witness does not know the origin");
        }
        if !keys.iter().any(|key| key.open(&note.text).is_ok()) {
            return refuse(StatusCode::FORBIDDEN, "no key that this witness knows has signed the checkpoint");
        }
        if old > note.claim.size {
            return refuse(StatusCode::BAD_REQUEST, "the old size is larger than the checkpoint's");
        }
        let file = format!("{:.40}.checkpoint", Digest::of(&note.claim.origin));
        let latest = self.latest(&file, &note.claim.origin).map_err(fault)?;
        if old != latest.size {
            return refuse(StatusCode::CONFLICT, &latest.size.to_string());
        }
        if !note.claim.extends(&latest, &proof) {
            return refuse(StatusCode::UNPROCESSABLE_ENTITY, "the checkpoint does not extend the one cosigned last");
        }
        self.slot.replace(&file, &note.text, 0o600).map_err(|cause| fault(Error::file(&self.dir.join(file), cause)))?;
        Ok(self.key.cosign(&self.signer, &note.text, fresh::now() / 1000))
    }

    /// A file that cannot be read is never taken for an empty log.
    fn latest(&self, file: &str, origin: &str) -> Result<Checkpoint> {
        let path = self.dir.join(file);
        if !path.try_exists()? {
            return Ok(Checkpoint { origin: origin.into(), size: 0, root: merkle::root([]) });
        }
        Ok(Note::new(self.slot.read(file, NOTE_BYTES)?).map_err(|cause| Error::file(&path, cause))?.claim)
    }
}

fn fault(error: Error) -> Refusal {
    terminal::note(format_args!("error: {}", visible(&error.to_string())));
    (StatusCode::INTERNAL_SERVER_ERROR, "the witness cannot read or write its files".into())
}
