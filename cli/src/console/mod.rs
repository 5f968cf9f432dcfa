//! `interlock console`: pages on loopback for one person, who signs with their own key. No daemon gains authority.
//!
//! Pages are rendered here, and each change is a form that is posted. `guard` lets requests in, and `routes` answers them.

mod action;
mod activity;
mod arguments;
mod constitution;
mod frame;
mod guard;
mod inbox;
mod routes;
mod text;
mod trends;
mod trial;

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    net::Ipv4Addr,
    rc::Rc,
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use interlock_core::{
    Digest,
    control::Control,
    key::SigningKey,
    limits::{CONSOLE_WAIT_MS, HANDSHAKES, HTTP_HEAD_BYTES},
    roster::Duty,
};
use interlock_policy::Constitution;
use interlock_runtime::{
    Shutdown,
    lobby::{self, Lobby},
};
use serde_json::json;
use tokio::{
    task::{LocalSet, spawn_local},
    time::timeout,
};

use crate::{
    Global,
    amend::History,
    approvals::Inbox,
    caller::Caller,
    error::{Error, Exit, Result},
    ledger::Reader,
    signer, terminal,
};

/// How long a page waits for a daemon that it can do without.
const WAIT: Duration = Duration::from_millis(CONSOLE_WAIT_MS);

#[derive(clap::Args)]
pub struct Options {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

struct Console {
    caller: Caller,
    key: SigningKey,
    reader: Reader,
    inbox: Inbox,
    guard: guard::Guard,
    /// Verified here, from the ledger's origin.
    known: RefCell<Rc<(Control, History)>>,
    parsed: RefCell<Option<(Digest, Rc<Constitution>)>>,
    health: RefCell<frame::Health>,
    /// How many requests and unknown outcomes waited for the person when last seen.
    waiting: Cell<usize>,
    counts: RefCell<trends::Counts>,
    trial: RefCell<trial::Trial>,
    /// What came of the last form, for the page that follows it.
    notice: RefCell<Option<Result<String, String>>>,
}

pub async fn run(global: &Global, Options { port }: Options) -> Result<Exit> {
    let home = global.home();
    let caller = Caller::person(&home, global.identity.as_ref())?;
    if !caller.is_person() {
        return Err(Error::Usage(format!("the console is for people, and `{}` is not one", caller.name)));
    }
    let key = signer::key(&home, &caller)?;
    let shutdown = Shutdown::on_signal()?;
    tokio::select! {
        ended = serve(global, caller, key, port) => ended.map(|never| match never {}),
        () = shutdown.wait() => Ok(Exit::Done),
    }
}

/// Prints the link, and serves until it is dropped.
pub async fn serve(global: &Global, caller: Caller, key: SigningKey, port: u16) -> Result<Infallible> {
    // The key stays in memory, where the person's other programs must not read it.
    nix::sys::prctl::set_dumpable(false).map_err(std::io::Error::from)?;
    let listener = lobby::listen(&format!("{}:{port}", Ipv4Addr::LOCALHOST)).await?;
    let known = Rc::new(History::read(&caller, None).await?).into();
    let (reader, inbox, guard) = (Reader::new(&caller), Inbox::new(&caller), guard::Guard::new(listener.local_addr()?));
    let (parsed, health, waiting, counts, trial, notice) = Default::default();
    let console =
        Rc::new(Console { caller, key, reader, inbox, guard, known, parsed, health, waiting, counts, trial, notice });
    console.check_health().await;
    if global.json {
        terminal::print_json(&json!({ "link": console.guard.link() }))?;
    } else {
        terminal::note(format_args!(
            "The console signs as {}. This link opens it once; Ctrl-C ends it.",
            console.caller.name
        ));
        terminal::print(console.guard.link())?;
    }
    let serving = async {
        spawn_local(console.clone().watch_health());
        spawn_local(console.clone().count_decisions());
        let mut visitors = Lobby::new(HANDSHAKES);
        loop {
            let (socket, console) = (lobby::accept(&listener).await, console.clone());
            let service = service_fn(move |request| console.clone().respond(request));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).max_header_size(HTTP_HEAD_BYTES).keep_alive(false);
            spawn_local(visitors.hold(http.serve_connection(TokioIo::new(socket), service)));
        }
    };
    LocalSet::new().run_until(serving).await
}

impl Console {
    /// With the Ledger away it is the last that was known, so that the halt button is still there.
    async fn catch_up(&self) -> Rc<(Control, History)> {
        let known = self.known();
        if let Ok(Ok(newer)) = timeout(WAIT, known.1.clone().after(&self.caller, known.0.clone())).await
            && newer.0.position() > self.known().0.position()
        {
            self.known.replace(newer.into());
        }
        self.known()
    }

    fn known(&self) -> Rc<(Control, History)> {
        self.known.borrow().clone()
    }

    /// It only decides what is offered. The daemons decide what is allowed.
    fn is(&self, duties: &[Duty]) -> bool {
        duties.iter().any(|&duty| self.known().0.roster().person(&self.caller.name, duty).is_some())
    }
}
