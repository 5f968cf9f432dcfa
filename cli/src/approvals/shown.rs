//! A request as a voter reads it. What is shown and what is signed come from the same bytes.

use std::{fmt, time::Duration};

use interlock_core::{Payload, approval::Matter, canonical, json, roster::Role};
use interlock_proto::{ApprovalRequest, Origin, ReviewNeed, ReviewPanel};
use interlock_runtime::fresh;
use serde_json::{Value, json};

use crate::{
    call::or_null,
    error::{Error, Result},
    session,
    terminal::visible,
};

pub struct Shown {
    request: ApprovalRequest,
    matter: Matter,
    /// The text that would run.
    arguments: String,
}

impl Shown {
    pub fn new(request: ApprovalRequest) -> Result<Self> {
        let arguments = String::from_utf8(Payload::from_salted(request.arguments.clone()).content().into()).ok();
        // A duplicate key could mean one thing to the reader and another to the tool.
        let arguments = arguments.filter(|text| canonical::parse_object(text).is_ok());
        let arguments = if request.erased && !request.is_open() { Some("(erased)".into()) } else { arguments };
        let (matter, arguments) = request.matter().zip(arguments).ok_or(Error::Unreadable(Role::Governor))?;
        Ok(Self { request, matter, arguments })
    }

    pub fn request(&self) -> &ApprovalRequest {
        &self.request
    }

    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    pub fn matter(&self) -> &Matter {
        &self.matter
    }

    pub fn headline(&self) -> String {
        let state = match self.request.state.as_str() {
            "pending" => "pending: it waits for approval",
            "approved" => "approved: it has not run, and will when its agent asks again",
            "done" => "done: it has run",
            "failed" => "failed: it has run, and the tool reported an error",
            "spent" => "spent: the agent's host was told that it may run it",
            "denied" => "denied: it was judged again, and refused",
            "ended" => "ended, with its session",
            "voided" => "voided by a halt",
            state => state,
        };
        format!("Request {} is {}.", self.matter.action, visible(state))
    }

    pub fn json(&self) -> Value {
        let Self { request, matter, arguments } = self;
        let panel = |panel: &Option<ReviewPanel>| {
            panel.as_ref().map(|panel| json!({ "group": or_null(&panel.group), "quorum": panel.quorum }))
        };
        let need = |need: &ReviewNeed| json!({ "people": panel(&need.people), "validators": panel(&need.validators), "repeats_ms": need.repeats_ms, "budget": need.budget });
        json!({
            "action": matter.action, "tenant": matter.tenant, "agent": matter.agent, "tool": matter.tool,
            "definition": matter.definition, "arguments": canonical::parse_object(arguments).ok(),
            "goal": request.goal, "context": canonical::parse_object(&request.context).ok(),
            "confidence": request.confidence, "rules": request.rules, "reason": request.reason,
            "needs": request.needs.iter().map(need).collect::<Vec<_>>(),
            "approved_by": request.approved_by, "rejected_by": request.rejected_by,
            "expires": request.expires, "state": request.state, "asked": request.asked,
            "host": canonical::parse_object(&request.host).ok(), "erased": request.erased,
            "session": request.session, "origins": request.origins,
        })
    }
}

/// One line for each field, and the arguments last, next to the question.
impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { request, matter, arguments } = self;
        let left = Duration::from_secs(request.expires.saturating_sub(fresh::now()) / 1000);
        let only_if = |shown: bool, text: String| if shown { text } else { String::new() };
        let fields = [
            ("agent", format!("{}/{}", matter.tenant, matter.agent)),
            ("goal", only_if(!request.goal.is_empty(), json(&request.goal))),
            ("context", only_if(request.context != "{}", request.context.clone())),
            ("confidence", request.confidence.map(|confidence| confidence.to_string()).unwrap_or_default()),
            ("rules", request.rules.join(", ")),
            ("why", request.reason.clone()),
            ("over budget", request.budgets().cloned().collect::<Vec<_>>().join(", ")),
            ("needs", request.needs.iter().map(need).collect::<Vec<_>>().join("; and ")),
            ("approved by", or_null(&request.approved_by.join(", ")).unwrap_or("nobody").into()),
            ("rejected by", request.rejected_by.join(", ")),
            ("time left", only_if(request.is_open(), humantime::format_duration(left).to_string())),
            ("tool", format!("{} (definition {:.12})", matter.tool, matter.definition)),
            ("run by host", request.host.clone()),
            ("arguments", arguments.clone()),
        ];
        f.write_str(&self.headline())?;
        let session = request.session.iter().flat_map(session::rows);
        let before = session.chain(request.origins.iter().map(|it| ("not trusted", origin(it)))).collect::<Vec<_>>();
        let (own, call) = fields.split_at(fields.len() - 3);
        let mut fields = own.iter().chain(&before).chain(call).filter(|(_, text)| !text.is_empty());
        fields.try_for_each(|(name, text)| write!(f, "\n  {name:<12}{}", visible(text)))
    }
}

pub fn origin(Origin { value, first_in, complete }: &Origin) -> String {
    let place = match first_in {
        Some(reading) => format!("first appeared in the result of {}, action {}", reading.tool, reading.action),
        None if *complete => "is in no result of this session".into(),
        None => "is in none of the session's first results; the later ones were not searched".into(),
    };
    format!("{} {place}", json(value))
}

pub fn need(ReviewNeed { people, validators, repeats_ms, .. }: &ReviewNeed) -> String {
    let panel = |kind: &str, ReviewPanel { group, quorum }: &ReviewPanel| {
        let group = or_null(group).map(|group| format!(" in {group}")).unwrap_or_default();
        format!("{quorum} {kind}{}{group}", if *quorum == 1 { "" } else { "s" })
    };
    let people = people.iter().map(|people| panel("approver", people));
    let panels: Vec<_> = people.chain(validators.iter().map(|validators| panel("validator", validators))).collect();
    let repeats = repeats_ms.map(|span| humantime::format_duration(Duration::from_millis(span)));
    panels.join(" or ") + &repeats.map(|span| format!(", who may cover repeats for {span}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(arguments: &[u8]) -> ApprovalRequest {
        ApprovalRequest {
            action: fresh::id().to_string(),
            tenant: "acme".into(),
            agent: "alice".into(),
            tool: "wire".into(),
            definition: "0".repeat(64),
            arguments: fresh::payload(arguments).salted().clone(),
            ..ApprovalRequest::default()
        }
    }

    #[test]
    fn arguments_that_cannot_be_read_one_way_are_never_offered_for_signing() {
        assert!(Shown::new(request(br#"{"to":"a"}"#)).is_ok());
        for arguments in [&br#"{"to":"a","to":"b"}"#[..], b"{\"to\":\"\xff\"}", b""] {
            assert!(Shown::new(request(arguments)).is_err());
        }
    }

    #[test]
    fn no_field_of_a_hostile_governor_can_add_a_line() {
        let show = |text: &str| {
            let (text, list) = (|| text.to_owned(), || vec![text.to_owned()]);
            let people = Some(ReviewPanel { group: text(), quorum: 1 });
            let request = ApprovalRequest {
                goal: text(),
                context: text(),
                reason: text(),
                state: text(),
                rules: list(),
                approved_by: list(),
                rejected_by: list(),
                needs: vec![ReviewNeed { people, budget: Some(text()), ..ReviewNeed::default() }],
                ..request(b"{}")
            };
            Shown::new(request).unwrap().to_string()
        };
        let hostile = show("x\n\r\x1b[2K");
        assert!(hostile.lines().count() == show("x").lines().count() && !hostile.contains(['\r', '\x1b']), "{hostile}");
    }
}
