//! What the Ledger takes, whatever its callers say, and how it is read.

use interlock_core::{
    Digest, Fate, Rejection, Verdict,
    action::{State, step},
    catalogue::Catalogue,
    limits::{GRANT_MS, MAX_TIMEOUT_MS},
    merkle::leaf_hash,
    record::{Amendment, Claim, Lapse, Outcome, Record, Refusal, Subject, Withdrawal},
    roster::Role,
    seal::Sealer,
};
use interlock_proto::{Batch, TailRequest};
use interlock_runtime::{fresh, home};

use crate::harness::{Draft, Forge, Gate, PAY, Who, batch, eventually, mismatch, soon};

#[tokio::test]
async fn each_role_appends_only_its_own_kinds() {
    let gate = Gate::standard().await;
    let (draft, before) = (gate.forge().await.draft("pay", PAY), gate.lines().await);
    let (action, text) = (draft.intent.action, fresh::payload("text"));
    let (tenant, agent) = (draft.intent.tenant.clone(), draft.intent.agent.clone());
    for (author, record, payloads) in [
        (Role::Observer, draft.intent_record(), vec![&draft.arguments, &draft.context]),
        (Role::Observer, Record::Refusal(Refusal { action, tenant, agent, reason: text.digest() }), vec![&text]),
        (Role::Governor, draft.decision_record(), vec![]),
        (Role::Governor, Record::Withdrawal(Withdrawal { action, reason: text.digest() }), vec![&text]),
        (Role::Governor, Record::Amendment(Amendment::first(Subject::Constitution, String::new())), vec![]),
        (Role::Executor, Record::Claim(draft.claim()), vec![]),
        (Role::Executor, outcome(&draft.claim(), text.digest()), vec![&text]),
        (Role::Executor, Record::Catalogue(Catalogue::default()), vec![]),
        (Role::Ledger, Record::Lapse(Lapse { action, halted: false, closed: false }), vec![]),
    ] {
        for role in [Role::Observer, Role::Governor, Role::Executor].into_iter().filter(|&role| role != author) {
            let appended = gate.append(role, vec![batch(&gate.sealer(role), &record, &payloads)]).await;
            assert_eq!(appended, Err(Rejection::NotItsKind(role)), "{record:?}");
        }
    }
    assert_eq!(gate.lines().await, before);
}

#[tokio::test]
async fn batch_for_another_ledger_or_with_another_payload_is_rejected() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let mut draft = forge.draft("pay", PAY);
    let key = home::signing_key(&gate.home.daemon_dir(Role::Observer)).unwrap();
    let elsewhere = Sealer::new(key, "interlock/elsewhere".into(), Role::Observer, fresh::id());
    let misdirected = batch(&elsewhere, &draft.intent_record(), &[&draft.arguments, &draft.context]);
    assert_eq!(gate.append(Role::Governor, vec![misdirected]).await, Err(Rejection::OtherLedger));
    draft.arguments = fresh::payload("{}");
    assert_eq!(gate.append(Role::Governor, vec![forge.intent(&draft)]).await, Err(Rejection::WrongPayload));
}

#[tokio::test]
async fn amendment_that_no_admin_signed_is_rejected() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let first = Amendment::first(Subject::Constitution, "interlock: 1\ndefault: allow\n".into());
    let second = Amendment { version: 2, replaces: forge.control.basis().constitution, ..first.clone() };
    for (amendment, expected) in [(first, Rejection::NotNext), (second, Rejection::NoQuorum { valid: 0, needed: 1 })] {
        let sealed = batch(&forge.governor, &Record::Amendment(amendment), &[]);
        assert_eq!(gate.append(Role::Governor, vec![sealed]).await, Err(expected));
    }
}

#[tokio::test]
async fn intent_must_be_timely_and_of_an_enrolled_agent() {
    let gate = Gate::standard().await;
    let (forge, now) = (gate.forge().await, fresh::now());
    for (tenant, expires, expected) in [
        ("globex", now + GRANT_MS, Rejection::UnknownAgent),
        ("acme", now - 1, Rejection::Expired),
        ("acme", now + 10 * GRANT_MS, too_far_ahead()),
    ] {
        let mut draft = forge.draft("pay", PAY);
        (draft.intent.tenant, draft.intent.expires) = (tenant.parse().unwrap(), expires);
        assert_eq!(gate.append(Role::Governor, vec![forge.intent(&draft)]).await, Err(expected));
    }
}

#[tokio::test]
async fn decision_must_agree_with_its_intent_and_the_basis_in_force() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let half_granted = Rejection::malformed("a decision carries a grant exactly when it allows");
    let stale = Rejection::Stale { position: forge.control.position() };
    type Spoil = fn(&mut Draft);
    let cases: [(Rejection, Spoil); _] = [
        (Rejection::UnknownAction, |draft| draft.decision.action = fresh::id()),
        (mismatch("intent"), |draft| draft.decision.intent = Digest::of("another")),
        (stale.clone(), |draft| draft.decision.basis.constitution = Digest::of("another")),
        (stale.clone(), |draft| draft.decision.basis.catalogue += 1),
        (stale, |draft| draft.decision.basis.roster += 1),
        (half_granted.clone(), |draft| draft.decision.decision = Verdict::DenyGoal),
        (half_granted, |draft| draft.decision.grant = None),
        (mismatch("tenant"), |draft| draft.grant().tenant = "globex".parse().unwrap()),
        (mismatch("agent"), |draft| draft.grant().agent = "bob".parse().unwrap()),
        (mismatch("tool"), |draft| draft.grant().tool = "refund".parse().unwrap()),
    ];
    for (expected, spoil) in cases {
        let mut draft = forge.draft("pay", PAY);
        spoil(&mut draft);
        assert_eq!(gate.record(&forge, &draft).await, Err(expected));
    }
}

#[tokio::test]
async fn action_takes_each_step_once_and_in_order() {
    let gate = Gate::standard().await;
    let (forge, text) = (gate.forge().await, fresh::payload("text"));
    let draft = forge.draft("pay", PAY);
    let (claim, wrong_state) = (draft.claim(), |state| Err(Rejection::WrongState(state)));
    let as_governor = async |batch: Batch| gate.append(Role::Governor, vec![batch]).await;
    let finish = async |claim: &Claim| {
        let sealed = batch(&gate.sealer(Role::Executor), &outcome(claim, text.digest()), &[&text]);
        gate.append(Role::Executor, vec![sealed]).await
    };
    gate.record(&forge, &draft).await.unwrap();
    assert_eq!(as_governor(forge.intent(&draft)).await, Err(Rejection::Duplicate));
    assert_eq!(finish(&claim).await, wrong_state(State::Reserved));
    let endless = Claim { deadline: fresh::now() + 2 * MAX_TIMEOUT_MS, ..claim.clone() };
    assert_eq!(make(&gate, &endless).await, Err(too_far_ahead()));

    make(&gate, &claim).await.unwrap();
    assert_eq!(make(&gate, &draft.claim()).await, wrong_state(State::InFlight));
    assert_eq!(as_governor(forge.decision(&draft)).await, wrong_state(State::InFlight));
    assert_eq!(as_governor(withdrawal(&forge, &draft)).await, wrong_state(State::InFlight));
    assert_eq!(finish(&draft.claim()).await, Err(mismatch("open claim")));

    finish(&claim).await.unwrap();
    assert_eq!(finish(&claim).await, wrong_state(State::Done));
}

#[tokio::test]
async fn withdrawn_grant_cannot_be_claimed() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let draft = forge.draft("pay", PAY);
    gate.record(&forge, &draft).await.unwrap();
    gate.append(Role::Governor, vec![withdrawal(&forge, &draft)]).await.unwrap();
    assert_eq!(make(&gate, &draft.claim()).await, Err(Rejection::WrongState(State::NotDone)));
}

#[tokio::test]
async fn expired_grant_can_be_neither_claimed_nor_renewed_and_lapses() {
    let gate = Gate::standard().await;
    let (forge, alice) = (gate.forge().await, gate.agent("alice"));
    for renew in [false, true] {
        let attempt = async || {
            let fresh = forge.draft("pay", PAY);
            let mut expired = fresh.clone();
            expired.grant().expires = 1;
            gate.record(&forge, &expired).await.unwrap();
            let rejection = match renew {
                true => gate.append(Role::Governor, vec![forge.decision(&fresh)]).await.unwrap_err(),
                false => make(&gate, &expired.claim()).await.unwrap_err(),
            };
            (rejection != Rejection::WrongState(State::NotDone)).then(|| (rejection, fresh.intent.action.to_string()))
        };
        let (rejection, action) = eventually("a record arrives before the lapse", attempt).await;
        assert_eq!(rejection, Rejection::Expired);
        let lapsed = async || alice.action(&action).await.unwrap().answer.filter(|answer| answer.status == "not_done");
        eventually("the action lapses", lapsed).await;
        assert_eq!(alice.trail(&action).await, ["intent", "decision", "lapse"]);
    }
}

#[tokio::test]
async fn grant_cannot_be_claimed_once_its_basis_has_changed() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let draft = forge.draft("pay", PAY);
    gate.record(&forge, &draft).await.unwrap();
    let catalogue = batch(&gate.sealer(Role::Executor), &Record::Catalogue(Catalogue::default()), &[]);
    gate.append(Role::Executor, vec![catalogue]).await.unwrap();
    let stale = Rejection::Stale { position: forge.control.position() + 1 };
    assert_eq!(gate.execute(forge.order(&draft)).await, Err(stale));
    assert_eq!(gate.provider.count(), 0);
}

#[tokio::test]
async fn daemon_cannot_pass_on_what_another_sealed() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let draft = forge.draft("pay", PAY);
    let claim = batch(&gate.sealer(Role::Executor), &Record::Claim(draft.claim()), &[]);
    for (sender, sealed) in
        [(Role::Executor, forge.intent(&draft)), (Role::Observer, forge.decision(&draft)), (Role::Governor, claim)]
    {
        assert_eq!(gate.append(sender, vec![sealed]).await, Err(Rejection::NotItsKind(sender)));
    }
}

#[tokio::test]
async fn agent_struck_from_the_roster_is_granted_nothing_more() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let mut draft = forge.draft("pay", PAY);
    gate.append(Role::Governor, vec![forge.intent(&draft)]).await.unwrap();
    gate.amend_roster(|roster| drop(roster.agents.remove("alice"))).await;
    draft.decision.basis = gate.forge().await.control.basis();
    assert_eq!(gate.append(Role::Governor, vec![forge.decision(&draft)]).await, Err(Rejection::UnknownAgent));
}

#[tokio::test]
async fn action_cannot_lapse_early() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let draft = forge.draft("pay", PAY);
    let open = |sealed: Batch| sealed.sealed().unwrap().open(&forge.control).unwrap().records.remove(0);
    // No connection may bring the Ledger's own records, so this takes the step that a verifier of the log takes.
    let asked = step(None, &open(forge.intent(&draft)), &forge.control, fresh::now()).unwrap();
    let lapse = open(batch(
        &gate.sealer(Role::Ledger),
        &Record::Lapse(Lapse { action: draft.intent.action, halted: false, closed: false }),
        &[],
    ));
    let at = |time| step(Some(&asked), &lapse, &forge.control, time).map(|action| action.state);
    assert_eq!((at(draft.intent.expires - 1), at(draft.intent.expires)), (Err(Rejection::NotDue), Ok(State::NotDone)));
}

#[tokio::test]
async fn tail_resumes_from_a_position_with_no_gap_or_repeat() {
    let gate = Gate::standard().await;
    let from = gate.lines().await.len();
    gate.agent("alice").call("noop", "").await;
    let request = TailRequest { from: from as u64, follow: true };
    let mut tail = gate.ledger(Who::ADMIN).tail(request).await.unwrap().into_inner();
    gate.agent("alice").call("noop", "").await;
    let (all, mut seen) = (gate.lines().await, Vec::new());
    while from + seen.len() < all.len() {
        seen.extend(soon(tail.message()).await.unwrap().unwrap().lines);
    }
    assert_eq!(seen, all[from..]);
}

#[tokio::test]
async fn unread_tail_stalls_no_writer_and_loses_nothing() {
    let gate = Gate::standard().await;
    let forge = gate.forge().await;
    let mut tail = gate.ledger(Who::ADMIN).tail(TailRequest { from: 0, follow: true }).await.unwrap().into_inner();
    // Three times what the connection's window holds.
    for _ in 0..48 {
        let mut draft = forge.draft("noop", "{}");
        draft.decision.rules = vec!["r".repeat(256 << 10)];
        gate.record(&forge, &draft).await.unwrap();
    }
    assert_eq!(gate.agent("alice").call("noop", "").await.status, "done");
    let (all, mut seen) = (gate.lines().await, Vec::new());
    while seen.len() < all.len() {
        seen.extend(soon(tail.message()).await.unwrap().unwrap().lines);
    }
    assert!(seen.starts_with(&all));
}

async fn make(gate: &Gate, claim: &Claim) -> Result<(), Rejection> {
    gate.append(Role::Executor, vec![batch(&gate.sealer(Role::Executor), &Record::Claim(claim.clone()), &[])]).await
}

fn outcome(claim: &Claim, output: Digest) -> Record {
    let hash = leaf_hash(&Record::Claim(claim.clone()).encode());
    Record::Outcome(Outcome { action: claim.action, claim: hash, status: Fate::Done, output })
}

fn withdrawal(forge: &Forge, draft: &Draft) -> Batch {
    let reason = fresh::payload("second thoughts");
    let record = Record::Withdrawal(Withdrawal { action: draft.intent.action, reason: reason.digest() });
    batch(&forge.governor, &record, &[&reason])
}

fn too_far_ahead() -> Rejection {
    Rejection::malformed("its time limit lies too far ahead; check the daemons' clocks")
}
