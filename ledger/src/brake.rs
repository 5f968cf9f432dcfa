//! Takes a person's halt straight to the writer.

use interlock_core::{Rejection, record::Record, roster::Role};
use interlock_proto::{HaltReply, HaltRequest, ResumeReply, ResumeRequest, brake_server::Brake};
use interlock_runtime::{brake, health::Health};
use tonic::{Request, Response, Status};

use crate::writer::Writer;

pub struct Service(pub Writer, pub Health);

#[tonic::async_trait]
impl Brake for Service {
    async fn halt(&self, request: Request<HaltRequest>) -> Result<Response<HaltReply>, Status> {
        let control = self.0.published.control().now();
        let halt = brake::receive(&request, &control)?;
        if !control.halts().is_recorded(&halt) {
            let failed =
                |_| Status::unavailable(self.1.fault().unwrap_or_else(|| "the Ledger could not record it".into()));
            match self.0.record(Record::Halt(halt)).await.map_err(failed)? {
                Ok(_) | Err(Rejection::Duplicate) => (),
                Err(rejection) => return Err(brake::refusal(rejection)),
            }
        }
        Ok(brake::held_by([Role::Ledger]))
    }

    async fn resume(&self, _: Request<ResumeRequest>) -> Result<Response<ResumeReply>, Status> {
        Err(brake::resumes_elsewhere())
    }
}
