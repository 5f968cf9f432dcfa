//! Logs in which every hash and every daemon's signature holds, and the story does not.

use interlock_core::{
    Digest, Rejection,
    action::State,
    audit::AuditError,
    halt::{Halt, HaltId, Reach, Resume},
    receipt::ReceiptError,
    record::{Amendment, Record, Subject},
    roster::Role,
};
use serde_json::json;

use crate::forger::{Call, Log, PEOPLE, key, record};

const CALL: Call = Call(1);

/// Why the audit fails at the entry `back` from the last.
#[track_caller]
fn fails_at(log: &Log, back: usize) -> Rejection {
    match log.audit() {
        Err(AuditError::BadEntry { index, cause }) if index as usize + back + 1 == log.lines.len() => cause,
        other => panic!("{:?}", other.map(|summary| summary.entries)),
    }
}

/// The last entry fails alike in the log and in its action's receipt.
#[track_caller]
fn fails_with_its_receipt(log: &Log, expected: Rejection) {
    assert_eq!(fails_at(log, 0), expected);
    let error = log.receipt(CALL).verify(&log.origin).unwrap_err();
    assert!(matches!(&error, ReceiptError::Story { cause, .. } if *cause == expected), "{error}");
}

fn decided(decide: fn(Call, &Record) -> Record) -> (Log, Record) {
    let mut log = Log::new();
    let intent = log.add(CALL.intent());
    let decision = log.add(decide(CALL, &intent));
    (log, decision)
}

fn second_roster(log: &Log) -> Amendment {
    let first = Amendment::first(Subject::Roster, format!("{} ", log.roster));
    Amendment { version: 2, replaces: Digest::of(&log.roster), ..first }
}

#[test]
fn each_claim_follows_one_valid_grant() {
    let (mut log, grant) = decided(Call::grant);
    log.add(CALL.claim(&grant));
    log.audit().unwrap();
    assert_eq!(log.receipt(CALL).verify(&log.origin).unwrap().state, State::InFlight);
    log.add(CALL.claim(&grant));
    fails_with_its_receipt(&log, Rejection::WrongState(State::InFlight));

    let (mut log, _) = decided(Call::grant);
    log.add(CALL.claim(&CALL.intent()));
    fails_with_its_receipt(&log, Rejection::Mismatch("grant".into()));

    let (mut log, review) = decided(Call::review);
    log.add(CALL.claim(&review));
    fails_with_its_receipt(&log, Rejection::WrongState(State::Pending));

    let (mut log, denial) = decided(Call::denial);
    log.add(CALL.claim(&denial));
    fails_at(&log, 0);

    let mut log = Log::new();
    log.add(CALL.claim(&grant));
    fails_with_its_receipt(&log, Rejection::UnknownAction);

    let (mut log, grant) = decided(Call::grant);
    log.amend(second_roster(&log), &PEOPLE);
    log.add(CALL.claim(&grant));
    fails_with_its_receipt(&log, Rejection::Stale { position: 2 });
}

#[test]
fn each_approval_had_its_quorum() {
    let granted = |voters: &[(&str, &str)]| {
        let (mut log, review) = decided(Call::review);
        let ballots: Vec<_> = voters.iter().map(|(voter, signer)| CALL.ballot(&log.origin, voter, signer)).collect();
        for voter in PEOPLE.into_iter().filter(|&name| voters.contains(&(name, name))) {
            log.add(record(
                json!({"kind": "vote", "action": CALL.id(), "ballot": CALL.ballot(&log.origin, voter, voter)}),
            ));
        }
        let intent = log.add(CALL.renewal(&review));
        log.add(CALL.approved(&intent, json!({"needs": [{"people": {"quorum": 2}}], "ballots": ballots})));
        log
    };
    let admin = ("admin", "admin");
    let log = granted(&[admin, ("second", "second")]);
    log.audit().unwrap();
    log.receipt(CALL).verify(&log.origin).unwrap();
    for voters in [&[admin][..], &[admin, admin], &[admin, ("second", "governor")], &[admin, ("guest", "guest")]] {
        fails_with_its_receipt(&granted(voters), Rejection::NotApproved);
    }
}

#[test]
fn nothing_is_granted_or_claimed_during_a_halt_or_across_one() {
    for resumers in 0..=2 {
        let halted = || {
            let (mut log, grant) = decided(Call::grant);
            let halt =
                Halt::signed(&log.origin, HaltId::nil(), Reach::Everything, "admin".parse().unwrap(), &key("admin"));
            log.add(Record::Halt(halt.clone()));
            for name in &PEOPLE[..resumers] {
                log.add(Record::Resume(Resume::signed(&log.origin, &halt, name.parse().unwrap(), &key(name))));
            }
            (log, grant)
        };
        let (mut log, grant) = halted();
        log.add(CALL.claim(&grant));
        assert_eq!(fails_at(&log, 0), Rejection::Halted);

        let (mut log, _) = halted();
        let intent = log.add(Call(2).intent());
        log.add(Call(2).grant(&intent));
        assert!(if resumers == 2 { log.audit().is_ok() } else { fails_at(&log, 0) == Rejection::Halted });
    }
}

#[test]
fn no_seal_is_replayed() {
    let mut log = Log::new();
    let catalogue = [record(json!({"kind": "catalogue", "tools": {}}))];
    let seals: Vec<_> = (0..6).map(|_| log.seal(Role::Executor, &catalogue)).collect();
    [4, 0, 2, 1, 3].into_iter().for_each(|number| log.store(&seals[number], &[]));
    let honest = log.lines.clone();
    for (number, seal) in seals.iter().enumerate() {
        log.lines.clone_from(&honest);
        log.store(seal, &[]);
        assert!(if number == 5 { log.audit().is_ok() } else { fails_at(&log, 1).to_string().contains("replays") });
    }
}

#[test]
fn seal_of_intents_may_come_again_but_no_intent_twice() {
    let mut log = Log::new();
    let intents = log.seal(Role::Observer, &[CALL.intent(), Call(2).intent()]);
    log.store(&intents, &[1]);
    log.store(&intents, &[0]);
    log.add(CALL.denial(&CALL.intent()));
    assert_eq!(log.audit().unwrap().actions, 2);
    log.store(&intents, &[1]);
    assert!(fails_at(&log, 0).to_string().contains("already ended"));
}

#[test]
fn rosters_need_their_quorum_and_records_their_own_author() {
    let mut log = Log::new();
    log.amend(second_roster(&log), &["admin", "governor"]);
    assert_eq!(fails_at(&log, 0), Rejection::NoQuorum { valid: 1, needed: 2 });

    let mut log = Log::new();
    log.store(&log.seal(Role::Ledger, &[CALL.intent()]), &[]);
    assert_eq!(fails_at(&log, 0), Rejection::NotItsKind(Role::Ledger));
}

#[test]
fn one_bad_signature_among_many_is_named() {
    let mut log = Log::new();
    (0..40).for_each(|call| log.run(call..call + 1));
    assert_eq!(log.audit().unwrap().actions, 40);
    let mut sealed = log.seal(Role::Observer, &[Call(40).intent()]);
    sealed.signature.0[40] ^= 1;
    log.store(&sealed, &[]);
    log.run(41..42);
    assert_eq!(fails_at(&log, 9), Rejection::BadSignature);
}
