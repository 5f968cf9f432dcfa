//! What needs no solver. `examples/proofs.rs` has the rest.

use super::*;
use crate::{Constitution, FlawKind};

const CAPPED: &str = "interlock: 1
default: allow
invariants: [{id: cap, tools: Bash, when: \"args.n > 5 && ran('x')\", at_least: deny}]";

/// Gives one answer to every question.
struct Says(Result<&'static str, &'static str>);

impl Solver for Says {
    fn ask(&mut self, _: &str) -> Result<String, String> {
        self.0.map(str::to_owned).map_err(str::to_owned)
    }
}

#[test]
fn only_a_clean_unsat_is_a_proof() {
    let document = Document::parse("c", &CAPPED.replace(" && ran('x')", "")).unwrap();
    for said in [Err("no solver"), Ok("unknown"), Ok("timeout"), Ok(""), Ok("sat"), Ok("(error \"x\")\nunsat")] {
        let mut prover = Prover { solver: &mut Says(said), catalogue: &Catalogue::default(), now: 0 };
        let proofs = prover.invariants(&document, &document);
        assert!(matches!(proofs[0].answer, Answer::NotVerified { .. }), "{said:?}: {}", proofs[0]);
    }
}

#[test]
fn invariants_leave_no_mark_on_a_decision() {
    let (constitution, args) = (Constitution::parse("c", CAPPED).unwrap(), serde_json::json!({}));
    let ruling = constitution.decide(&Example { tool: "Bash".into(), args, ..Example::default() }.call(None));
    assert!(ruling.verdict.allows() && ruling.rules.is_empty() && !constitution.marking("x").run);
}

#[test]
fn a_miswritten_invariant_does_not_load_and_an_unknown_tool_is_never_proved() {
    for (from, to) in [("deny", "often"), (", at_least: deny", ""), ("at_least", "effect"), ("args.n", "arg.n")] {
        assert!(Constitution::parse("c", &CAPPED.replace(from, to)).is_err(), "{to}");
    }
    let (source, catalogue) = (CAPPED.replace("Bash", "refnud").replace(" && ran('x')", ""), Catalogue::default());
    let flaws = lint("c", &source, Some(&catalogue), 0).unwrap();
    assert!(flaws[0].kind == FlawKind::UnknownTool && flaws[0].to_string().contains("invariant cap"));
    let document = Document::parse("c", &source).unwrap();
    let proofs =
        Prover { solver: &mut Says(Ok("unsat")), catalogue: &catalogue, now: 0 }.invariants(&document, &document);
    assert!(proofs[0].to_string().contains("not verified: no tool matches `refnud`"));
}

#[test]
fn text_never_becomes_syntax() {
    let text = "\") (assert false) \\u{41} é\n";
    let term = smt::string(text).unwrap();
    assert!(!term[1..term.len() - 1].contains(['"', '(', ')', ' ', '\n']));
    assert_eq!(smt::value(&term), text);
}

#[test]
fn a_change_to_what_calls_leave_behind_is_never_proved_harmless() {
    let present = format!("{CAPPED}\nsafe_hold: {{refusals: 3}}\ntools: {{a: {{labels: [untrusted], risk: high}}}}");
    let changed = |from, to| Document::parse("c", &present.replace(from, to)).unwrap();
    let (present, catalogue) = (changed("", ""), Catalogue::default());
    let is_proved = |proposed: Document| {
        let mut prover = Prover { solver: &mut Says(Ok("unsat")), catalogue: &catalogue, now: 0 };
        matches!(prover.allows_no_more(&present, &proposed), Answer::Proved)
    };
    assert!(is_proved(changed("refusals: 3", "refusals: 2")));
    for (from, to) in [("[untrusted]", "[]"), ("risk", "trusted: [iban], risk"), ("refusals: 3", "refusals: 4")] {
        assert!(!is_proved(changed(from, to)), "{to}");
    }
    assert_eq!(present.dropped_by(&changed("high", "low")), ["cap"]);
}
