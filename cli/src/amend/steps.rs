//! Proposing and signing.

use interlock_core::{
    control::Control,
    json,
    key::{Purpose, SigningKey},
    proposal::Proposal,
    record::{Amendment, Subject},
    roster::{Duty, Role, Roster},
};
use interlock_proto::{ProposalState, ProposeRequest, SignProposalRequest, amendments_client::AmendmentsClient};
use serde_json::Value;
use tonic::Code;

use super::{Proofs, diff::diff};
use crate::{
    Global,
    caller::Caller,
    error::{Error, Result},
    init::Draft,
    signer::{self, Consent},
    terminal::{self, visible},
};

/// Shows the diff, asks, proposes and signs, and prints how far that got. Someone who is no admin only proposes.
///
/// `make` runs once the person has agreed. Its files stay unless the proposal is known to have been refused.
pub async fn propose_and_sign(
    global: &Global,
    caller: &Caller,
    control: &Control,
    roster: &Roster,
    consent: &Consent,
    make: impl FnOnce(&mut Draft) -> Result<()>,
) -> Result<()> {
    let (state, shown) = submit(global, caller, control, roster, consent, make).await?;
    report(global, state, shown)
}

/// The same, but it returns how far it got, and the diff that was shown.
pub async fn submit(
    global: &Global,
    caller: &Caller,
    control: &Control,
    roster: &Roster,
    consent: &Consent,
    make: impl FnOnce(&mut Draft) -> Result<()>,
) -> Result<(ProposalState, Option<String>)> {
    let (amendment, mut files) = (draft(control, Subject::Roster, json(roster))?, Draft::default());
    let is_admin = control.roster().person(&caller.name, Duty::Admin).is_some();
    let reviewed = is_admin.then(|| review(global, caller, control, &amendment, consent)).transpose()?;
    caller.status(Role::Governor).await?;
    make(&mut files)?;
    files.sync()?;
    let proposed = propose(caller, control, &amendment).await;
    let refusals = [Code::InvalidArgument, Code::FailedPrecondition, Code::PermissionDenied, Code::ResourceExhausted];
    if !matches!(&proposed, Err(Error::Rpc(status)) if refusals.contains(&status.code())) {
        files.keep()?;
    }
    match (proposed?, reviewed) {
        (_, Some((key, shown))) => Ok((sign(caller, control, &amendment, &key).await?, Some(shown))),
        (state, None) => Ok((state, None)),
    }
}

pub async fn review_and_sign(
    global: &Global,
    caller: &Caller,
    control: &Control,
    Proposal { amendment, .. }: &Proposal,
    consent: &Consent,
) -> Result<()> {
    let (key, shown) = review(global, caller, control, amendment, consent)?;
    report(global, sign(caller, control, amendment, &key).await?, Some(shown))
}

/// The unsigned amendment that would put `document` in the place of the one in force.
pub fn draft(control: &Control, subject: Subject, document: String) -> Result<Amendment> {
    let document = match subject {
        Subject::Roster => json(&Roster::parse(&interlock_core::proposal::plain(&document)).map_err(Error::Amend)?),
        Subject::Constitution => document,
    };
    let in_force = control.enacted(subject);
    Ok(Amendment { version: in_force.version + 1, replaces: in_force.digest, ..Amendment::first(subject, document) })
}

pub async fn propose(caller: &Caller, control: &Control, amendment: &Amendment) -> Result<ProposalState> {
    let request = ProposeRequest {
        subject: amendment.subject.to_string(),
        version: amendment.version,
        replaces: amendment.replaces.to_string(),
        document: amendment.document.clone(),
        position: control.position(),
    };
    let governor = caller.remote(Role::Governor);
    let state = AmendmentsClient::new(governor.channel()).propose(request).await;
    // The id that is passed on for signing must be that of this very text.
    let state = state.map_err(|status| governor.explain(status))?.into_inner();
    (state.id == amendment.id(control.origin()).to_string()).then_some(state).ok_or(Error::Unreadable(Role::Governor))
}

pub fn report(global: &Global, state: ProposalState, shown: Option<String>) -> Result<()> {
    if global.json {
        let mut object = as_json(&state);
        object.extend(shown.map(|shown| ("diff".into(), shown.into())));
        terminal::print_json(&object)?;
    } else {
        let id = visible(&state.id);
        terminal::print(format_args!("{id}  {}", in_words(&state)))?;
        if !state.enacted {
            terminal::print(format_args!("An admin who has not signed runs: interlock amend sign {id}"))?;
        }
    }
    Ok(())
}

pub fn as_json(state: &ProposalState) -> serde_json::Map<String, Value> {
    let ProposalState { id, subject, version, proposer, signers, needed, enacted } = state.clone();
    let fields: [(_, Value); 7] = [
        ("id", id.into()),
        ("subject", subject.into()),
        ("version", version.into()),
        ("proposer", (!enacted).then_some(proposer).into()),
        ("signers", signers.into()),
        ("needed", needed.into()),
        ("enacted", enacted.into()),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub fn in_words(ProposalState { subject, version, proposer, signers, needed, enacted, .. }: &ProposalState) -> String {
    let signed = if signers.is_empty() { String::new() } else { format!(", signed by {}", signers.join(", ")) };
    let words = match (enacted, needed) {
        (true, _) => format!("is in force{signed}"),
        (false, 1) => format!("proposed by {proposer}{signed}, needs 1 more signature"),
        (false, _) => format!("proposed by {proposer}{signed}, needs {needed} more signatures"),
    };
    visible(&format!("{subject} version {version} {words}")).into_owned()
}

/// Shows the amendment and asks. It returns the key, and the diff as it was shown.
fn review(
    global: &Global,
    caller: &Caller,
    control: &Control,
    amendment: &Amendment,
    consent: &Consent,
) -> Result<(SigningKey, String)> {
    let Amendment { subject, version, document, .. } = amendment;
    if control.roster().person(&caller.name, Duty::Admin).is_none() {
        return Err(Error::Amend(format!("only admins sign amendments, and `{}` is not one", caller.name)));
    }
    interlock_governor::check_document(*subject, document, control).map_err(Error::Amend)?;
    let shown = diff(control, amendment)?;
    // It goes where the question goes, so that redirecting the result cannot hide it.
    terminal::note(shown.trim_end_matches('\n'));
    if let Some(prove) = Proofs::of(control, amendment) {
        terminal::note(format_args!("\n{}", prove().in_words().trim_end()));
    }
    consent.ask(&format!("Sign {subject} version {version} as {}?", caller.name))?;
    Ok((signer::key(&global.home(), caller)?, shown))
}

pub async fn sign(
    caller: &Caller,
    control: &Control,
    amendment: &Amendment,
    key: &SigningKey,
) -> Result<ProposalState> {
    let signature = key.sign(Purpose::Amendment, &amendment.statement(control.origin())).0.to_vec().into();
    let id = amendment.id(control.origin()).to_string();
    let governor = caller.remote(Role::Governor);
    let request = SignProposalRequest { id, signature, position: control.position() };
    let state = AmendmentsClient::new(governor.channel()).sign(request).await;
    Ok(state.map_err(|status| governor.explain(status))?.into_inner())
}
