//! One batch of intents from decision to answer: judge, seal, record, and hand the grants to the Executor.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use interlock_core::{
    Rejection,
    limits::{COUNTED_ATTEMPTS, DECISION_ATTEMPTS},
    roster::Role,
};
use interlock_proto::{
    Answer, AppendReply, AppendRequest, Batch, ExecuteReply, ExecuteRequest, Run, executor_client::ExecutorClient,
    parse_rejection,
};
use interlock_runtime::{
    batch::offload,
    client,
    journal::Journal,
    link::{self, Link},
    node::Node,
};
use tokio::sync::Mutex;

use crate::{
    case::Case,
    counts::Counts,
    decision::{self, Sitting},
    ending::Reached,
    inquiry::Recollections,
    judge::Judge,
};

pub struct Flow {
    pub node: Arc<Node>,
    pub journal: Journal,
    pub recollections: Recollections,
    counts: Arc<Mutex<Counts>>,
    executor: Link<ExecuteRequest, ExecuteReply>,
    judge: Mutex<Option<Arc<Judge>>>,
}

/// Cases of one batch that are decided together.
pub struct Round {
    /// The Observer's batch. It carries payloads only in the first round, which records it.
    pub intents: Batch,
    pub cases: Vec<Case>,
    pub attempt: usize,
    pub is_first: bool,
}

impl Flow {
    pub fn new(node: &Arc<Node>, journal: Journal) -> Arc<Self> {
        let executor = Link::new(node.remote(Role::Executor), |channel, requests| {
            Box::pin(async move { client!(ExecutorClient, channel).execute(requests).await })
        });
        Arc::new(Self {
            node: node.clone(),
            journal,
            recollections: Recollections::default(),
            counts: Arc::default(),
            executor,
            judge: Mutex::default(),
        })
    }

    /// The judge for the latest control records known.
    pub async fn judge(&self) -> Arc<Judge> {
        let (mut cached, control) = (self.judge.lock().await, self.journal.control.now());
        match cached.clone() {
            Some(judge) if judge.control.position() == control.position() => judge,
            previous => {
                let judge = offload(usize::MAX, move || Judge::new(control, previous.as_deref())).await;
                cached.insert(judge.into()).clone()
            }
        }
    }

    pub fn decide(self: Arc<Self>, round: Round) -> BoxFuture<'static, ()> {
        Box::pin(self.run_round(round))
    }

    async fn run_round(self: Arc<Self>, Round { intents, cases, attempt, is_first }: Round) {
        let (judge, node) = (self.judge().await, self.node.clone());
        let (mut counts, attempts) = match judge.counts_usage() {
            true => (Some(self.counts.clone().lock_owned().await), COUNTED_ATTEMPTS),
            false => (None, DECISION_ATTEMPTS),
        };
        let bytes = cases.iter().map(|case| judge.effort(&case.intent.tool, case.arguments.content())).sum();
        let (Sitting { decided, decisions, deferred }, mut counts) =
            offload(bytes, move || (decision::seal(&node, counts.as_deref_mut(), &judge, cases), counts)).await;
        let (bare_intents, bare_decisions) = (Arc::new(intents.without_payloads()), decisions.without_payloads());

        // The claim's flush covers an Executor's grant. Anything else is an answer, so it waits for the disk.
        let durable = decided.iter().any(|decided| !decided.is_for_executor());
        let batches = is_first.then_some(intents).into_iter().chain([decisions]).collect();
        let ((on_sequenced, sequenced), (on_durable, flushed)) = (link::waiter(), link::waiter());
        let waiters = [on_sequenced].into_iter().chain(durable.then_some(on_durable)).collect();
        let traces = decided.iter().filter_map(|decided| decided.case.stage.trace()).collect();
        let request = AppendRequest { batches, sequenced: true, durable, traces, ..AppendRequest::default() };
        self.journal.link.send(request, waiters).await;
        let results = match sequenced.await {
            Ok(AppendReply { results, .. }) => results,
            Err(error) => {
                let cases = decided.into_iter().map(|decided| decided.case).chain(deferred);
                return cases.for_each(|case| case.unavailable(&error));
            }
        };

        let (of_intents, of_decisions) = results.split_at(results.len().saturating_sub(decided.len()));
        let (mut runs, mut waiters, mut answered, mut stale) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut newest = 0;
        // An intent that is on record already comes under the Observer's new key, and is decided again.
        let rejection = |case: &Case| {
            let json = of_intents.get(case.position as usize).map(|result| result.rejected.clone());
            json.filter(|json| !json.is_empty() && parse_rejection(json) != Rejection::Duplicate)
        };
        for (place, (mut decided, result)) in (0..).zip(decided.into_iter().zip(of_decisions)) {
            if let Some(rejection) = rejection(&decided.case) {
                tokio::spawn(self.clone().reject(decided.case, rejection));
                continue;
            }
            let receipt = result.receipt(&self.node.config.origin);
            counts.iter_mut().for_each(|counts| counts.correct(&decided, receipt.as_ref().err()));
            match receipt {
                Ok(_) if decided.is_for_executor() => {
                    let (case, arguments) = (&decided.case, decided.granted_arguments().salted().clone());
                    runs.push(Run { intent: case.position, decision: place, arguments, trace: case.stage.trace() });
                    let (waiter, ran) = link::waiter();
                    waiters.push(waiter);
                    let (flow, intents) = (self.clone(), bare_intents.clone());
                    tokio::spawn(async move { flow.finish(decided, ran.await, &intents, attempt).await });
                }
                Ok(receipt) => {
                    let answer = Answer { receipt: Some(receipt), ..decided.own_answer() };
                    answered.push((decided.case, answer));
                }
                Err(rejection) => {
                    if let Some(position) =
                        decided.learn(&rejection, &self.recollections).filter(|_| attempt + 1 < attempts)
                    {
                        newest = newest.max(position);
                        stale.push(decided.case);
                        continue;
                    }
                    let reason = format!("the Ledger rejected the decision: {rejection}");
                    tokio::spawn(self.clone().withdraw(decided.case, Answer::default(), reason, Reached::Never));
                }
            }
        }

        drop(counts);
        let mut cases = Vec::new();
        for case in deferred {
            match rejection(&case) {
                Some(rejection) => drop(tokio::spawn(self.clone().reject(case, rejection))),
                None => cases.push(case),
            }
        }
        if !cases.is_empty() {
            tokio::spawn(self.clone().decide(Round {
                intents: Batch::clone(&bare_intents),
                cases,
                attempt,
                is_first: false,
            }));
        }
        if !runs.is_empty() {
            let (intents, decisions) = (Some(Batch::clone(&bare_intents)), Some(bare_decisions));
            let position = self.journal.control.now().position();
            self.executor.send(ExecuteRequest { ticket: 0, intents, decisions, runs, position }, waiters).await;
        }
        if !answered.is_empty() {
            // The witness holds the Ledger to the durable reply, so the answers must rest on that one.
            let differs = || link::LinkError::Lost("the Ledger's two replies differ".into());
            match flushed.await.and_then(|flushed| (flushed.results == results).then_some(()).ok_or_else(differs)) {
                Ok(()) => answered.into_iter().for_each(|(case, answer)| case.answer(answer)),
                Err(error) => answered.into_iter().for_each(|(case, _)| case.unavailable(&error)),
            }
        }
        if !stale.is_empty() {
            self.decide_again(&bare_intents, stale, attempt, newest).await;
        }
    }

    pub async fn decide_again(self: Arc<Self>, intents: &Batch, cases: Vec<Case>, attempt: usize, position: u64) {
        self.journal.control.reach(position).await;
        self.decide(Round { intents: intents.clone(), cases, attempt: attempt + 1, is_first: false }).await;
    }
}
