//! Reads `tools.yaml` into checked definitions.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use interlock_core::{
    Digest, Name,
    canonical::sorted,
    catalogue::{Catalogue, Offer},
    limits::{CONSTITUTION_BYTES, DEFAULT_TIMEOUT_MS, OUTPUT_BYTES, SERVERS},
};
use interlock_launcher::Grants;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_saphyr::Spanned;

use super::{
    command::{self, Command},
    http::{self, Http},
    keys::{grants, output_limit, time_limit},
    mcp::{self, Server, server_name},
    provider::{self, Class},
    schema,
    sql::{self, Sql},
    template::Scope,
};

/// A checked `tools.yaml`, without the secrets that it would need to run.
#[derive(Debug)]
pub struct Definitions {
    pub(super) tools: BTreeMap<Name, Definition>,
    pub(super) servers: BTreeMap<Name, Server>,
}

#[derive(Debug)]
pub struct Definition {
    pub offer: Offer,
    pub timeout: Duration,
    pub max_output: usize,
    pub kind: Kind,
    pub class: Class,
    /// The statuses or exit codes by which the tool says that it did nothing.
    pub no_effect: BTreeSet<i32>,
    secrets: BTreeSet<Name>,
}

#[derive(Debug, Serialize)]
pub enum Kind {
    Command(Command),
    Http(Http),
    Sql(Sql),
    Noop,
    #[serde(skip)]
    Mcp(mcp::Call),
}

/// A mistake in the file.
pub struct Flaw {
    pub line: u64,
    pub problem: String,
}

/// Puts the line of a value on what is wrong with it.
pub trait Located<T> {
    fn flaw(&self, problem: impl Into<String>) -> Flaw;
    fn read<U>(&self, parse: impl FnOnce(&T) -> Result<U, String>) -> Result<U, Flaw>;
}

impl<T> Located<T> for Spanned<T> {
    fn flaw(&self, problem: impl Into<String>) -> Flaw {
        Flaw { line: self.referenced.line(), problem: problem.into() }
    }

    fn read<U>(&self, parse: impl FnOnce(&T) -> Result<U, String>) -> Result<U, Flaw> {
        parse(&self.value).map_err(|problem| self.flaw(problem))
    }
}

impl Definitions {
    /// Its servers have listed nothing yet.
    pub fn catalogue(&self) -> Catalogue {
        Catalogue {
            tools: self.tools.iter().map(|(name, tool)| (name.clone(), tool.offer.clone())).collect(),
            servers: self.servers.keys().map(|name| (name.clone(), Default::default())).collect(),
        }
    }

    pub fn secret_names(&self) -> BTreeSet<Name> {
        let of_servers = self.servers.values().flat_map(|server| &server.secrets);
        self.tools.values().flat_map(|tool| &tool.secrets).chain(of_servers).cloned().collect()
    }

    /// All that the tools' `sandbox` keys grant, and their databases need. A relative path starts at the directory of `tools.yaml`.
    pub fn grants(&self) -> Grants {
        let mut all = Grants::default();
        let granted = |tool: &Definition| match &tool.kind {
            Kind::Command(command) => command.sandbox.clone(),
            Kind::Sql(sql) => Some(sql.grants()),
            _ => None,
        };
        let of_servers = self.servers.values().filter_map(|server| server.command()?.sandbox.clone());
        for grants in self.tools.values().filter_map(granted).chain(of_servers) {
            all.read.extend(grants.read);
            all.write.extend(grants.write);
            all.network |= grants.network;
        }
        all
    }

    /// Whether any tool or server says `sandbox: none`.
    pub fn any_unsandboxed(&self) -> bool {
        self.tools.values().any(|tool| matches!(&tool.kind, Kind::Command(command) if command.sandbox.is_none()))
            || self.servers.values().filter_map(Server::command).any(|command| command.sandbox.is_none())
    }

    pub(super) fn use_http(&self) -> bool {
        self.tools.values().any(|tool| matches!(tool.kind, Kind::Http(_)))
            || self.servers.values().any(|server| server.command().is_none())
    }

    pub(super) fn parse(source: &str) -> Result<Self, Flaw> {
        if source.len() > CONSTITUTION_BYTES {
            return Err(Flaw { line: 1, problem: format!("the file passes the limit of {CONSTITUTION_BYTES} bytes") });
        }
        // YAML 1.1 would turn `enum: [yes, no]` into booleans.
        let options = serde_saphyr::options! { strict_booleans: true };
        let file: File = serde_saphyr::from_str_with_options(source, options).map_err(|error| Flaw {
            line: error.location().map_or(1, |location| location.line()),
            problem: error.without_snippet().to_string(),
        })?;
        if file.interlock.value != 1 {
            return Err(file.interlock.flaw("this version reads only `interlock: 1`"));
        }
        let (mut tools, mut servers) = (BTreeMap::new(), BTreeMap::new());
        for (name, written) in file.servers.unwrap_or_default() {
            if servers.len() == SERVERS {
                return Err(written.flaw(format!("there are more than the limit of {SERVERS} servers")));
            }
            let parsed = written.read(|_| server_name(&name)).and_then(|name| Ok((name, Server::new(written)?)));
            servers.extend([
                parsed.map_err(|flaw| Flaw { problem: format!("server `{name}`: {}", flaw.problem), ..flaw })?
            ]);
        }
        for (name, written) in file.tools.unwrap_or_default() {
            if let Some((server, _)) = name.split_once("__").filter(|(server, _)| servers.contains_key(*server)) {
                return Err(written.flaw(format!("tool `{name}`: names with `{server}__` belong to that server")));
            }
            let definition = Definition::new(written)
                .map_err(|flaw| Flaw { line: flaw.line, problem: format!("tool `{name}`: {}", flaw.problem) })?;
            tools.insert(name, definition);
        }
        Ok(Self { tools, servers })
    }
}

impl Definition {
    /// A server's tool. Its secrets are the server's, and nothing can settle it but a person.
    pub(super) fn served(offer: Offer, timeout: Duration, max_output: usize, kind: Kind) -> Self {
        let (no_effect, secrets) = Default::default();
        Self { offer, timeout, max_output, kind, class: Class::Unbounded, no_effect, secrets }
    }

    fn new(written: Spanned<Written>) -> Result<Self, Flaw> {
        let line = written.referenced.line();
        let Written {
            description,
            schema,
            read_only,
            timeout,
            max_output,
            min_approvals,
            command,
            sandbox,
            http,
            sql,
            builtin,
            provider,
            no_effect,
        } = written.value;
        let (schema, properties) = match schema {
            Some(schema) => schema.read(|schema| schema::close(schema.clone()))?,
            None => (json!({"additionalProperties": false, "type": "object"}), BTreeSet::new()),
        };
        let mut scope = Scope { properties, secrets: BTreeSet::new() };
        let sandbox = match sandbox {
            Some(sandbox) if command.is_none() => return Err(sandbox.flaw("only a `command` has a `sandbox`")),
            Some(sandbox) => sandbox.read(grants)?,
            None => Some(Grants::default()),
        };
        let kind = match (command, http, sql, builtin) {
            (Some(command), None, None, None) => Kind::Command(Command::new(command, sandbox, &mut scope)?),
            (None, Some(http), None, None) => Kind::Http(Http::new(http, &mut scope)?),
            (None, None, Some(sql), None) => Kind::Sql(Sql::new(sql, read_only, &scope)?),
            (None, None, None, Some(Builtin::Noop)) => Kind::Noop,
            _ => {
                return Err(Flaw {
                    line,
                    problem: "give exactly one of `command`, `http`, `sql` and `builtin`".into(),
                });
            }
        };
        let is_sql = matches!(kind, Kind::Sql(_));
        let class = match provider {
            Some(provider) if read_only => return Err(provider.flaw("a `read_only` tool has no effect to settle")),
            Some(provider) if is_sql => {
                return Err(provider.flaw("a `sql` tool settles itself, and needs no `provider`"));
            }
            None if is_sql && !read_only => Class::Transactional,
            Some(provider) => Class::new(provider, &kind, &mut scope)?,
            None => Class::Unbounded,
        };
        let no_effect = no_effect.map(|codes| codes.read(|codes| provider::no_effect(codes, &kind))).transpose()?;
        let no_effect = no_effect.unwrap_or_default();
        let timeout =
            timeout.map_or(Ok(Duration::from_millis(DEFAULT_TIMEOUT_MS)), |text| text.read(|text| time_limit(text)))?;
        let max_output = max_output.map_or(Ok(OUTPUT_BYTES), |bytes| bytes.read(output_limit))?;
        // Parsed values with their defaults filled in, so the spelling of the file does not count.
        let whole =
            json!(["interlock tool 1", description, schema, read_only, min_approvals, timeout, max_output, kind]);
        let definition = Digest::of(sorted(json!([whole, class, no_effect])).to_string());
        let offer = Offer { description, schema, read_only, min_approvals, cwd: None, mcp: None, definition };
        Ok(Self { offer, timeout, max_output, kind, class, no_effect, secrets: scope.secrets })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    interlock: Spanned<u32>,
    tools: Option<BTreeMap<Name, Spanned<Written>>>,
    servers: Option<BTreeMap<String, Spanned<mcp::Written>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    description: String,
    schema: Option<Spanned<Value>>,
    #[serde(default)]
    read_only: bool,
    timeout: Option<Spanned<String>>,
    max_output: Option<Spanned<usize>>,
    #[serde(default)]
    min_approvals: u32,
    command: Option<command::Written>,
    sandbox: Option<Spanned<Value>>,
    http: Option<http::Written>,
    sql: Option<sql::Written>,
    builtin: Option<Builtin>,
    provider: Option<Spanned<provider::Written>>,
    no_effect: Option<Spanned<BTreeSet<i32>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Builtin {
    Noop,
}
