//! The rules in force, their history, and the proposals. All of it comes from control records verified here.

use std::rc::Rc;

use askama::Template;
use interlock_core::{
    Digest, Name,
    control::Enacted,
    limits::REPLAY_CALLS,
    proposal::{Proposal, plain},
    record::Subject,
    roster::Duty,
};
use interlock_governor::Replay;
use interlock_policy::{Constitution, Outline};
use interlock_proto::{ProposalList, ProposalState};
use interlock_runtime::fresh;

use super::{
    Console,
    frame::{Page, render},
    routes::Form,
    text,
    trial::Trial,
};
use crate::{
    amend::{
        self, History, Proofs, Version, diff,
        replay::{self, Tally},
    },
    error::{Error, Result},
};

#[derive(Template)]
#[template(path = "console/constitution.html")]
struct ConstitutionPage<'a> {
    in_force: &'a Enacted,
    outline: Outline,
    proposals: Vec<ProposalState>,
    versions: &'a [Version],
    agents: Vec<&'a Name>,
    tools: Vec<&'a Name>,
    trial: &'a Trial,
}

#[derive(Template)]
#[template(path = "console/proposal.html")]
struct ProposalPage {
    state: ProposalState,
    diff: Vec<(&'static str, String)>,
    may_sign: bool,
    may_replay: bool,
}

#[derive(Template)]
#[template(path = "console/impact.html")]
struct Impact(Tally);

#[derive(Template)]
#[template(path = "console/proofs.html")]
struct Proved(Vec<(&'static str, String)>);

#[derive(Template)]
#[template(path = "console/version.html")]
struct VersionPage<'a> {
    version: &'a Version,
    document: String,
}

impl Console {
    pub(super) fn constitution(&self) -> Result<Rc<Constitution>> {
        let known = self.known();
        let (in_force, mut parsed) = (known.0.enacted(Subject::Constitution), self.parsed.borrow_mut());
        if let Some((_, constitution)) = parsed.as_ref().filter(|(digest, _)| *digest == in_force.digest) {
            return Ok(constitution.clone());
        }
        let constitution = Constitution::parse("the constitution", &in_force.document)?.into();
        Ok(parsed.insert((in_force.digest, constitution)).1.clone())
    }

    pub(super) fn constitution_page(&self) -> Result<Page> {
        let (control, history) = &*self.known();
        let body = ConstitutionPage {
            in_force: control.enacted(Subject::Constitution),
            outline: self.constitution()?.outline(fresh::now()),
            proposals: ProposalList::of(control).proposals,
            versions: &history.versions,
            agents: control.roster().agents.keys().collect(),
            tools: control.catalogue().tools.keys().collect(),
            trial: &self.trial.borrow(),
        };
        Page::new("constitution", "Constitution", &body)
    }

    pub(super) fn proposal_page(&self, query: &Form) -> Result<Page> {
        let (control, history) = &*self.known();
        let (state, open) = history.find(&query.parsed::<Digest>("id")?.to_string(), control)?;
        let diff = open.map(|open| diff::diff(control, &open.amendment)).transpose()?.unwrap_or_default();
        let has_signed = state.signers.iter().any(|signer| *signer == *self.caller.name);
        let may_replay =
            open.is_some_and(|it| it.amendment.subject == Subject::Constitution) && self.is(&[Duty::Auditor]);
        let may_sign = open.is_some() && !has_signed && self.is(&[Duty::Admin]);
        let diff = text::diff_lines(&diff).into_iter().skip(2).collect();
        Page::new("constitution", "Proposal", &ProposalPage { state, diff, may_sign, may_replay })
    }

    /// It takes longer than a page may, so the proposal's page asks for it afterwards.
    pub(super) async fn impact(&self, query: &Form) -> Result<String> {
        let control = &self.known().0;
        let replay = Replay::new(control, &open(control, query)?.amendment.document);
        render(&Impact(replay::replay(&self.caller, &replay, REPLAY_CALLS, |_, _| ()).await?))
    }

    /// Likewise, and on another thread, since it waits for the solver.
    pub(super) async fn proofs(&self, query: &Form) -> Result<String> {
        let control = &self.known().0;
        let prove = Proofs::of(control, &open(control, query)?.amendment);
        let proofs = tokio::task::spawn_blocking(prove.ok_or(Error::Amend("a roster has no proofs".into()))?).await;
        render(&Proved(proofs.map_err(std::io::Error::from)?.lines()))
    }

    pub(super) async fn version_page(&self, query: &Form) -> Result<Page> {
        let (subject, number) = (query.parsed("subject")?, query.parsed("number")?);
        let (_, history) = History::read(&self.caller, Some((subject, number))).await?;
        let version = history.versions.iter().find(|version| (version.subject, version.version) == (subject, number));
        let (version, document) =
            version.zip(history.wanted.as_ref()).ok_or(Error::Amend("there is no such version".into()))?;
        Page::new("constitution", "Version", &VersionPage { version, document: diff::readable(subject, document)? })
    }

    /// The id is the digest of the change and of what it replaces, so it names just the diff that was shown.
    pub(super) async fn sign(&self, form: &Form) -> Result<String> {
        let control = &self.catch_up().await.0;
        let amendment = &open(control, form)?.amendment;
        interlock_governor::check_document(amendment.subject, &amendment.document, control).map_err(Error::Amend)?;
        let state = amend::sign(&self.caller, control, amendment, &self.key).await?;
        Ok(format!("You signed: {}.", amend::in_words(&state)))
    }
}

fn open<'a>(control: &'a interlock_core::control::Control, form: &Form) -> Result<&'a Proposal> {
    control.proposals().get(form.parsed("id")?).ok_or(Error::Amend("that proposal is no longer open".into()))
}
