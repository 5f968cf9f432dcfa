//! The tools that a client sees, and their names.

use interlock_core::{
    Name,
    catalogue::{Catalogue, Offer},
};
use interlock_proto::SubmitRequest;
use serde_json::{Value, json};
use tonic::Status;

use super::{
    Client,
    fault::Fault,
    message::{Members, Params, raw},
    results,
};

const CALL: &str = "tools/call";

impl Client {
    pub(super) async fn list_tools(&self) -> Result<Members, Fault> {
        let tools = self.tools().await?;
        let control = self.desk.journal.control.now();
        if let Some(server) = self.server.as_deref().filter(|server| !control.catalogue().servers.contains_key(*server))
        {
            let why = format_args!("tools.yaml has no server named `{server:.100}`");
            return Err(Fault::params(why));
        }
        Ok([("tools".into(), raw(&tools))].into())
    }

    /// The entries of `tools/list`: what the agent could be allowed.
    pub(super) async fn tools(&self) -> Result<Vec<Value>, Status> {
        let offers = self.desk.offers(&self.agent).await?;
        let seen = offers.iter().filter(|(_, offer)| self.sees(offer, CALL));
        Ok(seen.map(|(name, offer)| entry(self.shown(name, offer), offer)).collect())
    }

    /// A tool that is hidden from the agent is judged like any other, so that the refusal names its rule.
    pub(super) async fn call_tool(&self, params: &Params) -> Result<Members, Fault> {
        let name = params.name.as_deref().ok_or_else(|| Fault::params("name the tool in `name`"))?;
        let control = self.desk.journal.control.now();
        let Some((tool, offer)) = self.find_tool(control.catalogue(), name) else {
            let why = format!(
                "Unknown tool: `{name:.100}`. One that is new or has changed is held until an admin accepts it"
            );
            self.desk.refuse(&self.agent, why.clone()).await?;
            return Err(Fault::params(why));
        };
        let request = SubmitRequest {
            tool: tool.to_string(),
            arguments: params.arguments.as_ref().map(|arguments| arguments.get().into()).unwrap_or_default(),
            idempotency_key: params.meta.idempotency_key.clone().unwrap_or_default(),
            retry_key: self.retry_key.clone().unwrap_or_default(),
            ..SubmitRequest::default()
        };
        let answer = self.govern(request, self.patience).await?;
        match offer.mcp {
            Some(_) => results::of_server_tool(&answer),
            None => Ok(results::of_own_tool(&answer)),
        }
    }

    pub(super) fn find_tool<'c>(&self, catalogue: &'c Catalogue, name: &str) -> Option<(&'c Name, &'c Offer)> {
        let is_it = |(tool, offer): &(&Name, &Offer)| self.sees(offer, CALL) && self.shown(tool, offer) == name;
        catalogue.tools.get_key_value(name).filter(is_it).or_else(|| catalogue.tools.iter().find(is_it))
    }

    fn shown<'o>(&self, name: &'o Name, offer: &'o Offer) -> &'o str {
        let own = || listed(offer)?.get("name")?.as_str();
        self.server.as_ref().and_then(|_| own()).unwrap_or(name)
    }
}

pub fn listed(offer: &Offer) -> Option<&Value> {
    offer.mcp.as_ref()?.listed.as_ref()
}

fn entry(name: &str, offer: &Offer) -> Value {
    let mut entry = listed(offer).and_then(Value::as_object).cloned().unwrap_or_else(|| {
        // MCP demands the type, which the gate takes for granted.
        let mut schema = offer.schema.as_object().cloned().unwrap_or_default();
        schema.insert("type".into(), "object".into());
        let fields = [
            ("description", offer.description.clone().into()),
            ("inputSchema", schema.into()),
            ("annotations", json!({"readOnlyHint": offer.read_only})),
        ];
        fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
    });
    entry.insert("name".into(), name.into());
    entry.into()
}
