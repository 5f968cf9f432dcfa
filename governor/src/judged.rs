//! What the Governor has made of one call.

use interlock_core::{
    Controls, Digest, Millis, Rejection, Verdict,
    approval::knew_budgets,
    budget::Charge,
    json,
    limits::GRANT_MS,
    record::{Alarms, Basis, Decision, Grant, Intent, Transform},
    request::{Approval, Review},
    session::{Known, Marking, Usage},
};
use interlock_policy::Ruling;

pub struct Judged {
    pub verdict: Verdict,
    pub rules: Vec<String>,
    pub reason: String,
    /// The digest of the tool's definition and the controls, if the call may run.
    pub permit: Option<(Digest, Controls)>,
    /// What must be approved, and the controls under which the call then runs.
    pub review: Option<(Review, Controls)>,
    pub approval: Option<Approval>,
    /// The canonical form of the arguments, if the rules changed them.
    pub arguments: Option<String>,
    pub screened: bool,
    pub shadow: Option<Verdict>,
    pub alarms: Alarms,
    pub charges: Vec<Charge>,
    /// What the rules were told of the session.
    pub known: Known,
    pub marks: Marking,
    /// What the call counts for, if usage is counted.
    pub costs: Option<Usage>,
}

/// Those of a decision's payloads.
pub struct Digests {
    pub changed: Option<Digest>,
    pub values: Option<Digest>,
    pub charges: Option<Digest>,
}

impl Judged {
    pub fn of(ruling: Ruling, arguments: Option<String>, definition: Digest, now: Millis) -> Self {
        let Ruling { verdict, rules, reason, controls, screened, shadow, reviews, alarms, charges, .. } = ruling;
        let review = (verdict == Verdict::StructuredReviewRequired).then(|| {
            let (needs, expires) = (reviews.needs.into_iter().collect(), now + reviews.expires_ms);
            (Review { definition, needs, expires }, controls)
        });
        let permit = verdict.allows().then_some((definition, controls));
        Self { verdict, permit, review, arguments, screened, shadow, alarms, charges, ..Self::refusal(rules, reason) }
    }

    pub fn refusal(rules: Vec<String>, reason: String) -> Self {
        let (permit, review, approval, arguments, screened, shadow, alarms, charges, known, marks) = Default::default();
        Self {
            verdict: Verdict::HardDeny,
            rules,
            reason,
            permit,
            review,
            approval,
            arguments,
            screened,
            shadow,
            alarms,
            charges,
            known,
            marks,
            costs: None,
        }
    }

    /// The content of the payload of charges, if there is a grant and it reserves anything.
    pub fn reserved(&self) -> Option<String> {
        (self.permit.is_some() && !self.charges.is_empty()).then(|| json(&self.charges))
    }

    /// The content of the payload of values, if the rules asked about any.
    pub fn values(&self) -> Option<String> {
        (!self.known.values.is_empty()).then(|| json(&self.known.values))
    }

    /// A tool call counts once it is granted. A model's tokens are spent whatever the verdict.
    pub fn uses(&self, intent: &Intent) -> Option<Usage> {
        self.costs.filter(|costs| if costs.tool_calls > 0 { self.permit.is_some() } else { intent.renews.is_none() })
    }

    /// The record, but for its reason.
    pub fn decision(
        &self,
        intent: &Intent,
        hash: Digest,
        basis: Basis,
        judged_at: Millis,
        Digests { changed, values, charges }: Digests,
    ) -> Decision {
        let grant = self.permit.map(|(definition, controls)| Grant {
            tenant: intent.tenant.clone(),
            agent: intent.agent.clone(),
            tool: intent.tool.clone(),
            runner: intent.runner,
            definition,
            arguments: changed.unwrap_or(intent.arguments),
            context: intent.context,
            controls,
            screen: self.screened,
            charges,
            marks: self.marks.clone(),
            approval: self.approval.clone(),
            expires: self.approval.iter().map(Approval::expires).fold(judged_at + GRANT_MS, Millis::min),
        });
        Decision {
            action: intent.action,
            intent: hash,
            decision: self.verdict,
            shadow: self.shadow,
            rules: self.rules.clone(),
            basis,
            judged_at,
            reason: None,
            transform: changed.map(|to| Transform { from: intent.arguments, to }),
            grant,
            review: self.review.as_ref().map(|(review, _)| review.clone()),
            alarms: self.alarms,
            facts: self.known.facts.clone(),
            values,
            uses: self.uses(intent),
        }
    }

    /// Takes in what the Ledger said of an earlier decision. The Ledger checks the result again.
    pub fn after(self, lesson: Option<&Rejection>) -> Self {
        match (lesson, &self.review) {
            (Some(Rejection::Approved(approval)), Some((review, controls)))
                if knew_budgets(&review.needs, &approval.needs) =>
            {
                let voters: Vec<_> = approval.ballots.iter().map(|ballot| &*ballot.voter).collect();
                Self {
                    verdict: if self.arguments.is_some() {
                        Verdict::TransformRequired
                    } else {
                        Verdict::AllowWithControls
                    },
                    reason: format!("Approved by {}.", voters.join(", ")),
                    permit: Some((review.definition, *controls)),
                    approval: Some(Approval { needs: review.needs.clone(), ..Approval::clone(approval) }),
                    review: None,
                    ..self
                }
            }
            (Some(refusal @ Rejection::TooManyRequests), Some(_)) | (Some(refusal @ Rejection::Halted), _) => Self {
                alarms: self.alarms,
                known: self.known,
                costs: self.costs,
                ..Self::refusal(self.rules, refusal.to_string())
            },
            _ => self,
        }
    }
}
