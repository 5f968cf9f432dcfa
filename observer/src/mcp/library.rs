//! Resources, prompts and completions. Each request is a governed call at one server.

use std::time::Duration;

use futures_util::future::{join_all, try_join};
use interlock_core::{Name, catalogue::Offer, json};
use interlock_proto::SubmitRequest;
use serde_json::json;

use super::{
    Client,
    fault::Fault,
    message::{Members, Message, member, members, object, raw},
    results,
};

/// A method that lists, and the member of its result that holds the list.
type Listing = (&'static str, &'static str);
pub const RESOURCES: Listing = ("resources/list", "resources");
pub const TEMPLATES: Listing = ("resources/templates/list", "resourceTemplates");
pub const PROMPTS: Listing = ("prompts/list", "prompts");

/// A server, and the catalogue's name for one of its methods.
struct Source {
    server: Name,
    tool: Name,
}

impl Client {
    pub(super) async fn list(&self, listing: Listing) -> Result<Members, Fault> {
        let entries = self.gather(listing).await?.into_iter().map(|(server, mut entry)| {
            if let Some(name) = member::<String>(&entry, "name").filter(|_| listing == PROMPTS && self.server.is_none())
            {
                entry.insert("name".into(), raw(&format!("{server}__{name}")));
            }
            entry
        });
        Ok([(listing.1.into(), raw(&entries.collect::<Vec<_>>()))].into())
    }

    /// Reads a resource, gets a prompt or completes an argument of either.
    pub(super) async fn fetch(&self, Message { method, params, raw_params, .. }: &Message) -> Result<Members, Fault> {
        let read = |text: Option<_>| text.map(object::<Members>).transpose().map_err(Fault::params);
        let mut arguments = read(raw_params.as_deref())?.unwrap_or_default();
        arguments.remove("_meta");
        let mut reference = read(params.reference.as_deref().filter(|_| method == "completion/complete"))?;
        let subject = reference.as_mut().unwrap_or(&mut arguments);
        let is_prompt = method == "prompts/get" || member::<String>(subject, "type").as_deref() == Some("ref/prompt");
        let key = if is_prompt { "name" } else { "uri" };
        let name: String = member(subject, key).ok_or_else(|| Fault::params(format_args!("`{key}` is missing")))?;

        let mut sources = self.sources(self.desk.journal.control.now().catalogue().tools.iter(), method);
        if self.server.is_none() && is_prompt {
            let own = |source: &Source| name.strip_prefix(&*source.server)?.strip_prefix("__");
            sources.retain(|source| own(source).is_some());
            subject.extend(sources.first().and_then(own).map(|own| (key.into(), raw(&own))));
        } else if self.server.is_none() && self.has_several_libraries() {
            let owners = self.owners(&name).await?;
            sources.retain(|source| owners.contains(&source.server));
        }
        arguments.extend(reference.map(|reference| ("ref".into(), raw(&reference))));
        let source = match &sources[..] {
            [source] => source,
            [] if method == "completion/complete" => return Ok(members(&json!({"completion": {"values": []}}))),
            [] => return Err(Fault::params(format_args!("no server offers `{name:.200}`"))),
            _ => return Err(Fault::params(format_args!("several servers offer `{name:.200}`; connect to just one"))),
        };
        let request = SubmitRequest { arguments: json(&arguments), ..source.request() };
        results::of_method(&self.govern(request, self.patience).await?)
    }

    /// Every server's entries. One that fails does not hide the others', and no list waits for approval.
    async fn gather(&self, (method, key): Listing) -> Result<Vec<(Name, Members)>, Fault> {
        let offers = self.desk.offers(&self.agent).await?;
        let sources = self.sources(offers.iter().map(|(name, offer)| (name, offer)), method);
        let lists = join_all(sources.iter().map(async |source| {
            let result = results::of_method(&self.govern(source.request(), Duration::ZERO).await?)?;
            let entries: Vec<Members> = member(&result, key).unwrap_or_default();
            Ok(entries.into_iter().map(|entry| (source.server.clone(), entry)).collect::<Vec<_>>())
        }));
        let (lists, faults): (Vec<_>, Vec<_>) = lists.await.into_iter().partition(Result::is_ok);
        match faults.into_iter().next() {
            Some(fault) if lists.is_empty() => fault,
            _ => Ok(lists.into_iter().flatten().flatten().collect()),
        }
    }

    /// The servers that list the URI, or else those whose template shares the longest start with it. No other server
    /// learns of the URI.
    async fn owners(&self, uri: &str) -> Result<Vec<Name>, Fault> {
        let gather = async |listing| match self.gather(listing).await {
            Err(Fault::Gate(status)) => Err(status),
            entries => Ok(entries.unwrap_or_default()),
        };
        let (resources, templates) = try_join(gather(RESOURCES), gather(TEMPLATES)).await?;
        let fit = |entry: &Members| match member::<String>(entry, "uriTemplate") {
            Some(template) => template.split('{').next().filter(|start| uri.starts_with(start)).map(str::len),
            None => (member::<String>(entry, "uri")? == uri).then_some(usize::MAX),
        };
        let fits = resources.into_iter().chain(templates).filter_map(|(server, entry)| Some((fit(&entry)?, server)));
        let fits: Vec<_> = fits.collect();
        let best = fits.iter().map(|(fit, _)| *fit).max();
        Ok(fits.into_iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, server)| server).collect())
    }

    fn has_several_libraries(&self) -> bool {
        self.sources(self.desk.journal.control.now().catalogue().tools.iter(), "resources/read").len() > 1
    }

    fn sources<'o>(&self, offers: impl Iterator<Item = (&'o Name, &'o Offer)>, method: &str) -> Vec<Source> {
        let seen = offers.filter(|(_, offer)| self.sees(offer, method));
        seen.filter_map(|(tool, offer)| Some(Source { server: offer.mcp.as_ref()?.server.clone(), tool: tool.clone() }))
            .collect()
    }
}

impl Source {
    fn request(&self) -> SubmitRequest {
        SubmitRequest { tool: self.tool.to_string(), ..SubmitRequest::default() }
    }
}
