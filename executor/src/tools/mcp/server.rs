//! One of the `servers` in `tools.yaml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use interlock_core::{
    ActionId, Name,
    limits::{DEFAULT_TIMEOUT_MS, OUTPUT_BYTES, SERVER_NAME_BYTES},
};
use interlock_launcher::Grants;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{entry::Entry, session::Target};
use crate::tools::{
    Shared, Stamp,
    address::Address,
    command::{self, Command},
    definition::{Flaw, Located},
    http::header,
    keys::{grants, output_limit, time_limit},
    template::{Part, Refusal, Scope, Template, Values},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    argv: Option<Spanned<Vec<Spanned<String>>>>,
    #[serde(default)]
    env: BTreeMap<String, Spanned<String>>,
    cwd: Option<Spanned<String>>,
    sandbox: Option<Spanned<Value>>,
    url: Option<Spanned<String>>,
    #[serde(default)]
    headers: BTreeMap<String, Spanned<String>>,
    read_only: Option<bool>,
    min_approvals: Option<u32>,
    timeout: Option<Spanned<String>>,
    max_output: Option<Spanned<usize>>,
    #[serde(default)]
    tools: BTreeMap<String, WrittenTerms>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenTerms {
    read_only: Option<bool>,
    min_approvals: Option<u32>,
    timeout: Option<Spanned<String>>,
    max_output: Option<Spanned<usize>>,
}

#[derive(Debug)]
pub struct Server {
    pub reach: Reach,
    pub secrets: BTreeSet<Name>,
    /// Its absolute working directory, if that is fixed.
    pub cwd: Option<String>,
    terms: Terms,
    /// By [`Entry::key`].
    tools: BTreeMap<String, Terms>,
}

#[derive(Debug, Serialize)]
pub enum Reach {
    Stdio(Command),
    Http { address: Address, headers: BTreeMap<String, Template> },
}

/// What the operator says of a tool. The server's own annotations count for nothing.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Terms {
    pub read_only: bool,
    pub min_approvals: u32,
    pub timeout: Duration,
    pub max_output: usize,
}

impl Server {
    pub fn new(written: Spanned<Written>) -> Result<Self, Flaw> {
        let flaw = |problem: &str| Flaw { line: written.referenced.line(), problem: problem.into() };
        let Written { argv, env, cwd, sandbox, url, headers, read_only, min_approvals, timeout, max_output, tools } =
            written.value;
        let mut scope = Scope { properties: BTreeSet::new(), secrets: BTreeSet::new() };
        let reach = match (argv, url) {
            (Some(argv), None) if headers.is_empty() => {
                let sandbox = sandbox.map_or(Ok(Some(Grants::default())), |sandbox| sandbox.read(grants))?;
                Reach::Stdio(Command::new(command::Written { argv, stdin: None, env, cwd }, sandbox, &mut scope)?)
            }
            (None, Some(url)) if env.is_empty() && cwd.is_none() && sandbox.is_none() => {
                let address = url.read(|text| Address::parse(text, &mut scope))?;
                let mut parsed = BTreeMap::new();
                for (name, value) in headers {
                    let template = value.read(|text| header(&name, text, &mut scope))?;
                    if parsed.insert(name.to_ascii_lowercase(), template).is_some() {
                        return Err(value.flaw(format!("header `{name}` is given twice")));
                    }
                }
                Reach::Http { address, headers: parsed }
            }
            _ => return Err(flaw("give either `argv`, with `env`, `cwd` and `sandbox`, or `url`, with `headers`")),
        };
        let templates = match &reach {
            Reach::Stdio(command) => command.templates(),
            Reach::Http { address, headers } => address.templates().into_iter().chain(headers.values()).collect(),
        };
        if templates.iter().any(|template| template.carries(&Part::Key) || template.carries(&Part::Deadline)) {
            return Err(flaw("a server outlasts its calls, so `{action:…}` has no value here"));
        }
        let usual = Terms {
            read_only: false,
            min_approvals: 0,
            timeout: Duration::from_millis(DEFAULT_TIMEOUT_MS),
            max_output: OUTPUT_BYTES,
        };
        let terms = WrittenTerms { read_only, min_approvals, timeout, max_output }.over(usual)?;
        let tools = tools.into_iter().map(|(key, own)| Ok((key, own.over(terms)?))).collect::<Result<_, _>>()?;
        Ok(Self { reach, secrets: scope.secrets, cwd: None, terms, tools })
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.reach {
            Reach::Stdio(command) => Some(command),
            Reach::Http { .. } => None,
        }
    }

    pub(super) fn named(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    pub(super) fn terms(&self, entry: &Entry) -> Terms {
        let terms = *self.tools.get(entry.key()).unwrap_or(&self.terms);
        Terms { read_only: terms.read_only || entry.upstream.listed.is_none(), ..terms }
    }

    /// Where it is, with its secrets filled in.
    pub(super) fn target(&self, shared: &Shared) -> Result<Target, Refusal> {
        let values = Values::new(b"{}", &shared.secrets, Stamp { key: ActionId::nil(), deadline: 0 })?;
        match &self.reach {
            Reach::Stdio(command) => {
                Ok(Target::Stdio { launcher: shared.setting.launcher.clone(), job: command.job(&values)? })
            }
            Reach::Http { address, headers: templates } => {
                let (url, mut headers) = (address.fill(&values)?, HeaderMap::new());
                for (name, template) in templates {
                    let value = HeaderValue::from_bytes(template.fill(&values)?.as_bytes()).ok();
                    let unfit = || Refusal(format!("header `{name}` would hold a control character"));
                    let (name, mut value) = HeaderName::try_from(name).ok().zip(value).ok_or_else(unfit)?;
                    value.set_sensitive(template.has_secret());
                    headers.insert(name, value);
                }
                Ok(Target::Http { client: shared.clients.for_url(&url)?.clone(), url, headers })
            }
        }
    }
}

impl WrittenTerms {
    fn over(self, usual: Terms) -> Result<Terms, Flaw> {
        Ok(Terms {
            read_only: self.read_only.unwrap_or(usual.read_only),
            min_approvals: self.min_approvals.unwrap_or(usual.min_approvals),
            timeout: self.timeout.map_or(Ok(usual.timeout), |text| text.read(|text| time_limit(text)))?,
            max_output: self.max_output.map_or(Ok(usual.max_output), |bytes| bytes.read(output_limit))?,
        })
    }
}

/// In a tool's name, the first `__` ends the server's. Hosts call their own MCP tools `mcp__…`.
pub fn server_name(text: &str) -> Result<Name, String> {
    let fits = text.len() <= SERVER_NAME_BYTES && !text.contains('.') && !format!("{text}_").contains("__");
    text.parse().ok().filter(|_| fits && text != "mcp").ok_or_else(|| {
        format!(
            "a server's name is 1 to {SERVER_NAME_BYTES} ASCII letters, digits, `-` or `_`, has no `__`, does not end \
             in `_`, and is not `mcp`"
        )
    })
}
