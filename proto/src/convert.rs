use interlock_core::{
    ActionId, Digest, Payload, Rejection, Status, Verdict,
    key::Signature,
    record::Extent,
    seal::{Opened, Sealed},
};

use crate::{
    Answer, AppendReply, AppendRequest, Appended, Batch, DecideReply, DecideRequest, ExecuteReply, ExecuteRequest,
    Receipt, Ruling,
};

/// A message on one of the long-lived streams.
pub trait Ticketed: Default + Send + 'static {
    fn ticket(&mut self) -> &mut u64;

    /// Why the peer could not deal with the request, if the reply says only that.
    fn fault(&self) -> Option<&str> {
        None
    }
}

macro_rules! ticketed {
    ($($message:ty),*) => {
        $(impl Ticketed for $message {
            fn ticket(&mut self) -> &mut u64 {
                &mut self.ticket
            }
        })*
    };
}
ticketed!(AppendRequest, DecideRequest, DecideReply, ExecuteRequest, ExecuteReply);

impl crate::StreamedCall {
    pub fn bytes(&self) -> usize {
        prost::Message::encoded_len(self)
    }
}

impl Ticketed for AppendReply {
    fn ticket(&mut self) -> &mut u64 {
        &mut self.ticket
    }

    fn fault(&self) -> Option<&str> {
        Some(self.fault.as_str()).filter(|fault| !fault.is_empty())
    }
}

pub fn parse_rejection(json: &str) -> Rejection {
    serde_json::from_str(json).unwrap_or_else(Rejection::malformed)
}

impl Batch {
    pub fn new<'a>(sealed: Sealed, payloads: impl IntoIterator<Item = &'a Payload>) -> Self {
        Self {
            seal: sealed.seal,
            signature: sealed.signature.0.to_vec().into(),
            records: sealed.records,
            payloads: payloads.into_iter().map(|payload| payload.salted().clone()).collect(),
        }
    }

    pub fn sealed(&self) -> Result<Sealed, Rejection> {
        let signature = Signature(self.signature.as_ref().try_into().map_err(|_| Rejection::BadSignature)?);
        Ok(Sealed { seal: self.seal.clone(), signature, records: self.records.clone() })
    }

    pub fn without_payloads(&self) -> Self {
        let (seal, signature, records) = (self.seal.clone(), self.signature.clone(), self.records.clone());
        Self { seal, signature, records, payloads: Vec::new() }
    }

    pub fn payload_bytes(&self) -> usize {
        self.payloads.iter().map(|payload| payload.len()).sum()
    }

    /// Each record's payloads, checked against the digests that the record names.
    pub fn payloads_of(&self, opened: &Opened) -> Result<Vec<Vec<Payload>>, Rejection> {
        let mut payloads = self.payloads.iter().cloned().map(Payload::from_salted);
        let mut next = |(_, digest)| payloads.next().filter(|p| p.digest() == digest).ok_or(Rejection::WrongPayload);
        opened.records.iter().map(|signed| signed.record().payloads().into_iter().map(&mut next).collect()).collect()
    }
}

impl Appended {
    pub fn receipt(&self, origin: &str) -> Result<Receipt, Rejection> {
        if !self.rejected.is_empty() {
            return Err(parse_rejection(&self.rejected));
        }
        let leaf = Digest(self.leaf.as_ref().try_into().map_err(Rejection::malformed)?);
        Ok(Receipt { origin: origin.to_owned(), index: self.index, leaf: leaf.to_string() })
    }
}

impl From<Result<(u64, Digest), Rejection>> for Appended {
    fn from(result: Result<(u64, Digest), Rejection>) -> Self {
        match result {
            Ok((index, leaf)) => Self { index, leaf: leaf.0.to_vec().into(), ..Self::default() },
            Err(rejection) => Self { rejected: interlock_core::json(&rejection), ..Self::default() },
        }
    }
}

impl Answer {
    pub fn new(action: ActionId, status: Status) -> Self {
        Self { action: action.to_string(), status: status.as_str().into(), ..Self::default() }
    }

    /// For a call that left and was not heard of again.
    pub fn unknown(action: ActionId, cause: impl std::fmt::Display) -> Self {
        let reason =
            format!("{cause}; the call may or may not have taken effect, so look the action up before repeating it");
        Self { reason, ..Self::new(action, Status::Unknown) }
    }

    /// Whether it says only that a daemon went away, so that the Ledger may come to know better.
    pub fn is_provisional(&self) -> bool {
        self.status == Status::Unknown.as_str() && self.receipt.is_none()
    }

    pub fn decided(self, verdict: Verdict, rules: Vec<String>, reason: String) -> Self {
        Self { decision: verdict.as_str().into(), rules, reason, ..self }
    }

    pub fn shadowed(self, shadow: Option<Verdict>) -> Self {
        Self { shadow: spell(shadow), ..self }
    }

    /// Adds what the screening of the output found to what the decision said.
    pub fn released(mut self, extent: Extent, rules: Vec<String>, reason: &str, output: String) -> Self {
        self.rules.extend(rules);
        let reason = format!("{} {reason}", self.reason).trim().to_owned();
        Self { release: extent.as_str().into(), reason, output, ..self }
    }
}

impl Ruling {
    pub fn new(verdict: Verdict, rules: Vec<String>, reason: String) -> Self {
        Self { decision: verdict.as_str().into(), rules, reason, allowed: verdict.allows(), shadow: String::new() }
    }

    pub fn shadowed(self, shadow: Option<Verdict>) -> Self {
        Self { shadow: spell(shadow), ..self }
    }
}

fn spell(verdict: Option<Verdict>) -> String {
    verdict.map(Verdict::as_str).unwrap_or_default().into()
}
