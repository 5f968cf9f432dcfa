//! The calls that open, hand on and close sessions. The Ledger decides whether each change stands.

use std::sync::Arc;

use interlock_certs::Identity;
use interlock_core::{
    Name, Rejection,
    limits::{GOAL_BYTES, HANDOFF_TOOLS, SESSION_MS},
    record::Record,
    session::{Change, SessionId, Turn},
};
use interlock_proto::{
    Handoff, OpenSession, ResetAgent, SessionChanged, SessionGoal, SessionName, SessionView, session_id,
    session_status, sessions_server::Sessions,
};
use interlock_runtime::{access::caller, fresh, journal::AppendError};
use tonic::{Request, Response, Status};

use crate::desk::{Desk, Reply, relay};

pub struct Service(pub Arc<Desk>);

#[tonic::async_trait]
impl Sessions for Service {
    async fn open(&self, request: Request<OpenSession>) -> Reply<SessionChanged> {
        let OpenSession { agent, goal, lifetime_ms, session } = request.get_ref();
        let session = session_id(session)?.unwrap_or_else(fresh::id);
        let lifetime_ms = if *lifetime_ms == 0 { SESSION_MS } else { *lifetime_ms };
        self.record(asker(&request)?, agent, Change::Open { session, lifetime_ms }, goal).await
    }

    async fn set_goal(&self, request: Request<SessionGoal>) -> Reply<SessionChanged> {
        let (by, SessionGoal { session, goal }) = (asker(&request)?, request.get_ref());
        let (session, view) = self.find(by, session).await?;
        self.record(by, &view.agent, Change::Goal { session }, goal).await
    }

    async fn close(&self, request: Request<SessionName>) -> Reply<SessionChanged> {
        let by = asker(&request)?;
        let (session, view) = self.find(by, &request.get_ref().session).await?;
        if view.host != **by && !view.handed_by.iter().any(|giver| *giver == **by) {
            return Err(Status::permission_denied("only its host, or an agent that handed it on, closes a session"));
        }
        self.record(by, &view.agent, Change::Close { session }, "").await
    }

    async fn hand_off(&self, request: Request<Handoff>) -> Reply<SessionChanged> {
        let Handoff { session, agent, tools } = request.get_ref();
        let parent = SessionName { session: session.clone() }.id()?;
        let tools = tools.iter().take(HANDOFF_TOOLS + 1).map(|tool| name("tools", tool)).collect::<Result<_, _>>()?;
        self.record(asker(&request)?, agent, Change::Handoff { session: fresh::id(), parent, tools }, "").await
    }

    async fn reset(&self, request: Request<ResetAgent>) -> Reply<SessionChanged> {
        self.record(asker(&request)?, &request.get_ref().agent, Change::Reset, "").await
    }

    async fn get(&self, request: Request<SessionName>) -> Reply<SessionView> {
        Ok(Response::new(self.find(asker(&request)?, &request.get_ref().session).await?.1))
    }
}

impl Service {
    /// A session in which the asker has no part looks just like one that does not exist.
    async fn find(&self, by: &Name, session: &str) -> Result<(SessionId, SessionView), Status> {
        let name = SessionName { session: session.into() };
        let (id, view) =
            (name.id()?, relay(&self.0.ledger, self.0.ledger_client().get_session(name).await)?.into_inner());
        let has_part = [&view.host, &view.agent].into_iter().chain(&view.handed_by).any(|party| *party == **by);
        has_part.then_some((id, view)).ok_or_else(|| session_status(&Rejection::NoSession))
    }

    async fn record(&self, by: &Name, agent: &str, change: Change, goal: &str) -> Reply<SessionChanged> {
        if goal.len() > GOAL_BYTES {
            return Err(Status::invalid_argument(format!(
                "goal: {} bytes is past the limit of {GOAL_BYTES}",
                goal.len()
            )));
        }
        let (agent, control) = (name("agent", agent)?, self.0.journal.control.now());
        // An agent learns nothing of other tenants.
        let tenant = control.roster().agents.get(by).or(control.roster().agents.get(&agent));
        let tenant = tenant.ok_or_else(|| session_status(&Rejection::UnknownAgent))?.tenant.clone();
        let (action, session, goal) = (fresh::id(), change.session(), fresh::payload(goal));
        let turn = Turn { action, tenant, agent, by: by.clone(), change, goal: goal.digest() };
        let receipt = match self.0.journal.append(&Record::Session(turn), vec![goal]).await {
            Ok(recorded) => Some(recorded.receipt),
            Err(AppendError::Rejected(rejection)) => return Err(session_status(&rejection)),
            Err(AppendError::Link(cause)) => return Err(Status::unavailable(cause.to_string())),
        };
        Ok(Response::new(SessionChanged {
            session: session.map(String::from).unwrap_or_default(),
            action: action.into(),
            receipt,
        }))
    }
}

/// The roster gives no name to two parties.
fn asker<T>(request: &Request<T>) -> Result<&Name, Status> {
    match caller(request)? {
        Identity::Host(name) | Identity::Agent { name, .. } => Ok(name),
        _ => Err(Status::permission_denied("neither a host nor an agent")),
    }
}

fn name(field: &str, text: &str) -> Result<Name, Status> {
    text.parse().map_err(|cause| Status::invalid_argument(format!("{field}: {cause}")))
}
