//! The errors of JSON-RPC and MCP, and their statuses in HTTP.

use std::fmt::Display;

use http::StatusCode;
use interlock_core::json;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tonic::Status;

use super::message::{Message, members, object, raw};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
const NO_METHOD: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL: i64 = -32603;
const HEADER_MISMATCH: i64 = -32020;
const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;

pub enum Fault {
    /// A JSON-RPC error object, and the status under which HTTP carries it.
    Rpc(StatusCode, String),
    /// The gate is down or sheds load. Nothing ran.
    Gate(Status),
}

impl Fault {
    pub fn new(code: i64, message: impl Display, data: Option<Value>) -> Self {
        let mut error = members(&json!({"code": code, "message": message.to_string()}));
        error.extend(data.map(|data| ("data".into(), raw(&data))));
        Self::Rpc(StatusCode::OK, json(&error))
    }

    pub fn params(why: impl Display) -> Self {
        Self::new(INVALID_PARAMS, why, None)
    }

    pub fn request(status: StatusCode, why: impl Display) -> Self {
        Self::new(INVALID_REQUEST, why, None).under(status)
    }

    pub fn mismatch(header: &str) -> Self {
        Self::new(HEADER_MISMATCH, format_args!("the header {header} must say what the body says"), None).bad()
    }

    pub fn no_method(Message { method, .. }: &Message) -> Self {
        let why = format_args!("Interlock does not serve or pass on the method `{method:.100}`");
        Self::new(NO_METHOD, why, None).under(StatusCode::NOT_FOUND)
    }

    /// A server's own error, if it is one.
    pub fn upstream(error: &RawValue) -> Option<Self> {
        #[derive(Deserialize)]
        struct Error {
            code: i64,
        }
        let (Error { code }, fault) = (object(error).ok()?, Self::Rpc(StatusCode::OK, error.get().into()));
        Some(if code == MISSING_CAPABILITY { fault.bad() } else { fault })
    }

    pub fn bad(self) -> Self {
        self.under(StatusCode::BAD_REQUEST)
    }

    fn under(self, status: StatusCode) -> Self {
        match self {
            Self::Rpc(_, error) => Self::Rpc(status, error),
            gate => gate,
        }
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        Self::Gate(status)
    }
}
