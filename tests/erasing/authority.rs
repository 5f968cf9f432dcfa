//! On whose word payloads are erased.

use interlock_core::{
    Digest, Rejection,
    audit::{Audit, AuditError},
    entry::{Body, Entry},
    erasure::{Authority, Erasure, Selection},
    record::Record,
    roster::Role,
};
use interlock_runtime::fresh;
use tonic::Code;

use super::{acme, gate, latest, send, signed};
use crate::harness::{Gate, batch};

const DAY_MS: u64 = 86_400_000;

/// What a verifier says if the Ledger adds this erasure to its log.
async fn audited(gate: &Gate, erasure: Erasure) -> Result<(), AuditError> {
    let (lines, mut audit) = (gate.lines().await, Audit::new(&gate.config.origin, Vec::new()));
    lines.iter().try_for_each(|line| audit.push(line.as_bytes())).unwrap();
    let sealed = gate.sealer(Role::Ledger).seal(vec![Record::Erasure(erasure).encode()]);
    let seal_index = lines.len() as u64;
    let seal = Body::Seal { bytes: &sealed.seal, signature: sealed.signature, omitted: Default::default() };
    for (index, body) in (seal_index..).zip([seal, Body::Record { bytes: &sealed.records[0], seal_index }]) {
        let mut line = Vec::new();
        Entry { index, time: fresh::now(), body }.write(&mut line).unwrap();
        audit.push(&line)?;
    }
    audit.finish().map(drop)
}

#[tokio::test]
async fn erasure_needs_an_admins_signature_for_that_very_erasure() {
    let gate = gate("").await;
    let kept = gate.agent("carol").call("noop", "{}").await.action;
    let (good, control) = (signed(&gate, acme()).await, gate.forge().await.control);
    let globex = Selection { tenant: "globex".parse().ok(), ..Selection::default() };
    for bad in [
        Erasure { selects: globex.clone(), ..good.clone() },
        Erasure::signed(globex.clone(), gate.config.admin.clone(), &control, &fresh::signing_key()),
        Erasure::scheduled(1, &control, fresh::now()),
    ] {
        assert_eq!(send(&gate, &bad).await.unwrap_err().code(), Code::PermissionDenied);
        audited(&gate, bad).await.unwrap_err();
    }
    let by_governor = batch(&gate.sealer(Role::Governor), &Record::Erasure(good.clone()), &[]);
    assert_eq!(gate.append(Role::Governor, vec![by_governor]).await, Err(Rejection::NotItsKind(Role::Governor)));

    audited(&gate, good.clone()).await.unwrap();
    send(&gate, &good).await.unwrap();
    assert_eq!(send(&gate, &good).await.unwrap_err().code(), Code::FailedPrecondition);
    audited(&gate, good).await.unwrap_err();
    assert_eq!(latest(&gate, |state| state.done).await.erased, 0);

    gate.amend_roster(|roster| roster.people.values_mut().for_each(|admin| admin.tenants.extend(acme().tenant))).await;
    audited(&gate, signed(&gate, globex).await).await.unwrap_err();
    gate.cli(&["ledger", "erase", &kept, "--yes"]).await.says("limited to tenants");
    assert!(!gate.agent("carol").action(&kept).await.unwrap().answer.unwrap().erased);
}

#[tokio::test]
async fn scheduled_erasure_verifies_only_within_the_signed_schedule() {
    let gate = gate("erase_after: 30d").await;
    let control = gate.forge().await.control;
    let after = |days| Erasure::scheduled(days * DAY_MS, &control, fresh::now());
    audited(&gate, after(30)).await.unwrap();
    audited(&gate, after(29)).await.unwrap_err();
    audited(&gate, Erasure { selects: acme(), ..after(30) }).await.unwrap_err();
    audited(&gate, Erasure { by: Authority::Constitution(Digest::of("other")), ..after(30) }).await.unwrap_err();
}

#[tokio::test]
async fn selection_that_finds_nothing_is_refused_and_nothing_is_signed() {
    let gate = gate("").await;
    let action = gate.agent("alice").call("noop", "{}").await.action;
    let erase = async |what: &[&str]| gate.cli(&[&["ledger", "erase", "--yes"], what].concat()).await.exits(1);
    erase(&["--tenant", "acne"]).await.says("nothing was signed");
    erase(&["--older-than", "1h"]).await.says("nothing was signed");
    erase(&[&action, "--older-than", "1h"]).await.says("nothing was signed");
    erase(&[&action, &fresh::id().to_string()]).await.says("no action");
    gate.cli(&["ledger", "erase"]).await.exits(0).says("Nothing has been erased");
}
