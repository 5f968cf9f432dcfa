//! The tools, the units and the running daemons.

use std::{path::Path, process::Command};

use futures_util::future::join_all;
use interlock_core::{Name, roster::Role};
use interlock_runtime::{
    home::{Config, Home},
    witness,
};

use super::{Level, Problems, word};
use crate::{
    caller::Caller,
    daemon::Part,
    error::Result,
    init::owners::account,
    ledger::{Reader, cosigned},
    notify,
    units::{self, Grants, LAUNCHER},
};

pub fn tools(home: &Home) -> Result<Problems> {
    let (mut found, definitions) = (Problems::default(), units::definitions(home)?);
    let credentials = Path::new("/run/credentials").join(account(Role::Executor) + ".service");
    for name in definitions.secret_names() {
        let is_credential = home.single_dir().is_none() && credentials.join(&*name).exists();
        if !is_credential && !home.secrets_dir().join(&*name).exists() {
            found.add(Level::Fault, format!("the secret `{name}` is missing"), format!("interlock secret set {name}"));
        }
    }
    let refused = Grants::of(home, &definitions).refused;
    if refused.is_empty()
        && let Err(refusal) = interlock_launcher::check(home, &definitions.grants())
    {
        found.add(Level::Fault, refusal, "change that tool's `sandbox`");
    }
    for (path, why) in refused {
        found.add(
            Level::Fault,
            format!("a sandbox cannot grant {}: {why}", path.display()),
            "create it, or change the grant",
        );
    }
    Ok(found)
}

pub fn units(home: &Home, config: &Config) -> Result<Problems> {
    let (mut found, grants) = (Problems::default(), Grants::of(home, &units::definitions(home)?));
    for stale in units::drop_ins(config, &grants)?.iter().filter(|drop_in| !drop_in.is_current()) {
        found.add(Level::Fault, format!("{} is out of date", stale.path.display()), "interlock units");
    }
    let (user, launcher) = (account(LAUNCHER), units::main_pid(LAUNCHER)?);
    for (path, &write) in &grants.paths {
        let (verb, test, rights) = if write { ("write", "-w", "rwX") } else { ("read", "-r", "rX") };
        let mut probe = Command::new("setpriv");
        probe.args(["--reuid", &user, "--regid", &user, "--init-groups", "test", test]).arg(path);
        if !probe.status()?.success() {
            let fix =
                format!("setfacl -R -m u:{user}:{rights} {}, and let it search the directories above", word(path));
            found.add(Level::Fault, format!("{user} cannot {verb} {}", path.display()), fix);
        }
        if launcher.is_some_and(|pid| !units::is_open(pid, path, write)) {
            found.add(Level::Fault, format!("the launcher's unit closes {}", path.display()), "interlock units");
        }
    }
    let services = Role::ALL.iter().map(|role| role.as_str()).chain([LAUNCHER, "renew.timer"]);
    let services = services.chain(notify::is_configured(home).then(|| Part::Notifier.name()));
    for unit in services.map(account).filter(|unit| units::systemctl(&["is-active", unit]).is_err()) {
        let fix = format!("systemctl start {unit}; journalctl -u {unit}");
        found.add(Level::Fault, format!("{unit} is not running"), fix);
    }
    if units::systemctl(&["is-failed", &account("renew")]).is_ok() {
        found.add(Level::Fault, "the last renewal of certificates failed", "journalctl -u interlock-renew");
    }
    if units::systemctl(&["is-enabled", "interlock.target"]).is_err() {
        found.add(Level::Warning, "the gate does not start at boot", "systemctl enable interlock.target");
    }
    Ok(found)
}

pub async fn daemons(home: &Home, identity: Option<&Name>) -> Result<Problems> {
    let (mut found, caller) = (Problems::default(), &Caller::person(home, identity)?);
    let restart = |part: &str| match home.single_dir() {
        Some(_) => "start `interlock up` afresh".to_owned(),
        None => format!("systemctl restart {0}; journalctl -u {0}", account(part)),
    };
    if !interlock_launcher::answers(&home.launcher_socket()) {
        found.add(Level::Fault, "the launcher is not answering", restart(LAUNCHER));
    }
    for (role, status) in join_all(Role::ALL.iter().map(async |&role| (role, caller.status(role).await))).await {
        let restart = restart(role.as_str());
        match status {
            Ok(status) if role == Role::Ledger && !status.fault.is_empty() => {
                found.add(Level::Fault, status.fault, "make room on its disk, or put its files back")
            }
            Ok(status) if status.version == env!("CARGO_PKG_VERSION") => (),
            Ok(status) => {
                found.add(Level::Warning, format!("{} runs version {}", role.title(), status.version), restart)
            }
            Err(status) => match witness::refuse_if_stopped(&home.daemon_dir(role), &caller.config.origin) {
                Err(breach @ interlock_runtime::Error::Other(_)) => {
                    found.add(Level::Fault, format!("{} has stopped: {breach}", role.title()), "see docs/witnesses.md")
                }
                _ => found.add(Level::Fault, status.message(), restart),
            },
        }
    }
    Ok(found)
}

pub async fn witnesses(home: &Home, identity: Option<&Name>) -> Result<Problems> {
    let (mut found, caller) = (Problems::default(), Caller::person(home, identity)?);
    let asked = Reader::new(&caller).witnesses().await?.witnesses;
    if !asked.iter().map(|witness| &*witness.name).eq(caller.config.witnesses.iter().map(|witness| witness.key.name()))
    {
        found.add(Level::Warning, "the Ledger asks other witnesses than interlock.yaml names", "restart the Ledger");
    }
    for witness in asked.iter().filter(|witness| !witness.problem.is_empty()) {
        let (level, fix) = match ["rollback", "fork"].iter().any(|breach| witness.problem.starts_with(breach)) {
            true => (Level::Fault, "verify the ledger against the witness's own checkpoint"),
            false => (Level::Warning, "check the witness, and its entry in interlock.yaml"),
        };
        found.add(level, cosigned::as_line(witness), fix);
    }
    Ok(found)
}
