//! A payload as a line of an export, after the entry of its record. It is no leaf of the log.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use crate::{Digest, Payload, Rejection, Salt};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PayloadLine {
    pub payload_of: u64,
    pub name: String,
    salt: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl PayloadLine {
    pub(crate) const START: &[u8] = br#"{"payload_of":"#;

    pub fn new(index: u64, name: &str, payload: &Payload) -> Self {
        let (salt, content) = payload.salted().split_at(payload.salted().len().min(size_of::<Salt>()));
        // JSON spends six bytes on each of the other control characters, which could make a line too long to read.
        let is_plain = content.iter().all(|byte| *byte >= b' ' || b"\t\n\r".contains(byte));
        let text = str::from_utf8(content).ok().filter(|_| is_plain).map(str::to_owned);
        let base64 = text.is_none().then(|| STANDARD.encode(content));
        Self { payload_of: index, name: name.into(), salt: const_hex::encode(salt), text, base64 }
    }

    pub(crate) fn digest(&self) -> Result<Digest, Rejection> {
        let decoded =
            self.base64.as_ref().map(|text| STANDARD.decode(text)).transpose().map_err(Rejection::malformed)?;
        let content = self.text.as_deref().map(str::as_bytes).xor(decoded.as_deref());
        let content = content.ok_or_else(|| Rejection::malformed("a payload has either `text` or `base64`"))?;
        let salt = const_hex::decode(&self.salt).map_err(Rejection::malformed)?;
        // Moving the boundary would keep the digest, and change what a reader takes for the content.
        if salt.len() != size_of::<Salt>().min(salt.len() + content.len()) {
            return Err(Rejection::malformed("a payload's salt is its first 16 bytes"));
        }
        Ok(Digest::of_parts(&[&salt, content]))
    }
}
