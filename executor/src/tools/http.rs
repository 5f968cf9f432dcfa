//! `http` tools: one request, sent at most once.

use std::{collections::BTreeMap, error::Error};

use humantime::format_duration;
use interlock_core::{Fate, json};
use interlock_runtime::outbound::http_client;
use reqwest::{
    Client, Method, Request, StatusCode,
    header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderName, HeaderValue, TRANSFER_ENCODING},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_saphyr::Spanned;
use tokio::time::{Instant, timeout_at};
use url::{Url, form_urlencoded};

use super::{
    Bounds, Report,
    address::{Address, same_parameter},
    definition::{Flaw, Located},
    exchange::exchange,
    oauth::{self, OAuth, Tokens},
    template::{Refusal, Scope, Template, Values, as_text},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    method: Spanned<String>,
    url: Spanned<String>,
    #[serde(default)]
    headers: BTreeMap<String, Spanned<String>>,
    arguments: Option<Encoding>,
    oauth: Option<oauth::Written>,
}

#[derive(Debug, Serialize)]
pub struct Http {
    method: &'static str,
    address: Address,
    /// By lower-case name.
    headers: BTreeMap<String, Template>,
    encoding: Encoding,
    oauth: Option<OAuth>,
}

/// A client for each scheme, or why there is none: a machine with no CA store can still call plain HTTP.
#[derive(Debug)]
pub struct Clients {
    plain: Result<Client, String>,
    tls: Result<Client, String>,
    pub tokens: Tokens,
}

impl Http {
    pub fn new(written: Written, scope: &mut Scope) -> Result<Self, Flaw> {
        const METHODS: [&str; 7] = ["GET", "HEAD", "DELETE", "POST", "PUT", "PATCH", "OPTIONS"];
        let method = written.method.read(|text| {
            let known = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(text));
            known.ok_or_else(|| format!("`method` must be one of {}", METHODS.join(", ")))
        })?;
        let address = written.url.read(|text| Address::parse(text, scope))?;
        let mut headers = BTreeMap::new();
        for (name, value) in written.headers {
            let template = value.read(|text| header(&name, text, scope))?;
            if written.oauth.is_some() && AUTHORIZATION == name.as_str() {
                return Err(value.flaw(format!("`oauth` sets the header `{name}`")));
            }
            if headers.insert(name.to_ascii_lowercase(), template).is_some() {
                return Err(value.flaw(format!("header `{name}` is given twice")));
            }
        }
        let usual = if matches!(method, "GET" | "HEAD" | "DELETE") { Encoding::Query } else { Encoding::Json };
        let oauth = written.oauth.map(|oauth| OAuth::new(oauth, scope)).transpose()?;
        Ok(Self { method, address, headers, encoding: written.arguments.unwrap_or(usual), oauth })
    }

    /// Those of the URL's path and query, and of the headers.
    pub fn templates(&self) -> Vec<&Template> {
        self.address.templates().into_iter().chain(self.headers.values()).collect()
    }

    /// What tells one operation of a service from another.
    pub fn target(&self) -> String {
        json(&(self.method, &self.address))
    }

    pub async fn run(
        &self,
        clients: &Clients,
        values: &Values<'_>,
        bounds: Bounds<'_>,
        read_only: bool,
    ) -> Result<Report, Refusal> {
        let url = self.address.fill(values)?;
        let client = clients.for_url(&url)?;
        let mut request = self.request(client, url, values)?;
        let (deadline, limit) = (Instant::now() + bounds.timeout, format_duration(bounds.timeout));
        let mut bearer = None;
        if let Some(oauth) = &self.oauth {
            let late =
                |_| Refusal(format!("the request was not sent: no OAuth token within the time limit of {limit}"));
            let token = timeout_at(deadline, oauth.token(clients, values)).await.map_err(late)??;
            let mut value = HeaderValue::try_from(format!("Bearer {}", **token)).map_err(unsendable)?;
            value.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, value);
            bearer = Some((oauth, token));
        }
        let mut status = None;
        bounds.mark_started();
        let report = timeout_at(deadline, exchange(client, request, bounds.max_output, read_only, &mut status)).await;
        if let Some((oauth, token)) = bearer.filter(|_| status == Some(StatusCode::UNAUTHORIZED)) {
            oauth.forget(clients, &token).await;
        }
        let late = |_| Report::bare(Fate::Unknown, format!("no complete answer within the time limit of {limit}"));
        Ok(report.unwrap_or_else(late))
    }

    fn request(&self, client: &Client, mut url: Url, values: &Values) -> Result<Request, Refusal> {
        let body = match self.encoding {
            Encoding::Json => Some(("application/json", values.json.to_vec())),
            Encoding::Form => {
                let form =
                    form_urlencoded::Serializer::new(String::new()).extend_pairs(self.pairs(&url, values)?).finish();
                Some(("application/x-www-form-urlencoded", form.into_bytes()))
            }
            Encoding::Query => {
                let pairs = self.pairs(&url, values)?;
                if !pairs.is_empty() {
                    url.query_pairs_mut().extend_pairs(pairs);
                }
                None
            }
        };
        let method = Method::from_bytes(self.method.as_bytes()).map_err(unsendable)?;
        let mut request = client.request(method, url).build().map_err(|error| unsendable(error.without_url()))?;
        if let Some((content_type, body)) = body {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
            *request.body_mut() = Some(body.into());
        }
        for (name, template) in self.headers.iter().filter(|(_, template)| template.absent(values).is_none()) {
            template.forbid(values, |value| value.contains(char::is_control), "holds a control character")?;
            let mut value = HeaderValue::from_bytes(template.fill(values)?.as_bytes())
                .map_err(|_| Refusal(format!("header `{name}` would hold a control character")))?;
            value.set_sensitive(template.has_secret());
            request.headers_mut().insert(HeaderName::try_from(name).map_err(unsendable)?, value);
        }
        Ok(request)
    }

    /// The arguments that have no place in the URL or a header, as parameters. A list repeats its name.
    fn pairs<'v>(&self, url: &Url, values: &'v Values) -> Result<Vec<(&'v str, String)>, Refusal> {
        let mut pairs = Vec::new();
        let placed: Vec<_> = self.templates().into_iter().flat_map(Template::arguments).collect();
        for (name, value) in &values.arguments {
            if placed.contains(&name.as_str()) {
                continue;
            }
            if url.query_pairs().any(|(fixed, _)| same_parameter(&fixed, name)) {
                return Err(Refusal::argument(name, "would override a parameter that the tool's URL sets"));
            }
            let items = match value {
                Value::Array(items) => items.as_slice(),
                single => std::slice::from_ref(single),
            };
            pairs.extend(items.iter().filter_map(as_text).map(|text| (name.as_str(), text.into_owned())));
        }
        Ok(pairs)
    }
}

impl Clients {
    /// Reads the system's CA store, unless no client is `needed`.
    pub fn new(needed: bool) -> Self {
        if !needed {
            return Self { plain: Err(String::new()), tls: Err(String::new()), tokens: Tokens::default() };
        }
        Self { plain: http_client(false), tls: http_client(true), tokens: Tokens::default() }
    }

    pub fn for_url(&self, url: &Url) -> Result<&Client, Refusal> {
        let client = if url.scheme() == "https" { &self.tls } else { &self.plain };
        client.as_ref().map_err(|why| Refusal(format!("cannot set up the HTTP client: {why}")))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Json,
    Form,
    Query,
}

pub fn header(name: &str, text: &str, scope: &mut Scope) -> Result<Template, String> {
    let name = HeaderName::try_from(name).map_err(|_| format!("`{name}` cannot be the name of a header"))?;
    let template = Template::parse(text, scope)?;
    if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
        return Err(format!("header `{name}` follows from the body and cannot be set"));
    }
    if name == HOST && template.arguments().next().is_some() {
        return Err("an argument cannot choose the host".into());
    }
    Ok(template)
}

fn unsendable(error: impl Error) -> Refusal {
    Refusal(format!("the request cannot be built: {error}"))
}
