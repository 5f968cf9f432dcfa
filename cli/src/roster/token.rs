//! `interlock token`: what an agent shows at the HTTP door in place of a certificate.

use std::time::{Duration, UNIX_EPOCH};

use interlock_core::{
    Digest, Millis, Name,
    limits::{AGENT_TOKEN_MS, ID_PREFIX_DIGITS},
    roster::{Roster, Token},
};
use interlock_runtime::fresh;
use serde_json::{Value, json};

use super::Clerk;
use crate::{
    Global, amend,
    error::{Error, Exit, Result},
    signer::Consent,
    terminal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token for an agent, and print it, this once
    Create {
        agent: Name,
        /// How long it lasts, such as 12h or 30d; at most a year
        #[arg(long, value_name = "TIME", default_value = "90d", value_parser = parse_life)]
        expires: Millis,
        /// A name by which to know it in the list
        #[arg(long, value_name = "NAME")]
        label: Option<Name>,
        #[command(flatten)]
        consent: Consent,
    },
    /// List the tokens in the roster
    List,
    /// Revoke a token, or all of an agent's
    Revoke {
        /// Its id as `token list` shows it, or the token itself
        #[arg(required_unless_present = "agent", conflicts_with = "agent")]
        id: Option<String>,
        /// Revoke every token of this agent
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(global: &Global, command: Command) -> Result<Exit> {
    let clerk = Clerk::of(global).await?;
    let mut roster = clerk.control.roster().clone();
    match command {
        Command::Create { agent, expires, label, consent } => {
            create(&clerk, roster, Token { agent, expires: fresh::now() + expires, label }, &consent).await?;
        }
        Command::List => list(global, &roster)?,
        Command::Revoke { id, agent, consent } => {
            let digest = id.map(|id| find(&roster, id.trim())).transpose()?;
            roster.tokens.retain(|other, token| Some(*other) != digest && Some(&token.agent) != agent.as_ref());
            if roster == *clerk.control.roster() {
                return Err(Error::Amend("the roster has no token of that agent".into()));
            }
            clerk.amend(&roster, &consent, |_| Ok(())).await?;
        }
    }
    Ok(Exit::Done)
}

async fn create(clerk: &Clerk<'_>, mut roster: Roster, token: Token, consent: &Consent) -> Result<()> {
    let Clerk { global, caller, control } = clerk;
    if !roster.agents.contains_key(&token.agent) {
        let name = &token.agent;
        return Err(Error::Amend(format!("`{name}` is not an agent; `interlock roster add agent NAME` enrols one")));
    }
    let (secret, digest) = Token::mint(fresh::random());
    roster.tokens.retain(|_, old| old.expires >= fresh::now());
    roster.tokens.insert(digest, token.clone());
    let (state, _) = amend::submit(global, caller, control, &roster, consent, |_| Ok(())).await?;
    if global.json {
        let mut shown = amend::as_json(&state);
        shown.extend([("token".into(), secret.into()), ("entry".into(), as_json((&digest, &token)))]);
        return Ok(terminal::print_json(&shown)?);
    }
    terminal::print(secret)?;
    terminal::note(format_args!("That is the token {}. It is shown only this once.", line((&digest, &token))));
    if !state.enacted {
        terminal::note(format_args!(
            "It works once an admin who has not signed runs: interlock amend sign {}",
            state.id
        ));
    }
    Ok(())
}

fn list(global: &Global, roster: &Roster) -> Result<()> {
    if global.json {
        return Ok(terminal::print_json(&json!({ "tokens": roster.tokens.iter().map(as_json).collect::<Vec<_>>() }))?);
    }
    if roster.tokens.is_empty() {
        terminal::note("The roster has no token.");
    }
    Ok(roster.tokens.iter().try_for_each(|token| terminal::print(line(token)))?)
}

fn find(roster: &Roster, id: &str) -> Result<Digest> {
    let prefix = Token::digest(id).map_or_else(|| id.to_ascii_lowercase(), |digest| digest.to_string());
    let mut found = roster.tokens.keys().filter(|digest| digest.to_string().starts_with(&prefix));
    match (found.next(), found.next()) {
        (Some(digest), None) if prefix.len() >= ID_PREFIX_DIGITS => Ok(*digest),
        _ => Err(Error::Amend("that names no one token; `interlock token list` shows their ids".into())),
    }
}

fn as_json((digest, token): (&Digest, &Token)) -> Value {
    json!({ "id": digest, "agent": token.agent, "label": token.label, "expires": expiry(token) })
}

pub fn line((digest, token): (&Digest, &Token)) -> String {
    let label = token.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
    let verb = if token.expires < fresh::now() { "expired" } else { "expires" };
    format!("{digest:.16} of {}{label}, {verb} {}", token.agent, expiry(token))
}

fn expiry(token: &Token) -> String {
    let time = jiff::Timestamp::try_from(UNIX_EPOCH + Duration::from_secs(token.expires / 1000));
    time.unwrap_or(jiff::Timestamp::MAX).to_string()
}

fn parse_life(text: &str) -> Result<Millis, String> {
    let life = humantime::parse_duration(text).map_err(|cause| cause.to_string())?.as_millis();
    let life = Millis::try_from(life).ok().filter(|life| (1..=AGENT_TOKEN_MS).contains(life));
    life.ok_or("a token lasts some time, and at most 366 days".into())
}
