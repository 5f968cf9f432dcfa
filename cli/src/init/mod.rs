//! `interlock init`.

mod blueprint;
mod draft;
pub mod owners;
mod ports;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, PathBuf},
};

use interlock_core::{
    BadName, Name,
    limits::{CONSTITUTION_BYTES, SECRET_BYTES},
};
use interlock_runtime::home::Home;
use nix::sys::signal::{SigSet, Signal};
use serde_json::json;

use crate::{
    Global,
    error::{Error, Exit, Result},
    input,
    passphrase::Protection,
    terminal::{self, visible},
};
pub use blueprint::{Blueprint, Source};
pub use draft::Draft;

/// The identities that every deployment has, and the tenant of an agent for which none is named.
pub const AGENT: &str = "agent";
pub const HOST: &str = "host";
const ADMIN: &str = "admin";
pub const TENANT: &str = "default";

const STARTER_CONSTITUTION: &str = include_str!("../../../examples/starter/constitution.yaml");
const STARTER_TOOLS: &str = include_str!("../../../examples/starter/tools.yaml");

#[derive(clap::Args)]
pub struct Options {
    /// The first constitution [default: the home's config/constitution.yaml, or a starter]
    #[arg(long, value_name = "FILE")]
    constitution: Option<PathBuf>,
    /// The tools [default: the home's config/tools.yaml, or a starter]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// A person who is admin, approver and auditor; repeatable [default: admin]
    #[arg(long = "admin", value_name = "NAME")]
    admins: Vec<Name>,
    /// An agent besides `agent`; repeatable
    #[arg(long = "agent", value_name = "[TENANT/]NAME", value_parser = parse_agent)]
    agents: Vec<(Name, Name)>,
    /// A secret for the tools, copied from a file; repeatable
    #[arg(long = "secret", value_name = "NAME=FILE", value_parser = parse_secret)]
    secrets: Vec<(Name, PathBuf)>,
    #[command(flatten)]
    protection: Protection,
}

pub fn run(global: &Global, options: Options) -> Result<Exit> {
    let home = global.home();
    if home.single_dir().is_none() {
        owners::need_root()?;
    }
    let read_secret = |(name, path): (Name, PathBuf)| Ok((name, input::read(&path, SECRET_BYTES as usize)?.into()));
    let blueprint = Blueprint {
        constitution: choose(
            options.constitution,
            home.constitution_file(),
            &starter_constitution(&home)?,
            crate::bundle::read,
        )?,
        tools: choose(options.tools, home.tools_file(), STARTER_TOOLS, |path| input::read(path, CONSTITUTION_BYTES))?,
        admins: options.admins,
        agents: options.agents,
        secrets: options.secrets.into_iter().map(read_secret).collect::<Result<_>>()?,
    };
    let config = blueprint.build_with(&home, |admins| {
        let mut passphrases = BTreeMap::new();
        for admin in admins {
            passphrases.extend(options.protection.choose(admin)?.map(|chosen| (admin.clone(), chosen)));
        }
        // What is left takes a moment, and an interrupt would leave it half made.
        let interrupts = Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP;
        SigSet::thread_block(&interrupts).map_err(std::io::Error::from)?;
        Ok(passphrases)
    })?;

    let dir = std::path::absolute(home.name())?.display().to_string();
    if global.json {
        let (origin, admin, observer, http) =
            (config.origin, config.admin, config.observer.address, config.observer.http);
        terminal::print_json(
            &json!({ "home": dir, "origin": origin, "admin": admin, "observer": observer, "http": http }),
        )?;
        return Ok(Exit::Done);
    }
    terminal::print(format_args!("Made a deployment in {}. Next:\n", visible(&dir)))?;
    let export = format!("  export INTERLOCK_HOME='{}'\n", visible(&dir).replace('\'', r"'\''"));
    let call = match blueprint.tools.text == STARTER_TOOLS {
        true => r#"word_count '{"text": "one two three"}'"#,
        false => "TOOL ARGS",
    };
    if home.single_dir().is_none() {
        terminal::print("  sudo interlock units\n  sudo systemctl enable --now interlock.target")?;
        terminal::print(format_args!("  sudo interlock doctor\n  sudo interlock call {call}"))?;
        return Ok(Exit::Done);
    }
    terminal::print(format_args!("{export}  interlock up\n\nThen, in another terminal:\n"))?;
    terminal::print(format_args!("{export}  interlock call {call}\n  interlock ledger tail"))?;
    Ok(Exit::Done)
}

#[expect(clippy::expect_used, reason = "only this program's own constants are passed")]
pub fn name(constant: &'static str) -> Name {
    constant.parse().expect("the constant is a name")
}

/// With the home among the paths that agents are kept from, by its name and by its real path.
fn starter_constitution(home: &Home) -> Result<String> {
    const USUAL_HOME: &str = "      - \"**/.interlock/**\"\n";
    let Some(dir) = home.single_dir().map(std::path::absolute).transpose()? else {
        return Ok(STARTER_CONSTITUTION.into());
    };
    let real = dir.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(dir.strip_prefix(above).ok()?)));
    let is_plain = |path: &PathBuf| path.components().all(|part| part != Component::ParentDir);
    let item = |path: PathBuf| {
        let escape = |letter| "*?[]{}\\".contains(letter).then_some('\\').into_iter().chain([letter]);
        let glob: String = path.to_string_lossy().trim_end_matches('/').chars().flat_map(escape).collect();
        format!("      - {}\n", visible(&json!(glob + "/**").to_string()))
    };
    let items: BTreeSet<_> = real.into_iter().chain([dir]).filter(is_plain).map(item).collect();
    Ok(STARTER_CONSTITUTION.replace(USUAL_HOME, &String::from_iter(items)))
}

/// The file named, or else the one already in the home, or else the starter.
fn choose(
    named: Option<PathBuf>,
    in_home: PathBuf,
    starter: &str,
    read: fn(&std::path::Path) -> Result<String>,
) -> Result<Source> {
    Ok(match named.or(in_home.exists().then_some(in_home)) {
        Some(path) => Source { name: path.display().to_string(), text: read(&path)? },
        None => Source::new("the starter file", starter),
    })
}

fn parse_agent(text: &str) -> Result<(Name, Name), BadName> {
    let (tenant, name) = text.split_once('/').unwrap_or((TENANT, text));
    Ok((tenant.parse()?, name.parse()?))
}

fn parse_secret(text: &str) -> Result<(Name, PathBuf)> {
    let (name, path) = text.split_once('=').ok_or(Error::Usage("expected NAME=FILE".into()))?;
    Ok((name.parse().map_err(|cause: BadName| Error::Usage(cause.to_string()))?, path.into()))
}
