//! Tells people how the MCP servers stand, and puts admins' acceptances on record. The Executor can sign none.

use std::sync::Arc;

use interlock_core::{Rejection, pin::Acceptance, record::Record};
use interlock_proto::{AcceptReply, AcceptRequest, ListServersRequest, ServerList, servers_server::Servers};
use interlock_runtime::journal::AppendError;
use tonic::{Request, Response, Status};

use crate::service::Desk;

pub struct Service(pub Arc<Desk>);

#[tonic::async_trait]
impl Servers for Service {
    async fn list_servers(&self, _: Request<ListServersRequest>) -> Result<Response<ServerList>, Status> {
        let servers = self.0.toolboxes.borrow().first().map(|toolbox| toolbox.server_states()).unwrap_or_default();
        Ok(Response::new(ServerList { servers }))
    }

    async fn accept(&self, request: Request<AcceptRequest>) -> Result<Response<AcceptReply>, Status> {
        let acceptance: Acceptance = serde_json::from_str(&request.get_ref().acceptance)
            .map_err(|cause| Status::invalid_argument(format!("acceptance: {cause}")))?;
        let journal = &self.0.journal;
        journal.append(&Record::Acceptance(acceptance.clone()), Vec::new()).await.map_err(|error| match error {
            AppendError::Rejected(Rejection::NotEntitled) => {
                Status::permission_denied("an acceptance needs the signature of an admin")
            }
            AppendError::Rejected(why) => {
                Status::failed_precondition(format!("the acceptance does not count ({why}); look at the tools again"))
            }
            AppendError::Link(cause) => {
                Status::unavailable(format!("{cause}; `interlock servers` shows whether the tools are still held"))
            }
        })?;
        let tools = || acceptance.tools.keys();
        journal.control.until(|control| tools().all(|tool| control.catalogue().tools.contains_key(tool))).await;
        Ok(Response::new(AcceptReply {}))
    }
}
