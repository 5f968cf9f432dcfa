//! All that can be learned of a line without those before it: its hashes, its fields and whether it is signed.

use crate::{
    Digest, Millis, Rejection,
    entry::{Body, Entry, Omitted},
    export::PayloadLine,
    key::Purpose,
    merkle::leaf_hash,
    seal::{Seal, Signed, parse_record},
};

/// Lines for [`super::Audit::take`], up to the first that cannot be read.
pub struct Scanned(pub(super) Vec<Result<Content, Rejection>>);

#[expect(clippy::large_enum_variant, reason = "the large one is the common one")]
pub enum Content {
    Entry { index: u64, time: Millis, leaf: Digest, part: Part },
    Payload { of: u64, name: String, digest: Digest },
}

pub enum Part {
    /// `is_signed` is by the key that the seal itself names.
    Seal {
        seal: Seal,
        is_signed: bool,
        omitted: Omitted,
    },
    Record {
        signed: Signed,
        seal_index: u64,
    },
}

impl Scanned {
    /// Takes whole lines, ended by LF or CRLF. Empty ones are passed over.
    pub fn text(text: &[u8]) -> Self {
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', text).chain([text.len()]).filter_map(|end| {
            let line = text.get(std::mem::replace(&mut start, end + 1)..end)?;
            Some(line.strip_suffix(b"\r").unwrap_or(line)).filter(|line| !line.is_empty())
        });
        Self::lines(lines)
    }

    pub(super) fn lines<'a>(lines: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut scanned = Vec::new();
        for line in lines {
            scanned.push(scan(line));
            if scanned.last().is_some_and(Result::is_err) {
                break;
            }
        }
        Self(scanned)
    }
}

fn scan(line: &[u8]) -> Result<Content, Rejection> {
    if line.starts_with(PayloadLine::START) {
        let line: PayloadLine = serde_json::from_slice(line).map_err(Rejection::malformed)?;
        return Ok(Content::Payload { digest: line.digest()?, of: line.payload_of, name: line.name });
    }
    let Entry { index, time, body } = Entry::parse(line)?;
    let part = match body {
        Body::Seal { bytes, signature, omitted } => {
            let seal = Seal::parse(bytes)?;
            Part::Seal { is_signed: seal.key.signed(Purpose::Seal, bytes, &signature), seal, omitted }
        }
        Body::Record { bytes, seal_index } => {
            Part::Record { signed: Signed { record: parse_record(bytes)?, hash: leaf_hash(bytes) }, seal_index }
        }
    };
    Ok(Content::Entry { index, time, leaf: leaf_hash(line), part })
}
