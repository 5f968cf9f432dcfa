//! `interlock roster revoke`.

use interlock_core::Name;

use super::Clerk;
use crate::{
    certs::serials,
    error::{Error, Result},
    signer::Consent,
    terminal,
};

/// RFC 5280 allows twenty bytes.
const SERIAL_DIGITS: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    /// The agent, person or host to remove
    #[arg(required_unless_present = "serial", conflicts_with = "serial")]
    name: Option<Name>,
    /// Revoke only the certificate with this serial number, as `certs list` shows it
    #[arg(long, value_name = "S", value_parser = parse_serial)]
    serial: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(clerk: &Clerk<'_>, Options { name, serial, consent }: Options) -> Result<()> {
    let (mut roster, mut note) = (clerk.control.roster().clone(), None);
    roster.revoked.extend(serial);
    if let Some(name) = &name {
        let known = serials::of(&clerk.global.home(), name)?;
        note = known.is_empty().then(|| {
            format!(
                "No certificate of `{name}` is known here. Run this on the gate's host too, before the name is reused."
            )
        });
        roster.revoked.extend(known);
        roster.people.remove(name);
        roster.agents.remove(name);
        roster.hosts.remove(name);
        // They act for that person, and without an owner they would pass checks that they failed before.
        for (agent, _) in roster.agents.extract_if(.., |_, agent| agent.owner.as_ref() == Some(name)) {
            roster.revoked.extend(serials::of(&clerk.global.home(), &agent)?);
        }
        roster.tokens.retain(|_, token| roster.agents.contains_key(&token.agent));
    }
    if roster == *clerk.control.roster() {
        let why =
            name.map_or("that certificate is already revoked".into(), |name| format!("the roster has no `{name}`"));
        return Err(Error::Amend(why));
    }
    clerk.amend(&roster, &consent, |_| Ok(())).await?;
    note.into_iter().for_each(terminal::note);
    Ok(())
}

/// Takes OpenSSL's spellings too.
fn parse_serial(text: &str) -> Result<String, &'static str> {
    let digits = text.trim().to_ascii_lowercase().replace(':', "");
    let digits = digits.trim_start_matches("0x").trim_start_matches('0');
    let is_serial = (1..=SERIAL_DIGITS).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_serial.then(|| digits.into()).ok_or("expected up to 40 hex digits")
}
