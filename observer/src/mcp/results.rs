//! Puts the gate's answer in MCP's terms.

use interlock_core::{Fate, Status, record::Extent};
use interlock_proto::Answer;
use serde_json::{Value, json};

use super::{
    fault::Fault,
    message::{Members, Raw, member, members, raw},
};

/// The error of a request that is no tool call and has no result. It is outside the range that JSON-RPC reserves.
const NO_RESULT: i64 = -31000;

/// Why an answer holds no result, for a model and for a program.
struct Explanation {
    text: String,
    facts: Value,
}

/// The result of a tool at an MCP server.
pub fn of_server_tool(answer: &Answer) -> Result<Members, Fault> {
    Ok(match servers_word(answer) {
        Ok(result) => noted(result?, answer),
        Err(explanation) => explanation.into_result(),
    })
}

/// The result of a tool of `tools.yaml`, whose output is text.
pub fn of_own_tool(answer: &Answer) -> Members {
    if !has_output(answer) {
        return explain(answer).into_result();
    }
    let is_error = answer.status == Status::Failed.as_str();
    noted(members(&json!({"content": [text(&answer.output)], "isError": is_error})), answer)
}

/// The result of any other method.
pub fn of_method(answer: &Answer) -> Result<Members, Fault> {
    servers_word(answer).unwrap_or_else(|Explanation { text, facts }| Err(Fault::new(NO_RESULT, text, Some(facts))))
}

fn servers_word(answer: &Answer) -> Result<Result<Members, Fault>, Explanation> {
    let result = has_output(answer).then(|| serde_json::from_str::<Members>(&answer.output).ok()).flatten();
    let result = result.ok_or_else(|| explain(answer))?;
    if let Some(fault) = result.get("error").filter(|_| result.len() == 1).and_then(|error| Fault::upstream(error)) {
        return Ok(Err(fault));
    }
    Ok(Ok(result))
}

fn has_output(answer: &Answer) -> bool {
    matches!(answer.status.parse(), Ok(Status::Done | Status::Failed)) && !is_withheld(answer)
}

fn is_withheld(answer: &Answer) -> bool {
    answer.release == Extent::Withheld.as_str()
}

/// Adds the word of a rule that warned, or changed the call or its output. Shadow mode must not steer the model.
fn noted(mut result: Members, answer: &Answer) -> Members {
    if !answer.reason.is_empty() && answer.shadow.is_empty() {
        let mut content: Vec<Raw> = member(&result, "content").unwrap_or_default();
        content.push(raw(&text(&format!("Interlock: {}", answer.reason))));
        result.insert("content".into(), raw(&content));
    }
    result
}

fn explain(answer: &Answer) -> Explanation {
    let Answer { action, decision, rules, status, reason, output, .. } = answer;
    let fate = status.parse().map(Fate::in_words).ok().filter(|words| !reason.contains(words)).unwrap_or_default();
    let (what, advice) = match status.parse() {
        Ok(Status::Denied) => ("Interlock refused this call, and nothing ran.", ""),
        Ok(Status::Pending) => (
            "This call is pending approval, and nothing has run.",
            "Tell the user, and repeat the same call with the same arguments later: once it is approved, that runs it \
             once. Other arguments would need another approval.",
        ),
        Ok(Status::NotDone) => ("This call did not run, and had no effect.", ""),
        Ok(Status::Done | Status::Failed) if is_withheld(answer) => ("Interlock withheld the output.", fate),
        Ok(Status::Done | Status::Failed) => (fate, ""),
        _ => (
            "The outcome of this call is unknown: it may have taken effect.",
            "Do not retry it blindly or by another route. Check whether the effect happened, or ask the user.",
        ),
    };
    let parts = [what, reason, output, advice, &format!("(Action {action})")];
    Explanation {
        text: parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "),
        facts: json!({"action": action, "status": status, "decision": decision, "rules": rules}),
    }
}

impl Explanation {
    fn into_result(self) -> Members {
        members(&json!({"content": [text(&self.text)], "isError": true, "_meta": {"interlock/answer": self.facts}}))
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
