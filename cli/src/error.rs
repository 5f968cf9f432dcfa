//! How a command ends.

use std::{io, path::Path};

use interlock_core::{
    Name, Status, Verdict, audit::AuditError, checkpoint::CheckpointError, receipt::ReceiptError, roster::Role,
};
use serde_json::json;

use crate::terminal;

pub const EXIT_CODES: &str = "Exit codes: 0 done or allowed, 1 error or failed verification, 2 usage, 3 refused, \
                              4 waiting for a person, 5 outcome unknown, 6 the tool failed.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    Refused = 3,
    Waiting = 4,
    Unknown = 5,
    ToolFailed = 6,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("nothing was signed")]
    Declined,
    #[error("{0}")]
    Usage(String),
    #[error("this deployment has no identity named `{0}`")]
    NoIdentity(Name),
    #[error("{0}")]
    Secret(String),
    #[error("{}", .0.message())]
    Rpc(Box<tonic::Status>),
    #[error("{0}. The call may or may not have run; `interlock ledger tail` shows which")]
    CallLost(String),
    #[error("{} sent an answer that this version cannot read", .0.title())]
    Unreadable(Role),
    #[error("{title} could not start: {cause}")]
    Start { title: &'static str, cause: String },
    #[error("cannot {step}: {cause}")]
    Confine { step: &'static str, cause: nix::Error },
    #[error("cannot read {what}: {cause}")]
    Json { what: &'static str, cause: interlock_core::canonical::JsonError },
    #[error("this is root's job on the system installation; use sudo, or name a directory of yours with --home")]
    NotRoot,
    #[error("there is no user `{0}`; install the Interlock package, or name a directory with --home")]
    NoUser(String),
    #[error("`systemctl {arguments}` failed: {cause}")]
    Systemctl { arguments: String, cause: String },
    #[error("{0}")]
    Amend(String),
    #[error("{0}")]
    Hook(String),
    #[error(
        "entry {index} cannot be replayed, so the ledger is damaged: {cause}; `interlock ledger verify` may say more"
    )]
    Replay { index: u64, cause: interlock_core::Rejection },
    #[error("interrupted")]
    Interrupted,
    #[error("the scene \"{scene}\" failed: {cause}")]
    Miss { scene: &'static str, cause: Box<Error> },
    #[error("expected {claim}, but saw {seen}")]
    Unexpected { claim: &'static str, seen: String },
    #[error("{0}")]
    Unverified(&'static str),
    #[error("the checkpoint carries no valid cosignature of the witness {0}")]
    NotCosigned(String),
    #[error(transparent)]
    Audit(#[from] AuditError),
    #[error(transparent)]
    Receipt(#[from] ReceiptError),
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    #[error(transparent)]
    Constitution(#[from] interlock_policy::LoadError),
    #[error("{0}")]
    Flaw(Box<interlock_policy::Flaw>),
    #[error(transparent)]
    Tools(#[from] interlock_executor::tools::LoadError),
    #[error(transparent)]
    Certificate(#[from] interlock_certs::Error),
    #[error(transparent)]
    Runtime(#[from] interlock_runtime::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Error {
    pub fn file(path: &Path, problem: impl ToString) -> Self {
        interlock_runtime::Error::file(path, problem).into()
    }

    /// Tells the user, on stderr, and a script too, on stdout.
    pub fn report(self, json: bool) -> Exit {
        let exit = match self {
            Self::Usage(_) => Exit::Usage,
            Self::CallLost(_) => Exit::Unknown,
            _ => Exit::Error,
        };
        if json {
            drop(terminal::print_json(&json!({ "error": self.to_string() })));
        }
        match self {
            Self::Constitution(error) => {
                // A wrapped line could split the file name from its line number.
                let handler = || miette::MietteHandlerOpts::new().wrap_lines(false).build();
                drop(miette::set_hook(Box::new(move |_| Box::new(handler()))));
                terminal::note(format_args!("{:?}", miette::Report::new(error)));
            }
            error => terminal::note(format_args!("error: {}", terminal::visible(&error.to_string()))),
        }
        exit
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        Self::Rpc(status.into())
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Done | Status::Granted => Self::Done,
            Status::NotDone => Self::Error,
            Status::Denied => Self::Refused,
            Status::Pending => Self::Waiting,
            Status::Unknown | Status::Running | Status::Spent => Self::Unknown,
            Status::Failed => Self::ToolFailed,
        }
    }
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            verdict if verdict.allows() => Self::Done,
            Verdict::StructuredReviewRequired => Self::Waiting,
            _ => Self::Refused,
        }
    }
}
