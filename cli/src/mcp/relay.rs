//! Carries one message to the Observer and its answers back, through an outage of the gate.

use std::{
    error::Error,
    iter::successors,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use interlock_core::{Name, limits::RETRY_MS, roster::Role};
use interlock_proto::{McpMessage, McpRequest, mcp_client::McpClient};
use interlock_runtime::{client, client::Remote, fresh, home::Home};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tonic::{Code, ConnectError, Status};

use super::Options;
use crate::{Global, caller::Caller, error::Result, terminal};

const PAUSE: Duration = Duration::from_millis(250);
const INTERNAL: i64 = -32603;

pub struct Relay {
    home: Home,
    identity: Option<Name>,
    options: Options,
    observer: Mutex<Remote>,
}

impl Relay {
    pub fn new(global: &Global, options: Options) -> Result<Self> {
        let (home, identity) = (global.home(), global.identity.clone());
        let observer = Caller::agent(&home, identity.as_ref())?.remote(Role::Observer).into();
        Ok(Self { home, identity, options, observer })
    }

    /// It tries again under one key, which can start no second action. A subscription is never given up.
    pub async fn carry(self: Arc<Self>, json: Vec<u8>, id: Value, is_subscription: bool) {
        let mut request = McpRequest {
            json: json.into(),
            server: self.options.server.as_ref().map(Name::to_string).unwrap_or_default(),
            wait_seconds: self.options.wait,
            retry_key: fresh::id().into(),
            heard: 0,
            session: self.options.session.map(String::from).unwrap_or_default(),
        };
        let (mut may_have_run, mut failing_since) = (false, None);
        let cause = loop {
            let (observer, mut has_begun) = (self.observer().clone(), false);
            let Err(status) = exchange(&observer, &mut request, &mut has_begun).await else { return };
            let is_unsent = successors(status.source(), |&cause| cause.source()).any(<dyn Error>::is::<ConnectError>);
            let is_lost = status.source().is_some() && !is_unsent;
            may_have_run |= has_begun || is_lost;
            if is_unsent {
                self.reload();
            }
            let (status, since) = (observer.explain(status), *failing_since.get_or_insert_with(Instant::now));
            let may_pass = matches!(status.code(), Code::Unavailable | Code::ResourceExhausted);
            // A long call can meet more than one outage.
            if has_begun && is_lost {
                failing_since = None;
            } else if !may_pass || !is_subscription && since.elapsed() > Duration::from_millis(RETRY_MS) {
                break status.message().trim_end_matches("; this request ran nothing").to_owned();
            }
            sleep(PAUSE).await;
        };
        let effect = match may_have_run {
            true => "The call may or may not have taken effect, so do not retry it blindly.",
            false => "Nothing ran.",
        };
        terminal::note(format_args!("error: {}", terminal::visible(&cause)));
        if !id.is_null() {
            fail(&id, INTERNAL, &format!("Interlock failed: {cause}. {effect}"));
        }
    }

    /// A relay can outlive its certificate, and the Observer's address.
    fn reload(&self) {
        if let Ok(caller) = Caller::agent(&self.home, self.identity.as_ref()) {
            *self.observer() = caller.remote(Role::Observer);
        }
    }

    fn observer(&self) -> MutexGuard<'_, Remote> {
        self.observer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn exchange(observer: &Remote, request: &mut McpRequest, has_begun: &mut bool) -> Result<(), Status> {
    let mut messages = client!(McpClient, observer.shared()).exchange(request.clone()).await?.into_inner();
    *has_begun = true;
    while let Some(McpMessage { json }) = messages.message().await? {
        request.heard = request.heard.saturating_add(1);
        say(json);
    }
    Ok(())
}

pub fn fail(id: &Value, code: i64, message: &str) {
    say(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string());
}

/// A client that no longer reads has left.
fn say(line: String) {
    if !terminal::write(&(line + "\n")).unwrap_or(false) {
        std::process::exit(0);
    }
}
