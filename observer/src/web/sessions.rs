//! The routes that mirror `sessions.proto`. The server lets in only those whom it would let call the same method.

use interlock_proto::sessions_server::Sessions as _;

use super::asker::{Answered, Asker, reply};
use crate::sessions::Service;

pub async fn open(asker: Asker) -> Answered {
    reply(Service(asker.desk.clone()).open(asker.asks(asker.json().await?)).await)
}

pub async fn set_goal(asker: Asker) -> Answered {
    reply(Service(asker.desk.clone()).set_goal(asker.asks(asker.json().await?)).await)
}

pub async fn close(asker: Asker) -> Answered {
    reply(Service(asker.desk.clone()).close(asker.asks(asker.json().await?)).await)
}

pub async fn hand_off(asker: Asker) -> Answered {
    reply(Service(asker.desk.clone()).hand_off(asker.asks(asker.json().await?)).await)
}

pub async fn reset(asker: Asker) -> Answered {
    reply(Service(asker.desk.clone()).reset(asker.asks(asker.json().await?)).await)
}

pub async fn get(asker: Asker) -> Answered {
    reply(Service(asker.desk.clone()).get(asker.asks(asker.json().await?)).await)
}
