//! What the Observer's HTTP door asks of a request before a route sees it, and how it words a refusal.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, HOST, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS},
};
use http_body_util::{BodyExt as _, Full};
use hyper::body::Incoming;
use interlock_certs::{Identity, Peer};
use interlock_core::{
    Digest,
    roster::{Roster, Token},
};
use serde_json::{Value, json};
use tonic::{Code, Status, body::Body, service::Routes};
use tower::Service as _;

use crate::quota::Metered;
pub use crate::revocation::Standing;

pub(crate) const NO_SUCH_TOKEN: &str = "the token is not in the roster; `interlock token create` makes one";

/// A token is taken out of the request here, so no handler can see or record it. Any other `Authorization` stays, for
/// the intake to refuse.
pub(crate) fn identify<B>(
    request: &mut Request<B>,
    certified: Option<&Arc<Peer>>,
    roster: &Roster,
) -> Result<Arc<Peer>, Status> {
    if is_from_another_origin(request) {
        return Err(Status::permission_denied("a web page may not call the gate"));
    }
    let offered = request.headers().get_all(AUTHORIZATION);
    let (token, is_alone) = (offered.iter().find_map(token_digest), offered.iter().nth(1).is_none());
    let digest = match (certified, token) {
        (Some(peer), None) => return Ok(peer.clone()),
        (None, Some(digest)) if is_alone => digest,
        (None, None) => {
            return Err(Status::unauthenticated("send a client certificate, or `Authorization: Bearer TOKEN`"));
        }
        _ => return Err(Status::unauthenticated("send one credential: a client certificate or a token")),
    };
    request.headers_mut().remove(AUTHORIZATION);
    let known = roster.tokens.get(&digest).and_then(|token| Some((token, roster.agents.get(&token.agent)?)));
    let (token, agent) = known.ok_or_else(|| Status::unauthenticated(NO_SUCH_TOKEN))?;
    let identity = Identity::Agent { tenant: agent.tenant.clone(), name: token.agent.clone() };
    Ok(Peer { identity, serial: String::new(), token: Some(digest), expires: token.expires }.into())
}

fn token_digest(header: &HeaderValue) -> Option<Digest> {
    let (scheme, token) = header.to_str().ok()?.split_once(' ')?;
    Token::digest(token.trim()).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
}

/// A browser may offer a client certificate for any page. It sends one of these headers, which no page can forge.
fn is_from_another_origin<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    let host = request.uri().authority().map(|host| host.as_str().as_bytes());
    let host = host.or(headers.get(HOST).map(HeaderValue::as_bytes));
    headers.get_all(ORIGIN).iter().any(|origin| host.is_none() || origin.as_bytes().strip_prefix(b"https://") != host)
        || headers.get_all("sec-fetch-site").iter().any(|site| site != "none" && site != "same-origin")
}

/// A route gets the whole body, within its limit, from a caller who was still let in when the last byte came.
pub(crate) async fn answer(
    mut routes: Routes,
    request: Request<Metered<Incoming>>,
    standing: Standing,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    let body = match body.collect().await.and_then(|body| standing.check().map(|()| body.to_bytes())) {
        Ok(body) => body,
        Err(status) => return refusal(status),
    };
    let Ok(response) = routes.call(Request::from_parts(head, Full::new(body))).await;
    response
}

pub fn json_response(json: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Body::new(Full::new(json.into())));
    let headers =
        [(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub fn refusal(status: Status) -> Response<Body> {
    let mut response = json_response(json!({ "error": error(&status) }).to_string());
    *response.status_mut() = spell(status.code()).0;
    if status.code() == Code::Unauthenticated {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

pub fn error(status: &Status) -> Value {
    json!({ "code": spell(status.code()).1, "message": status.message() })
}

fn spell(code: Code) -> (StatusCode, &'static str) {
    match code {
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "invalid_argument"),
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "unauthenticated"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "permission_denied"),
        Code::NotFound => (StatusCode::NOT_FOUND, "not_found"),
        Code::Unimplemented => (StatusCode::METHOD_NOT_ALLOWED, "unimplemented"),
        Code::FailedPrecondition => (StatusCode::CONFLICT, "failed_precondition"),
        Code::Aborted => (StatusCode::CONFLICT, "aborted"),
        Code::OutOfRange => (StatusCode::PAYLOAD_TOO_LARGE, "out_of_range"),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "resource_exhausted"),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
    }
}
