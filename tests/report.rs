//! `interlock report`.

mod counts;

use std::fs;

use interlock_core::{Digest, entry::Entry};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{CONSTITUTION, Gate, PAY, TOOLS};

const PAGE: &str = "interlock-report.html";

/// `line` is split at spaces.
async fn ok(gate: &Gate, line: &str) -> Value {
    gate.cli(&Vec::from_iter(["--json"].into_iter().chain(line.split(' ')))).await.exits(0).json()
}

async fn report(gate: &Gate) -> Value {
    ok(gate, "report --framework all").await
}

async fn amend(gate: &Gate, constitution: &str) {
    fs::write(gate.path("next.yaml"), constitution).unwrap();
    let proposal = ok(gate, "amend propose next.yaml").await;
    ok(gate, &format!("amend sign {} --yes", proposal["id"].as_str().unwrap())).await;
}

fn count(report: &Value, measure: &str) -> u64 {
    report["evidence"][measure]["count"].as_u64().unwrap_or_else(|| panic!("no measure {measure}"))
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item[key] == value).unwrap_or_else(|| panic!("no {value}"))
}

fn status<'a>(report: &'a Value, framework: &str, control: &str) -> &'a Value {
    &find(&find(&report["frameworks"], "name", framework)["controls"], "id", control)["status"]
}

#[tokio::test]
async fn control_has_evidence_only_once_something_bears_on_it() {
    let gate = Gate::running("interlock: 1\ndefault: allow\n", "interlock: 1\ntools: {noop: {builtin: noop}}\n").await;
    let statuses = async || {
        let report = report(&gate).await;
        ["Art. 14(1)", "Art. 4"].map(|control| status(&report, "eu-ai-act", control).clone())
    };
    assert_eq!(statuses().await, ["no_evidence", "outside"]);
    gate.cli(&["report", "--framework", "eu-ai-act"]).await.exits(0).says("No evidence: Art. 9, Art. 14(1),");
    assert!(fs::read_to_string(gate.path(PAGE)).unwrap().contains("<dd>Art. 9, Art. 14(1),"));

    let review = |more| format!("interlock: 1\ndefault: allow\nrules: [{{id: look, effect: review{more}}}]\n");
    amend(&gate, &review(", valid_from: 2999-01-01")).await;
    assert_eq!(statuses().await, ["no_evidence", "outside"]);
    amend(&gate, &review("")).await;
    assert_eq!(statuses().await, ["configured", "outside"]);
    gate.agent("alice").call("noop", "{}").await;
    assert_eq!(statuses().await, ["recorded", "outside"]);
}

#[tokio::test]
async fn period_bounds_the_counts_and_picks_what_was_in_force() {
    let gate = Gate::standard().await;
    let first = gate.agent("alice").call("pay", PAY).await.action;
    let end = Entry::parse(gate.lines().await.last().unwrap().as_bytes()).unwrap().time.cast_signed();
    amend(&gate, &format!("{CONSTITUTION}  - {{id: late, effect: deny, tools: refund}}\n")).await;
    let second = gate.agent("alice").call("pay", PAY).await.action;

    let [end, next] = [end, end + 1].map(|time| Timestamp::from_millisecond(time).unwrap());
    let seen = async |period: String| {
        let report = ok(&gate, &format!("report --framework soc2 {period}")).await;
        let (outcomes, fired) = (&report["evidence"]["outcomes"], &find(&report["rules"], "id", "desk")["fired"]);
        json!([outcomes["count"], outcomes["examples"][0]["action"], report["constitution"]["version"], fired["count"]])
    };
    assert_eq!(seen(format!("--until {end}")).await, json!([1, first, 1, 1]));
    assert_eq!(seen(format!("--since {next}")).await, json!([1, second, 2, 1]));
    assert_eq!(seen(format!("--since {0} --until {0}", end.strftime("%F"))).await[1], first);
    assert_eq!(seen("--since 2020-01-01".into()).await, json!([2, first, 2, 1]));
    assert_eq!(seen("--since 2999-01-01".into()).await, json!([0, null, 2, 0]));
}

#[tokio::test]
async fn report_counts_just_what_its_checkpoint_covers_while_calls_go_on() {
    let gate = Gate::standard().await;
    let calls = async {
        loop {
            gate.agent("alice").call("noop", "{}").await;
        }
    };
    let reports = async { [report(&gate).await, report(&gate).await, report(&gate).await] };
    let reports = tokio::select! { reports = reports => reports, never = calls => never };
    let lines = gate.lines().await;
    for report in reports {
        let covered = &lines[..report["checkpoint"]["size"].as_u64().unwrap() as usize];
        assert_eq!(count(&report, "seals"), covered.iter().filter(|line| line.contains(r#""seal":"#)).count() as u64);
        fs::write(gate.path("export"), covered.join("\n")).unwrap();
        fs::write(gate.path("note"), report["checkpoint"]["note"].as_str().unwrap()).unwrap();
        let key = report["checkpoint"]["key"].as_str().unwrap();
        ok(&gate, &format!("ledger verify export --checkpoint note --key {key}")).await;
    }
}

#[tokio::test]
async fn ledger_that_does_not_verify_gets_no_report() {
    let gate = Gate::standard().await;
    gate.agent("alice").call("pay", r#"{"amount":101}"#).await;
    let edit = "UPDATE entries SET line = replace(line, 'DENY_GOAL', 'HARD_DENY') WHERE line LIKE '%DENY_GOAL%'";
    assert_eq!(rusqlite::Connection::open(gate.home.database()).unwrap().execute(edit, []), Ok(1));
    fs::write(gate.path(PAGE), "earlier").unwrap();
    gate.cli(&["report", "--framework", "all"]).await.exits(1).says("is bad");
    assert_eq!(fs::read_to_string(gate.path(PAGE)).unwrap(), "earlier");
}

#[tokio::test]
async fn page_holds_no_payload_and_no_markup_of_others() {
    let rule = r#"  - {id: "<i>", text: "</td><script>alert(1)</script>\u202e", effect: deny, keywords: [codename]}"#;
    let gate = Gate::running(&format!("{CONSTITUTION}{rule}\n"), TOOLS).await;
    assert_eq!(gate.agent("alice").call("word_count", r#"{"text":"private-words"}"#).await.status, "done");
    let json = report(&gate).await.to_string();
    let page = fs::read_to_string(gate.path(PAGE)).unwrap();
    for absent in ["private-words", "codename"] {
        assert!(!page.contains(absent) && !json.contains(absent), "{absent}");
    }
    for absent in ["<script", "<i>", "\u{202e}", " src=", "url(", "<link"] {
        assert!(!page.contains(absent), "{absent}");
    }
    assert!(page.contains("&#60;script&#62;alert(1)") && page.contains("not a certification"));
    assert!(page.split("href=\"").skip(1).all(|link| {
        link.strip_prefix('#').is_some_and(|rest| page.contains(&format!("id=\"{}\"", rest.split('"').next().unwrap())))
    }));

    let (_, rest) = page.split_once("<style>").unwrap();
    let (style, body) = rest.split_once("</style>").unwrap();
    let digest = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, Digest::of(style).0);
    assert!(page.contains(&format!("content=\"default-src 'none'; style-src 'sha256-{digest}';")));
    assert!(!body.contains('%'));
}

#[tokio::test]
async fn frameworks_are_chosen_by_name_and_bad_options_say_what_to_do() {
    let gate = Gate::standard().await;
    let names =
        |report: Value| Vec::from_iter(report["frameworks"].as_array().unwrap().iter().map(|f| f["name"].clone()));
    assert_eq!(
        names(ok(&gate, "report --framework HIPAA,gdpr --framework gdpr --out two.html").await),
        ["gdpr", "hipaa"]
    );
    assert!(!fs::read_to_string(gate.path("two.html")).unwrap().contains("SOC 2"));
    for (line, code, advice) in [
        ("--framework pci", 2, "eu-ai-act, nist-ai-rmf, iso-42001, soc2, gdpr, hipaa, all"),
        ("--framework all --since soon", 2, "2030-01-31"),
        ("--framework all --since 2030-01-02 --until 2030-01-01", 2, "swap them"),
        ("--framework all --until 2001-01-01", 2, "before this ledger began"),
        ("--framework all --out absent/page.html", 1, "absent/page.html"),
        ("--framework all --as alice", 1, "error"),
    ] {
        gate.cli(&Vec::from_iter(["report"].into_iter().chain(line.split(' ')))).await.exits(code).says(advice);
    }
    assert!(!gate.path(PAGE).exists());
}
