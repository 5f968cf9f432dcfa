//! No change to a log, a payload or a receipt goes unnoticed.

use interlock_core::{
    Digest, Payload,
    audit::AuditError,
    export::PayloadLine,
    json,
    receipt::{Receipt, ReceiptError},
    record::Record,
    roster::Role,
};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{
    CHECKPOINT, EXPORT, KEY, RECEIPT, audit,
    forger::{Call, Log, record},
};

/// The roster, then three calls that share their seals, a seal that omits a record, and a call alone.
fn batched() -> Log {
    let mut log = Log::new();
    log.run(0..3);
    log.store(&log.seal(Role::Observer, &[Call(3).intent(), Call(4).intent()]), &[0]);
    log.run(5..6);
    log
}

fn sample(is_fixture: bool) -> (Vec<String>, String) {
    if is_fixture {
        return (EXPORT.lines().map(str::to_owned).collect(), CHECKPOINT.into());
    }
    let log = batched();
    (log.lines.clone(), log.checkpoint())
}

/// The audit must fail, and blame no entry before `first`.
fn fails_from(first: usize, text: &[u8], checkpoint: &str) -> bool {
    match audit(text, checkpoint) {
        Err(AuditError::BadEntry { index, .. } | AuditError::BadBatch { last: index, .. }) => index as usize >= first,
        other => other.is_err(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_edit_is_caught(is_fixture: bool, line: Index, place: Index, flip in 1..=255u8, how in 0..3) {
        let (lines, checkpoint) = sample(is_fixture);
        let (line, mut lines) = (line.index(lines.len()), lines.into_iter().map(Vec::from).collect::<Vec<_>>());
        let place = place.index(lines[line].len());
        match how {
            0 => lines[line][place] ^= flip,
            1 => drop(lines[line].remove(place)),
            _ => lines[line].insert(place.max(1), flip),
        }
        prop_assert!(fails_from(line, &lines.join(&b'\n'), &checkpoint));
    }

    #[test]
    fn any_deletion_insertion_or_reordering_is_caught(is_fixture: bool, a: Index, b: Index, how in 0..3, renumber: bool) {
        let (mut lines, checkpoint) = sample(is_fixture);
        let (a, b) = (a.index(lines.len()), b.index(lines.len()));
        prop_assume!(a != b);
        match how {
            0 => drop(lines.drain(a.min(b)..a.max(b))),
            1 => lines.insert(a, lines[b].clone()),
            _ => lines.swap(a, b),
        }
        let mut seal = 0;
        for (index, line) in lines.iter_mut().enumerate().filter(|_| renumber) {
            let mut fields: Vec<_> = line.splitn(5, ',').map(str::to_owned).collect();
            fields[1] = format!(r#""index":{index}"#);
            if fields[3].starts_with(r#""seal_index""#) {
                fields[3] = format!(r#""seal_index":{seal}"#);
            } else {
                seal = index;
            }
            *line = fields.join(",");
        }
        prop_assert!(audit(lines.join("\n").as_bytes(), &checkpoint).is_err());
    }

    #[test]
    fn any_truncation_is_caught(is_fixture: bool, end: Index, at_line_end: bool) {
        let (lines, checkpoint) = sample(is_fixture);
        if at_line_end {
            let cut = audit(lines[..end.index(lines.len())].join("\n").as_bytes(), &checkpoint);
            prop_assert!(matches!(cut, Err(AuditError::Cut { .. })), "{:?}", cut.err());
        } else {
            let text = lines.join("\n");
            prop_assert!(audit(&text.as_bytes()[..end.index(text.len())], &checkpoint).is_err());
        }
    }

    #[test]
    fn good_proof_fails_under_another_trees_checkpoint(before in 0..3u128, after in 1..3u128, is_fork: bool) {
        let (mut log, call) = (Log::new(), Call(9));
        (0..before).for_each(|other| log.run(other..other + 1));
        log.run(9..10);
        let size = log.lines.len();
        (10..10 + after).for_each(|other| log.run(other..other + 1));
        let mut receipt = log.receipt(call);
        prop_assert!(receipt.verify(&log.origin).is_ok());
        log.lines.truncate(size);
        // A fork has the same size and holds the same action, so only its root differs.
        (20..20 + after * u128::from(is_fork)).for_each(|other| log.run(other..other + 1));
        receipt.checkpoint = log.checkpoint();
        prop_assert!(matches!(receipt.verify(&log.origin), Err(ReceiptError::NotIncluded(_))));
    }

    #[test]
    fn any_edit_of_a_receipt_is_caught(place: Index, flip in 1..128u8) {
        let (mut bytes, origin) = (Vec::from(RECEIPT.trim()), KEY.split('+').next().unwrap());
        let place = place.index(bytes.len());
        bytes[place] ^= flip;
        if let Ok(receipt) = serde_json::from_slice::<Receipt>(&bytes) {
            // The letter case of a proof's hex digits is no part of the proof.
            prop_assert_eq!(receipt.verify(origin).is_ok(), json(&receipt) == RECEIPT.trim());
        }
    }
}

#[test]
fn edited_record_in_a_batch_is_named_by_the_records_that_follow() {
    let (lines, checkpoint) = sample(false);
    let edited = |index: usize, from: &str, to: &str| {
        let mut lines = lines.clone();
        lines[index] = lines[index].replace(from, to);
        audit(lines.join("\n").as_bytes(), &checkpoint).unwrap_err().to_string()
    };
    for (index, from, to) in
        [(4, "pay", "pry"), (9, "[]", r#"["x"]"#), (12, "1001000", "1001001"), (16, "done", "gone")]
    {
        assert!(edited(index, from, to).starts_with(&format!("entry {index} is bad")), "{}", edited(index, from, to));
    }
    assert!(edited(4, "000000000001", "000000000007").starts_with("entry 4 is bad"));
    assert!(edited(16, "done", "failed").starts_with("one of entries 15 to 17 is bad"));
}

#[test]
fn cut_tail_and_rehashed_history_fail_against_a_saved_checkpoint() {
    let logs = [1, 2].map(|call| {
        let mut log = Log::new();
        [0, call, 3].into_iter().for_each(|call| log.run(call..call + 1));
        log
    });
    let [mut cut, rewritten] = logs;
    let saved = cut.checkpoint();
    cut.lines.truncate(cut.lines.len() - 8);
    assert!(cut.audit().is_ok() && rewritten.audit().is_ok());
    assert!(matches!(audit(cut.lines.join("\n").as_bytes(), &saved), Err(AuditError::Cut { size: 18, expected: 26 })));
    assert!(matches!(audit(rewritten.lines.join("\n").as_bytes(), &saved), Err(AuditError::Rewritten(26))));
}

#[test]
fn payload_holds_only_unchanged_once_and_after_its_own_record() {
    for content in [&b"a \"text\"\n"[..], b"\0\xff", b""] {
        let (mut log, payload) = (Log::new(), Payload::new([b'a'; 16], content));
        log.add(record(serde_json::json!({
            "kind": "refusal", "action": Call(1).id(), "tenant": "acme", "agent": "alice", "reason": payload.digest(),
        })));
        let with = |line: &str| audit(format!("{}\n{line}", log.lines.join("\n")).as_bytes(), &log.checkpoint());
        let good = json(&PayloadLine::new(3, "reason", &payload));
        assert_eq!([with(&good), with("")].map(|summary| summary.unwrap().absent_payloads), [0, 1]);
        let shifted = good.replace(r#"61","text":""#, r#"","text":"a"#).replace(r#""base64""#, r#""text":"","base64""#);
        let other = json(&PayloadLine::new(3, "reason", &Payload::new([b'a'; 16], b"other")));
        for bad in
            [other, shifted, format!("{good}\n{good}"), good.replace(":3,", ":2,"), good.replace("reason", "output")]
        {
            assert!(with(&bad).is_err(), "{bad}");
        }
    }
}

#[test]
fn records_decode_alike_in_any_order_of_fields_and_with_one_kind_only() {
    let (intent, call) = (Call(1).intent(), Call(1));
    for record in [call.grant(&intent), call.claim(&intent), call.outcome(&intent), intent] {
        let (ours, sorted) = (json(&record), serde_json::json!(record).to_string());
        assert_eq!([&ours, &sorted].map(|text| Record::decode(text).unwrap()), [record.clone(), record]);
        assert!(Record::decode(&ours.replacen(',', r#","kind":"lapse","#, 1)).is_err());
        assert!(Record::decode(&format!("{ours}{}", json(&Digest::of("")))).is_err());
    }
}
