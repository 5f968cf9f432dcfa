//! JSON-RPC messages. A result stays the text that the server wrote.

use std::fmt;

use interlock_core::limits::{SERVER_ID_BYTES, SERVER_MESSAGE_BYTES};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::sync::watch;

pub type Reply = Result<Box<RawValue>, Fault>;

pub enum Fault {
    /// The server cannot have seen the request.
    Unsent(String),
    /// The server's JSON-RPC error.
    Error(Box<RawValue>),
    /// It answered, and not with a result.
    Failed(String),
    /// It may have acted.
    Lost(String),
    TooLong,
}

/// What a connection tells whoever keeps it.
pub type Pulse = watch::Sender<Beat>;

#[derive(Default)]
pub struct Beat {
    /// How often there was reason to list the tools again.
    pub doubts: u64,
    pub ended: Option<String>,
}

pub enum Heard {
    Reply(u64, Reply),
    /// A request of the server's, and our answer to it.
    Request(String),
    Nothing,
}

#[derive(Deserialize)]
struct Message {
    id: Option<Box<RawValue>>,
    method: Option<String>,
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

/// Whatever is not a message, such as a banner, is passed over.
pub fn hear(bytes: &[u8], pulse: &Pulse) -> Heard {
    let Some(Message { id, method, result, error }) = parse(bytes) else { return Heard::Nothing };
    match (id, method.as_deref()) {
        // Answers queue up for a server that does not read them.
        (Some(id), _) if id.get().len() > SERVER_ID_BYTES => Heard::Nothing,
        (Some(id), Some(method)) => {
            let refusal = r#""error":{"code":-32601,"message":"Interlock takes no requests from a server"}"#;
            let answer = if method == "ping" { r#""result":{}"# } else { refusal };
            Heard::Request(format!(r#"{{"jsonrpc":"2.0","id":{id},{answer}}}"#))
        }
        // Before the acknowledgement, a change would have gone untold.
        (None, Some("notifications/tools/list_changed" | "notifications/subscriptions/acknowledged")) => {
            doubt(pulse);
            Heard::Nothing
        }
        (id, _) => {
            let reply = match (result, error) {
                (Some(result), None) if result.get().starts_with('{') => Ok(result),
                (None, Some(error)) if error.get().starts_with('{') => Err(Fault::Error(error)),
                _ => Err(Fault::Lost("its answer is neither a result nor an error".into())),
            };
            id.and_then(|id| id.get().parse().ok()).map_or(Heard::Nothing, |id| Heard::Reply(id, reply))
        }
    }
}

pub fn doubt(pulse: &Pulse) {
    pulse.send_modify(|beat| beat.doubts += 1);
}

/// The id of a message of which only the two ends were kept. It stands before the result, or after it.
pub fn id_between(head: &[u8], tail: &[u8]) -> Option<u64> {
    let id = |parts: &[&[u8]]| parse(&parts.concat())?.id?.get().parse().ok();
    let before = memchr::memmem::find(head, b"\"result\"").and_then(|end| id(&[head.get(..end)?, b"\"\":0}"]));
    before.or_else(|| id(&[b"{", tail.get(memchr::memmem::rfind(tail, b"},")? + 2..)?]))
}

pub fn cancellation(id: u64) -> String {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}).to_string()
}

fn parse(bytes: &[u8]) -> Option<Message> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').trim();
    // serde would take an array for the fields in their order.
    text.starts_with('{').then(|| serde_json::from_str(text).ok()).flatten()
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsent(why) | Self::Failed(why) | Self::Lost(why) => f.write_str(why),
            Self::Error(error) => write!(f, "it answered with the error {error}"),
            Self::TooLong => write!(f, "its answer passed the limit of {SERVER_MESSAGE_BYTES} bytes"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Heard, Pulse, hear, id_between};

    #[test]
    fn request_with_a_long_id_gets_no_answer_to_queue() {
        let ping = |id: &str| hear(format!(r#"{{"id":"{id}","method":"ping"}}"#).as_bytes(), &Pulse::default());
        assert!(matches!(ping("a"), Heard::Request(answer) if answer.contains(r#""id":"a""#)));
        assert!(matches!(ping(&"a".repeat(2000)), Heard::Nothing));
    }

    #[test]
    fn id_of_an_overlong_message_is_found_at_either_end_and_never_inside() {
        assert_eq!(id_between(br#"{"jsonrpc":"2.0","id":7,"result":{"id":1,"#, br#"{},"id":2}}"#), Some(7));
        assert_eq!(id_between(br#"{"result":{"id":1,"#, b"x\"}]},\"jsonrpc\":\"2.0\",\"id\":7}\r\n"), Some(7));
        assert_eq!(id_between(br#"{"method":"a","params":{"id":1,"result""#, br#"{},"id":2}}"#), None);
    }
}
