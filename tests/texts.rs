//! Checks of an agent's input and output.

use interlock_core::{limits::ARGUMENT_BYTES, roster::Role};
use interlock_proto::{ListToolsRequest, TextRequest, TextRuling};
use tonic::{Code, Response, Status};

use crate::harness::{Gate, TOOLS, eventually, soon};

const RULES: &str = "interlock: 1
rules:
  - {id: texts, effect: allow, agents: [alice, bob], tools: (text)}
  - {id: cards, effect: redact, detect: card}
  - {id: ones, effect: redact, patterns: ['#']}
  - {id: plans, effect: deny, keywords: [falcon], alternative: Leave it out}
  - {id: look, effect: review, keywords: [lawsuit]}
  - {id: live, effect: deny, keywords: [draft], when: context.live}
  - {id: mail, effect: redact, at: result, detect: email}
  - {id: keep, effect: deny, at: result, keywords: [internal]}
";

fn text(at: &str, text: &str) -> TextRequest {
    TextRequest { session: String::new(), at: at.into(), text: text.into(), context: String::new() }
}

async fn check(gate: &Gate, agent: &'static str, request: TextRequest) -> Result<TextRuling, Status> {
    soon(gate.agent(agent).0.check_text(request)).await.map(Response::into_inner)
}

#[tokio::test]
async fn text_is_judged_as_the_offline_check_judges_it_and_is_not_recorded() {
    let gate = Gate::running(RULES, TOOLS).await;
    let (before, file) = (gate.lines().await, gate.home.constitution_file().display().to_string());
    for (agent, said, released) in [
        ("alice", "hello", "hello"),
        ("alice", "pay with 4111 1111 1111 1111", "pay with [redacted]"),
        ("alice", "Project FALCON", ""),
        ("alice", "a lawsuit", ""),
        ("alice", "a draft", ""),
        ("carol", "hello", ""),
    ] {
        let ruling = check(&gate, agent, text("input", said)).await.unwrap();
        assert_eq!((&*ruling.text, ruling.allowed), (released, !released.is_empty()), "{ruling:?}");
        let offline = gate.cli(&["--json", "--as", agent, "policy", "check", &file, "--text", said]).await.json();
        assert_eq!((&offline["decision"], &offline["rules"]), (&ruling.decision.into(), &ruling.rules.into()));
        assert_eq!(offline["reason"], ruling.reason);
    }
    let offstage = TextRequest { context: r#"{"live": false}"#.into(), ..text("input", "a draft") };
    assert_eq!(check(&gate, "alice", offstage).await.unwrap().text, "a draft");
    assert_eq!(gate.lines().await, before);
}

#[tokio::test]
async fn rule_for_texts_offers_no_tool_and_names_no_unknown_one() {
    let gate = Gate::running(RULES, TOOLS).await;
    assert_eq!(gate.agent("alice").0.list_tools(ListToolsRequest {}).await.unwrap().into_inner().tools, []);
    assert_eq!(gate.agent("alice").call("noop", "{}").await.status, "denied");
    let [rules, tools] = [gate.home.constitution_file(), gate.home.tools_file()].map(|path| path.display().to_string());
    gate.cli(&["policy", "lint", &rules, "--tools", &tools]).await.exits(0);
}

#[tokio::test]
async fn output_alone_is_also_screened_as_a_result() {
    let gate = Gate::running(RULES, TOOLS).await;
    let both = "ann@example.com has 4111 1111 1111 1111";
    for (at, said, decision, released) in [
        ("input", both, "TRANSFORM_REQUIRED", "ann@example.com has [redacted]"),
        ("output", both, "TRANSFORM_REQUIRED", "[redacted] has [redacted]"),
        ("input", "internal", "ALLOW", "internal"),
        ("output", "internal", "DENY_GOAL", ""),
        ("output", "falcon", "DENY_OPERATION_WITH_ALTERNATIVE", ""),
    ] {
        let ruling = check(&gate, "alice", text(at, said)).await.unwrap();
        assert_eq!((&*ruling.decision, &*ruling.text), (decision, released), "{ruling:?}");
    }
}

#[tokio::test]
async fn bad_request_refuses_the_text_and_names_the_cause() {
    let gate = Gate::running(RULES, TOOLS).await;
    for (request, cause) in [
        (text("", "hello"), "at: expected"),
        (text("input", &"a".repeat(ARGUMENT_BYTES + 1)), "text: 4194305 bytes is past the limit"),
        (text("input", &format!("#{}", " ".repeat(ARGUMENT_BYTES - 1))), "with its masks"),
        (TextRequest { context: "[]".into(), ..text("input", "hello") }, "context: "),
    ] {
        let ruling = check(&gate, "alice", request).await.unwrap();
        assert!(!ruling.allowed && ruling.text.is_empty() && ruling.reason.contains(cause), "{}", ruling.reason);
    }
}

#[tokio::test]
async fn halted_agents_texts_are_refused() {
    let gate = Gate::running(RULES, TOOLS).await;
    gate.cli(&["halt", "--agent", "alice"]).await.exits(0);
    let refused = async || check(&gate, "alice", text("output", "hello")).await.ok().filter(|ruling| !ruling.allowed);
    assert!(eventually("the text is refused", refused).await.reason.contains("halted"));
    assert!(check(&gate, "bob", text("output", "hello")).await.unwrap().allowed);
}

#[tokio::test]
async fn no_text_is_allowed_without_the_ledger_or_the_governor() {
    for role in [Role::Ledger, Role::Governor] {
        let mut gate = Gate::running(RULES, TOOLS).await;
        gate.kill(role).await;
        let failed = async || check(&gate, "alice", text("input", "hello")).await.err();
        assert_eq!(eventually("the check fails", failed).await.code(), Code::Unavailable);
    }
}
