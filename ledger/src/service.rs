//! The Ledger's gRPC handlers.

use std::sync::Arc;

use futures_util::stream::try_unfold;
use interlock_certs::Identity;
use interlock_core::{
    ActionId, Rejection,
    checkpoint::Checkpoint,
    control::Control,
    entry::Entry,
    limits::{BATCH_RECORDS, PAGE_ACTIONS},
    record::Record,
    roster::Role,
};
use interlock_proto::{
    Accounts, AccountsRequest, Action, ActionList, AppendReply, AppendRequest, ApprovalRequest, BackupPiece,
    BackupRequest, Batch, Charges, CheckpointRequest, ControlRecord, DecidedCalls, DecidedCallsRequest, Entries,
    ExportPage, ExportRequest, FollowControlRequest, InboxQuery, LedgerActionRequest, LedgerListRequest,
    LedgerUnknownQuery, OpenClaimsQuery, Overruns, ReceiptFile, Recollection, Reopening, RequestList, Scope,
    SessionName, SessionView, SignedCheckpoint, SpentGrant, SpentQuery, TailRequest, UnknownList,
    ledger_server::Ledger, session_status,
};
use interlock_runtime::{Stream, access::caller, batch::offload, fresh, node::Node, replies, trace::Stage};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    book::Checked,
    budgets::Budgets,
    export,
    inbox::Inbox,
    proofs,
    reader::Pool,
    recall, repeats,
    trail::{Filter, Viewer},
    unsettled::{self, Resolver},
    writer::{Job, Writer},
};

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    pub node: Arc<Node>,
    pub writer: Writer,
    pub readers: Arc<Pool>,
    pub collector: Arc<crate::witnesses::Collector>,
}

#[tonic::async_trait]
impl Ledger for Service {
    type AppendStream = Stream<AppendReply>;
    type FollowControlStream = Stream<ControlRecord>;
    type WatchActionStream = Stream<Action>;
    type TailStream = Stream<Entries>;
    type ListDecidedCallsStream = Stream<DecidedCalls>;
    type BackupStream = Stream<BackupPiece>;
    type ExportStream = Stream<ExportPage>;
    type ListGroundsStream = Stream<interlock_proto::Grounds>;
    type SearchStream = Stream<interlock_proto::Found>;
    type ListAccountsStream = Stream<Accounts>;

    async fn append(&self, request: Request<Streaming<AppendRequest>>) -> Reply<Self::AppendStream> {
        let &Identity::Daemon(sender) = caller(&request)? else {
            return Err(Status::permission_denied("not a daemon"));
        };
        let (jobs, control) = (self.writer.jobs.clone(), self.writer.published.control());
        Ok(replies::serve(request.into_inner(), &self.node.shutdown, move |request, mut replies| {
            let (jobs, control) = (jobs.clone(), control.now());
            async move {
                let stage = Stage::start("append", request.traces.iter().copied());
                let sequenced = request.sequenced.then(|| replies.next_item());
                let durable = request.durable.then(|| replies.next_item());
                let unhurried = request.unhurried;
                let bytes = request.batches.iter().map(Batch::payload_bytes).sum();
                let check = move |batch: &Batch| {
                    check(batch, sender, &control)
                        .map_err(|rejection| (rejection, batch.records.len().min(BATCH_RECORDS)))
                };
                let batches = offload(bytes, move || request.batches.iter().map(check).collect()).await;
                // If the writer has stopped, dropping the job breaks the stream.
                drop(jobs.send(Job { batches, sequenced, durable, unhurried, stage }));
            }
        }))
    }

    async fn follow_control(&self, request: Request<FollowControlRequest>) -> Reply<Self::FollowControlStream> {
        let start = (request.get_ref().position, self.writer.published.control(), self.readers.clone());
        let records = try_unfold(start, async |(position, mut view, readers)| {
            let length = view.0.wait_for(|control| control.position() > position).await.map_err(stopping)?.position();
            let record = readers.read(move |store| {
                let index = store.control(position)?.ok_or(Rejection::NotSealed)?;
                let time = Entry::parse(store.line(index)?.as_bytes())?.time;
                Ok(ControlRecord { batch: Some(Batch::new(proofs::sealed_alone(store, index)?, [])), length, time })
            });
            Ok(Some((record.await?, (position + 1, view, readers))))
        });
        Ok(Response::new(self.node.shutdown.bound(records)))
    }

    async fn prove(&self, request: Request<interlock_proto::ProofRequest>) -> Reply<interlock_proto::Proof> {
        crate::witnesses::prove(self, request.into_inner()).await.map(Response::new)
    }

    async fn get_witnesses(
        &self,
        _: Request<interlock_proto::WitnessesRequest>,
    ) -> Reply<interlock_proto::WitnessReport> {
        Ok(Response::new(self.collector.report(self.writer.published.tree.borrow().0)))
    }

    async fn get_action(&self, request: Request<LedgerActionRequest>) -> Reply<Action> {
        Ok(Response::new(self.lookup(&request)?.read().await?.0))
    }

    async fn watch_action(&self, request: Request<LedgerActionRequest>) -> Reply<Self::WatchActionStream> {
        let lookup = self.lookup(&request)?;
        let mut changes = self.writer.published.watch(lookup.id);
        changes.mark_changed();
        let actions = try_unfold(Some((lookup, changes)), async |watching| {
            let Some((lookup, mut changes)) = watching else { return Ok(None) };
            changes.changed().await.map_err(stopping)?;
            let (action, has_ended) = lookup.read().await?;
            Ok(Some((action, (!has_ended).then_some((lookup, changes)))))
        });
        Ok(Response::new(self.node.shutdown.bound(actions)))
    }

    async fn reopen(&self, request: Request<LedgerActionRequest>) -> Reply<Reopening> {
        let (Lookup { viewer, id, .. }, control) = (self.lookup(&request)?, self.writer.published.control().now());
        self.readers.read(move |store| viewer.reopening(store, id, &control)).await.map(Response::new)
    }

    async fn find_spent(&self, request: Request<SpentQuery>) -> Reply<SpentGrant> {
        let SpentQuery { scope, call_id } = request.into_inner();
        let found = self.readers.read(move |store| repeats::hosted(store, &scope.unwrap_or_default(), &call_id));
        let (id, stored) =
            found.await?.ok_or_else(|| Status::not_found("this agent asked for no call with that id"))?;
        let state = stored.action.state;
        let awaits_none = || Status::failed_precondition(format!("action {id} is {state}, and awaits no report"));
        let grant = stored.action.spent_grant().ok_or_else(awaits_none)?;
        Ok(Response::new(SpentGrant { action: id.to_string(), grant: grant.to_string() }))
    }

    async fn list_requests(&self, request: Request<InboxQuery>) -> Reply<RequestList> {
        let InboxQuery { reader, action } = request.into_inner();
        let (inbox, after) = (self.inbox(reader), page_start(&action, ActionId::nil())?);
        self.readers.read(move |store| inbox.list(store, after)).await.map(Response::new)
    }

    async fn get_request(&self, request: Request<InboxQuery>) -> Reply<ApprovalRequest> {
        let InboxQuery { reader, action } = request.into_inner();
        let (inbox, id) = (self.inbox(reader), action_id(&action)?);
        let request = self.readers.read(move |store| inbox.show(store, id)).await?;
        request.map(Response::new).ok_or_else(|| Status::not_found(format!("no request {id} that you are asked about")))
    }

    async fn list_unknown(&self, request: Request<LedgerUnknownQuery>) -> Reply<UnknownList> {
        let LedgerUnknownQuery { reader, query } = request.into_inner();
        let (resolver, query) =
            (Resolver { name: reader, control: self.writer.published.control().now() }, query.unwrap_or_default());
        let only = (!query.action.is_empty()).then(|| action_id(&query.action)).transpose()?;
        let after = page_start(&query.page_token, ActionId::nil())?;
        let read = move |store: &_| only.map_or_else(|| resolver.list(store, after), |id| resolver.show(store, id));
        self.readers.read(read).await.map(Response::new)
    }

    async fn list_open_claims(&self, request: Request<OpenClaimsQuery>) -> Reply<ActionList> {
        let OpenClaimsQuery { in_flight, page_token } = request.into_inner();
        let after = page_start(&page_token, ActionId::nil())?;
        self.readers.read(move |store| unsettled::open_claims(store, in_flight, after)).await.map(Response::new)
    }

    async fn get_open_claim(&self, request: Request<LedgerActionRequest>) -> Reply<ReceiptFile> {
        let (id, (size, checkpoint)) = (action_id(&request.get_ref().action)?, self.checkpoint());
        let control = self.writer.published.control().now();
        let receipt = self.readers.read(move |store| {
            let open = store.action(id)?.filter(|stored| stored.action.open_claim().is_some());
            open.map(|stored| proofs::receipt(store, &control, id, stored.entries, size, checkpoint)).transpose()
        });
        Ok(Response::new(ReceiptFile { json: interlock_core::json(&receipt.await?.ok_or_else(|| not_found(id))?) }))
    }

    async fn list_actions(&self, request: Request<LedgerListRequest>) -> Reply<ActionList> {
        let viewer = self.viewer(&request, request.get_ref().scope.clone())?;
        let filter = filter(request.into_inner())?;
        self.readers.read(move |store| viewer.list(store, filter)).await.map(Response::new)
    }

    async fn list_decided_calls(&self, request: Request<DecidedCallsRequest>) -> Reply<Self::ListDecidedCallsStream> {
        self.viewer(&request, None)?.reads_calls()?;
        let last = request.get_ref().last;
        let at_most = self.readers.read(move |store| store.count_actions(last)).await?;
        let pages =
            try_unfold((ActionId::max(), at_most, self.readers.clone()), move |(before, left, readers)| async move {
                let (calls, reached) = readers.read(move |store| store.calls_before(before, left)).await?;
                let left = left - calls.len() as u32;
                Ok(reached.map(|before| (DecidedCalls { calls, at_most }, (before, left, readers))))
            });
        Ok(Response::new(self.node.shutdown.bound(pages)))
    }

    async fn backup(&self, request: Request<BackupRequest>) -> Reply<Self::BackupStream> {
        if !matches!(self.viewer(&request, None)?, Viewer::Auditor) {
            return Err(Status::permission_denied("a backup holds every payload, so only auditors make one"));
        }
        crate::backup::stream(self).map(Response::new)
    }

    async fn list_grounds(&self, request: Request<interlock_proto::GroundsRequest>) -> Reply<Self::ListGroundsStream> {
        self.viewer(&request, None)?.reads_calls()?;
        let size = self.writer.published.tree.borrow().0;
        Ok(Response::new(self.node.shutdown.bound(crate::grounds::pages(size, self.readers.clone()))))
    }

    async fn search(&self, request: Request<interlock_proto::SearchRequest>) -> Reply<Self::SearchStream> {
        self.viewer(&request, None)?;
        let (origin, tree) = (self.node.config.origin.clone(), self.writer.published.tree.subscribe());
        let pages = crate::search::pages(request.into_inner(), origin, tree, self.readers.clone()).await?;
        Ok(Response::new(self.node.shutdown.bound(pages)))
    }

    async fn list_accounts(&self, request: Request<AccountsRequest>) -> Reply<Self::ListAccountsStream> {
        let is_auditor = matches!(self.viewer(&request, None)?, Viewer::Auditor);
        if !is_auditor && !["agent", "tenant", "session", "everyone"].contains(&&*request.get_ref().per) {
            return Err(Status::permission_denied("only auditors see the holders that quote an argument"));
        }
        let start = (Some(String::new()), request.into_inner(), self.readers.clone());
        let pages = try_unfold(start, async |(from, request, readers)| {
            let (Some(from), asked) = (from, request.clone()) else { return Ok(None) };
            let (page, next) =
                readers.read(move |store| Budgets { store, now: fresh::now() }.page(&asked, &from)).await?;
            Ok(Some((page, (next, request, readers))))
        });
        Ok(Response::new(self.node.shutdown.bound(pages)))
    }

    async fn check_charges(&self, request: Request<Charges>) -> Reply<Overruns> {
        let charges: Vec<_> = serde_json::from_str(&request.get_ref().json)
            .map_err(|cause| Status::invalid_argument(format!("charges: {cause}")))?;
        let budgets = self.readers.read(move |store| Budgets { store, now: fresh::now() }.overruns(&charges, &[]));
        Ok(Response::new(Overruns { budgets: budgets.await? }))
    }

    async fn recall(&self, request: Request<Recollection>) -> Reply<Recollection> {
        let control = self.writer.published.control().now();
        recall::answer(&self.readers, request.into_inner(), control).await.map(Response::new)
    }

    async fn get_session(&self, request: Request<SessionName>) -> Reply<SessionView> {
        let is_admin = matches!(self.viewer(&request, Some(Scope::default()))?, Viewer::Admin);
        let session = request.get_ref().id()?;
        let view = self.readers.read(move |store| recall::view(store, session, fresh::now())).await?;
        let view = view.ok_or_else(|| session_status(&Rejection::NoSession))?;
        Ok(Response::new(if is_admin { SessionView { goal: String::new(), ..view } } else { view }))
    }

    async fn get_receipt(&self, request: Request<LedgerActionRequest>) -> Reply<ReceiptFile> {
        let (Lookup { viewer, id, .. }, (size, checkpoint)) = (self.lookup(&request)?, self.checkpoint());
        let control = self.writer.published.control().now();
        let receipt = self.readers.read(move |store| {
            viewer
                .find(store, id)?
                .map(|stored| proofs::receipt(store, &control, id, stored.entries, size, checkpoint))
                .transpose()
        });
        Ok(Response::new(ReceiptFile { json: interlock_core::json(&receipt.await?.ok_or_else(|| not_found(id))?) }))
    }

    /// Each page is read only when the caller has taken the last, so a slow tail holds nothing up.
    async fn tail(&self, request: Request<TailRequest>) -> Reply<Self::TailStream> {
        if *caller(&request)? != Identity::Notifier {
            self.viewer(&request, None)?;
        }
        let (TailRequest { from, follow }, tree) = (request.into_inner(), self.writer.published.tree.subscribe());
        let size = tree.borrow().0;
        if from > size {
            return Err(Status::out_of_range(format!("the ledger has {size} entries, so it cannot resume at {from}")));
        }
        let end = if follow { u64::MAX } else { size };
        let pages = try_unfold((from, tree, self.readers.clone()), move |(next, mut tree, readers)| async move {
            if next == end {
                return Ok(None);
            }
            let durable = tree.wait_for(|&(size, _)| size > next).await.map_err(stopping)?.0;
            let lines = readers.read(move |store| store.page(next..durable.min(end))).await?;
            let next = next + lines.len() as u64;
            Ok(Some((Entries { lines }, (next, tree, readers))))
        });
        Ok(Response::new(self.node.shutdown.bound(pages)))
    }

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        if !matches!(self.viewer(&request, None)?, Viewer::Auditor) {
            return Err(Status::permission_denied("only auditors export payloads; leave out --payloads"));
        }
        let size = self.writer.published.tree.borrow().0;
        Ok(Response::new(self.node.shutdown.bound(export::pages(self.readers.clone(), size))))
    }

    async fn get_checkpoint(&self, _: Request<CheckpointRequest>) -> Reply<SignedCheckpoint> {
        Ok(Response::new(SignedCheckpoint { note: self.checkpoint().1 }))
    }
}

impl Service {
    pub fn checkpoint(&self) -> (u64, String) {
        let tree = self.writer.published.tree.borrow();
        let ((size, root), key) = (*tree, self.node.sealer.key());
        drop(tree);
        (size, Checkpoint { origin: self.node.config.origin.clone(), size, root }.sign(&key))
    }

    fn viewer<T>(&self, request: &Request<T>, scope: Option<Scope>) -> Result<Viewer, Status> {
        Viewer::of(caller(request)?, scope, self.writer.published.control().now().roster())
    }

    fn inbox(&self, reader: String) -> Inbox {
        Inbox { reader, control: self.writer.published.control().now(), now: fresh::now() }
    }

    fn lookup(&self, request: &Request<LedgerActionRequest>) -> Result<Lookup, Status> {
        let LedgerActionRequest { action, scope } = request.get_ref();
        Ok(Lookup {
            viewer: self.viewer(request, scope.clone())?,
            id: action_id(action)?,
            node: self.node.clone(),
            readers: self.readers.clone(),
        })
    }
}

/// One caller's request for one action.
struct Lookup {
    viewer: Viewer,
    id: ActionId,
    node: Arc<Node>,
    readers: Arc<Pool>,
}

impl Lookup {
    async fn read(&self) -> Result<(Action, bool), Status> {
        let (viewer, id, node) = (self.viewer.clone(), self.id, self.node.clone());
        self.readers
            .read(move |store| viewer.action(store, &node.config.origin, id))
            .await?
            .ok_or_else(|| not_found(id))
    }
}

/// A daemon appends what it sealed itself. The Governor also passes on the intents that it decides.
fn check(batch: &Batch, sender: Role, control: &Control) -> Result<Checked, Rejection> {
    let checked = Checked::new(batch, control)?;
    let all_intents = || checked.opened.records.iter().all(|signed| matches!(signed.record(), Record::Intent(_)));
    if checked.opened.seal.author == sender || (sender == Role::Governor && all_intents()) {
        Ok(checked)
    } else {
        Err(Rejection::NotItsKind(sender))
    }
}

fn filter(LedgerListRequest { filter, scope }: LedgerListRequest) -> Result<Filter, Status> {
    let filter = filter.unwrap_or_default();
    let status = (!filter.status.is_empty()).then(|| filter.status.parse()).transpose();
    Ok(Filter {
        scope: scope.unwrap_or_default(),
        tool: filter.tool,
        status: status.map_err(|cause| Status::invalid_argument(format!("status: {cause}")))?,
        before: page_start(&filter.page_token, ActionId::max())?,
        page_size: if filter.page_size == 0 { 100 } else { filter.page_size.min(PAGE_ACTIONS) },
    })
}

fn action_id(text: &str) -> Result<ActionId, Status> {
    text.parse().map_err(|_| Status::invalid_argument("an action id is a UUID"))
}

fn page_start(token: &str, first: ActionId) -> Result<ActionId, Status> {
    let start = if token.is_empty() { Ok(first) } else { token.parse() };
    start.map_err(|_| Status::invalid_argument("page_token is not one that a listing returned"))
}

fn not_found(id: ActionId) -> Status {
    Status::not_found(format!("no action {id}"))
}

pub fn stopping<E>(_: E) -> Status {
    Status::unavailable("the Ledger is stopping")
}
