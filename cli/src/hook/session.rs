//! One session for each of a host's conversations. None is closed, since a conversation can be resumed.

use interlock_core::{Digest, Name, json, limits::GOAL_BYTES, roster::Role, session::SessionId};
use interlock_proto::{OpenSession, SessionGoal, sessions_client::SessionsClient};
use interlock_runtime::client;
use tonic::Code;

use super::host::Host;
use crate::{
    caller::Caller,
    error::{Error, Result},
};

const LIFETIME_MS: u64 = 7 * 24 * 3_600_000;

/// Each run of the hook works it out afresh, so nothing is stored that an agent could change.
pub fn id(agent: &Name, host: Host, conversation: &str) -> String {
    let Digest(bytes) = Digest::of(json(&(agent, host.name(), conversation)));
    SessionId::from_bytes(bytes.first_chunk().copied().unwrap_or_default()).into()
}

/// Makes the prompt the session's goal, and opens the session if this is the first.
pub async fn set_goal(opener: &Caller, agent: &Name, session: String, prompt: String) -> Result<()> {
    // A prompt that was cut could end in the first part of a value, and so vouch for it.
    let goal = if prompt.len() > GOAL_BYTES { String::new() } else { prompt };
    let remote = opener.remote(Role::Observer);
    let mut sessions = client!(SessionsClient, remote.channel());
    let turn = SessionGoal { session: session.clone(), goal: goal.clone() };
    let mut changed = sessions.set_goal(turn.clone()).await;
    if changed.as_ref().is_err_and(|status| status.code() == Code::NotFound) {
        changed =
            sessions.open(OpenSession { agent: agent.to_string(), goal, lifetime_ms: LIFETIME_MS, session }).await;
    }
    // The user's settings and the project's may each run the hook, at once.
    if changed.as_ref().is_err_and(|status| status.code() == Code::AlreadyExists) {
        changed = sessions.set_goal(turn).await;
    }
    // Once its session has expired, a conversation goes on outside one.
    match changed.err().filter(|status| status.code() != Code::OutOfRange) {
        Some(status) => Err(Error::Hook(format!("the prompt is not on record: {}", remote.explain(status).message()))),
        None => Ok(()),
    }
}
