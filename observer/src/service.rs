//! The calls that agents make.

use interlock_core::{Verdict, catalogue::Offer, json, limits::AGENT_WATCHES};
use interlock_proto::{
    Action, ActionList, ActionRequest, Answer, CheckRequest, CheckTextRequest, HostReport, LedgerListRequest,
    ListActionsRequest, ListToolsRequest, OfferedTool, ReceiptFile, Ruling, SubmitRequest, TextRequest, TextRuling,
    ToolList, Trace, governor_client::GovernorClient, observer_server::Observer,
};
use interlock_runtime::{
    Stream,
    batch::offload,
    client, metrics,
    quota::shed,
    trace::{self, Stage},
};
use tonic::{Request, Response, Status};

use crate::{
    desk::{Agent, Desk, Reply, relay},
    envelope::{Envelope, Malformed},
    visit::Visit,
};

#[tonic::async_trait]
impl Observer for Desk {
    type WatchActionStream = Stream<Action>;

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<Answer> {
        let mut visit = self.visit(&request)?;
        let answer = self.take(request, &mut visit).await?;
        Ok(Response::new(visit.answer(answer)))
    }

    async fn proceed(&self, request: Request<ActionRequest>) -> Reply<Answer> {
        let agent = Agent::of(&request)?;
        let action =
            request.get_ref().action.parse().map_err(|_| Status::invalid_argument("an action id is a UUID"))?;
        let mut visit = self.visit(&request)?;
        visit.resume(&agent, action)?;
        let answer = self.join(&agent, action, None, &mut visit).await?;
        Ok(Response::new(visit.answer(answer)))
    }

    async fn check(&self, request: Request<SubmitRequest>) -> Reply<Ruling> {
        let agent = Agent::of(&request)?;
        let request = match envelope(unauthorized(request)).await {
            Ok(Envelope { tool, arguments, context, session, .. }) => CheckRequest {
                session: session.map(String::from).unwrap_or_default(),
                tenant: agent.tenant.to_string(),
                agent: agent.name.to_string(),
                tool: tool.to_string(),
                arguments: arguments.content().to_vec().into(),
                context: context.content().to_vec().into(),
            },
            Err(malformed) => {
                return Ok(Response::new(Ruling::new(Verdict::HardDeny, Vec::new(), malformed.to_string())));
            }
        };
        relay(&self.governor, client!(GovernorClient, self.governor.shared()).check(request).await)
    }

    async fn list_tools(&self, request: Request<ListToolsRequest>) -> Reply<ToolList> {
        let offers = self.offers(&Agent::of(&request)?).await?.into_iter();
        let tools = offers.filter(|(_, offer)| offer.mcp.as_ref().is_none_or(|mcp| mcp.method == "tools/call"));
        let tools = tools.map(|(name, Offer { description, schema, read_only, .. })| OfferedTool {
            name: name.to_string(),
            description,
            schema: json(&schema),
            read_only,
        });
        Ok(Response::new(ToolList { tools: tools.collect() }))
    }

    async fn check_text(&self, request: Request<TextRequest>) -> Reply<TextRuling> {
        let Agent { tenant, name } = Agent::of(&request)?;
        // The Governor hears of halts and amendments from the Ledger.
        if let Some(fault) = self.node.health.fault() {
            return Err(Status::unavailable(fault));
        }
        let request = CheckTextRequest {
            tenant: tenant.to_string(),
            agent: name.to_string(),
            request: Some(request.into_inner()),
        };
        relay(&self.governor, client!(GovernorClient, self.governor.shared()).check_text(request).await)
    }

    async fn report(&self, request: Request<HostReport>) -> Reply<Answer> {
        self.record_report(&Agent::of(&request)?, request.into_inner()).await.map(Response::new)
    }

    async fn get_action(&self, request: Request<ActionRequest>) -> Reply<Action> {
        relay(&self.ledger, self.ledger_client().get_action(Agent::own(request)?).await)
    }

    async fn watch_action(&self, request: Request<ActionRequest>) -> Reply<Self::WatchActionStream> {
        let place = self.watches(&Agent::of(&request)?).try_acquire_owned();
        let place = place.map_err(|_| shed("watches", format_args!("this agent watches {AGENT_WATCHES} actions")))?;
        Ok(Response::new(self.node.shutdown.bound(self.watch(Agent::own(request)?, place).await?)))
    }

    async fn list_actions(&self, request: Request<ListActionsRequest>) -> Reply<ActionList> {
        let request = LedgerListRequest { scope: Agent::of(&request)?.scope(), filter: Some(request.into_inner()) };
        relay(&self.ledger, self.ledger_client().list_actions(request).await)
    }

    async fn get_receipt(&self, request: Request<ActionRequest>) -> Reply<ReceiptFile> {
        relay(&self.ledger, self.ledger_client().get_receipt(Agent::own(request)?).await)
    }
}

impl Desk {
    /// The answer stays owed until it has gone through [`Visit::answer`].
    pub async fn take(&self, request: Request<SubmitRequest>, visit: &mut Visit<'_>) -> Result<Answer, Status> {
        self.take_from(&Agent::of(&request)?, trace::parent(request.metadata()), unauthorized(request), visit).await
    }

    pub async fn take_from(
        &self,
        agent: &Agent,
        parent: Option<Trace>,
        request: Result<SubmitRequest, Malformed>,
        visit: &mut Visit<'_>,
    ) -> Result<Answer, Status> {
        let answer = Stage::start("submit", parent).run(async {
            match envelope(request).await {
                Ok(envelope) => self.govern(agent, envelope, visit).await,
                Err(malformed) => Box::pin(self.refuse(agent, malformed.to_string())).await,
            }
        });
        answer.await.inspect(metrics::answered)
    }
}

/// The request, unless it brings an authorization of its own.
fn unauthorized(request: Request<SubmitRequest>) -> Result<SubmitRequest, Malformed> {
    match request.metadata().contains_key("authorization") {
        true => Err(Malformed::OwnAuthorization),
        false => Ok(request.into_inner()),
    }
}

async fn envelope(request: Result<SubmitRequest, Malformed>) -> Result<Envelope, Malformed> {
    let request = request?;
    offload(request.arguments.len(), || request.try_into()).await
}
