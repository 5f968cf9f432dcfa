//! Derives each recorded decision and release again, in the log's order, and compares it with its record.

mod story;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use interlock_core::{
    ActionId, Millis, Name, Rejection, Verdict,
    control::Control,
    halt::Reach,
    json,
    limits::{CLOCK_SKEW_MS, GRANT_MS, OPEN_REQUESTS},
    record::{Decision, Record, Release, Subject},
};
use interlock_proto::Ground;
use serde::Serialize;
use serde_json::Value;

use crate::{
    inquiry::Inquiry,
    judge::{Asked, Judge},
    judged::{Digests, Judged},
    release::{extent, listed},
};
use story::{Flaw, Story};

/// How long before its entry a decision can have been made: its intent would have expired.
const OLDEST_MS: u64 = GRANT_MS + 2 * CLOCK_SKEW_MS;

/// What came of one decision or release.
pub enum Retried {
    Same,
    /// The same, given what the Ledger told the Governor: that a value was trusted or not, a budget used up, or too many
    /// requests open.
    Assumed,
    Erased,
    Differs(Box<Difference>),
}

#[derive(Serialize)]
pub struct Difference {
    pub index: u64,
    pub action: ActionId,
    /// Each field that differs, as it was recorded and as it is derived.
    pub fields: BTreeMap<String, Sides>,
}

#[derive(Serialize)]
pub struct Sides {
    pub recorded: Value,
    pub derived: Value,
}

/// Its memory grows with the roster and the amendments, and never with the actions.
pub struct Retrial {
    origin: String,
    control: Option<Control>,
    /// For the basis in force, and for that of the latest release. Neither knows of halts.
    judge: Option<Judge>,
    screener: Option<Judge>,
    /// The states under which an output was to be screened.
    screening: Vec<Arc<Control>>,
    /// When a halt of each reach was last signed off.
    resumed: BTreeMap<Reach, Millis>,
    /// How often each agent's calls have gone to review.
    reviews: HashMap<Name, usize>,
}

impl Retrial {
    pub fn new(origin: &str) -> Self {
        let (control, judge, screener, screening, resumed, reviews) = Default::default();
        Self { origin: origin.into(), control, judge, screener, screening, resumed, reviews }
    }

    /// Returns nothing for a control record, and otherwise also whether it was a release.
    pub fn take(&mut self, ground: &Ground) -> Result<Option<(Retried, bool)>, Rejection> {
        if let Some(batch) = &ground.control {
            let sealed = batch.sealed()?;
            let control = Control::follow(self.control.take(), &self.origin, &sealed)?;
            if let Some(Ok(Record::Resume(resume))) = sealed.records.first().map(|it| serde_json::from_slice(it)) {
                self.resumed.extend(control.halts().by_id(resume.halt).map(|halt| (halt.reach.clone(), ground.time)));
            }
            self.control = Some(control);
            return Ok(None);
        }
        let story = Story::read(&ground.records)?;
        let retried = match &story.release {
            Some(release) => self.release(&story, release),
            None => self.decision(&story, ground.time),
        };
        let retried = retried.or_else(|flaw| match flaw {
            Flaw::Erased if ground.erased => Ok(Retried::Erased),
            Flaw::Erased => Err(Rejection::malformed("a payload is absent, and no erasure accounts for that")),
            Flaw::Fields(fields) => {
                let (index, action) = (ground.index, story.intent.action);
                Ok(Retried::Differs(Difference { index, action, fields }.into()))
            }
            Flaw::Log(rejection) => Err(rejection),
        });
        Ok(Some((retried?, story.release.is_some())))
    }

    fn decision(&mut self, story: &Story, time: Millis) -> Result<Retried, Flaw> {
        let (Story { intent, decision, .. }, control) = (story, self.control.as_ref().ok_or(Rejection::NotSealed)?);
        let judge = judge_for(&mut self.judge, control);
        if decision.grant.as_ref().is_some_and(|grant| grant.screen)
            && self.screening.last().is_none_or(|known| known.basis() != control.basis())
        {
            self.screening.push(judge.control.clone());
        }
        let reviews = self.reviews.entry(intent.agent.clone()).or_default();
        *reviews += usize::from(decision.review.is_some());

        let asked = story.asked()?;
        let now = decision.judged_at.clamp(time.saturating_sub(OLDEST_MS), time + CLOCK_SKEW_MS);
        let charges = decision.grant.as_ref().and_then(|grant| grant.charges);
        let (salt, arguments) = (story.salt(charges)?, story.payload(intent.arguments)?);
        let values_salt = story.salt(decision.values)?;
        let compare = |judged: Judged| {
            let changed = judged.arguments.as_ref().map(|changed| arguments.derive(changed.as_bytes()).digest());
            let charges = judged.reserved().map(|charges| story::digest(salt, &charges));
            let values = judged.values().map(|values| story::digest(values_salt, &values));
            let derived =
                judged.decision(intent, story.intent_hash, control.basis(), now, Digests { changed, values, charges });
            same(decision, &Decision { reason: decision.reason, ..derived })
        };
        let halted =
            || Judged { known: Inquiry::new(asked.belief).finish().0, ..Judged::refusal(Vec::new(), String::new()) };
        let is_refusal = decision.decision > Verdict::StructuredReviewRequired;
        // The Governor may hear of a halt late, but then the Ledger takes nothing of it but a refusal.
        if !is_refusal && control.halts().stop(&intent.tenant, &intent.agent) {
            return compare(halted()).map(|()| Retried::Same);
        }

        let approval = decision.grant.as_ref().and_then(|grant| grant.approval.clone());
        let approved = approval.map(|approval| Rejection::Approved(approval.into()));
        let judged = |over, lesson| judge.judge(&Asked { over, ..asked }, now).after(lesson);
        let Err(flaw) = compare(judged(&[], approved.as_ref())) else {
            return Ok(if decision.values.is_some() { Retried::Assumed } else { Retried::Same });
        };

        let resumed = Reach::around(&intent.tenant, &intent.agent).map(|reach| self.resumed.get(&reach).copied());
        let was_halted = control.halts().stop(&intent.tenant, &intent.agent)
            || resumed.into_iter().flatten().any(|resumed| resumed + OLDEST_MS >= story.asked_at);
        let is_as = |judged| compare(judged).is_ok();
        if was_halted && (is_as(halted()) || is_as(judged(&[], Some(&Rejection::Halted)))) {
            return Ok(Retried::Same);
        }
        // The budgets that a call went over stand among its rules.
        let lessons = [
            Some(approved.as_ref()),
            was_halted.then_some(Some(&Rejection::Halted)),
            (*reviews >= OPEN_REQUESTS).then_some(Some(&Rejection::TooManyRequests)),
        ];
        let is_assumed = lessons.into_iter().flatten().any(|lesson| is_as(judged(&decision.rules, lesson)));
        if is_assumed { Ok(Retried::Assumed) } else { Err(flaw) }
    }

    /// An output is screened as of its grant.
    fn release(&mut self, story: &Story, release: &Release) -> Result<Retried, Flaw> {
        let Story { decision, .. } = story;
        let control = self.screening.iter().rfind(|control| control.basis() == decision.basis);
        let judge = judge_for(&mut self.screener, control.ok_or(Rejection::Mismatch("basis".into()))?);
        let changed = decision.transform.map(|transform| story.payload(transform.to)).transpose()?;
        let (output, fate) = story.output.ok_or(Rejection::Mismatch("outcome".into()))?;
        let output = story.payload(output)?.text();
        let (screening, trusted) =
            judge.screen(&story.asked()?, changed.map(|it| it.content()), &output, decision.judged_at);
        let output = match &screening.release {
            interlock_policy::Release::Redacted(masked) => Some(story::digest(story.salt(release.output)?, masked)),
            _ => None,
        };
        let salt = story.salt(release.trusted)?;
        let trusted = listed(fate, &trusted).map(|list| story::digest(salt, &list));
        let derived =
            Release { trusted, extent: extent(&screening.release), rules: screening.rules, output, ..release.clone() };
        same(release, &derived).map(|()| Retried::Same)
    }
}

fn judge_for<'a>(kept: &'a mut Option<Judge>, control: &Control) -> &'a Judge {
    let stale = kept.take_if(|judge| judge.control.basis() != control.basis());
    let unhalted = || control.supposing(&control.enacted(Subject::Constitution).document);
    kept.get_or_insert_with(|| Judge::new(unhalted().into(), stale.as_ref()))
}

fn same<T: PartialEq + Serialize>(recorded: &T, derived: &T) -> Result<(), Flaw> {
    if recorded == derived {
        return Ok(());
    }
    let [recorded, derived] = [recorded, derived].map(|it| serde_json::from_str(&json(it)).unwrap_or_default());
    let mut fields = BTreeMap::new();
    differences("", &recorded, &derived, &mut fields);
    Err(Flaw::Fields(fields))
}

fn differences(path: &str, recorded: &Value, derived: &Value, fields: &mut BTreeMap<String, Sides>) {
    if let (Value::Object(left), Value::Object(right)) = (recorded, derived) {
        for key in left.keys().chain(right.keys()) {
            let [recorded, derived] = [left, right].map(|side| side.get(key).unwrap_or(&Value::Null));
            differences(format!("{path}.{key}").trim_start_matches('.'), recorded, derived, fields);
        }
    } else if recorded != derived {
        fields.insert(path.into(), Sides { recorded: recorded.clone(), derived: derived.clone() });
    }
}
