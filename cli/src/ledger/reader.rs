//! A person's client of the Ledger.

use interlock_core::{
    ActionId, Rejection,
    checkpoint::{Checkpoint, CheckpointError, LedgerKey},
    control::Control,
    receipt::{Receipt, ReceiptError},
    roster::Role,
};
use interlock_proto::{
    Action, ActionList, CheckpointRequest, Entries, ExportPage, ExportRequest, LedgerActionRequest, LedgerListRequest,
    TailRequest, TrailEntry, ledger_client::LedgerClient,
};
use interlock_runtime::{client, client::Remote};
use tonic::{Response, Status, Streaming, transport::Channel};

use crate::{
    caller::Caller,
    error::{Error, Result},
};

pub struct Reader {
    /// From the deployment's configuration, never from the Ledger.
    pub origin: String,
    caller: Caller,
    remote: Remote,
    client: LedgerClient<Channel>,
}

/// The latest checkpoint, and the key in the roster that signed it.
pub struct Head {
    pub note: String,
    pub checkpoint: Checkpoint,
    pub key: LedgerKey,
}

pub struct Lines {
    remote: Remote,
    stream: Streaming<Entries>,
}

impl Reader {
    pub fn new(caller: &Caller) -> Self {
        let remote = caller.remote(Role::Ledger);
        Self {
            origin: caller.config.origin.clone(),
            caller: caller.clone(),
            client: client!(LedgerClient, remote.channel()),
            remote,
        }
    }

    /// The number of entries, on the Ledger's word.
    pub async fn size(&self) -> Result<u64> {
        self.note().await?.lines().nth(1).and_then(|size| size.parse().ok()).ok_or(Error::Unreadable(Role::Ledger))
    }

    pub async fn head(&self) -> Result<Head> {
        // The key can be rotated between the two questions.
        for _ in 0..2 {
            let (note, control) = (self.note().await?, self.caller.control().await?);
            if let Some((checkpoint, key)) = control.ledger_keys().find_map(|key| Some((key.open(&note).ok()?, key))) {
                return Ok(Head { note, checkpoint, key });
            }
        }
        Err(CheckpointError::Unsigned.into())
    }

    pub async fn lines(&self, from: u64, follow: bool) -> Result<Lines> {
        let stream = self.answer(self.client.clone().tail(TailRequest { from, follow }).await)?;
        Ok(Lines { remote: self.remote.clone(), stream })
    }

    /// Hands over the log with its payloads, a page at a time, for as long as `take` wants more.
    pub async fn export(&self, take: impl Fn(&str) -> Result<bool>) -> Result<()> {
        let mut pages = self.answer(self.client.clone().export(ExportRequest {}).await)?;
        while let Some(ExportPage { text }) = pages.message().await.map_err(|status| self.remote.explain(status))?
            && take(&text)?
        {}
        Ok(())
    }

    pub async fn search(&self, request: interlock_proto::SearchRequest) -> Result<Streaming<interlock_proto::Found>> {
        self.answer(self.client.clone().search(request).await)
    }

    /// Words the error of a stream.
    pub fn explain(&self, status: Status) -> Status {
        self.remote.explain(status)
    }

    pub async fn control(&self) -> Result<Control> {
        self.caller.control().await
    }

    pub async fn list(&self, request: LedgerListRequest) -> Result<ActionList> {
        self.answer(self.client.clone().list_actions(request).await)
    }

    pub async fn action(&self, action: ActionId) -> Result<Action> {
        self.answer(self.client.clone().get_action(request(action)).await)
    }

    /// The action, and a verified receipt that proves each of its entries.
    pub async fn proven(&self, id: ActionId) -> Result<(Action, Receipt)> {
        // In this order, the receipt covers the whole trail even if the action moves on in between.
        let action = self.action(id).await?;
        let receipt = self.receipt(id).await?;
        let proven = |step: &TrailEntry| receipt.evidence.iter().any(|evidence| evidence.record.line == step.entry);
        if !action.trail.iter().all(proven) {
            return Err(Error::Unverified("the Ledger shows an entry that the action's receipt does not prove"));
        }
        Ok((action, receipt))
    }

    /// The action's receipt, verified.
    pub async fn receipt(&self, action: ActionId) -> Result<Receipt> {
        let file = self.answer(self.client.clone().get_receipt(request(action)).await)?;
        let receipt: Receipt = serde_json::from_str(&file.json).map_err(|_| Error::Unreadable(Role::Ledger))?;
        Rejection::unless_same("action", receipt.action, action).map_err(ReceiptError::from)?;
        receipt.verify(&self.origin)?;
        Ok(receipt)
    }

    pub async fn witnesses(&self) -> Result<interlock_proto::WitnessReport> {
        self.answer(self.client.clone().get_witnesses(interlock_proto::WitnessesRequest {}).await)
    }

    /// The latest checkpoint, unverified.
    pub async fn note(&self) -> Result<String> {
        Ok(self.answer(self.client.clone().get_checkpoint(CheckpointRequest {}).await)?.note)
    }

    fn answer<T>(&self, response: Result<Response<T>, Status>) -> Result<T> {
        Ok(response.map_err(|status| self.remote.explain(status))?.into_inner())
    }
}

impl Lines {
    pub async fn next(&mut self) -> Result<Option<Vec<String>>> {
        Ok(self.stream.message().await.map_err(|status| self.remote.explain(status))?.map(|entries| entries.lines))
    }
}

fn request(action: ActionId) -> LedgerActionRequest {
    LedgerActionRequest { action: action.to_string(), scope: None }
}
