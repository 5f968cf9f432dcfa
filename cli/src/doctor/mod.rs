//! `interlock doctor`. It only looks: each finding says what would fix it.

mod files;
mod machine;
mod services;

use std::{fmt::Display, path::Path};

use serde::Serialize;
use serde_json::json;

use crate::{
    Global,
    error::{Exit, Result},
    init::owners,
    terminal::{self, visible},
};

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Fault,
}

/// What one check has found.
#[derive(Default)]
struct Problems(Vec<(Level, String, String)>);

pub async fn run(global: &Global) -> Result<Exit> {
    let home = &global.home();
    let (config, is_system) = (home.config()?, home.single_dir().is_none());
    if is_system {
        owners::need_root()?;
    }
    let mut checks = vec![
        ("users", "each daemon has a user of its own", files::users(home)),
        ("modes", "keys, secrets and the ledger are private", files::modes(home)),
        ("expiry", "no certificate is about to expire", files::expiry(home)),
        ("kernel", "Landlock and seccomp are available", Ok(machine::kernel())),
        ("tools", "tools.yaml and its secrets load", services::tools(home)),
    ];
    if is_system {
        checks.push(("units", "all run, and are open to what is granted", services::units(home, &config)));
    }
    checks.push((
        "daemons",
        "all four and the launcher answer",
        services::daemons(home, global.identity.as_ref()).await,
    ));
    if !config.witnesses.is_empty() {
        checks.push((
            "witness",
            "each outside witness cosigns",
            services::witnesses(home, global.identity.as_ref()).await,
        ));
    }
    checks.push(("disk", "the ledger has room", machine::disk(home)));
    let findings: Vec<_> = checks.into_iter().flat_map(|(check, fine, found)| findings(check, fine, found)).collect();

    if global.json {
        terminal::print_json(&json!({ "findings": findings }))?;
    } else {
        findings.iter().try_for_each(print)?;
    }
    Ok(if findings.iter().any(|finding| finding.level == Level::Fault) { Exit::Error } else { Exit::Done })
}

/// A check that could not finish is a fault, and the others still run.
fn findings(check: &'static str, fine: &str, found: Result<Problems>) -> Vec<Finding> {
    let finding = |(level, message, fix)| Finding { check, level, message, fix: Some(fix) };
    match found {
        Ok(Problems(none)) if none.is_empty() => {
            vec![Finding { check, level: Level::Ok, message: fine.into(), fix: None }]
        }
        Ok(Problems(problems)) => problems.into_iter().map(finding).collect(),
        Err(error) => vec![finding((Level::Fault, error.to_string(), "correct that, and run doctor again".into()))],
    }
}

fn print(Finding { check, level, message, fix }: &Finding) -> std::io::Result<()> {
    let level = match level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Fault => "FAULT",
    };
    terminal::print(format_args!("{level:<8} {check:<8} {}", visible(message)))?;
    fix.iter().try_for_each(|fix| terminal::print(format_args!("{:<17} fix: {}", "", visible(fix))))
}

impl Problems {
    fn add(&mut self, level: Level, message: impl Display, fix: impl Display) {
        self.0.push((level, message.to_string(), fix.to_string()));
    }
}

/// A path as one word of a shell command. Daemons and agents choose some of these names.
fn word(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
