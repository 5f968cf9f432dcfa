//! `POST /v1/tool-calls`: each call of a model's reply goes through the intake, in order.

use std::collections::BTreeSet;

use interlock_core::{
    Status::{Done, Granted},
    limits::OUTPUT_BYTES,
};
use interlock_proto::{Answer, SubmitRequest};
use interlock_runtime::{quota::shed, web};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tonic::Status;

use super::{
    asker::{Answered, Asker, json},
    messages::{Told, messages},
    shapes::{self, Call, Found},
};
use crate::mcp::message::Raw;

#[derive(Serialize)]
struct Results {
    ok: bool,
    calls: Vec<Value>,
    messages: Vec<Raw>,
    provider_ran: BTreeSet<String>,
}

/// The field `session` of a body that is an object.
fn named_session(text: &str) -> Result<Option<String>, String> {
    #[derive(Deserialize)]
    struct Body {
        session: Option<String>,
    }
    let body = text.starts_with('{').then(|| serde_json::from_str::<Body>(text)).transpose();
    Ok(body.map_err(|cause| format!("session: {cause}"))?.and_then(|body| body.session))
}

pub async fn submit(asker: Asker) -> Answered {
    let ([], Found { calls, provider_ran }) = (asker.query([])?, asker.read(shapes::find).await?);
    let control = asker.desk.journal.control.now();
    let offer = |call: &Call| control.catalogue().tools.get(&*call.request.tool);
    // A hook's call is the host's to run, unless the tool is the Executor's.
    let requests = calls.iter().map(|call| match offer(call) {
        Some(_) => SubmitRequest { runner: String::new(), host: None, ..call.request.clone() },
        None => call.request.clone(),
    });
    let answers = in_order(&asker, requests.collect()).await?;

    let is_servers = |call| offer(call).is_some_and(|offer| offer.mcp.is_some());
    let pairs = || calls.iter().zip(&answers);
    let told: Vec<_> = pairs().map(|(call, answer)| Told::new(call, answer, is_servers(call))).collect();
    let shown = pairs().map(|(Call { shape, id, request }, answer)| {
        let (answer, error) = (answer.as_ref().ok(), answer.as_ref().err().map(web::error));
        json!({ "id": id, "tool": request.tool, "shape": shape, "answer": answer, "error": error })
    });
    let has_passed = |answer: &Answer| matches!(answer.status.parse(), Ok(Done | Granted));
    let ok = answers.iter().all(|answer| answer.as_ref().is_ok_and(has_passed));
    json(&Results { ok, calls: shown.collect(), messages: messages(&told), provider_ran })
}

async fn in_order(asker: &Asker, requests: Vec<SubmitRequest>) -> Result<Vec<Result<Answer, Status>>, Status> {
    let (key, session) = (asker.header("idempotency-key")?, asker.session(asker.read(named_session).await?)?);
    let (mut taken, mut output_bytes) = (Vec::new(), 0);
    for (place, request) in requests.into_iter().enumerate() {
        let idempotency_key = match key.is_empty() || !request.idempotency_key.is_empty() {
            true => request.idempotency_key.clone(),
            false => format!("{key}/{place}"),
        };
        let request = asker.asks(SubmitRequest { idempotency_key, session: session.clone(), ..request });
        let mut visit = asker.desk.visit(&request)?;
        let answer = match visit.may_start() {
            Err(refusal) => Err(refusal),
            Ok(()) if output_bytes > OUTPUT_BYTES => {
                Err(shed("bytes", format_args!("the outputs of the earlier calls are past {OUTPUT_BYTES} bytes")))
            }
            Ok(()) => asker.desk.take(request, &mut visit).await,
        };
        output_bytes += answer.as_ref().map_or(0, |answer| answer.output.len());
        taken.push((visit, answer));
    }
    // No answer is delivered before the last, so a caller that hangs up is still owed the earlier ones.
    Ok(taken.into_iter().map(|(visit, answer)| answer.map(|answer| visit.answer(answer))).collect())
}
