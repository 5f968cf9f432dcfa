//! Takes one call through the intake, and waits a while for its approval.

use std::{sync::PoisonError, time::Duration};

use interlock_proto::{ActionRequest, Answer, SubmitRequest, observer_server::Observer as _};
use tokio::time::timeout;
use tokio_stream::StreamExt as _;
use tonic::Status;

use super::Client;
use crate::joining::is_pending;

impl Client {
    pub(super) async fn govern(&self, request: SubmitRequest, patience: Duration) -> Result<Answer, Status> {
        let request = SubmitRequest { session: self.session.clone(), ..request };
        let answer = self.desk.submit(self.request(request)).await?.into_inner();
        if !is_pending(&answer) || patience.is_zero() {
            return Ok(answer);
        }
        let action = ActionRequest { action: answer.action.clone() };
        self.waits_for(Some(format!("Waiting for approval of action {}. {}", answer.action, answer.reason)));
        let has_moved = Box::pin(timeout(patience, self.has_moved(action.clone()))).await.unwrap_or(false);
        if !has_moved {
            return Ok(answer);
        }
        self.waits_for(None);
        Ok(match self.desk.proceed(self.request(action)).await {
            Ok(answer) => answer.into_inner(),
            Err(status) => Answer::unknown(answer.action.parse().unwrap_or_default(), status.message()),
        })
    }

    pub(super) fn doing(&self) -> String {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_else(|| "Running".into())
    }

    fn waits_for(&self, what: Option<String>) {
        *self.waiting.lock().unwrap_or_else(PoisonError::into_inner) = what;
    }

    /// Waits until the action is approved or no longer pending. It gives up when the client or the Ledger goes.
    async fn has_moved(&self, action: ActionRequest) -> bool {
        let moved = async {
            let changes = self.desk.watch_action(self.request(action)).await.ok()?.into_inner();
            let answers = changes.map_while(|change| change.ok()?.answer);
            answers.filter(|answer| answer.approved || !is_pending(answer)).next().await
        };
        tokio::select! {
            moved = moved => moved.is_some(),
            _ = self.hangup.clone().wait() => false,
        }
    }
}
