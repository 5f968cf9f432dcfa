//! Sends an HTTP request at most once, and says what the answer means for its effect.

use interlock_core::{Fate, limits::HTTP_REDIRECTS};
use interlock_runtime::outbound::causes;
use reqwest::{
    Client, Method, Request, Response, StatusCode,
    header::{CONTENT_TYPE, LOCATION},
};

use super::Report;

/// `status` becomes that of the last answer, if there is one.
pub async fn exchange(
    client: &Client,
    mut request: Request,
    max_output: usize,
    read_only: bool,
    status: &mut Option<StatusCode>,
) -> Report {
    for hop in 0..=HTTP_REDIRECTS {
        let again = request.try_clone();
        let mut report = match client.execute(request).await {
            Ok(response) => match again.and_then(|again| redirected(again, &response, read_only)) {
                Some(next) => {
                    request = next;
                    continue;
                }
                None => {
                    *status = Some(response.status());
                    answer(response, max_output).await
                }
            },
            Err(error) if error.is_connect() || error.is_builder() => {
                Report::bare(Fate::NotDone, format!("the request was not sent: {}", causes(error)))
            }
            Err(error) => Report::bare(Fate::Unknown, format!("the request got no answer: {}", causes(error))),
        };
        // What became of a later request says nothing about the first one's effect.
        report.code = report.code.filter(|_| hop == 0);
        if hop > 0 && report.fate != Fate::Done {
            report.fate = Fate::Unknown;
            report.note.insert_str(0, "after a redirect: ");
        }
        return report;
    }
    Report::bare(Fate::Unknown, format!("more than {HTTP_REDIRECTS} redirects"))
}

/// The request that follows a redirect, if it stays at the same origin and cannot repeat an effect.
fn redirected(mut request: Request, response: &Response, read_only: bool) -> Option<Request> {
    let target = request.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    if target.origin() != request.url().origin() {
        return None;
    }
    let fetch = matches!(*request.method(), Method::GET | Method::HEAD);
    match response.status().as_u16() {
        303 if !fetch => {
            *request.method_mut() = Method::GET;
            *request.body_mut() = None;
            request.headers_mut().remove(CONTENT_TYPE);
        }
        301 | 302 | 303 | 307 | 308 if read_only => {}
        _ => return None,
    }
    *request.url_mut() = target;
    Some(request)
}

pub fn fate_of(status: StatusCode) -> Fate {
    match status.as_u16() {
        200..300 => Fate::Done,
        // The provider may have acted and put its answer elsewhere, or a gateway lost sight of the request.
        300..400 | 502..=504 | 520..=530 => Fate::Unknown,
        _ => Fate::Failed,
    }
}

pub async fn answer(mut response: Response, max_output: usize) -> Report {
    let (status, fate) = (response.status(), fate_of(response.status()));
    let note = match response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
        Some(target) => format!("HTTP {status}: the redirect to {} was not followed", target.as_bytes().escape_ascii()),
        None if status.is_success() => String::new(),
        None => format!("HTTP {status}"),
    };
    let (code, mut body) = (Some(status.as_u16().into()), Vec::new());
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) if body.len() + chunk.len() > max_output => return Report { fate, note, code, said: None },
            Ok(Some(chunk)) => body.extend_from_slice(&chunk),
            Ok(None) => return Report { fate, note, code, said: Some(body) },
            Err(error) => {
                return Report::bare(Fate::Unknown, format!("the answer (HTTP {status}) broke off: {}", causes(error)));
            }
        }
    }
}
