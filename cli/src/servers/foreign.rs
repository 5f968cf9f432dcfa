//! One server of an `mcpServers` file, turned into the lines of a `tools.yaml` and its secrets.

use std::{collections::BTreeMap, env, path::Path, sync::LazyLock};

use interlock_core::{Name, json};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

/// The keys that say how to reach a server. The others are the host's own, and stay with it.
pub const REACH: [&str; 9] = ["type", "command", "args", "env", "cwd", "url", "httpUrl", "serverUrl", "headers"];
/// Ways to get credentials that only a host has.
const UNSUPPORTED: [&str; 4] = ["envFile", "headersHelper", "oauth", "auth"];

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    fixed(r"(?i)key|token($|[^s])|secret|pass|pwd|auth($|[^o]|oriz)|cred|cookie|dsn|(^|[_-])(pat|pin)$")
});
/// A URL's user or query, a credential with its scheme, or a UUID.
static SECRET_SHAPE: LazyLock<Regex> =
    LazyLock::new(|| fixed(r"(?i)://[^/]*@|://.*\?.|\b(bearer|basic) |(password|pwd)=|[0-9a-f]{8}(-[0-9a-f]{4}){3}-"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| fixed(r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}"));

#[derive(Deserialize)]
struct Written {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
    #[serde(default)]
    disabled: bool,
}

pub struct Foreign {
    pub name: Name,
    /// Its keys, without indentation.
    pub lines: Vec<String>,
    pub secrets: BTreeMap<Name, String>,
    /// What its sandbox is likely to lack.
    pub advice: Vec<String>,
}

impl Foreign {
    /// The error says why the server stays as it is, and quotes no value.
    pub fn read(name: Name, entry: &Value) -> Result<Self, String> {
        let written = Written::deserialize(entry).map_err(|_| "its keys do not have the usual types".to_owned())?;
        if let Some(key) = UNSUPPORTED.iter().find(|key| entry.get(key).is_some()) {
            return Err(format!("Interlock has nothing like `{key}`; give the credential in `env` or `headers`"));
        }
        let mut server = Self { name, lines: Vec::new(), secrets: BTreeMap::new(), advice: Vec::new() };
        match (&written.command, &written.url) {
            _ if written.disabled => return Err("it is disabled".into()),
            _ if written.kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("sse")) => {
                return Err("it uses the old SSE transport; give its streamable HTTP address".into());
            }
            (Some(command), None) => server.stdio(command, &written)?,
            (None, Some(url)) => {
                let url = server.value("url", url)?;
                server.lines.push(format!("url: {url}"));
                server.values("headers", &written.headers)?;
            }
            _ => return Err("it needs either `command` or `url`".into()),
        }
        Ok(server)
    }

    fn stdio(&mut self, command: &str, written: &Written) -> Result<(), String> {
        let program = Path::new(command).file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if program == "interlock" {
            return Err("it already leads to Interlock".into());
        }
        let (mut argv, mut option) = (Vec::new(), "");
        for word in [command].into_iter().chain(written.args.iter().map(String::as_str)) {
            let (name, value) = word.split_once('=').unwrap_or((option, if word.starts_with('-') { "" } else { word }));
            if is_secret(&format!("{}{name}", variables(word)), &expand(value)?) {
                let place = argv.len();
                return Err(format!(
                    "argument {place} looks like a secret, which any user could read; pass it in `env`"
                ));
            }
            option = if word.starts_with('-') && !word.contains('=') { word } else { "" };
            argv.push(expand(word)?);
        }
        self.lines.push(format!("argv: [{}]", argv.iter().map(|word| literal(word)).collect::<Vec<_>>().join(", ")));
        self.values("env", &written.env)?;
        let paths = argv.iter().skip(usize::from(!command.contains('/'))).map(Path::new).filter(|path| path.exists());
        let paths: Vec<_> = paths.collect();
        let here = paths.iter().any(|path| path.is_relative()).then(|| ".".to_owned());
        if let Some(cwd) = written.cwd.as_deref().map(expand).transpose()?.or(here) {
            let cwd = std::path::absolute(cwd).map_err(|cause| format!("`cwd`: {cause}"))?;
            self.lines.push(format!("cwd: {}", literal(&cwd.to_string_lossy())));
        }
        // A relative program would start at the directory of `tools.yaml`.
        if command.contains('/') && argv.first().is_some_and(|program| Path::new(program).is_relative()) {
            return Err("its `command` is a relative path; give the whole path".into());
        }
        self.lines.push("sandbox: {read: [], write: [], network: false}".into());
        for path in paths.iter().flat_map(|path| path.canonicalize()) {
            let packages = path.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
            self.advice.push(format!("`read` or `write` for {}", packages.unwrap_or(&path).display()));
        }
        let package = argv.iter().skip(1).find(|word| !word.starts_with('-')).map_or("PACKAGE", String::as_str);
        match program {
            "npx" => self.advice.push(format!(
                "`npm install --prefix /opt/mcp {package}`, with /opt/mcp as its `cwd` and in `read`, and no `@latest` \
                 in `argv`, since npx cannot install in a sandbox"
            )),
            "uvx" | "pipx" => self.advice.push(format!("`{package}` installed beforehand, and its program in `argv`")),
            _ => {}
        }
        if !self.secrets.is_empty() {
            self.advice.push("`network: true`".into());
        }
        Ok(())
    }

    fn values(&mut self, key: &str, values: &BTreeMap<String, Value>) -> Result<(), String> {
        self.lines.extend((!values.is_empty()).then(|| format!("{key}:")));
        for (name, value) in values.iter().filter(|(_, value)| !value.is_null()) {
            let value = self.value(name, &value.as_str().map_or_else(|| value.to_string(), str::to_owned))?;
            self.lines.push(format!("  {}: {value}", json(name)));
        }
        Ok(())
    }

    fn value(&mut self, key: &str, written: &str) -> Result<String, String> {
        let value = expand(written)?;
        if !is_secret(&format!("{}{key}", variables(written)), &value) {
            return Ok(literal(&value));
        }
        // A service echoes a token without its scheme.
        let schemes = ["bearer ", "basic ", "token "].into_iter();
        let scheme = schemes.filter(|scheme| value.to_ascii_lowercase().starts_with(scheme)).map(str::len).next();
        let (scheme, secret) = value.split_at(scheme.unwrap_or(0));
        let name = format!("{}.{}", self.name, key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"));
        let name = format!("{name:.64}").parse::<Name>().map_err(|error| error.to_string())?;
        match self.secrets.insert(name.clone(), secret.into()) {
            Some(_) => Err(format!("two of its secrets would be named `{name}`")),
            None => Ok(json(&format!("{scheme}{{secret:{name}}}"))),
        }
    }
}

/// Not every value can be one: a secret is scrubbed from all outputs, and `info` or `1` is in many.
fn is_secret(name: &str, value: &str) -> bool {
    let is_random = |word: &str| {
        word.len() >= 16
            && word.contains(|c: char| c.is_ascii_digit())
            && word.contains(|c: char| c.is_ascii_alphabetic())
    };
    let is_switch = ["", "0", "1", "true", "false"].iter().any(|word| value.trim().eq_ignore_ascii_case(word));
    let looks_so = SECRET_SHAPE.is_match(value) || value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random);
    !is_switch && !Path::new(value).exists() && (SECRET_NAME.is_match(name) || looks_so)
}

/// Fills in `${NAME}`, `${env:NAME}`, `${NAME:-default}` and a leading `~/`, as hosts do.
fn expand(text: &str) -> Result<String, String> {
    let text = text.strip_prefix("~/").map_or(text.into(), |rest| format!("${{HOME}}/{rest}"));
    let mut unset = None;
    let filled = VARIABLE.replace_all(&text, |found: &regex::Captures| {
        let [name, default] = [1, 2].map(|group| found.get(group).map(|it| it.as_str().to_owned()));
        let value = name.as_ref().and_then(|name| env::var(name).ok()).or(default);
        value.unwrap_or_else(|| {
            unset = name;
            String::new()
        })
    });
    unset.map_or(Ok(filled.into_owned()), |name| Err(format!("it needs the variable `{name}`, which is not set here")))
}

/// The names of the variables in a text, which tell as much about its value as its own key does.
fn variables(text: &str) -> String {
    VARIABLE.captures_iter(text).filter_map(|found| Some(format!("{} ", found.get(1)?.as_str()))).collect()
}

/// A YAML string in which `tools.yaml` finds no placeholder.
fn literal(text: &str) -> String {
    json(&text.replace('{', "{{").replace('}', "}}"))
}

#[expect(clippy::expect_used, reason = "the patterns are fixed")]
fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn secret_is_told_by_its_name_or_its_shape() {
        for (name, value, expected) in [
            ("GITHUB_TOKEN", "x", true),
            ("X-Api-Key", "hunter", true),
            ("Authorization", "abc", true),
            ("DATABASE_URL", "postgres://me:pw@db/app", true),
            ("url", "https://mcp.example/mcp?k=1", true),
            ("url", "https://mcp.example/s/Zm9vYmFyMTIzNDU2Nzg5/mcp", true),
            ("url", "https://mcp.example/v1/mcp", false),
            ("LOG_LEVEL", "info", false),
            ("MAX_TOKENS", "4096", false),
            ("AUTHOR", "me", false),
            ("USE_AUTH", "True", false),
            ("KEY_FILE", "/etc/passwd", false),
            ("", "@modelcontextprotocol/server-filesystem@2026.8.31", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}={value}");
        }
    }
}
