//! The calls with which people erase.

use std::sync::Arc;

use interlock_core::{
    Rejection,
    erasure::{Erasure, Selection},
    limits::{ERASURES_SHOWN, PAGE_ACTIONS},
    record::Record,
};
use interlock_proto::{
    EraseRequest, ErasureList, ErasurePreview, ErasureState, ErasuresQuery, PreviewRequest, erasures_server::Erasures,
};
use interlock_runtime::{access::caller, health::Health};
use tonic::{Request, Response, Status};

use super::walk::{Found, Walk};
use crate::{
    reader::Pool,
    store::{Progress, Result, Store},
    trail::Viewer,
    writer::Writer,
};

const WHO_MAY: &str = "an erasure needs an admin's signature, and one who is limited to tenants must name one of them";

pub struct Service {
    pub writer: Writer,
    pub readers: Arc<Pool>,
    pub health: Health,
}

#[tonic::async_trait]
impl Erasures for Service {
    async fn preview(&self, request: Request<PreviewRequest>) -> Result<Response<ErasurePreview>, Status> {
        let (selects, from) = (parse::<Selection>(&request.get_ref().selects)?, request.get_ref().from);
        self.check_caller(&request, &selects)?;
        let preview = self.readers.read(move |store| {
            let end = store.size()?;
            let mut walk =
                Walk { store, selects: &selects, end, next: Some(from.min(end + selects.actions.len() as u64)) };
            let mut preview = ErasurePreview::default();
            for _ in 0..PAGE_ACTIONS {
                match walk.step()? {
                    Some(Found::Ended(..)) => preview.actions += 1,
                    Some(Found::Open(_)) => preview.skipped += 1,
                    None => (),
                }
            }
            Ok(ErasurePreview { next: walk.next, ..preview })
        });
        preview.await.map(Response::new)
    }

    async fn erase(&self, request: Request<EraseRequest>) -> Result<Response<ErasureState>, Status> {
        let erasure: Erasure = parse(&request.get_ref().erasure)?;
        self.check_caller(&request, &erasure.selects)?;
        if !erasure.is_signed() {
            return Err(refusal(Rejection::NotEntitled));
        }
        let failed =
            |_| Status::unavailable(self.health.fault().unwrap_or_else(|| "the Ledger could not record it".into()));
        let (index, _) = self.writer.record(Record::Erasure(erasure)).await.map_err(failed)?.map_err(refusal)?;
        let state = self.readers.read(move |store| states(store, Some(index))).await?.pop();
        Ok(Response::new(state.unwrap_or_default()))
    }

    async fn list_erasures(&self, request: Request<ErasuresQuery>) -> Result<Response<ErasureList>, Status> {
        Viewer::of(caller(&request)?, None, self.writer.published.control().now().roster())?;
        let only = request.get_ref().index;
        Ok(Response::new(ErasureList { erasures: self.readers.read(move |store| states(store, only)).await? }))
    }
}

impl Service {
    fn check_caller<T>(&self, request: &Request<T>, selects: &Selection) -> Result<(), Status> {
        selects.check().map_err(|rejection| Status::invalid_argument(rejection.to_string()))?;
        let control = self.writer.published.control().now();
        let may = caller(request)?.name().is_some_and(|name| selects.is_open_to(name, control.roster()));
        may.then_some(()).ok_or_else(|| refusal(Rejection::NotEntitled))
    }
}

fn states(store: &Store, only: Option<u64>) -> Result<Vec<ErasureState>> {
    let found = store.erasures(only.unwrap_or(u64::MAX), if only.is_some() { 1 } else { ERASURES_SHOWN })?;
    let state = |(index, Progress { erased, skipped, open, done, .. })| {
        let open = open.iter().map(ToString::to_string).collect();
        Ok(ErasureState { index, entry: store.line(index)?, erased, skipped, open, done })
    };
    found.into_iter().filter(|(index, _)| only.is_none_or(|only| only == *index)).map(state).collect()
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, Status> {
    serde_json::from_str(json).map_err(|cause| Status::invalid_argument(format!("this is not an erasure: {cause}")))
}

fn refusal(rejection: Rejection) -> Status {
    match rejection {
        Rejection::NotEntitled => Status::permission_denied(WHO_MAY),
        Rejection::Malformed(cause) => Status::failed_precondition(cause),
        other => Status::failed_precondition(other.to_string()),
    }
}
