//! One line of the log: a seal, or a record that the nearest seal before it covers.

use std::{collections::BTreeMap, io::Write as _};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Digest, Millis, Rejection, key::Signature, record::Record};

/// The version of the entry format.
pub const FORMAT: u32 = 1;

/// The leaf hashes, by position, of the records under a seal that the Ledger rejected.
pub type Omitted = BTreeMap<u64, Digest>;

#[derive(Debug)]
pub struct Entry<'a> {
    pub index: u64,
    /// The Ledger's time, which never goes back.
    pub time: Millis,
    pub body: Body<'a>,
}

/// The bytes in a body are the author's, exactly as they were signed.
#[derive(Debug)]
pub enum Body<'a> {
    Seal { bytes: &'a [u8], signature: Signature, omitted: Omitted },
    Record { bytes: &'a [u8], seal_index: u64 },
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, Rejection> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Line<'a> {
            v: u32,
            index: u64,
            time: Millis,
            #[serde(borrow)]
            seal: Option<&'a RawValue>,
            signature: Option<Signature>,
            #[serde(default)]
            omitted: Omitted,
            seal_index: Option<u64>,
            #[serde(borrow)]
            record: Option<&'a RawValue>,
        }

        let text = str::from_utf8(line).map_err(Rejection::malformed)?;
        let line: Line = serde_json::from_str(text).map_err(Rejection::malformed)?;
        if line.v != FORMAT {
            return Err(Rejection::malformed(format_args!("entry format {} needs a newer Interlock", line.v)));
        }
        let body = match (line.seal, line.signature, line.record, line.seal_index) {
            (Some(seal), Some(signature), None, None) => {
                Body::Seal { bytes: seal.get().as_bytes(), signature, omitted: line.omitted }
            }
            (None, None, Some(record), Some(seal_index)) => Body::Record { bytes: record.get().as_bytes(), seal_index },
            _ => return Err(Rejection::malformed("an entry holds one seal or one record")),
        };
        Ok(Self { index: line.index, time: line.time, body })
    }

    /// The record, unverified; `None` for a seal.
    pub fn record(&self) -> Result<Option<Record>, Rejection> {
        match self.body {
            Body::Seal { .. } => Ok(None),
            Body::Record { bytes, .. } => crate::seal::parse_record(bytes).map(Some),
        }
    }

    /// Appends the line, without a newline.
    pub fn write(&self, line: &mut Vec<u8>) -> std::io::Result<()> {
        write!(line, r#"{{"v":{FORMAT},"index":{},"time":{},"#, self.index, self.time)?;
        match &self.body {
            Body::Record { bytes, seal_index } => {
                write!(line, r#""seal_index":{seal_index},"record":"#)?;
                line.extend_from_slice(bytes);
            }
            Body::Seal { bytes, signature, omitted } => {
                line.extend_from_slice(br#""seal":"#);
                line.extend_from_slice(bytes);
                write!(line, r#","signature":{}"#, crate::json(signature))?;
                if !omitted.is_empty() {
                    write!(line, r#","omitted":{}"#, crate::json(omitted))?;
                }
            }
        }
        line.write_all(b"}")
    }
}

/// All the leaves under a seal, from those of its stored records, in order, and those that were omitted.
pub fn batch_leaves(stored: impl IntoIterator<Item = Digest>, omitted: &Omitted) -> Vec<Digest> {
    let mut stored = stored.into_iter();
    (0..).map_while(|position| omitted.get(&position).copied().or_else(|| stored.next())).collect()
}
