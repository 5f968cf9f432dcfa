//! The routes that mirror `observer.proto`.

use std::time::Duration;

use axum::response::IntoResponse as _;
use interlock_core::{Status::Running, limits::HTTP_WAIT_MS};
use interlock_proto::{
    Action, HostCall, ListActionsRequest, ListToolsRequest, SubmitRequest, TextRequest, observer_server::Observer as _,
};
use interlock_runtime::{
    server::Hangup,
    web::{Standing, json_response},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout;
use tokio_stream::StreamExt as _;
use tonic::Status;

use super::asker::{Answered, Asker, json, number, reply};

/// `arguments` and `context` stay text, so that the intake alone reads them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: Option<String>,
    point: Option<String>,
    arguments: Option<Box<RawValue>>,
    goal: Option<String>,
    context: Option<Box<RawValue>>,
    confidence: Option<f64>,
    idempotency_key: Option<String>,
    authorization: Option<Box<RawValue>>,
    retry_key: Option<String>,
    runner: Option<String>,
    host: Option<HostCall>,
    session: Option<String>,
}

async fn call(asker: &Asker) -> Result<tonic::Request<SubmitRequest>, Status> {
    let ([], call) = (asker.query([])?, asker.json::<Call>().await?);
    let text = |raw: Option<Box<RawValue>>| raw.map(|raw| Box::<str>::from(raw).into_string()).unwrap_or_default();
    let idempotency_key = match (call.idempotency_key.unwrap_or_default(), asker.header("idempotency-key")?) {
        (key, header) if header.is_empty() || key == header => key,
        (key, header) if key.is_empty() => header,
        _ => return Err(Status::invalid_argument("Idempotency-Key and idempotency_key differ; send one")),
    };
    let tool = call.tool.or(call.point.as_ref().map(|_| String::new()));
    let tool = tool.ok_or_else(|| Status::invalid_argument("missing field `tool`"))?;
    Ok(asker.asks(SubmitRequest {
        tool,
        point: call.point.unwrap_or_default(),
        arguments: text(call.arguments),
        goal: call.goal.unwrap_or_default(),
        context: text(call.context),
        confidence: call.confidence,
        idempotency_key,
        authorization: text(call.authorization.filter(|raw| raw.get() != r#""""#)),
        retry_key: call.retry_key.unwrap_or_default(),
        runner: call.runner.unwrap_or_default(),
        host: call.host,
        session: asker.session(call.session)?,
    }))
}

pub async fn submit(asker: Asker) -> Answered {
    reply(asker.desk.submit(call(&asker).await?).await)
}

pub async fn check(asker: Asker) -> Answered {
    reply(asker.desk.check(call(&asker).await?).await)
}

pub async fn check_text(asker: Asker) -> Answered {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Text {
        at: String,
        text: String,
        context: Option<Box<RawValue>>,
        session: Option<String>,
    }
    let ([], Text { at, text, context, session }) = (asker.query([])?, asker.json().await?);
    let context = context.map(|raw| raw.get().into()).unwrap_or_default();
    reply(asker.desk.check_text(asker.asks(TextRequest { at, text, context, session: asker.session(session)? })).await)
}

pub async fn report(asker: Asker) -> Answered {
    reply(asker.desk.report(asker.asks(asker.json().await?)).await)
}

pub async fn tools(asker: Asker) -> Answered {
    let mut tools = Vec::new();
    for tool in asker.desk.list_tools(asker.asks(ListToolsRequest {})).await?.into_inner().tools {
        let schema: Value = serde_json::from_str(&tool.schema).map_err(|cause| Status::internal(cause.to_string()))?;
        tools.push(json!({ "name": tool.name, "description": tool.description, "schema": schema, "read_only": tool.read_only }));
    }
    json(&json!({ "tools": tools }))
}

pub async fn actions(asker: Asker) -> Answered {
    let [tool, status, size, page_token] = asker.query(["tool", "status", "page_size", "page_token"])?;
    let filter = ListActionsRequest { tool, status, page_size: number("page_size", &size)?, page_token };
    reply(asker.desk.list_actions(asker.asks(filter)).await)
}

pub async fn action(mut asker: Asker) -> Answered {
    let (action, [wait]) = (asker.action().await?, asker.query(["wait"])?);
    let patience = Duration::from_secs(number("wait", &wait)?).min(Duration::from_millis(HTTP_WAIT_MS));
    if !patience.is_zero() {
        let settled = async {
            let mut changes = asker.desk.watch_action(asker.asks(action.clone())).await?.into_inner();
            while changes.try_next().await?.is_some_and(|change| is_waiting(&change)) {}
            Ok::<_, Status>(())
        };
        tokio::select! {
            settled = timeout(patience, settled) => settled.unwrap_or(Ok(()))?,
            lapsed = Standing::of(&asker.asks(()))?.lapse() => return Err(lapsed.into()),
            gone = Hangup::of(&asker.asks(()))?.wait() => return Err(gone.into()),
        }
    }
    reply(asker.desk.get_action(asker.asks(action)).await)
}

/// Without a receipt, `unknown` says only that a daemon went away.
fn is_waiting(Action { answer, .. }: &Action) -> bool {
    answer.as_ref().is_none_or(|answer| match answer.status.parse() {
        Ok(interlock_core::Status::Pending) => !answer.approved,
        status => status.is_ok_and(|status| status == Running) || answer.is_provisional(),
    })
}

pub async fn proceed(mut asker: Asker) -> Answered {
    let action = asker.action().await?;
    reply(asker.desk.proceed(asker.asks(action)).await)
}

pub async fn receipt(mut asker: Asker) -> Answered {
    let action = asker.action().await?;
    Ok(json_response(asker.desk.get_receipt(asker.asks(action)).await?.into_inner().json).into_response())
}
