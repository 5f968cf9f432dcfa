//! The gateway over gRPC, for `interlock mcp`.

use std::sync::Arc;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use interlock_proto::{McpMessage, McpRequest, mcp_server::Mcp};
use interlock_runtime::Stream;
use tonic::Request;

use super::{Client, Response, message::Message};
use crate::desk::{Desk, Reply};

pub struct Relayed(pub Arc<Desk>);

#[tonic::async_trait]
impl Mcp for Relayed {
    type ExchangeStream = Stream<McpMessage>;

    async fn exchange(&self, request: Request<McpRequest>) -> Reply<Self::ExchangeStream> {
        let (metadata, extensions, McpRequest { json, server, wait_seconds, retry_key, heard, session }) =
            request.into_parts();
        let asking = Request::from_parts(metadata, extensions, ());
        let client =
            Client::new(&self.0, asking, Some(server).filter(|server| !server.is_empty()), session, wait_seconds)?;
        let client = Client { retry_key: Some(retry_key), heard, ..client };
        let response = match json.is_empty() {
            true => client.announce(),
            false => match Message::read(json, None).await {
                Ok(message) => client.exchange(message).await?,
                Err(reply) => Response::Whole(reply),
            },
        };
        let messages = match response {
            Response::Nothing => stream::empty().boxed(),
            Response::Whole(reply) => stream::iter([Ok(reply.json)]).boxed(),
            Response::Stream(messages) => messages,
        };
        Ok(tonic::Response::new(messages.map_ok(|json| McpMessage { json }).boxed()))
    }
}
