//! Between an HTTP request and the gRPC handlers.

use std::{str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequest, FromRequestParts as _, Path, Request},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use interlock_proto::{ActionRequest, session_id};
use interlock_runtime::{batch::offload, web};
use serde::{Serialize, de::DeserializeOwned};
use tonic::{Status, metadata::MetadataMap};

use crate::desk::{Desk, Reply};

pub type Answered = Result<Response, Refusal>;

pub struct Refusal(Status);

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        web::refusal(self.0).into_response()
    }
}

/// A request that the server has let in.
pub struct Asker {
    pub desk: Arc<Desk>,
    pub head: Parts,
    pub body: Bytes,
}

impl FromRequest<Arc<Desk>> for Asker {
    type Rejection = Refusal;

    async fn from_request(request: Request, desk: &Arc<Desk>) -> Result<Self, Refusal> {
        let (head, body) = request.into_parts();
        // The server has read it, within the limit.
        let body = axum::body::to_bytes(body, usize::MAX).await.map_err(|cause| Status::internal(cause.to_string()))?;
        Ok(Self { desk: desk.clone(), head, body })
    }
}

impl Asker {
    /// The same caller's gRPC request.
    pub fn asks<T>(&self, message: T) -> tonic::Request<T> {
        let metadata = MetadataMap::from_headers(self.head.headers.clone());
        tonic::Request::from_parts(metadata, self.head.extensions.clone(), message)
    }

    pub fn header(&self, name: &str) -> Result<String, Status> {
        let value = self.head.headers.get(name).map_or(Ok(""), |value| value.to_str());
        value.map(String::from).map_err(|_| Status::invalid_argument(format!("{name}: expected ASCII")))
    }

    /// The session that the header or the body's field names. Empty if neither does.
    pub fn session(&self, field: Option<String>) -> Result<String, Status> {
        let (field, mut headers) = (field.unwrap_or_default(), self.head.headers.get_all("interlock-session").iter());
        let Some(header) = headers.next() else { return Ok(field) };
        let named = header.to_str().ok().and_then(|text| session_id(text).ok()?).filter(|_| headers.next().is_none());
        let named = named.ok_or_else(|| Status::invalid_argument("Interlock-Session: expected one session's UUID"))?;
        match session_id(&field)?.is_none_or(|field| field == named) {
            true => Ok(named.into()),
            false => Err(Status::invalid_argument("Interlock-Session and session differ; send one")),
        }
    }

    pub async fn read<T: Send + 'static>(&self, parse: fn(&str) -> Result<T, String>) -> Result<T, Status> {
        let body = self.body.clone();
        let read = offload(body.len(), move || {
            parse(str::from_utf8(&body).map_err(|_| "it is not UTF-8")?.trim_start_matches('\u{feff}').trim())
        });
        read.await
            .map_err(|cause| Status::invalid_argument(format!("the body: {cause:.400}; this request ran nothing")))
    }

    pub async fn json<T: DeserializeOwned + Send + 'static>(&self) -> Result<T, Status> {
        self.read(|text| match text.starts_with('{') {
            true => serde_json::from_str(text).map_err(|cause| cause.to_string()),
            false => Err("expected a JSON object".into()),
        })
        .await
    }

    /// The action that the path names.
    pub async fn action(&mut self) -> Result<ActionRequest, Status> {
        let path = Path::from_request_parts(&mut self.head, &()).await;
        path.map(|Path(action)| ActionRequest { action })
            .map_err(|_| Status::invalid_argument("an action id is a UUID"))
    }

    /// The values of these parameters, empty where absent. Any other is refused.
    pub fn query<const N: usize>(&self, names: [&str; N]) -> Result<[String; N], Status> {
        let mut values = names.map(|_| String::new());
        for (name, value) in url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes()) {
            let slot = names.iter().zip(&mut values).find(|(known, slot)| **known == name && slot.is_empty());
            let expected = || Status::invalid_argument(format!("the query takes only {names:?}, each once"));
            *slot.ok_or_else(expected)?.1 = value.into();
        }
        Ok(values)
    }
}

pub fn number<T: FromStr + Default>(name: &str, text: &str) -> Result<T, Status> {
    let parsed = if text.is_empty() { Ok(T::default()) } else { text.parse() };
    parsed.map_err(|_| Status::invalid_argument(format!("{name}: expected a whole number")))
}

pub fn json(message: &impl Serialize) -> Answered {
    let text = serde_json::to_vec(message).map_err(|cause| Status::internal(cause.to_string()))?;
    Ok(web::json_response(text).into_response())
}

pub fn reply(reply: Reply<impl Serialize>) -> Answered {
    json(reply?.get_ref())
}
