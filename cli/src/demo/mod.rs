//! `interlock demo`: a support desk behind the gate. Each scene checks what it shows.

mod encore;
pub mod orders;
mod payments;
mod scenes;

use std::{
    cell::Cell,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt as _,
    path::Path,
};

use interlock_core::ActionId;
use interlock_runtime::home::Home;
use serde_json::json;

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    init::{self, Blueprint, Source},
    scratch::Scratch,
    terminal::{self, visible},
};
use payments::Payments;

const CONSTITUTION: &str = include_str!("../../../examples/support-desk/constitution.yaml");
const TOOLS: &str = include_str!("../../../examples/support-desk/tools.yaml");

#[derive(clap::Args)]
pub struct Options {
    /// Keep it running afterwards, with a request that waits for you in the console
    #[arg(long)]
    console: bool,
}

/// What the scenes act on.
struct Stage {
    home: Home,
    agent: Caller,
    admin: Caller,
    payments: Payments,
    /// The refund that an earlier scene made.
    refund: Option<ActionId>,
}

pub async fn run(global: &Global, Options { console }: Options) -> Result<Exit> {
    let (scratch, payments) = (Scratch::new()?, Payments::start().await?);
    let home = scratch.home();
    let blueprint = Blueprint {
        constitution: Source::new("constitution.yaml", CONSTITUTION),
        tools: Source::new("tools.yaml", TOOLS.replace("PORT", &payments.address.port().to_string())),
        admins: Vec::new(),
        agents: Vec::new(),
        secrets: vec![(init::name("payments"), payments.token().to_owned().into())],
    };
    let is_open = Cell::new(false);
    let work = async {
        let stage = tour(global, &home, payments).await?;
        if console { encore::run(global, &stage, &is_open).await } else { Ok(()) }
    };
    match scratch.run(&blueprint, work).await {
        Err(Error::Interrupted) if is_open.get() => (),
        ended => ended?,
    }
    if !global.json {
        terminal::print("\nEvery check passed. To make a deployment of your own: interlock --home ./gate init")?;
    }
    Ok(Exit::Done)
}

async fn tour(global: &Global, home: &Home, payments: Payments) -> Result<Stage> {
    install_order_tool(&home.config_dir)?;
    let (agent, admin) = (Caller::agent(home, None)?, Caller::person(home, None)?);
    let mut stage = Stage { home: home.clone(), agent, admin, payments, refund: None };
    for (number, (title, scene)) in (1..).zip(scenes::ALL) {
        let missed = |cause| Error::Miss { scene: title, cause: Box::new(cause) };
        let lines = scene(&mut stage).await.map_err(missed)?;
        if global.json {
            terminal::print_json(&json!({ "scene": title, "passed": true, "lines": lines }))?;
        } else {
            terminal::print(format_args!("{number}. {title}"))?;
            lines.iter().try_for_each(|line| terminal::print(format_args!("   {}", visible(line))))?;
        }
    }
    Ok(stage)
}

/// Tools may run as a user who cannot reach this binary where it is, or may not run it, so they get a copy.
fn install_order_tool(dir: &Path) -> Result<()> {
    let (program, database) = (dir.join("interlock"), dir.join("orders.db"));
    fs::copy(std::env::current_exe()?, &program).map_err(|cause| Error::file(&program, cause))?;
    fs::set_permissions(program, Permissions::from_mode(0o755))?;
    orders::create(&database).map_err(|cause| Error::file(&database, cause))?;
    Ok(fs::set_permissions(database, Permissions::from_mode(0o644))?)
}
