//! `interlock session`.

use std::time::Duration;

use interlock_core::{Name, json, roster::Role, session::SessionId};
use interlock_proto::{
    Handoff, OpenSession, ResetAgent, SessionGoal, SessionName, SessionView, ledger_client::LedgerClient,
    sessions_client::SessionsClient,
};
use interlock_runtime::{client, fresh};

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    init,
    terminal::{self, visible},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open a session with the user's goal, as a host, and print its id
    Open {
        /// The user's own words
        #[arg(long, value_name = "TEXT", default_value = "", allow_hyphen_values = true)]
        goal: String,
        /// Whose session it is
        #[arg(long, value_name = "NAME", default_value = init::AGENT)]
        agent: Name,
        /// How long it lasts after its latest goal
        #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = humantime::parse_duration)]
        lifetime: Duration,
    },
    /// Replace a session's goal, as its host
    Goal {
        /// The session's id
        session: SessionId,
        /// The user's own words
        #[arg(allow_hyphen_values = true)]
        goal: String,
    },
    /// End a session, as its host or as an agent that handed it on
    Close {
        /// The session's id
        session: SessionId,
    },
    /// Hand a session on with some of its tools, as its agent, and print the new session's id
    Handoff {
        /// The session's id
        session: SessionId,
        /// The agent that takes it
        #[arg(long, value_name = "NAME")]
        to: Name,
        /// All the tools that it may call there
        #[arg(long, value_name = "NAMES", value_delimiter = ',', required = true)]
        tools: Vec<Name>,
    },
    /// Say, as a host, that an agent's context is empty, so that it loses the labels that no open session gives it
    Reset {
        /// The agent
        #[arg(long, value_name = "NAME", default_value = init::AGENT)]
        agent: Name,
    },
    /// Show a session's state, goal, labels and chain
    Show {
        /// The session's id
        session: SessionId,
    },
}

pub async fn run(global: &Global, command: Command) -> Result<Exit> {
    let (home, identity) = (global.home(), global.identity.as_ref());
    let caller = match command {
        Command::Handoff { .. } => Caller::agent(&home, identity),
        Command::Show { .. } => Caller::person(&home, identity),
        _ => Caller::host(&home, identity),
    }?;
    let remote = caller.remote(Role::Observer);
    let mut sessions = client!(SessionsClient, remote.channel());
    let (changed, done) = match command {
        Command::Open { goal, agent, lifetime } => {
            let lifetime_ms = lifetime.as_millis().try_into().unwrap_or(u64::MAX);
            if lifetime_ms == 0 {
                return Err(Error::Usage("--lifetime: a session must last some time".into()));
            }
            (
                sessions
                    .open(OpenSession { agent: agent.to_string(), goal, lifetime_ms, session: String::new() })
                    .await,
                None,
            )
        }
        Command::Goal { session, goal } => {
            (sessions.set_goal(SessionGoal { session: session.into(), goal }).await, Some("The goal is replaced."))
        }
        Command::Close { session } => {
            (sessions.close(SessionName { session: session.into() }).await, Some("The session is closed."))
        }
        Command::Handoff { session, to, tools } => {
            let tools = tools.iter().map(Name::to_string).collect();
            (sessions.hand_off(Handoff { session: session.into(), agent: to.to_string(), tools }).await, None)
        }
        Command::Reset { agent } => (
            sessions.reset(ResetAgent { agent: agent.to_string() }).await,
            Some("The agent now has only the labels of its open sessions."),
        ),
        Command::Show { session } => return show(global, &caller, SessionName { session: session.into() }).await,
    };
    let changed = changed.map_err(|status| remote.explain(status))?.into_inner();
    match global.json {
        true => terminal::print_json(&changed),
        false => terminal::print(visible(done.unwrap_or(&changed.session))),
    }?;
    Ok(Exit::Done)
}

/// People ask the Ledger, and the session's own parties the Observer.
async fn show(global: &Global, caller: &Caller, name: SessionName) -> Result<Exit> {
    let remote = caller.remote(if caller.is_person() { Role::Ledger } else { Role::Observer });
    let view = match caller.is_person() {
        true => client!(LedgerClient, remote.channel()).get_session(name).await,
        false => client!(SessionsClient, remote.channel()).get(name).await,
    };
    let view = view.map_err(|status| remote.explain(status))?.into_inner();
    if global.json {
        terminal::print_json(&view)?;
        return Ok(Exit::Done);
    }
    let left = humantime::format_duration(Duration::from_secs(view.expires.saturating_sub(fresh::now()) / 1000));
    let own = [
        ("agent", format!("{}/{}", view.tenant, view.agent)),
        ("opened by", view.host.clone()),
        ("time left", if view.state == "open" { left.to_string() } else { String::new() }),
        ("tools", view.tools.join(", ")),
    ];
    terminal::print(visible(&format!("Session {} is {}.", view.session, view.state)))?;
    let mut rows = own.into_iter().chain(rows(&view)).filter(|(_, text)| !text.is_empty());
    rows.try_for_each(|(name, text)| terminal::print(format_args!("  {name:<12}{}", visible(&text))))?;
    Ok(Exit::Done)
}

/// What someone who judges one of its calls should know of a session. A row may be empty.
pub fn rows(view: &SessionView) -> [(&'static str, String); 4] {
    let mut read: Vec<_> = view.read.iter().rev().map(|reading| &*reading.tool).collect();
    read.dedup();
    [
        ("user's goal", if view.goal.is_empty() { String::new() } else { json(&view.goal) }),
        ("handed by", view.handed_by.join(", then ")),
        ("labels", view.labels.join(", ")),
        ("results of", read.join(", then ")),
    ]
}
