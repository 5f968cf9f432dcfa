//! Requests and votes, between their messages and the core types.

use interlock_core::{
    Digest,
    action::State,
    approval::{Ballot, Matter, Need, Panel},
};
use tonic::Status;

use crate::{ApprovalRequest, ReviewNeed, ReviewPanel, VoteRequest};

impl ApprovalRequest {
    pub const EXPIRED: &str = "expired";

    /// What a vote on this request signs. The digest is of the arguments that came, on nobody's word.
    pub fn matter(&self) -> Option<Matter> {
        Some(Matter {
            action: self.action.parse().ok()?,
            tenant: self.tenant.parse().ok()?,
            agent: self.agent.parse().ok()?,
            tool: self.tool.parse().ok()?,
            definition: self.definition.parse().ok()?,
            arguments: Digest::of(&self.arguments),
        })
    }

    pub fn bytes(&self) -> usize {
        prost::Message::encoded_len(self)
    }

    pub fn is_open(&self) -> bool {
        self.state.parse().is_ok_and(State::is_waiting)
    }

    /// The budgets that the call would go over.
    pub fn budgets(&self) -> impl Iterator<Item = &String> {
        self.needs.iter().filter_map(|need| need.budget.as_ref())
    }

    /// Says why the caller cannot vote, if it cannot.
    pub fn takes_vote(&self) -> Result<(), Status> {
        let Self { action, state, .. } = self;
        if state == Self::EXPIRED {
            Err(Status::out_of_range(format!("request {action} has expired; the agent must ask again")))
        } else if !self.is_open() {
            Err(Status::failed_precondition(format!("request {action} takes no more votes: it is already {state}")))
        } else if !self.asked {
            Err(Status::permission_denied(format!(
                "you are not asked about {action}: that takes an approver of its group and tenant who does not own its agent"
            )))
        } else {
            Ok(())
        }
    }
}

impl VoteRequest {
    pub fn new(matter: &Matter, Ballot { stance, signature, .. }: &Ballot, reason: String) -> Self {
        Self {
            action: matter.action.to_string(),
            approve: stance.approve,
            expires: stance.expires,
            repeats_until: stance.repeats_until,
            signature: signature.0.to_vec().into(),
            reason,
            budgets: Vec::new(),
        }
    }
}

impl From<&Need> for ReviewNeed {
    fn from(Need { people, validators, repeats_ms, budget }: &Need) -> Self {
        let panel = |Panel { group, quorum }: &Panel| ReviewPanel {
            group: group.as_deref().unwrap_or_default().into(),
            quorum: *quorum,
        };
        Self {
            people: Some(panel(people)),
            validators: validators.as_ref().map(panel),
            repeats_ms: *repeats_ms,
            budget: budget.clone(),
        }
    }
}
