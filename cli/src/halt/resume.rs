//! `interlock resume`.

use interlock_core::{
    halt::{Halt, HaltId, Resume},
    json,
    key::SigningKey,
    roster::Role,
};
use interlock_proto::{ResumeRequest, brake_client::BrakeClient};
use serde_json::json;
use tonic::Status;

use super::standing;
use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    signer::{self, Consent},
    terminal,
};

#[derive(clap::Args)]
pub struct Options {
    /// The halt's id, from `interlock status` [default: all halts, if they stop the same agents]
    halt: Option<HaltId>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(global: &Global, Options { halt, consent }: Options) -> Result<Exit> {
    let home = global.home();
    let caller = Caller::person(&home, global.identity.as_ref())?;
    let mut chosen = standing::all(&caller.control().await?);
    chosen.retain(|standing| halt.is_none_or(|id| id == standing.halt.id));
    let Some(reach) = chosen.first().map(|first| &first.halt.reach) else {
        let none = halt.map_or("no halt is in force".into(), |id| format!("no halt {id} is in force"));
        return Err(Status::not_found(none).into());
    };
    chosen.iter().for_each(terminal::note);
    if chosen.iter().any(|other| other.halt.reach != *reach) {
        return Err(Error::Usage("these halts stop different agents; name one, as in `interlock resume HALT`".into()));
    }
    consent.ask(&format!("Sign as {} to resume {reach}?", caller.name))?;

    let (key, mut signed) = (signer::key(&home, &caller)?, Vec::new());
    for standing in &chosen {
        signed.push((standing.halt.id, sign(&caller, &standing.halt, &key).await?));
    }
    if global.json {
        let halts: Vec<_> = signed.iter().map(|(id, needed)| json!({ "id": id, "needed": needed })).collect();
        terminal::print_json(&json!({ "halts": halts }))?;
    } else {
        signed.iter().try_for_each(|&(id, needed)| terminal::print(standing::outlook(id, needed)))?;
    }
    Ok(Exit::Done)
}

/// Returns how many more people must sign.
pub async fn sign(caller: &Caller, halt: &Halt, key: &SigningKey) -> Result<usize> {
    let resume = json(&Resume::signed(&caller.config.origin, halt, caller.name.clone(), key));
    let governor = caller.remote(Role::Governor);
    let reply = BrakeClient::new(governor.channel()).resume(ResumeRequest { resume }).await;
    Ok(reply.map_err(|status| governor.explain(status))?.into_inner().needed as usize)
}
