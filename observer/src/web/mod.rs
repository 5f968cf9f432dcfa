//! The HTTP/JSON door. Each route turns its request into the gRPC message and calls the same handler.

pub mod asker;
mod messages;
mod routes;
mod sessions;
mod shapes;
mod tool_calls;

use std::sync::Arc;

use axum::{
    Router,
    routing::{MethodRouter, get, post},
};
use interlock_runtime::web::{json_response, refusal};
use tonic::Status;

use crate::desk::Desk;

const OPENAPI: &str = include_str!("../../../proto/openapi.json");

pub fn router(desk: Arc<Desk>) -> Router {
    let lost = "there is no such route; GET /v1/openapi.json lists them";
    (table().into_iter().fold(Router::new(), |router, (path, route)| router.route(path, route)))
        .method_not_allowed_fallback(async move || refusal(Status::unimplemented(lost)))
        .fallback(async move || refusal(Status::not_found(lost)))
        .with_state(desk)
}

fn table() -> Vec<(&'static str, MethodRouter<Arc<Desk>>)> {
    vec![
        ("/v1/calls", post(routes::submit)),
        ("/v1/tool-calls", post(tool_calls::submit)),
        ("/v1/check", post(routes::check)),
        ("/v1/reports", post(routes::report)),
        ("/v1/texts", post(routes::check_text)),
        ("/v1/tools", get(routes::tools)),
        ("/v1/actions", get(routes::actions)),
        ("/v1/actions/{action}", get(routes::action)),
        ("/v1/actions/{action}/proceed", post(routes::proceed)),
        ("/v1/actions/{action}/receipt", get(routes::receipt)),
        ("/v1/sessions/open", post(sessions::open)),
        ("/v1/sessions/goal", post(sessions::set_goal)),
        ("/v1/sessions/close", post(sessions::close)),
        ("/v1/sessions/handoff", post(sessions::hand_off)),
        ("/v1/sessions/reset", post(sessions::reset)),
        ("/v1/sessions/get", post(sessions::get)),
        ("/v1/openapi.json", get(async || json_response(OPENAPI))),
    ]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn openapi_lists_exactly_the_routes() {
        let document: serde_json::Value = serde_json::from_str(super::OPENAPI).unwrap();
        let listed: BTreeSet<_> =
            document.get("paths").unwrap().as_object().unwrap().keys().map(|path| &**path).collect();
        assert_eq!(listed, super::table().iter().map(|(path, _)| *path).collect());
    }
}
