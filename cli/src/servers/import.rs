//! `interlock servers import`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{self, Path, PathBuf},
};

use interlock_core::{
    Name, canonical, json,
    limits::{CONSTITUTION_BYTES, HOOK_EVENT_BYTES, SECRET_BYTES, SERVER_NAME_BYTES},
};
use interlock_executor::tools::{Toolbox, server_name};
use interlock_runtime::home::Home;
use serde_json::{Value, json};

use super::foreign::{Foreign, REACH};
use crate::{
    Global,
    certs::slot::Slot,
    error::{Error, Exit, Result},
    input::{self, BOM},
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    /// A JSON file with `mcpServers`, such as .mcp.json. It is not changed
    file: PathBuf,
}

pub fn run(global: &Global, Options { file }: &Options) -> Result<Exit> {
    let home = global.home();
    home.config()?;
    let text = input::read(file, HOOK_EVENT_BYTES)?;
    let mut whole = canonical::parse_object(text.trim_start_matches(BOM)).map_err(|cause| Error::file(file, cause))?;
    let entries = whole.get_mut("mcpServers").and_then(Value::as_object_mut);
    let entries = entries.ok_or_else(|| Error::file(file, "it has no object `mcpServers`"))?;
    let (mut moved, mut left) = (Vec::<Foreign>::new(), BTreeMap::new());
    for (key, entry) in entries {
        match name_for(key, &moved).and_then(|name| Foreign::read(name, entry)) {
            Ok(server) => {
                redirect(entry, global, &server.name)?;
                moved.push(server);
            }
            Err(why) => drop(left.insert(key.clone(), why)),
        }
    }
    left.iter().for_each(|(key, why)| terminal::note(visible(&format!("NOT imported, `{key}`: {why}."))));
    if moved.is_empty() {
        return Err(Error::file(file, "it has no server to import"));
    }
    save(&home, &moved)?;
    whole.sort_all_objects();

    let secrets: Vec<_> = moved.iter().flat_map(|server| server.secrets.keys()).collect();
    if global.json {
        let servers: Vec<_> = moved.iter().map(|server| &server.name).collect();
        terminal::print_json(&json!({ "servers": servers, "secrets": secrets, "left": left, "replacement": whole }))?;
    } else {
        terminal::print_data(&format!("{whole:#}\n"))?;
        next_steps(&home, file, &moved, &secrets).iter().for_each(|line| terminal::note(visible(line)));
    }
    Ok(Exit::Done)
}

fn name_for(key: &str, taken: &[Foreign]) -> Result<Name, String> {
    let words: Vec<_> = key.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = server_name(key).or_else(|_| server_name(&format!("{:.SERVER_NAME_BYTES$}", words.join("-"))))?;
    let is_free = taken.iter().all(|other| other.name != name);
    is_free.then(|| name.clone()).ok_or_else(|| format!("another server is also named `{name}`; rename one"))
}

/// Makes an entry lead to the gate.
fn redirect(entry: &mut Value, global: &Global, server: &str) -> Result<()> {
    let home = global.home.as_ref().map(path::absolute).transpose()?;
    let home = home.iter().flat_map(|home| ["--home".into(), home.to_string_lossy()]);
    let identity = global.identity.iter().flat_map(|name| ["--as".into(), (&**name).into()]);
    let args: Vec<_> = home.chain(identity).chain(["mcp", "--server", server].map(Into::into)).collect();
    if let Some(keys) = entry.as_object_mut() {
        let typed = keys.contains_key("type").then(|| ("type".into(), json!("stdio")));
        keys.retain(|key, _| !REACH.contains(&key.as_str()));
        keys.extend([
            ("command".into(), json!(std::env::current_exe()?.to_string_lossy())),
            ("args".into(), json!(args)),
        ]);
        keys.extend(typed);
    }
    Ok(())
}

/// Nothing is written unless all of it can be. The secrets come first, so that the Executor finds them.
fn save(home: &Home, servers: &[Foreign]) -> Result<()> {
    let path = home.tools_file().canonicalize().map_err(|cause| Error::file(&home.tools_file(), cause))?;
    let (old, shown) = (input::read(&path, CONSTITUTION_BYTES)?, path.display().to_string());
    let known: BTreeSet<_> = Toolbox::check(&shown, &old)?.catalogue().servers.into_keys().collect();
    if let Some(server) = servers.iter().find(|server| known.contains(&server.name)) {
        return Err(Error::file(
            &path,
            format_args!("it has a server `{}` already; remove or rename one", server.name),
        ));
    }
    let new = with_servers(&old, servers);
    Toolbox::check(&shown, &new).map_err(|cause| {
        Error::file(&path, format_args!("nothing was changed, since with the new servers it would not load: {cause}"))
    })?;
    let (dir, secrets) = (home.secrets_dir(), servers.iter().flat_map(|server| &server.secrets));
    let slot = Slot::open(&dir)?;
    for (name, value) in secrets.clone() {
        if value.len() as u64 > SECRET_BYTES || value.trim().is_empty() {
            return Err(Error::Secret(format!("the secret `{name}` must be 1 to {SECRET_BYTES} bytes")));
        }
        if dir.join(&**name).exists() && slot.read(name, SECRET_BYTES as usize)? != *value {
            return Err(Error::Secret(format!(
                "there is another secret `{name}` already; remove it, or rename its server"
            )));
        }
    }
    let (parent, name) = (path.parent().unwrap_or(&path), path.file_name().unwrap_or_default().to_string_lossy());
    let config = Slot::open(parent)?;
    for (name, value) in secrets {
        slot.replace(name, value, 0o600).map_err(|cause| Error::file(&dir, cause))?;
    }
    config.replace(&name, &new, 0o666).map_err(|cause| Error::file(&path, cause))
}

/// The text with lines added under `servers`, so that its comments and its layout stay.
fn with_servers(old: &str, servers: &[Foreign]) -> String {
    let end = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<_> = old.lines().map(str::to_owned).collect();
    let code = |line: &str| line.split('#').next().unwrap_or_default().replace([' ', '\t', '\u{feff}'], "");
    let heading =
        lines.iter().position(|line| !line.starts_with(' ') && matches!(&*code(line), "servers:" | "servers:{}"));
    let heading = heading.unwrap_or_else(|| {
        lines.push("servers:".into());
        lines.len() - 1
    });
    let next = lines.iter().skip(heading + 1).find(|line| !code(line).is_empty());
    let width = next.map(|line| line.len() - line.trim_start().len()).filter(|&width| width > 0).unwrap_or(2);
    let indent = " ".repeat(width);
    if let Some(line) = lines.get_mut(heading) {
        line.extend(servers.iter().flat_map(|server| {
            let keys = server.lines.iter().map(|key| format!("{end}{indent}{indent}{key}"));
            [format!("{end}{indent}{}:", json(&server.name))].into_iter().chain(keys)
        }));
        *line = line.replacen("servers: {}", "servers:", 1);
    }
    lines.join(end) + end
}

fn next_steps(home: &Home, file: &Path, servers: &[Foreign], secrets: &[&Name]) -> Vec<String> {
    let globs: Vec<_> = servers.iter().map(|server| format!("\"{}__*\"", server.name)).collect();
    let secrets = secrets.iter().map(|name| &***name).collect::<Vec<_>>().join(", ");
    let mut lines = vec![
        format!("Added the servers to {}. Check that it shows no secret.", home.tools_file().display()),
        format!("Secrets moved to the Executor: {}.", if secrets.is_empty() { "none" } else { &secrets }),
        "Next:".into(),
        "1. Give each `sandbox` there what its server needs, until `interlock servers` shows it up.".into(),
    ];
    let advised = servers.iter().filter(|server| !server.advice.is_empty());
    lines.extend(advised.map(|server| format!("     {} may need {}.", server.name, server.advice.join("; "))));
    lines.extend(home.single_dir().is_none().then(|| "     Then run `interlock units`.".into()));
    lines.extend([
        format!(
            "2. Allow the tools in {}, then `interlock amend propose` it and sign:",
            home.constitution_file().display()
        ),
        format!("     - {{id: mcp, text: Agents use these servers, effect: allow, tools: [{}]}}", globs.join(", ")),
        format!(
            "3. Replace {} with the JSON printed here. Until then it holds the secrets and skips the gate.",
            file.display()
        ),
    ]);
    lines
}
