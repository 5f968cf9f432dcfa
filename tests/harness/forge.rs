//! Records made by hand and sealed with the daemons' real keys, as a daemon that was taken over could make them.

use interlock_core::{
    Controls, Digest, Payload, Rejection, Verdict,
    control::Control,
    host::Runner,
    key::Purpose,
    limits::GRANT_MS,
    merkle::leaf_hash,
    record::{Amendment, Claim, Decision, Grant, Intent, Record, Subject},
    roster::{Role, Roster},
    seal::Sealer,
};
use interlock_proto::{
    AppendRequest, Batch, ExecuteRequest, FollowControlRequest, Run, execute_reply, executor_client::ExecutorClient,
    parse_rejection,
};
use interlock_runtime::{fresh, home};

use super::{Gate, Who, soon};

/// An intent of `alice` and the decision that grants it. They are valid until a test changes them.
#[derive(Clone)]
pub struct Draft {
    pub intent: Intent,
    pub decision: Decision,
    pub arguments: Payload,
    pub context: Payload,
}

impl Draft {
    pub fn grant(&mut self) -> &mut Grant {
        self.decision.grant.as_mut().unwrap()
    }

    /// Changes the intent, and has the decision name it as changed.
    pub fn change_intent(&mut self, change: impl FnOnce(&mut Intent)) {
        change(&mut self.intent);
        self.decision.intent = leaf_hash(&self.intent_record().encode());
    }

    pub fn intent_record(&self) -> Record {
        Record::Intent(self.intent.clone())
    }

    pub fn decision_record(&self) -> Record {
        Record::Decision(self.decision.clone().into())
    }

    /// The claim that an Executor would make.
    pub fn claim(&self) -> Claim {
        let grant = leaf_hash(&self.decision_record().encode());
        Claim {
            action: self.intent.action,
            grant,
            instance: fresh::id(),
            attempt: fresh::id(),
            deadline: fresh::now() + GRANT_MS,
        }
    }
}

/// What the Governor and the Observer know, with their keys.
pub struct Forge {
    pub control: Control,
    pub observer: Sealer,
    pub governor: Sealer,
}

impl Forge {
    pub fn draft(&self, tool: &str, arguments: &str) -> Draft {
        let (arguments, context) = (fresh::payload(arguments), fresh::payload("{}"));
        let intent = Intent {
            action: fresh::id(),
            tenant: "acme".parse().unwrap(),
            agent: "alice".parse().unwrap(),
            tool: tool.parse().unwrap(),
            runner: Runner::Executor,
            arguments: arguments.digest(),
            context: context.digest(),
            expires: fresh::now() + GRANT_MS,
            renews: None,
            session: None,
        };
        let grant = Grant {
            tenant: intent.tenant.clone(),
            agent: intent.agent.clone(),
            tool: intent.tool.clone(),
            runner: Runner::Executor,
            definition: self.definition(tool),
            arguments: intent.arguments,
            context: intent.context,
            controls: Controls::default(),
            screen: false,
            approval: None,
            charges: None,
            marks: Default::default(),
            expires: intent.expires,
        };
        let decision = Decision {
            action: intent.action,
            intent: leaf_hash(&Record::Intent(intent.clone()).encode()),
            decision: Verdict::Allow,
            rules: Vec::new(),
            basis: self.control.basis(),
            judged_at: fresh::now(),
            reason: None,
            shadow: None,
            transform: None,
            grant: Some(grant),
            review: None,
            alarms: Default::default(),
            facts: Default::default(),
            values: None,
            uses: None,
        };
        Draft { intent, decision, arguments, context }
    }

    pub fn definition(&self, tool: &str) -> Digest {
        self.control.catalogue().tools[tool].definition
    }

    pub fn intent(&self, draft: &Draft) -> Batch {
        batch(&self.observer, &draft.intent_record(), &[&draft.arguments, &draft.context])
    }

    pub fn decision(&self, draft: &Draft) -> Batch {
        batch(&self.governor, &draft.decision_record(), &[])
    }

    /// What the Governor would send the Executor.
    pub fn order(&self, draft: &Draft) -> ExecuteRequest {
        ExecuteRequest {
            ticket: 0,
            position: self.control.position(),
            intents: Some(Batch { payloads: Vec::new(), ..self.intent(draft) }),
            decisions: Some(self.decision(draft)),
            runs: vec![Run { intent: 0, decision: 0, arguments: draft.arguments.salted().clone(), trace: None }],
        }
    }
}

pub fn batch(sealer: &Sealer, record: &Record, payloads: &[&Payload]) -> Batch {
    Batch::new(sealer.seal(vec![record.encode()]), payloads.iter().copied())
}

impl Gate {
    pub fn sealer(&self, role: Role) -> Sealer {
        let key = home::signing_key(&self.home.daemon_dir(role)).unwrap();
        Sealer::new(key, self.config.origin.clone(), role, fresh::id())
    }

    pub async fn forge(&self) -> Forge {
        let mut ledger = self.ledger(Who::Daemon(Role::Governor));
        let mut records = ledger.follow_control(FollowControlRequest { position: 0 }).await.unwrap().into_inner();
        let mut known = None;
        loop {
            let record = soon(records.message()).await.unwrap().unwrap();
            let control =
                Control::follow(known, &self.config.origin, &record.batch.unwrap().sealed().unwrap()).unwrap();
            if control.position() >= record.length {
                return Forge { control, observer: self.sealer(Role::Observer), governor: self.sealer(Role::Governor) };
            }
            known = Some(control);
        }
    }

    /// Appends batches with a daemon's certificate, and returns the first rejection.
    pub async fn append(&self, role: Role, batches: Vec<Batch>) -> Result<(), Rejection> {
        let request = AppendRequest { batches, durable: true, ..AppendRequest::default() };
        let mut replies =
            self.ledger(Who::Daemon(role)).append(tokio_stream::once(request)).await.unwrap().into_inner();
        let results = soon(replies.message()).await.unwrap().unwrap().results;
        assert!(!results.is_empty());
        results.iter().try_for_each(|result| result.receipt(&self.config.origin).map(drop))
    }

    /// Puts a draft on record as the Governor would.
    pub async fn record(&self, forge: &Forge, draft: &Draft) -> Result<(), Rejection> {
        self.append(Role::Governor, vec![forge.intent(draft), forge.decision(draft)]).await
    }

    /// Enacts a changed roster with the signature of `admin`.
    pub async fn amend_roster(&self, change: impl FnOnce(&mut Roster)) {
        self.append(Role::Governor, vec![self.roster_amendment(change).await]).await.unwrap();
    }

    pub async fn roster_amendment(&self, change: impl FnOnce(&mut Roster)) -> Batch {
        let Forge { control, governor, .. } = self.forge().await;
        let (mut roster, current) = (control.roster().clone(), control.enacted(Subject::Roster));
        change(&mut roster);
        let first = Amendment::first(Subject::Roster, interlock_core::json(&roster));
        let mut amendment = Amendment { version: current.version + 1, replaces: current.digest, ..first };
        let key = home::signing_key(&self.home.identity_dir(&self.config.admin)).unwrap();
        let signature = key.sign(Purpose::Amendment, &amendment.statement(&self.config.origin));
        amendment.signatures.insert(self.config.admin.clone(), signature);
        batch(&governor, &Record::Amendment(amendment), &[])
    }

    /// Sends an order with the Governor's certificate, and returns the run's status.
    pub async fn execute(&self, order: ExecuteRequest) -> Result<String, Rejection> {
        let mut executor = ExecutorClient::new(self.channel(Who::Daemon(Role::Governor), Role::Executor));
        let mut replies = executor.execute(tokio_stream::once(order)).await.unwrap().into_inner();
        match soon(replies.message()).await.unwrap().unwrap().result.unwrap() {
            execute_reply::Result::Finished(finished) => Ok(finished.status),
            execute_reply::Result::Rejected(json) => Err(parse_rejection(&json)),
            execute_reply::Result::Unavailable(cause) => Ok(format!("unavailable: {cause}")),
        }
    }
}

pub fn mismatch(what: &str) -> Rejection {
    Rejection::Mismatch(what.into())
}
