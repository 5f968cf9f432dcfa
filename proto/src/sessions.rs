//! Sessions, between their messages and the core types.

use interlock_core::{Rejection, session::SessionId};
use tonic::Status;

use crate::SessionName;

impl SessionName {
    pub fn id(&self) -> Result<SessionId, Status> {
        session_id(&self.session)?.ok_or_else(|| Status::invalid_argument("session: name one"))
    }
}

/// Empty stands for none.
pub fn session_id(text: &str) -> Result<Option<SessionId>, Status> {
    let id = (!text.is_empty()).then(|| text.parse()).transpose();
    id.map_err(|_| Status::invalid_argument("session: expected the UUID that opening it returned"))
}

/// The error for a rejected change to a session.
pub fn session_status(rejection: &Rejection) -> Status {
    match rejection {
        Rejection::NoSession => Status::not_found(rejection.to_string()),
        Rejection::SessionExpired => Status::out_of_range(rejection.to_string()),
        Rejection::Duplicate => Status::already_exists("a session has had that id already"),
        Rejection::Malformed(cause) => Status::invalid_argument(cause),
        Rejection::UnknownAgent | Rejection::NotHandedOn => Status::invalid_argument(rejection.to_string()),
        _ => Status::failed_precondition(rejection.to_string()),
    }
}
