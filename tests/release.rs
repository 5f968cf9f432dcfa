//! Screened results: an agent reads only what was released.

use interlock_core::{
    Fate, Rejection,
    action::State,
    merkle::leaf_hash,
    record::{Extent, Outcome, Record, Release},
    roster::Role,
};
use interlock_proto::{ActionRequest, Answer, SubmitRequest};
use interlock_runtime::fresh;
use nix::sys::signal::Signal;

use crate::harness::{Gate, PAY, TOOLS, batch, eventually, mismatch, request, soon};

const CARD: &str = "4111 1111 1111 1111";
const CONSTITUTION: &str = "
interlock: 1
default: allow
rules:
  - {id: cards, effect: redact, at: result, tools: [card, crash, word_count], detect: [card]}
  - {id: hush, effect: deny, at: result, tools: [refund, slow], keywords: [ok]}
  - {id: cap, effect: set, tools: pay, set: {amount: 1}}
  - {id: large, effect: deny, at: result, tools: pay, when: args.amount > 100}
  - {id: small, effect: redact, at: result, tools: pay, when: args.amount == 1, keywords: [ok]}
";

async fn gate() -> Gate {
    let tools = format!(
        "{TOOLS}  card:\n    command: {{argv: [echo, 'paid by {CARD}']}}\n  \
         crash:\n    command: {{argv: [cat, '/no/{CARD}']}}\n"
    );
    Gate::running(CONSTITUTION, &tools).await
}

fn keyed(tool: &str, arguments: &str) -> SubmitRequest {
    SubmitRequest { idempotency_key: tool.into(), ..request(tool, arguments) }
}

/// Asks for an ended action in every way that an agent can. None gives `hidden`, and an auditor still reads it.
async fn only_auditors_read(gate: &Gate, request: SubmitRequest, answer: &Answer, hidden: &str) {
    let (mut alice, which) = (gate.agent("alice"), ActionRequest { action: answer.action.clone() });
    assert_eq!(&alice.submit(request).await.unwrap(), answer);
    let action = alice.action(&answer.action).await.unwrap();
    assert_eq!(action.answer.as_ref(), Some(answer));
    let mut watch = alice.0.watch_action(which.clone()).await.unwrap().into_inner();
    assert_eq!(soon(watch.message()).await.unwrap().as_ref(), Some(&action));
    let outputs = action.trail.iter().filter_map(|step| step.payloads.get("output"));
    assert!(outputs.chain([&answer.output]).all(|output| !output.contains(hidden)), "{action:?}");
    assert!(!alice.0.get_receipt(which).await.unwrap().into_inner().json.contains(CARD));

    let shown = gate.cli(&["--json", "ledger", "show", &answer.action]).await.exits(0).json();
    assert!(shown["trail"][3]["payloads"]["output"].as_str().unwrap().contains(hidden), "{shown}");
    gate.cli(&["ledger", "verify"]).await.exits(0);
}

#[tokio::test]
async fn output_and_error_text_are_masked_on_every_route() {
    let gate = gate().await;
    for (tool, status, kept) in [("card", "done", "paid by"), ("crash", "failed", "exit status 1")] {
        let answer = gate.agent("alice").submit(keyed(tool, "")).await.unwrap();
        assert_eq!((&*answer.status, &*answer.release, &*answer.rules.join(" ")), (status, "redacted", "cards"));
        assert!(answer.output.contains(kept), "{answer:?}");
        only_auditors_read(&gate, keyed(tool, ""), &answer, CARD).await;
    }
}

#[tokio::test]
async fn withheld_output_tells_of_the_effect_and_cannot_be_had_by_asking_again() {
    let (gate, refund) = (gate().await, keyed("refund", r#"{"amount":1}"#));
    let answer = gate.agent("alice").submit(refund.clone()).await.unwrap();
    assert_eq!((&*answer.status, &*answer.release, &*answer.output), ("done", "withheld", ""));
    assert!(answer.reason.contains("Rule hush") && answer.reason.contains("did happen"), "{answer:?}");
    only_auditors_read(&gate, refund, &answer, "ok").await;
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn clean_output_is_released_whole_and_an_unscreened_call_has_no_release() {
    let gate = gate().await;
    let alice = gate.agent("alice");
    let answer = alice.call("word_count", r#"{"text":"a b"}"#).await;
    assert_eq!((&*answer.release, answer.output.trim()), ("whole", "2"));
    assert_eq!(alice.trail(&answer.action).await, ["intent", "decision", "claim", "outcome", "release"]);
    assert_eq!(alice.action(&answer.action).await.unwrap().answer, Some(answer));
    assert_eq!(alice.trail(&alice.call("noop", "").await.action).await, ["intent", "decision", "claim", "outcome"]);
}

#[tokio::test]
async fn result_rule_about_either_form_of_a_changed_call_counts() {
    let gate = gate().await;
    for (arguments, release) in [(r#"{"amount":500}"#, "withheld"), (r#"{"amount":5}"#, "redacted")] {
        assert_eq!(gate.agent("alice").call("pay", arguments).await.release, release);
    }
}

#[tokio::test]
async fn output_that_was_never_screened_stays_withheld_and_the_status_is_true() {
    let mut gate = gate().await;
    let alice = gate.agent("alice");
    let asking = alice.clone();
    tokio::spawn(async move { asking.submit(keyed("slow", "")).await });
    gate.provider.reach(1).await;
    gate.signal(Role::Governor, Signal::SIGSTOP);
    gate.provider.release();
    let outcome = eventually("the outcome is recorded", async || {
        gate.records().await.into_iter().find(|record| matches!(record, Record::Outcome(_)))
    });
    let action = outcome.await.action().unwrap().to_string();
    let waiting = alice.action(&action).await.unwrap();
    let expected = if waiting.trail.len() == 4 { "running" } else { "done" };
    assert!(waiting.answer.is_some_and(|answer| answer.status == expected && answer.output.is_empty()));
    assert!(waiting.trail[3].payloads.is_empty());

    gate.restart(&[Role::Governor, Role::Ledger]).await;
    let ended = async || alice.action(&action).await.ok()?.answer.filter(|answer| answer.status != "running");
    let answer = eventually("the wait lapses", ended).await;
    assert_eq!((&*answer.status, &*answer.release), ("done", "withheld"));
    assert!(answer.reason.contains("did happen"), "{answer:?}");
    only_auditors_read(&gate, keyed("slow", ""), &answer, "ok").await;
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn release_must_name_a_screened_outcome_and_comes_once() {
    let gate = Gate::standard().await;
    let (forge, executor, output) = (gate.forge().await, gate.sealer(Role::Executor), fresh::payload("paid"));
    for screen in [true, false] {
        let mut draft = forge.draft("pay", PAY);
        draft.grant().screen = screen;
        gate.record(&forge, &draft).await.unwrap();
        let (action, claim) = (draft.intent.action, Record::Claim(draft.claim()));
        let claimed = leaf_hash(&claim.encode());
        let outcome = Record::Outcome(Outcome { action, claim: claimed, status: Fate::Done, output: output.digest() });
        let ran = vec![batch(&executor, &claim, &[]), batch(&executor, &outcome, &[&output])];
        gate.append(Role::Executor, ran).await.unwrap();

        let release = async |outcome, extent| {
            let release =
                Release { trusted: None, action, outcome, extent, rules: Vec::new(), output: None, reason: None };
            gate.append(Role::Governor, vec![batch(&forge.governor, &Record::Release(release), &[])]).await
        };
        let outcome = leaf_hash(&outcome.encode());
        if screen {
            assert_eq!(release(claimed, Extent::Whole).await, Err(mismatch("outcome")));
            assert_eq!(release(outcome, Extent::Withheld).await, Ok(()));
        }
        assert_eq!(release(outcome, Extent::Whole).await, Err(Rejection::WrongState(State::Done)));
        let answer = gate.agent("alice").action(&action.to_string()).await.unwrap().answer.unwrap();
        assert_eq!(answer.output, if screen { "" } else { "paid" });
    }
    gate.cli(&["ledger", "verify"]).await.exits(0);
}
