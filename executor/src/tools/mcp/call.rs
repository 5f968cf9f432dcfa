//! One governed request to a server, and what its answer means for the effect.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use humantime::format_duration;
use interlock_core::{Fate, Name, json};
use serde::Deserialize;
use serde_json::{Value, value::to_raw_value};
use tokio::time::timeout;

use super::{
    Link,
    entry::{CALL, Entry, METHODS},
    rpc::{Fault, Reply},
    session::Ask,
};
use crate::tools::{Bounds, Report};

#[derive(Debug)]
pub struct Call {
    pub(super) link: Arc<Link>,
    pub(super) name: Name,
    pub(super) entry: Arc<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marks {
    is_error: Option<bool>,
    result_type: Option<Value>,
}

impl Call {
    /// What the report has `said` is JSON.
    pub(in crate::tools) async fn run(&self, arguments: &[u8], bounds: Bounds<'_>) -> Report {
        let reply = timeout(bounds.timeout, self.ask(&String::from_utf8_lossy(arguments), bounds)).await;
        let limit = format_duration(bounds.timeout);
        let reply = reply.unwrap_or_else(|_| match bounds.started.load(Relaxed) {
            true => Err(Fault::Lost(format!("no answer within the time limit of {limit}"))),
            false => Err(Fault::Unsent(format!("it was not ready within the time limit of {limit}"))),
        });
        let said = |fate, text: String| Report { fate, note: String::new(), code: None, said: Some(text.into()) };
        let told = |fate, why: &str| Report::bare(fate, format!("server `{}`: {why}", self.entry.upstream.server));
        match reply {
            Ok(result) => match serde_json::from_str(result.get()) {
                Ok(Marks { result_type: Some(kind), .. }) if kind == "input_required" => {
                    told(Fate::Failed, "it asks for further input (`input_required`), which Interlock does not relay")
                }
                Ok(Marks { is_error, result_type }) if result_type.as_ref().is_none_or(|kind| kind == "complete") => {
                    said(
                        if is_error == Some(true) { Fate::Failed } else { Fate::Done },
                        Box::<str>::from(result).into(),
                    )
                }
                _ => told(Fate::Unknown, "its result does not say whether the call is complete"),
            },
            Err(Fault::Error(error)) => said(Fate::Failed, format!(r#"{{"error":{error}}}"#)),
            Err(Fault::Unsent(why)) => told(Fate::NotDone, &why),
            Err(Fault::Failed(why)) => told(Fate::Failed, &why),
            Err(fault) => told(Fate::Unknown, &fault.to_string()),
        }
    }

    async fn ask(&self, arguments: &str, bounds: Bounds<'_>) -> Reply {
        let unsent = |why: &str| Fault::Unsent(why.into());
        let ready = self.link.ready().await;
        let (session, listing) = ready.ok_or_else(|| unsent("it is down; `interlock servers` says why"))?;
        // The catalogue can lag behind the server.
        if listing.entries.get(&self.name).is_none_or(|listed| listed.digest != self.entry.digest) {
            return Err(unsent("it no longer lists the tool as it was pinned; `interlock servers` shows the change"));
        }
        let (method, mirrors) = (self.entry.upstream.method.as_str(), &self.entry.mirrors);
        let ask = Ask { method, params: arguments, mirrors, bounds: Some(bounds) };
        if method == CALL {
            let params = &format!(r#"{{"name":{},"arguments":{arguments}}}"#, json(&self.entry.key()));
            return session.request(Ask { params, ..ask }).await;
        }
        let Some(items) = METHODS.iter().find(|known| known.name == method).and_then(|known| known.items) else {
            return session.request(ask).await;
        };
        let (mut page, all) = session.pages(ask, items, bounds.max_output).await?;
        let unwritable = |error: serde_json::Error| Fault::Failed(error.to_string());
        page.insert(items.into(), to_raw_value(&all).map_err(unwritable)?);
        to_raw_value(&page).map_err(unwritable)
    }
}
