//! Keeps one server connected, and knows what it lists.

use std::{
    convert::Infallible,
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use interlock_core::{
    Digest, Name,
    catalogue::Catalogue,
    limits::{SERVER_LISTING_BYTES, SERVER_PAUSE_MS, SERVER_RELIST_MS, SERVER_START_MS, SERVER_TOOLS},
};
use interlock_proto::ServerState;
use interlock_runtime::batch::offload;
use tokio::{
    sync::{Notify, watch},
    task::AbortHandle,
    time::{Instant, sleep, timeout},
};

use super::{
    Server,
    entry::Listing,
    rpc::Fault,
    session::{Ask, Session, Target},
};
use crate::tools::{Shared, secrets::Known};

const START: Duration = Duration::from_millis(SERVER_START_MS);
const LONGEST_PAUSE: Duration = Duration::from_millis(SERVER_PAUSE_MS);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// How much of a problem, and of what the server wrote to stderr, is told.
const TOLD_CHARS: usize = 600;

/// Dropping it ends the server. A call in flight holds it, so a reload cuts none short.
pub struct Link {
    keeper: Arc<Keeper>,
    task: OnceLock<AbortHandle>,
}

struct Keeper {
    name: Name,
    target: Result<Target, String>,
    over_http: bool,
    known: Known,
    standing: watch::Sender<Standing>,
}

#[derive(Default)]
struct Standing {
    phase: Phase,
    listing: Option<Arc<Listing>>,
    problem: String,
}

#[derive(Default)]
enum Phase {
    #[default]
    Starting,
    /// The listing answers so many of the session's doubts.
    Up(Arc<Session>, u64),
    Down,
}

impl Link {
    /// It is `earlier`, if that reaches the same server with the same secrets.
    pub(in crate::tools) fn new(
        name: &Name,
        server: &Server,
        shared: &Shared,
        earlier: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let target = server.target(shared).map_err(|refusal| refusal.0);
        let digest = |target: &Result<Target, String>| -> Option<Digest> { target.as_ref().ok().map(Target::digest) };
        if let Some(earlier) = earlier.filter(|it| target.is_ok() && digest(&it.keeper.target) == digest(&target)) {
            return earlier.clone();
        }
        let (name, known, over_http) = (name.clone(), shared.secrets.known.clone(), server.command().is_none());
        let keeper = Keeper { name, target, over_http, known, standing: watch::Sender::default() };
        Arc::new(Self { keeper: keeper.into(), task: OnceLock::new() })
    }

    /// Until the server answers, it is taken to list what it did in `catalogue`.
    pub(super) fn start(&self, catalogue: &Catalogue, news: &Arc<Notify>) {
        self.task.get_or_init(|| {
            let recalled = Listing::recalled(&self.keeper.name, catalogue, self.keeper.over_http);
            self.keeper.standing.send_modify(|standing| standing.listing = recalled.map(Arc::new));
            tokio::spawn(self.keeper.clone().keep(news.clone())).abort_handle()
        });
    }

    pub(super) fn listing(&self) -> Option<Arc<Listing>> {
        self.keeper.standing.borrow().listing.clone()
    }

    /// Waits for a session whose listing is beyond doubt. `None` if the server is down.
    pub(super) async fn ready(&self) -> Option<(Arc<Session>, Arc<Listing>)> {
        let mut standing = self.keeper.standing.subscribe();
        let settled = standing.wait_for(|standing| match &standing.phase {
            Phase::Starting => false,
            Phase::Up(session, answered) => {
                let beat = session.pulse.borrow();
                beat.doubts == *answered && beat.ended.is_none()
            }
            Phase::Down => true,
        });
        match &*settled.await.ok()? {
            Standing { phase: Phase::Up(session, _), listing, .. } => Some((session.clone(), listing.clone()?)),
            _ => None,
        }
    }

    pub(super) fn state(&self) -> ServerState {
        let standing = self.keeper.standing.borrow();
        let (state, revision, problem) = match &standing.phase {
            Phase::Starting => ("starting", "", standing.problem.as_str()),
            Phase::Up(session, _) => ("up", session.revision, ""),
            Phase::Down => ("down", "", standing.problem.as_str()),
        };
        let [name, state, revision, problem] = [&*self.keeper.name, state, revision, problem].map(String::from);
        ServerState { name, state, revision, problem }
    }
}

impl Keeper {
    async fn keep(self: Arc<Self>, news: Arc<Notify>) {
        let mut pause = Duration::ZERO;
        loop {
            let mut since = None;
            let Err(problem) = self.serve(&news, &mut since).await;
            if since.is_some_and(|since| since.elapsed() > LONGEST_PAUSE) {
                pause = Duration::ZERO;
            }
            if problem != self.standing.borrow().problem || since.is_some() {
                tracing::warn!("server `{}` is down: {}", self.name, problem.escape_debug());
            }
            let phase = if pause.is_zero() { Phase::Starting } else { Phase::Down };
            self.standing.send_modify(|standing| (standing.phase, standing.problem) = (phase, problem));
            sleep(pause).await;
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            self.standing.send_modify(|standing| standing.phase = Phase::Starting);
        }
    }

    /// `since` becomes the time at which the server came up.
    async fn serve(&self, news: &Notify, since: &mut Option<Instant>) -> Result<Infallible, String> {
        let target = self.target.as_ref().map_err(String::clone)?;
        let mut session = in_time(Session::connect(target)).await.map_err(|fault| self.told(&fault, Vec::new()))?;
        in_time(session.greet(target)).await.map_err(|fault| self.told(&fault, session.stderr()))?;
        let session = Arc::new(session);
        let Err(fault) = tokio::select! {
            ended = self.follow(&session, news, since) => ended,
            never = session.listen() => match never {},
        };
        // Once it has been called, a server may write what only the caller should read.
        Err(self.told(&fault, if since.is_none() { session.stderr() } else { Vec::new() }))
    }

    async fn follow(
        &self,
        session: &Arc<Session>,
        news: &Notify,
        since: &mut Option<Instant>,
    ) -> Result<Infallible, Fault> {
        let (mut pulse, mut pause) = (session.pulse.subscribe(), Duration::ZERO);
        loop {
            let (began, answered) = (Instant::now(), pulse.borrow().doubts);
            let listing = in_time(self.list(session)).await?;
            let is_new = self.standing.borrow().listing.as_deref() != Some(&listing);
            let is_stale = pulse.borrow().doubts != answered;
            // A server that is still adding tools is not pinned half-way.
            if !is_stale || pause >= 4 * FIRST_PAUSE {
                since.get_or_insert(began);
                let phase = Phase::Up(session.clone(), answered);
                self.standing.send_modify(|now| (now.phase, now.listing) = (phase, Some(listing.into())));
                is_new.then(|| news.notify_one());
            }
            // Each change is a record in the ledger, so a restless server is heard less and less often.
            let (rested, patience) = (Instant::now() + pause, Duration::from_millis(SERVER_RELIST_MS));
            let woken = pulse.wait_for(|beat| beat.doubts != answered || beat.ended.is_some());
            drop(timeout(if self.over_http { patience } else { Duration::MAX }, woken).await);
            let ended = tokio::time::timeout_at(rested, pulse.wait_for(|beat| beat.ended.is_some())).await;
            if let Some(why) = ended.ok().and_then(|beat| beat.ok()?.ended.clone()) {
                return Err(Fault::Lost(why));
            }
            pause = match (is_new || is_stale) && began.elapsed() < 2 * LONGEST_PAUSE {
                true => (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE),
                false => pause / 2,
            };
        }
    }

    async fn list(&self, session: &Session) -> Result<Listing, Fault> {
        let tools = match session.capabilities.get("tools") {
            Some(_) => session.pages(Ask::own("tools/list", "{}"), "tools", SERVER_LISTING_BYTES).await?.1,
            None => Vec::new(),
        };
        if tools.len() > SERVER_TOOLS {
            return Err(Fault::Failed(format!("it lists more than the limit of {SERVER_TOOLS} tools")));
        }
        let (name, known, over_http) = (self.name.clone(), self.known.clone(), self.over_http);
        let capabilities = session.capabilities.clone();
        Ok(offload(usize::MAX, move || {
            let tools: Vec<_> = tools.iter().map(|tool| known.scrub_json(tool.get().into())).collect();
            Listing::new(&name, &capabilities, &tools, over_http)
        })
        .await)
    }

    /// Text is cut only after it is scrubbed, since half a secret would not be found.
    fn told(&self, fault: &Fault, stderr: Vec<u8>) -> String {
        let (why, stderr) = (self.known.scrub(fault.to_string().into()), self.known.scrub(stderr));
        let start = stderr.char_indices().rev().nth(TOLD_CHARS).map_or(0, |(at, _)| at);
        match stderr.split_at(start).1.trim() {
            "" => format!("{why:.TOLD_CHARS$}"),
            last => format!("{why:.TOLD_CHARS$}; it wrote: {last}"),
        }
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = |_| Fault::Lost(format!("it did not answer within {}", humantime::format_duration(START)));
    timeout(START, step).await.map_err(late)?
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.get().inspect(|task| task.abort());
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.keeper.name).finish()
    }
}
