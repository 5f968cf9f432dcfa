//! Turns judgements into sealed decisions.

use std::sync::Arc;

use interlock_core::{
    Millis, Payload, Rejection, Status,
    limits::BATCH_BYTES,
    record::{Decision, Record},
    roster::Role,
};
use interlock_proto::{Answer, Batch};
use interlock_runtime::{fresh, node::Node, trace::Stage};

use crate::{
    case::Case,
    counts::Counts,
    inquiry::Recollections,
    judge::Judge,
    judged::{Digests, Judged},
};

pub struct Decided {
    pub case: Case,
    pub judged: Judged,
    pub changed: Option<Payload>,
    /// The output is screened by the same judge, as of the same time.
    pub judge: Arc<Judge>,
    pub judged_at: Millis,
}

pub struct Sitting {
    pub decided: Vec<Decided>,
    pub decisions: Batch,
    /// The cases left for another batch, since transforms can make small calls large.
    pub deferred: Vec<Case>,
}

pub fn seal(node: &Node, mut counts: Option<&mut Counts>, judge: &Arc<Judge>, cases: Vec<Case>) -> Sitting {
    let (judged_at, mut cases) = (fresh::now(), cases.into_iter());
    let (mut all, mut records, mut payloads, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    while bytes < BATCH_BYTES
        && let Some(mut case) = cases.next()
    {
        let deciding = Stage::start("decide", case.stage.trace());
        let judging = |case: &Case| judge.judge(&case.asked(), judged_at).after(case.lesson.as_ref());
        let mut judged = match &mut counts {
            Some(counts) => counts.judge(&mut case, judging),
            None => judging(&case),
        };
        drop(deciding);
        let reason = (!judged.reason.is_empty()).then(|| fresh::payload(&judged.reason));
        let changed = judged.arguments.take().map(|changed| case.arguments.derive(changed.as_bytes()));
        let charges = judged.reserved().map(fresh::payload);
        let values = judged.values().map(fresh::payload);
        bytes += changed.iter().chain(&values).chain(&charges).map(|payload| payload.salted().len()).sum::<usize>();
        let decided = Decided { case, judged, changed, judge: judge.clone(), judged_at };
        records.push(decided.record(reason.as_ref(), values.as_ref(), charges.as_ref()).encode());
        payloads.extend(reason.into_iter().chain(decided.changed.clone()).chain(values).chain(charges));
        all.push(decided);
    }
    Sitting { decided: all, decisions: Batch::new(node.sealer.seal(records), &payloads), deferred: cases.collect() }
}

impl Decided {
    pub fn granted_arguments(&self) -> &Payload {
        self.changed.as_ref().unwrap_or(&self.case.arguments)
    }

    /// Whether the decision is a grant that goes on to the Executor. Any other is itself the answer.
    pub fn is_for_executor(&self) -> bool {
        self.judged.permit.is_some() && self.case.intent.runner.is_executor()
    }

    /// The answer that a decision is, once it is on disk.
    pub fn own_answer(&self) -> Answer {
        match (&self.judged.permit, &self.judged.review) {
            (Some(_), _) => {
                let output = self.changed.as_ref().map(|changed| changed.text().into()).unwrap_or_default();
                Answer { output, ..self.answer(Status::Granted) }
            }
            (None, Some(_)) => self.answer(Status::Pending),
            (None, None) => self.answer(Status::Denied),
        }
    }

    /// If deciding again can overcome the rejection: how many control records that takes.
    pub fn learn(&mut self, rejection: &Rejection, recollections: &Recollections) -> Option<u64> {
        match rejection {
            Rejection::UnknownKey(Role::Governor) => Some(self.judge.control.position() + 1),
            _ => self.case.learn(rejection, recollections),
        }
    }

    pub fn answer(&self, status: Status) -> Answer {
        let Judged { verdict, rules, reason, shadow, .. } = &self.judged;
        Answer::new(self.case.intent.action, status).decided(*verdict, rules.clone(), reason.clone()).shadowed(*shadow)
    }

    fn record(&self, reason: Option<&Payload>, values: Option<&Payload>, charges: Option<&Payload>) -> Record {
        let Self { case: Case { intent, hash, .. }, judged, changed, judge, judged_at } = self;
        let [changed, values, charges] = [changed.as_ref(), values, charges].map(|it| it.map(Payload::digest));
        let decision =
            judged.decision(intent, *hash, judge.control.basis(), *judged_at, Digests { changed, values, charges });
        Record::Decision(Box::new(Decision { reason: reason.map(Payload::digest), ..decision }))
    }
}
