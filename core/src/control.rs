//! The state that governs every action: the roster, the constitution, the catalogue, its pins and the halts in force.
//! It also keeps the open proposals, on which no action rests.
//!
//! Each daemon and each verifier derives it alone from the log's control records, trusting only the log's origin.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    Digest, Name, Rejection,
    catalogue::Catalogue,
    checkpoint::{Checkpoint, CheckpointError, LedgerKey},
    halt::Halts,
    key::{PublicKey, Purpose, Signature},
    pin::Pins,
    proposal::Proposals,
    record::{Amendment, Basis, Record, Subject},
    roster::{Duty, Role, Roster},
    seal::{Sealed, Signed},
};

/// A log's origin is derived from its first roster, so knowing the origin is enough to check the whole chain.
pub fn origin_of(first_roster: &str) -> String {
    format!("interlock/{:.40}", Digest::of(first_roster))
}

/// One version of the roster or the constitution.
#[derive(Debug)]
pub struct Enacted {
    pub version: u64,
    pub digest: Digest,
    pub document: String,
    /// The [`Amendment::id`].
    pub id: Digest,
    /// The admins whose signatures on it were valid.
    pub signers: Vec<Name>,
}

impl Enacted {
    /// A document that nobody has enacted.
    fn unsigned(document: &str) -> Arc<Self> {
        let digest = Digest::of(document);
        Arc::new(Self { version: 0, digest, document: document.into(), id: digest, signers: Vec::new() })
    }
}

#[derive(Clone, Debug)]
pub struct Control {
    origin: Arc<str>,
    position: u64,
    roster: Arc<Roster>,
    roster_text: Arc<Enacted>,
    roster_positions: Arc<Vec<u64>>,
    /// The daemons' keys that earlier rosters had, and this one has not.
    retired: Arc<BTreeSet<(Role, PublicKey)>>,
    constitution: Arc<Enacted>,
    catalogue: Arc<Catalogue>,
    catalogue_version: u64,
    pins: Arc<Pins>,
    halts: Arc<Halts>,
    proposals: Arc<Proposals>,
    erasures: u64,
    has_predecessor: bool,
}

impl Control {
    /// The state in which a log's first record, given here unverified, can be opened and applied.
    pub fn before(origin: &str, first_record: &[u8]) -> Result<Self, Rejection> {
        let Record::Amendment(first) = serde_json::from_slice(first_record).map_err(Rejection::malformed)? else {
            return Err(Rejection::malformed("a log starts with its roster"));
        };
        if first.subject != Subject::Roster || origin_of(&first.document) != origin {
            return Err(Rejection::OtherLedger);
        }
        let (nothing, roster) = (Enacted::unsigned(""), parse_roster(&first.document)?);
        Ok(Self {
            origin: origin.into(),
            position: 0,
            has_predecessor: roster.predecessor.is_some(),
            roster,
            roster_text: nothing.clone(),
            roster_positions: Arc::default(),
            retired: Arc::default(),
            constitution: nothing,
            catalogue: Arc::default(),
            catalogue_version: 0,
            pins: Arc::default(),
            halts: Arc::default(),
            proposals: Arc::default(),
            erasures: 0,
        })
    }

    /// Verifies and applies the next sealed control record. `control` is `None` before the first.
    pub fn follow(control: Option<Self>, origin: &str, sealed: &Sealed) -> Result<Self, Rejection> {
        let first = sealed.records.first().ok_or(Rejection::NotSealed)?;
        let mut control = control.map_or_else(|| Self::before(origin, first), Ok)?;
        sealed.open(&control)?.records.iter().try_for_each(|record| control.apply(record))?;
        Ok(control)
    }

    /// Applies a control record, or leaves everything as it was.
    pub fn apply(&mut self, signed: &Signed) -> Result<(), Rejection> {
        match signed.record() {
            Record::Proposal(proposal) => self.proposals = self.proposals.with(proposal, self)?.into(),
            Record::Endorsement(endorsement) => self.proposals = self.proposals.endorsed(endorsement, self)?.into(),
            Record::Amendment(amendment) => self.amend(amendment)?,
            Record::Acceptance(acceptance) => self.pins = self.pins.accepting(acceptance, self)?.into(),
            Record::Catalogue(catalogue) => {
                self.pins = self.pins.under(catalogue)?.into();
                self.catalogue = Arc::new(catalogue.clone());
                self.catalogue_version += 1;
            }
            Record::Halt(halt) => {
                Arc::make_mut(&mut self.halts).add(halt, self.position, &self.origin, &self.roster)?
            }
            Record::Resume(resume) => Arc::make_mut(&mut self.halts).resume(resume, &self.origin, &self.roster)?,
            Record::Erasure(erasure) if erasure.is_signed() => {
                erasure.check(self, 0)?;
                self.erasures += 1;
            }
            _ => return Err(Rejection::malformed("not a control record")),
        }
        self.position += 1;
        Ok(())
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Whether the log was started from an older backup of another.
    pub fn has_predecessor(&self) -> bool {
        self.has_predecessor
    }

    /// How many control records led to this state.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// The position of each version of the roster among the control records.
    pub fn roster_positions(&self) -> &[u64] {
        &self.roster_positions
    }

    pub fn enacted(&self, subject: Subject) -> &Enacted {
        match subject {
            Subject::Roster => &self.roster_text,
            Subject::Constitution => &self.constitution,
        }
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    pub fn pins(&self) -> &Pins {
        &self.pins
    }

    pub fn halts(&self) -> &Halts {
        &self.halts
    }

    pub fn proposals(&self) -> &Proposals {
        &self.proposals
    }

    /// How many erasures admins have signed.
    pub fn erasures(&self) -> u64 {
        self.erasures
    }

    /// For trying out a constitution: this state with that one in force, and with no halts.
    pub fn supposing(&self, constitution: &str) -> Self {
        Self { constitution: Enacted::unsigned(constitution), halts: Arc::default(), ..self.clone() }
    }

    /// For a receipt, which holds the rosters alone: takes a decision's word for the constitution and the catalogue.
    pub(crate) fn assume(&mut self, basis: Basis) {
        let (digest, document, signers) = (basis.constitution, String::new(), Vec::new());
        self.constitution = Arc::new(Enacted { version: 0, digest, document, id: digest, signers });
        self.catalogue_version = basis.catalogue;
    }

    pub fn basis(&self) -> Basis {
        Basis {
            constitution: self.constitution.digest,
            roster: self.roster_text.version,
            catalogue: self.catalogue_version,
        }
    }

    /// Whether this roster or an earlier one gives the daemon that key.
    pub fn has_known(&self, role: Role, key: PublicKey) -> bool {
        self.roster.is_daemon_key(role, &key) || self.retired.contains(&(role, key))
    }

    /// The keys with which the roster lets the Ledger sign checkpoints.
    pub fn ledger_keys(&self) -> impl Iterator<Item = LedgerKey> {
        let keys = self.roster.daemons.get(&Role::Ledger).into_iter().flatten();
        keys.map(|&key| LedgerKey { origin: self.origin.to_string(), key })
    }

    pub fn open_checkpoint(&self, note: &str) -> Result<Checkpoint, CheckpointError> {
        self.ledger_keys().map(|key| key.open(note)).reduce(Result::or).unwrap_or(Err(CheckpointError::Unsigned))
    }

    pub(crate) fn check_next(&self, amendment: &Amendment) -> Result<(), Rejection> {
        let current = self.enacted(amendment.subject);
        let is_next = amendment.version == current.version + 1 && amendment.replaces == current.digest;
        is_next.then_some(()).ok_or(Rejection::NotNext)
    }

    /// Whether this is an admin's signature on an amendment's statement.
    pub(crate) fn is_admins(&self, name: &str, statement: &[u8], signature: &Signature) -> bool {
        let admin = self.roster.person(name, Duty::Admin);
        admin.is_some_and(|admin| admin.key.signed(Purpose::Amendment, statement, signature))
    }

    /// A key may have been replaced because it leaked, so not even a rollback brings it back.
    pub fn check_revives_no_key(&self, next: &Roster) -> Result<(), String> {
        let revived = next.daemon_keys().find(|held| self.retired.contains(held));
        revived.map_or(Ok(()), |(role, _)| Err(format!("the roster gives {} a retired key", role.title())))
    }

    fn amend(&mut self, amendment: &Amendment) -> Result<(), Rejection> {
        self.check_next(amendment)?;
        let statement = amendment.statement(&self.origin);
        let valid = amendment.signatures.iter().filter(|(name, signature)| self.is_admins(name, &statement, signature));
        let (signers, needed): (Vec<_>, _) = (valid.map(|(name, _)| name.clone()).collect(), self.roster.quorum());
        if signers.len() < needed {
            return Err(Rejection::NoQuorum { valid: signers.len(), needed });
        }
        let (version, document, id) = (amendment.version, amendment.document.clone(), amendment.id(&self.origin));
        let enacted = Arc::new(Enacted { version, digest: Digest::of(&document), document, id, signers });
        match amendment.subject {
            Subject::Roster => {
                let roster = parse_roster(&enacted.document)?;
                self.check_revives_no_key(&roster).map_err(Rejection::Malformed)?;
                let dropped = self.roster.daemon_keys().filter(|(role, key)| !roster.is_daemon_key(*role, key));
                Arc::make_mut(&mut self.retired).extend(dropped);
                Arc::make_mut(&mut self.roster_positions).push(self.position);
                (self.roster, self.roster_text) = (roster, enacted);
                Arc::make_mut(&mut self.halts).forget_signers();
            }
            Subject::Constitution => self.constitution = enacted,
        }
        self.proposals = self.proposals.after(amendment.subject, self).into();
        Ok(())
    }
}

fn parse_roster(document: &str) -> Result<Arc<Roster>, Rejection> {
    Roster::parse(document).map(Arc::new).map_err(Rejection::Malformed)
}
