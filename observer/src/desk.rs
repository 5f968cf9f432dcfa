//! Takes one agent's request to its answer.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use interlock_certs::Identity;
use interlock_core::{
    ActionId, Digest, Name, Rejection, Verdict,
    catalogue::Offer,
    limits::{AGENT_WATCHES, GRANT_MS},
    record::{Intent, Record, Refusal},
    roster::Role,
};
use interlock_proto::{
    Action, ActionRequest, Answer, LedgerActionRequest, Prospects, Scope, decide_reply,
    governor_client::GovernorClient, ledger_client::LedgerClient, parse_rejection,
};
use interlock_runtime::{
    Stream, access::caller, client, client::Remote, fresh, journal::Journal, link::LinkError, node::Node,
    server::Hangup, web::Standing,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_stream::StreamExt as _;
use tonic::{Request, Response, Status, transport::Channel};

use crate::{envelope::Envelope, intake::Intake, slots::Slots, visit::Visit};

pub type Reply<T> = Result<Response<T>, Status>;

pub struct Desk {
    pub node: Arc<Node>,
    pub ledger: Remote,
    pub governor: Remote,
    pub journal: Journal,
    intake: Intake,
    /// Each watch costs a connection to the Ledger.
    watches: Mutex<HashMap<Name, Arc<Semaphore>>>,
    /// The actions that are being asked for again.
    pub renewals: Mutex<HashMap<ActionId, Weak<Semaphore>>>,
    /// They last as long as the daemon, so a visit can outlive the task that began it.
    slots: &'static Mutex<Slots>,
}

/// The caller, as its certificate names it.
pub struct Agent {
    pub tenant: Name,
    pub name: Name,
}

impl Agent {
    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        match caller(request)? {
            Identity::Agent { tenant, name } => Ok(Self { tenant: tenant.clone(), name: name.clone() }),
            _ => Err(Status::permission_denied("not an agent")),
        }
    }

    pub fn scope(&self) -> Option<Scope> {
        Some(Scope { tenant: self.tenant.to_string(), agent: self.name.to_string() })
    }

    pub fn own(request: Request<ActionRequest>) -> Result<LedgerActionRequest, Status> {
        Ok(LedgerActionRequest { scope: Self::of(&request)?.scope(), action: request.into_inner().action })
    }
}

impl Desk {
    pub fn new(node: &Arc<Node>, journal: Journal, slots: Slots) -> Self {
        let (ledger, governor) = (node.remote(Role::Ledger), node.remote(Role::Governor));
        Self {
            node: node.clone(),
            journal,
            intake: Intake::start(node),
            watches: Mutex::default(),
            renewals: Mutex::default(),
            slots: Box::leak(Box::new(Mutex::new(slots))),
            ledger,
            governor,
        }
    }

    pub async fn wipe_stale_notes(self: Arc<Self>) {
        loop {
            self.slots.lock().unwrap_or_else(PoisonError::into_inner).wipe_stale(fresh::now());
            tokio::time::sleep(std::time::Duration::from_secs(60)).await;
        }
    }

    pub fn visit<T>(&self, request: &Request<T>) -> Result<Visit<'_>, Status> {
        Ok(self.visit_by(Hangup::of(request)?, Standing::of(request)?))
    }

    pub fn visit_by(&self, caller: Hangup, standing: Standing) -> Visit<'static> {
        Visit::new(self.slots, caller, standing)
    }

    pub async fn govern(&self, agent: &Agent, mut envelope: Envelope, visit: &mut Visit<'_>) -> Result<Answer, Status> {
        self.note(agent, &envelope, visit);
        let action = loop {
            let action = visit.choose(!envelope.is_named)?;
            match self.ask(agent, action, &envelope, None).await.inspect_err(|_| visit.leave())? {
                Ok(answer) if !is_running(&answer) => return Ok(answer),
                // The Governor could not end the action, so the Ledger will.
                Ok(_) => break action,
                Err(Rejection::Repeats(first)) => break visit.switch(first).map(|()| first)?,
                // The unanswered action had no effect, or ended too long ago.
                Err(Rejection::WrongState(_)) if visit.is_repeat() => visit.forget(),
                Err(Rejection::NoSession | Rejection::SessionExpired) if envelope.session_is_optional => {
                    visit.leave();
                    (envelope.session, envelope.session_is_optional) = (None, false);
                }
                Err(rejection) => {
                    visit.leave();
                    return Box::pin(self.refuse(agent, format!("the intent was rejected: {rejection}"))).await;
                }
            }
        };
        let joined = Box::pin(self.join(agent, action, Some(&envelope), visit)).await;
        Ok(joined.unwrap_or_else(|status| Answer::unknown(action, status.message())))
    }

    /// A tool that only reads is run afresh, since an old answer could be out of date. So is a host's, whose old
    /// grant is spent.
    pub fn note(&self, agent: &Agent, envelope: &Envelope, visit: &mut Visit) {
        if envelope.runner.is_executor() && !self.journal.control.now().catalogue().only_reads(&envelope.tool) {
            visit.is_for(agent, envelope);
        }
    }

    /// Signs an intent, and returns the Governor's answer or the Ledger's rejection of the intent.
    pub async fn ask(
        &self,
        agent: &Agent,
        action: ActionId,
        Envelope { tool, runner, arguments, context, session, .. }: &Envelope,
        renews: Option<Digest>,
    ) -> Result<Result<Answer, Rejection>, Status> {
        let intent = Intent {
            action,
            tenant: agent.tenant.clone(),
            agent: agent.name.clone(),
            tool: tool.clone(),
            runner: *runner,
            arguments: arguments.digest(),
            context: context.digest(),
            expires: fresh::now() + GRANT_MS,
            renews,
            session: *session,
        };
        let reply = loop {
            let key = self.node.sealer.key();
            let reply = self.intake.send(intent.clone(), [arguments.clone(), context.clone()])?.await;
            match reply.map(|reply| reply.result) {
                Ok(Some(decide_reply::Result::Rejected(rejection)))
                    if self.journal.can_seal_again(&parse_rejection(&rejection), &key).await => {}
                reply => break reply,
            }
        };
        let answer = match reply {
            Ok(Some(decide_reply::Result::Answer(answer))) => answer,
            Ok(Some(decide_reply::Result::Rejected(rejection))) => return Ok(Err(parse_rejection(&rejection))),
            Ok(Some(decide_reply::Result::Unavailable(cause))) | Err(LinkError::NotSent(cause)) => {
                return Err(nothing_ran(cause));
            }
            Ok(None) => Answer::unknown(action, "the Governor's reply was empty"),
            Err(LinkError::Lost(cause)) => Answer::unknown(action, cause),
        };
        if answer.status == interlock_core::Status::Granted.as_str() {
            Box::pin(self.confirm_grant(agent, intent)).await?;
        }
        Ok(Ok(if answer.is_provisional() {
            Box::pin(self.glance(agent, action)).await.unwrap_or(answer)
        } else {
            answer
        }))
    }

    /// The tools that the agent could be allowed, by name.
    pub async fn offers(&self, agent: &Agent) -> Result<Vec<(Name, Offer)>, Status> {
        let asked =
            client!(GovernorClient, self.governor.shared()).list_prospects(agent.scope().unwrap_or_default()).await;
        let Prospects { tools, position } = relay(&self.governor, asked)?.into_inner();
        self.journal.control.reach(position).await;
        let control = self.journal.control.now();
        let offers = tools.iter().filter_map(|tool| control.catalogue().tools.get_key_value(tool.as_str()));
        Ok(offers.map(|(name, offer)| (name.clone(), offer.clone())).collect())
    }

    pub fn ledger_client(&self) -> LedgerClient<Channel> {
        client!(LedgerClient, self.ledger.shared())
    }

    pub fn watches(&self, agent: &Agent) -> Arc<Semaphore> {
        let mut watches = self.watches.lock().unwrap_or_else(PoisonError::into_inner);
        watches.entry(agent.name.clone()).or_insert_with(|| Semaphore::new(AGENT_WATCHES).into()).clone()
    }

    pub async fn watch(
        &self,
        request: LedgerActionRequest,
        place: OwnedSemaphorePermit,
    ) -> Result<Stream<Action>, Status> {
        // On a shared connection, a watcher that stops reading would use up everyone's flow-control window.
        let mut own = client!(LedgerClient, self.ledger.channel());
        let changes = relay(&self.ledger, own.watch_action(request).await)?.into_inner();
        let ledger = self.ledger.clone();
        Ok(Box::pin(changes.map(move |change| {
            let _held = &place;
            change.map_err(|status| ledger.explain(status))
        })))
    }

    pub async fn refuse(&self, agent: &Agent, reason: String) -> Result<Answer, Status> {
        let (action, payload) = (fresh::id(), fresh::payload(&reason));
        let refusal =
            Refusal { action, tenant: agent.tenant.clone(), agent: agent.name.clone(), reason: payload.digest() };
        let recorded = self.journal.append(&Record::Refusal(refusal), vec![payload]).await.map_err(nothing_ran)?;
        let answer = Answer::new(action, interlock_core::Status::Denied).decided(Verdict::HardDeny, Vec::new(), reason);
        Ok(Answer { receipt: Some(recorded.receipt), ..answer })
    }
}

/// Passes on another daemon's message without its metadata.
pub fn relay<T>(from: &Remote, reply: Reply<T>) -> Reply<T> {
    reply.map(|response| Response::new(response.into_inner())).map_err(|status| from.explain(status))
}

pub fn is_running(answer: &Answer) -> bool {
    answer.status == interlock_core::Status::Running.as_str()
}

pub fn nothing_ran(cause: impl std::fmt::Display) -> Status {
    Status::unavailable(format!("{cause}; this request ran nothing"))
}
