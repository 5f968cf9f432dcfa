//! A log written with every daemon's key and none of the Ledger's checks.

use interlock_core::{
    ActionId, Digest, Instance, Millis,
    approval::{Ballot, Matter, Stance},
    audit::{AuditError, Summary},
    checkpoint::Checkpoint,
    control::origin_of,
    entry::{Body, Entry, Omitted},
    json,
    key::{Purpose, SigningKey},
    merkle::{self, leaf_hash},
    receipt::{Evidence, Included, Receipt},
    record::{Amendment, Record, Subject},
    roster::Role,
    seal::{Sealed, Sealer},
};
use serde_json::{Value, json as object};

const NOW: Millis = 1_000_000;
const SOON: Millis = NOW + 1000;
pub const PEOPLE: [&str; 2] = ["admin", "second"];

pub struct Log {
    pub origin: String,
    pub lines: Vec<String>,
    pub roster: String,
    sealers: Vec<Sealer>,
}

/// The records of one action. Each names the one that it is given.
#[derive(Clone, Copy)]
pub struct Call(pub u128);

pub fn key(name: &str) -> SigningKey {
    SigningKey::from_seed(&Digest::of(name).0)
}

fn any() -> Digest {
    Digest::of("")
}

fn hash(record: &Record) -> Digest {
    leaf_hash(&record.encode())
}

pub fn record(fields: Value) -> Record {
    serde_json::from_str(&json(&fields)).unwrap()
}

impl Log {
    pub fn new() -> Self {
        let person = |name| object!({"key": key(name).public(), "roles": ["admin", "approver"], "groups": []});
        let daemons: Value =
            Role::ALL.iter().map(|role| (role.as_str(), object!([key(role.as_str()).public()]))).collect();
        let roster = json(&object!({
            "people": {"admin": person("admin"), "second": person("second")},
            "agents": {"alice": {"tenant": "acme", "attributes": {}}},
            "hosts": [], "daemons": daemons, "revoked": [],
        }));
        let origin = origin_of(&roster);
        let sealer = |&role: &Role| Sealer::new(key(role.as_str()), origin.clone(), role, Instance::nil());
        let mut log = Self { sealers: Role::ALL.iter().map(sealer).collect(), origin, lines: Vec::new(), roster };
        log.amend(Amendment::first(Subject::Roster, log.roster.clone()), &PEOPLE);
        log
    }

    pub fn amend(&mut self, mut amendment: Amendment, signers: &[&str]) {
        let statement = amendment.statement(&self.origin);
        let sign = |name: &&str| (name.parse().unwrap(), key(name).sign(Purpose::Amendment, &statement));
        amendment.signatures.extend(signers.iter().map(sign));
        self.add(Record::Amendment(amendment));
    }

    pub fn seal(&self, author: Role, records: &[Record]) -> Sealed {
        self.sealers[author as usize].seal(records.iter().map(Record::encode).collect())
    }

    pub fn add(&mut self, record: Record) -> Record {
        self.store(&self.seal(record.author(), std::slice::from_ref(&record)), &[]);
        record
    }

    pub fn store(&mut self, sealed: &Sealed, omit: &[u64]) {
        let omitted: Omitted = omit.iter().map(|&at| (at, leaf_hash(&sealed.records[at as usize]))).collect();
        let seal_index = self.lines.len() as u64;
        let kept = (0..).zip(&sealed.records).filter(|(at, _)| !omit.contains(at));
        let seal = Body::Seal { bytes: &sealed.seal, signature: sealed.signature, omitted };
        for body in [seal].into_iter().chain(kept.map(|(_, bytes)| Body::Record { bytes, seal_index })) {
            let mut line = Vec::new();
            Entry { index: self.lines.len() as u64, time: NOW, body }.write(&mut line).unwrap();
            self.lines.push(line.try_into().unwrap());
        }
    }

    /// Runs calls side by side, so that they share their four seals.
    pub fn run(&mut self, calls: std::ops::Range<u128>) {
        let mut records: Vec<_> = calls.clone().map(|call| Call(call).intent()).collect();
        for next in [Call::grant, Call::claim, Call::outcome] {
            self.store(&self.seal(records[0].author(), &records), &[]);
            records = calls.clone().zip(&records).map(|(call, last)| next(Call(call), last)).collect();
        }
        self.store(&self.seal(Role::Executor, &records), &[]);
    }

    pub fn leaves(&self) -> Vec<Digest> {
        self.lines.iter().map(|line| leaf_hash(line.as_bytes())).collect()
    }

    pub fn checkpoint(&self) -> String {
        let (size, root) = (self.lines.len() as u64, merkle::root(self.leaves()));
        Checkpoint { origin: self.origin.clone(), size, root }.sign(&key("ledger"))
    }

    /// Under a checkpoint of the log as it is, so that only its content can fail.
    pub fn audit(&self) -> Result<Summary, AuditError> {
        crate::audit(self.lines.join("\n").as_bytes(), &self.checkpoint())
    }

    /// Every record must have a seal to itself.
    pub fn receipt(&self, call: Call) -> Receipt {
        let leaves = self.leaves();
        let included = |at: usize| Included { line: self.lines[at].clone(), proof: merkle::prove(at as u64, &leaves) };
        let belongs = |&at: &usize| match Entry::parse(self.lines[at].as_bytes()).unwrap().record().unwrap() {
            Some(Record::Amendment(amendment)) => amendment.subject == Subject::Roster,
            other => other.and_then(|record| record.action()) == Some(call.id()),
        };
        let evidence = |at| Evidence { record: included(at), seal: included(at - 1), position: 0, path: Vec::new() };
        let evidence = (0..self.lines.len()).filter(belongs).map(evidence).collect();
        Receipt { v: 1, action: call.id(), checkpoint: self.checkpoint(), evidence }
    }
}

impl Call {
    pub fn id(self) -> ActionId {
        ActionId::from_u128(self.0)
    }

    pub fn intent(self) -> Record {
        record(object!({
            "kind": "intent", "action": self.id(), "tenant": "acme", "agent": "alice", "tool": "pay",
            "arguments": any(), "context": any(), "expires": SOON,
        }))
    }

    pub fn grant(self, intent: &Record) -> Record {
        self.approved(intent, Value::Null)
    }

    pub fn denial(self, intent: &Record) -> Record {
        self.decision(intent, "DENY_GOAL", "grant", Value::Null)
    }

    /// Asks for two people.
    pub fn review(self, intent: &Record) -> Record {
        let review = object!({"definition": any(), "needs": [{"people": {"quorum": 2}}], "expires": SOON});
        self.decision(intent, "STRUCTURED_REVIEW_REQUIRED", "review", review)
    }

    pub fn ballot(self, origin: &str, voter: &str, signer: &str) -> Ballot {
        let [tenant, agent, tool, voter] = ["acme", "alice", "pay", voter].map(|name| name.parse().unwrap());
        let matter = Matter { action: self.id(), tenant, agent, tool, definition: any(), arguments: any() };
        matter.sign(origin, voter, Stance { approve: true, expires: SOON, repeats_until: None }, &key(signer))
    }

    pub fn renewal(self, review: &Record) -> Record {
        let mut fields = object!(self.intent());
        fields["renews"] = object!(hash(review));
        record(fields)
    }

    pub fn approved(self, intent: &Record, approval: Value) -> Record {
        let grant = object!({
            "tenant": "acme", "agent": "alice", "tool": "pay", "definition": any(), "arguments": any(),
            "context": any(), "controls": {}, "expires": SOON, "approval": approval,
        });
        self.decision(intent, "ALLOW", "grant", grant)
    }

    pub fn claim(self, grant: &Record) -> Record {
        let nil = Instance::nil();
        record(object!({
            "kind": "claim", "action": self.id(), "grant": hash(grant), "instance": nil, "attempt": nil, "deadline": SOON,
        }))
    }

    pub fn outcome(self, claim: &Record) -> Record {
        record(
            object!({"kind": "outcome", "action": self.id(), "claim": hash(claim), "status": "done", "output": any()}),
        )
    }

    fn decision(self, intent: &Record, verdict: &str, field: &str, value: Value) -> Record {
        record(object!({
            "kind": "decision", "action": self.id(), "intent": hash(intent), "decision": verdict, "rules": [],
            "basis": {"constitution": any(), "roster": 1, "catalogue": 0}, "judged_at": NOW, field: value,
        }))
    }
}
