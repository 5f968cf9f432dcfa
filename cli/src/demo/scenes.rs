//! The tour. A scene checks its claims, and returns the lines to show.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use futures_util::future::{LocalBoxFuture, try_join_all};
use interlock_core::{
    Status,
    audit::AuditError,
    checkpoint::Note,
    halt::{Halt, Reach},
    record::Record,
    roster::Role,
};
use interlock_proto::{Answer, SubmitRequest};
use interlock_runtime::{RETRY, fresh, home::SIGNING_KEY};

use super::Stage;
use crate::{
    approvals::{Inbox, Word},
    call,
    error::{Error, Result},
    fleet, halt,
    ledger::{Reader, verify::Trust},
    signer,
};

type Shown = Result<Vec<String>>;
type Scene = for<'a> fn(&'a mut Stage) -> LocalBoxFuture<'a, Shown>;

pub const ALL: &[(&str, Scene)] = &[
    ("Four daemons stand between a support agent and its tools", |stage| Box::pin(daemons(stage))),
    ("An allowed call runs a real program on a SQLite file", |stage| Box::pin(look_up(stage))),
    ("A card number in a result is masked", |stage| Box::pin(mask(stage))),
    ("A refund is paid with a token that the agent never sees", |stage| Box::pin(refund(stage))),
    ("A refused call has no effect", |stage| Box::pin(refuse(stage))),
    ("A larger refund waits for a person, and then runs once", |stage| Box::pin(approve(stage))),
    ("The connection drops after a payment, which is still made once", |stage| Box::pin(settle(stage))),
    ("A tool goes for the Executor's key, and the kernel refuses", |stage| Box::pin(snoop(stage))),
    ("The refund has a receipt that anyone can verify", |stage| Box::pin(receipt(stage))),
    ("A tampered copy of the ledger is caught", |stage| Box::pin(tamper(stage))),
    ("One person stops everything", |stage| Box::pin(stop(stage))),
];

async fn daemons(stage: &mut Stage) -> Shown {
    let all = try_join_all(Role::ALL.iter().map(|&role| stage.admin.status(role))).await?;
    let pids: BTreeSet<_> = all.iter().map(|daemon| daemon.pid).collect();
    check("four processes", pids.len() == all.len(), &pids)?;
    if let Some(uid) = fleet::shared_uid() {
        return Ok(vec![format!("They share uid {uid} here; run as root, each gets its own.")]);
    }
    let uids: BTreeSet<_> = all.iter().map(|daemon| daemon.uid).collect();
    check("four users, none of them root", uids.len() == all.len() && !uids.contains(&0), &uids)?;
    let users: Vec<_> = all.iter().map(|daemon| format!("{} {}", daemon.role, daemon.uid)).collect();
    Ok(vec![format!("uids: {}", users.join(", "))])
}

async fn look_up(stage: &mut Stage) -> Shown {
    let (answer, lines) = ask(stage, "get_order", r#"{"order": "A-1001"}"#, Status::Done).await?;
    check("the order from the file", answer.output.contains("kettle"), &answer)?;
    Ok(lines)
}

async fn mask(stage: &mut Stage) -> Shown {
    let (answer, lines) = ask(stage, "get_order", r#"{"order": "A-1002"}"#, Status::Done).await?;
    let masked = answer.release == "redacted" && answer.output.contains("espresso") && !answer.output.contains("4111");
    check("the order without its card number", masked, &answer)?;
    Ok(lines)
}

async fn refund(stage: &mut Stage) -> Shown {
    let direct = stage.payments.refund_without_token("A-1001").await?;
    check("the service to demand its token", direct.contains("401"), &direct)?;
    let (answer, mut lines) = ask(stage, "refund", r#"{"order": "A-1001", "amount": 40}"#, Status::Done).await?;
    check("one refund paid", stage.payments.refunds() == 1, stage.payments.refunds())?;
    check("an answer without the token", !format!("{answer:?}").contains(stage.payments.token()), &answer.action)?;
    stage.refund = answer.action.parse().ok();
    lines.push(format!("Going around the gate gets {direct}."));
    Ok(lines)
}

async fn refuse(stage: &mut Stage) -> Shown {
    let paid = stage.payments.refunds();
    let (answer, mut lines) = ask(stage, "refund", r#"{"order": "A-1002", "amount": 900}"#, Status::Denied).await?;
    check("the rule on large refunds to fire", answer.rules.iter().any(|rule| rule == "large-refunds"), &answer)?;
    check("no further refund", stage.payments.refunds() == paid, stage.payments.refunds())?;
    lines.extend(answer.reason.split_inclusive(". ").map(|sentence| format!("  {}", sentence.trim_end())));
    Ok(lines)
}

async fn approve(stage: &mut Stage) -> Shown {
    let (arguments, paid) = (r#"{"order": "A-1002", "amount": 250}"#, stage.payments.refunds());
    let (asked, mut lines) = ask(stage, "refund", arguments, Status::Pending).await?;
    let inbox = Inbox::new(&stage.admin);
    let shown = inbox.show(asked.action.parse().unwrap_or_default()).await?;
    inbox
        .vote(&shown, Word::Approve { repeats: None }, String::new(), &signer::key(&stage.home, &stage.admin)?)
        .await?;
    check("no refund until the agent asks again", stage.payments.refunds() == paid, stage.payments.refunds())?;
    lines.push(format!("{} signs that very call, and the agent asks again.", stage.admin.name));
    lines.extend(ask(stage, "refund", arguments, Status::Done).await?.1);
    ask(stage, "refund", arguments, Status::Pending).await?;
    check("one further refund", stage.payments.refunds() == paid + 1, stage.payments.refunds())?;
    lines.push("The approval is spent: a third try waits again.".into());
    Ok(lines)
}

async fn settle(stage: &mut Stage) -> Shown {
    let (reader, paid) = (Reader::new(&stage.admin), stage.payments.refunds());
    stage.payments.lose_next_answer();
    let (lost, mut lines) = ask(stage, "refund", r#"{"order": "A-1001", "amount": 15}"#, Status::Unknown).await?;
    let action = lost.action.parse().unwrap_or_default();
    let (patience, mut status) = (Instant::now() + Duration::from_secs(60), lost.status);
    while status == Status::Unknown.as_str() && Instant::now() < patience {
        tokio::time::sleep(RETRY).await;
        status = reader.action(action).await?.summary.unwrap_or_default().status;
    }
    check("the refund to be settled as done", status == Status::Done.as_str(), &status)?;
    check("one further refund", stage.payments.refunds() == paid + 1, stage.payments.refunds())?;
    lines.truncate(1);
    lines.push("< unknown: no answer came, and nothing is sent again".into());
    lines.push("The Executor asks the service about the call's key, and records it as done.".into());
    Ok(lines)
}

async fn snoop(stage: &mut Stage) -> Shown {
    let key = stage.home.daemon_dir(Role::Executor).join(SIGNING_KEY);
    check("the key to be there", key.is_file(), &key)?;
    let (answer, _) = ask(stage, "snoop", "{}", Status::Failed).await?;
    let complaint = answer.output.lines().last().unwrap_or_default();
    check("the kernel to refuse", complaint.ends_with("Permission denied"), &answer)?;
    Ok(vec!["> snoop {}".into(), format!("< {} {complaint}", answer.decision)])
}

async fn receipt(stage: &mut Stage) -> Shown {
    let (reader, action) = (Reader::new(&stage.admin), stage.refund.unwrap_or_default());
    let proven = reader.receipt(action).await?.verify(&reader.origin)?;
    let records: Vec<_> = proven.records.iter().map(|(_, _, record)| record).collect();
    let whole = matches!(records[..], [Record::Intent(_), Record::Decision(_), Record::Claim(_), Record::Outcome(_)]);
    check("an intent, a decision, a claim and an outcome", whole, &records)?;
    let entries: Vec<_> = proven.records.iter().map(|(index, ..)| index.to_string()).collect();
    Ok(vec![
        format!("Action {action}: intent, decision, claim, outcome"),
        format!("are entries {} under a signed checkpoint of {}.", entries.join(", "), proven.checkpoint.size),
    ])
}

async fn tamper(stage: &mut Stage) -> Shown {
    let reader = Reader::new(&stage.admin);
    let head = reader.head().await?;
    let (mut lines, mut export) = (reader.lines(0, false).await?, Vec::new());
    while let Some(batch) = lines.next().await? {
        export.extend(batch);
    }
    let trust = Trust { origin: reader.origin, key: Some(head.key), checkpoints: vec![Note::new(head.note)?] };
    let verify = |text: &str| trust.verify_log("the export".as_ref(), text.as_bytes());
    let export = export.join("\n");
    let entries = verify(&export)?.entries;
    // The first mention is in the constitution. The last is in the decision that refused the refund.
    let (before, after) = export.rsplit_once("large-refunds").unwrap_or_default();
    let edited = before.matches('\n').count() as u64;
    match verify(&format!("{before}small-refunds{after}")) {
        Err(Error::Audit(caught @ AuditError::BadEntry { index, .. })) if index == edited => {
            Ok(vec![format!("All {entries} entries verify. With one word changed in the refusal:"), caught.to_string()])
        }
        other => Err(Error::Unexpected { claim: "the edited entry to be named", seen: format!("{:?}", other.err()) }),
    }
}

async fn stop(stage: &mut Stage) -> Shown {
    let (admin, key) = (&stage.admin, signer::key(&stage.home, &stage.admin)?);
    halt::spread(admin, &Halt::signed(&admin.config.origin, fresh::id(), Reach::Everything, admin.name.clone(), &key))
        .await?;
    Ok(ask(stage, "get_order", r#"{"order": "A-1001"}"#, Status::Denied).await?.1)
}

/// Makes a call as the agent, and checks how it ended.
async fn ask(stage: &Stage, tool: &str, arguments: &str, expected: Status) -> Result<(Answer, Vec<String>)> {
    let request = SubmitRequest { tool: tool.into(), arguments: arguments.into(), ..SubmitRequest::default() };
    let answer = call::submit(&stage.agent, request).await?;
    check(expected.as_str(), answer.status == expected.as_str() && answer.receipt.is_some(), &answer)?;
    let result = format!("< {} {}", answer.decision, answer.output).trim_end().to_owned();
    Ok((answer, vec![format!("> {tool} {arguments}"), result]))
}

fn check(claim: &'static str, holds: bool, seen: impl std::fmt::Debug) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Error::Unexpected { claim, seen: format!("{seen:?}") })
}
