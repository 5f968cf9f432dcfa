//! Tells a client when its list of tools has changed.

use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use interlock_core::{Digest, json, limits::MCP_RELIST_MS};
use interlock_runtime::Stream;
use serde_json::json;
use tokio::time::timeout;
use tonic::Status;

use super::{
    BEAT, Client, Response,
    message::{Message, notification},
};

const CHANGED: &str = "notifications/tools/list_changed";

impl Client {
    /// `subscriptions/listen`.
    pub(super) async fn listen(self, message: &Message) -> Result<Response, Status> {
        let meta = json!({"io.modelcontextprotocol/subscriptionId": message.id});
        let is_wanted = message.params.notifications.tools_list_changed;
        let honoured = if is_wanted { json!({"toolsListChanged": true}) } else { json!({}) };
        let acknowledged = json!({"notifications": honoured, "_meta": meta});
        let acknowledged = notification("notifications/subscriptions/acknowledged", &acknowledged);
        // A relay's client has been acknowledged already, and may have missed a change while the relay was cut off.
        let (opening, known) = match self.heard {
            0 => (Some(Ok(acknowledged)), self.fingerprint().await),
            _ => (None, None),
        };
        let shutdown = self.desk.node.shutdown.clone();
        let changes = match is_wanted {
            true => self.changes(known, notification(CHANGED, &json!({"_meta": meta}))),
            false => stream::pending().boxed(),
        };
        Ok(Response::Stream(shutdown.bound(stream::iter(opening).chain(changes))))
    }

    /// For the revisions with `initialize`. What the client has listed is not known, so it is told at once.
    pub(super) fn announce(self) -> Response {
        let shutdown = self.desk.node.shutdown.clone();
        Response::Stream(shutdown.bound(self.changes(None, notification(CHANGED, &json!({})))))
    }

    fn changes(self, known: Option<Digest>, notice: String) -> Stream<String> {
        let control = self.desk.journal.control.0.clone();
        let changes = stream::unfold((self, control, known), async |(client, mut control, known)| {
            loop {
                control.mark_unchanged();
                let pause = match client.fingerprint().await {
                    Some(now) if Some(now) != known => return Some(((), (client, control, Some(now)))),
                    // A rule can also begin or end with the clock.
                    Some(_) => Duration::from_millis(MCP_RELIST_MS),
                    None => BEAT,
                };
                timeout(pause, control.changed()).await.unwrap_or(Ok(())).ok()?;
            }
        });
        changes.map(move |()| Ok(notice.clone())).boxed()
    }

    /// `None` while the Governor is down.
    async fn fingerprint(&self) -> Option<Digest> {
        Some(Digest::of_parts(&[json(&self.tools().await.ok()?).as_bytes()]))
    }
}
