//! Who may call what. Whatever the table does not list is refused.

use interlock_certs::{Identity, Peer};
use interlock_core::roster::{Role, Roster};
use tonic::{Request, Status};

/// The kind of party that a certificate names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Caller {
    Daemon(Role),
    Notifier,
    Agent,
    Host,
    Person,
}

use Caller::{Agent, Host, Notifier, Person};
const OBSERVER: Caller = Caller::Daemon(Role::Observer);
const GOVERNOR: Caller = Caller::Daemon(Role::Governor);
const EXECUTOR: Caller = Caller::Daemon(Role::Executor);

/// Stands for every route of the HTTP door but those of sessions.
const WEB: &str = "/web";

/// The row of the table that holds for a path of the HTTP door.
pub(crate) fn web_method(path: &str) -> &'static str {
    match path {
        "/v1/sessions/open" => "/interlock.v1.Sessions/Open",
        "/v1/sessions/goal" => "/interlock.v1.Sessions/SetGoal",
        "/v1/sessions/close" => "/interlock.v1.Sessions/Close",
        "/v1/sessions/handoff" => "/interlock.v1.Sessions/HandOff",
        "/v1/sessions/reset" => "/interlock.v1.Sessions/Reset",
        "/v1/sessions/get" => "/interlock.v1.Sessions/Get",
        _ => WEB,
    }
}

/// The one method on which an agent sends many messages.
pub(crate) const STREAM: &str = "/interlock.v1.ObserverStream/Submit";

fn callers(method: &str) -> &'static [Caller] {
    match method {
        "/interlock.v1.Observer/Submit"
        | STREAM
        | "/interlock.v1.Observer/Proceed"
        | "/interlock.v1.Observer/Check"
        | "/interlock.v1.Observer/ListTools"
        | "/interlock.v1.Observer/CheckText"
        | "/interlock.v1.Observer/Report"
        | "/interlock.v1.Observer/GetAction"
        | "/interlock.v1.Observer/WatchAction"
        | "/interlock.v1.Observer/ListActions"
        | "/interlock.v1.Observer/GetReceipt" => &[Agent],

        "/interlock.v1.Sessions/Open" | "/interlock.v1.Sessions/SetGoal" | "/interlock.v1.Sessions/Reset" => &[Host],
        "/interlock.v1.Sessions/Close" | "/interlock.v1.Sessions/Get" => &[Agent, Host],
        "/interlock.v1.Sessions/HandOff" => &[Agent],
        "/interlock.v1.Ledger/GetSession" => &[OBSERVER, Person],
        "/interlock.v1.Ledger/Recall" => &[GOVERNOR],
        "/interlock.v1.Mcp/Exchange" => &[Agent],

        "/interlock.v1.Governor/Decide" | "/interlock.v1.Governor/Check" => &[OBSERVER],
        "/interlock.v1.Governor/CheckText" => &[OBSERVER],
        "/interlock.v1.Governor/ListProspects" => &[OBSERVER],

        "/interlock.v1.Amendments/Propose" | "/interlock.v1.Amendments/Sign" | "/interlock.v1.Amendments/List" => {
            &[Person]
        }

        "/interlock.v1.Approvals/ListRequests"
        | "/interlock.v1.Approvals/GetRequest"
        | "/interlock.v1.Approvals/Vote" => &[Agent, Person],

        "/interlock.v1.Resolutions/ListUnknown" | "/interlock.v1.Resolutions/Resolve" => &[Person],
        "/interlock.v1.Ledger/ListUnknown" => &[GOVERNOR],
        "/interlock.v1.Ledger/ListOpenClaims" | "/interlock.v1.Ledger/GetOpenClaim" => &[EXECUTOR],

        "/interlock.v1.Executor/Execute" => &[GOVERNOR],
        "/interlock.v1.Servers/ListServers" | "/interlock.v1.Servers/Accept" => &[Person],

        "/interlock.v1.Ledger/Append" => &[OBSERVER, GOVERNOR, EXECUTOR],
        "/interlock.v1.Ledger/FollowControl" => &[OBSERVER, GOVERNOR, EXECUTOR, Notifier, Person],
        "/interlock.v1.Ledger/GetAction"
        | "/interlock.v1.Ledger/WatchAction"
        | "/interlock.v1.Ledger/ListActions"
        | "/interlock.v1.Ledger/GetReceipt" => &[OBSERVER, Person],
        "/interlock.v1.Ledger/ListDecidedCalls" => &[Person],
        "/interlock.v1.Ledger/Backup" => &[Person],
        "/interlock.v1.Ledger/Export" => &[Person],
        "/interlock.v1.Ledger/ListGrounds" | "/interlock.v1.Ledger/Search" => &[Person],
        "/interlock.v1.Ledger/ListAccounts" => &[Person],
        "/interlock.v1.Ledger/CheckCharges" => &[GOVERNOR],
        "/interlock.v1.Ledger/GetWitnesses" => &[Person],
        "/interlock.v1.Ledger/Prove" => &[GOVERNOR, EXECUTOR],
        "/interlock.v1.Ledger/Reopen" | "/interlock.v1.Ledger/FindSpent" => &[OBSERVER],
        "/interlock.v1.Ledger/ListRequests" | "/interlock.v1.Ledger/GetRequest" => &[GOVERNOR],
        "/interlock.v1.Ledger/Tail" | "/interlock.v1.Ledger/GetCheckpoint" => &[Notifier, Person],

        "/interlock.v1.Erasures/Preview" | "/interlock.v1.Erasures/Erase" | "/interlock.v1.Erasures/ListErasures" => {
            &[Person]
        }

        "/interlock.v1.Brake/Halt" => &[GOVERNOR, EXECUTOR, Person],
        "/interlock.v1.Brake/Resume" => &[Person],

        "/interlock.v1.Daemon/Status" => &[OBSERVER, Person],

        "/grpc.health.v1.Health/Check"
        | "/grpc.health.v1.Health/Watch"
        | "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
        | "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo" => &[Agent, Host, Person],

        WEB => &[Agent],

        _ => &[],
    }
}

/// Lets a request through only if the table lists its caller's kind and the roster still knows the caller.
pub(crate) fn check(peer: &Peer, method: &str, roster: &Roster) -> Result<(), Status> {
    let (caller, enrolled) = match &peer.identity {
        Identity::Daemon(role) => (Caller::Daemon(*role), true),
        Identity::Notifier => (Notifier, true),
        Identity::Agent { tenant, name } => (Agent, roster.agent(tenant, name).is_some()),
        Identity::Host(name) => (Host, roster.hosts.contains(name)),
        Identity::Person(name) => (Person, roster.people.contains_key(name)),
    };
    let is_held = |digest| roster.tokens.get(&digest).is_some_and(|token| Some(&token.agent) == peer.identity.name());
    if !peer.token.is_none_or(is_held) {
        return Err(Status::unauthenticated(crate::web::NO_SUCH_TOKEN));
    }
    let refusal = if !callers(method).contains(&caller) {
        "may not call this method"
    } else if !enrolled {
        "is not in the roster"
    } else if peer.token.is_none() && roster.revoked.contains(&peer.serial) {
        "has a revoked certificate"
    } else {
        return Ok(());
    };
    Err(Status::permission_denied(format!("{} {refusal}", peer.identity)))
}

/// Who sent a request that the server has let through.
pub fn caller<T>(request: &Request<T>) -> Result<&Identity, Status> {
    let peer = request.extensions().get::<std::sync::Arc<Peer>>();
    peer.map(|peer| &peer.identity).ok_or_else(|| Status::unauthenticated("no client certificate"))
}
