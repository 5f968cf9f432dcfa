//! `interlock hook install`.

use std::{
    env,
    fs::{self, File},
    io::{self, IsTerminal as _, Write as _},
    path::{self, Path},
};

use interlock_certs::Identity;
use interlock_core::{Name, canonical, limits::HOOK_EVENT_BYTES};
use interlock_runtime::home::{Home, SIGNING_KEY};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{
    Shared,
    host::{Host, Stage},
};
use crate::{
    Global,
    caller::Caller,
    certs::slot::Slot,
    error::{Error, Exit, Result},
    input::{self, BOM},
    signer,
    terminal::{self, visible},
};

/// Makes a refusal of a missing or killed program too.
const ENDING: &str = " || exit 2";

#[derive(clap::Args)]
pub struct Options {
    host: Host,
    /// Change the settings of the project in this directory, and not yours
    #[arg(long)]
    project: bool,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(
    global: &Global,
    &Options { host, project, shared: Shared { timeout, ref host_identity } }: &Options,
) -> Result<Exit> {
    let home = global.home();
    let caller = Caller::agent(&home, global.identity.as_ref())?;
    check_keys(global, &home, &caller)?;
    let at = home.single_dir().map(|dir| quoted(dir).map(|dir| format!(" --home {dir}"))).transpose()?;
    let (program, at, agent) = (quoted(&env::current_exe()?)?, at.unwrap_or_default(), &caller.name);
    let opener = host_identity.as_ref().map(|name| format!(" --host-identity {name}")).unwrap_or_default();
    let command = format!("{program}{at} --as {agent}{}{timeout}{opener}{ENDING}", mark(host));
    let no_sessions = match (check_opener(&home, host_identity.as_ref()), host_identity) {
        (Err(cause), Some(_)) => return Err(cause),
        (checked, _) => checked.err(),
    };

    let path =
        host.settings(project).ok_or_else(|| Error::Usage("HOME is not set; set it, or add --project".into()))?;
    let path = path::absolute(path)?;
    let untouched = |cause: String| Error::file(&path, format_args!("{cause}; nothing was changed"));
    let text = if path.try_exists()? { input::read(&path, HOOK_EVENT_BYTES)? } else { String::new() };
    let text = Some(text.trim_start_matches(BOM).trim()).filter(|text| !text.is_empty());
    // This parser refuses what writing the file again would lose: a duplicate key, or a number's digits.
    let before = canonical::parse_object(text.unwrap_or("{}")).map_err(|cause| untouched(cause.to_string()))?;
    let is = |pointer, value: bool| before.pointer(pointer) == Some(&value.into());
    if is("/disableAllHooks", true) || is("/hooksConfig/enabled", false) {
        return Err(untouched("these settings turn all hooks off, so turn them on first".into()));
    }
    let merged = merge(before.clone(), host, &command, timeout, no_sessions.is_none());
    let after = merged.ok_or_else(|| untouched("`hooks` is not an object of lists".into()))?;
    if after != before {
        replace(&path, &format!("{after:#}\n")).map_err(|cause| Error::file(&path, cause))?;
    }
    if let Some(cause) = &no_sessions {
        let cause = visible(&cause.to_string()).to_string();
        terminal::note(format_args!("No hook takes the user's prompts, so calls run outside a session: {cause}"));
    }
    if host == Host::Codex {
        terminal::note("Codex skips a new or changed hook until you trust it there.");
    }
    let shown = path.display().to_string();
    match global.json {
        true => terminal::print_json(
            &json!({ "settings": shown, "command": command, "changed": after != before, "sessions": no_sessions.is_none() }),
        ),
        false => terminal::print(format_args!("The hooks are in {}. Restart {}.", visible(&shown), host.name())),
    }?;
    Ok(Exit::Done)
}

/// A hook for prompts that could not open a session would block them all.
fn check_opener(home: &Home, name: Option<&Name>) -> Result<()> {
    let opener = Caller::host(home, name)?;
    let mistaken = || Error::Usage(format!("{} is not a host; name one with --host-identity", opener.name));
    opener.is_host().then_some(()).ok_or_else(mistaken)
}

/// The agent's tools run as this user, and with a person's key they could approve their own requests.
fn check_keys(global: &Global, home: &Home, caller: &Caller) -> Result<()> {
    let admin = home.identity_dir(&caller.config.admin);
    let listed = admin.parent().and_then(|all| fs::read_dir(all).ok()).into_iter().flatten().flatten();
    for dir in [admin.clone()].into_iter().chain(listed.map(|entry| entry.path())) {
        let (key, holder) = (dir.join(SIGNING_KEY), Slot::open(&dir).and_then(|slot| slot.holder()));
        let is_persons = holder.ok().is_none_or(|holder| matches!(holder.identity, Identity::Person(_)));
        if is_persons && File::open(&key).is_ok() && !signer::is_encrypted(&key)? {
            let offer = format!("The agent could read {}. Give it a passphrase now?", key.display());
            if !global.json && io::stdin().is_terminal() && signer::agrees(&visible(&offer))? {
                crate::key::encrypt(global, &dir, None)?;
                continue;
            }
            let fix = format!("give it a passphrase with `interlock key encrypt {}`", quoted(&dir)?);
            return Err(Error::file(
                &key,
                format_args!("the agent could read this key and approve its own calls; {fix}"),
            ));
        }
    }
    Ok(())
}

/// The settings with our entries in place of any earlier ones of ours.
fn merge(mut settings: Value, host: Host, command: &str, seconds: u32, has_sessions: bool) -> Option<Value> {
    let is_ours = |handler: &Value| {
        let command = handler.get("command").and_then(Value::as_str);
        command.is_some_and(|command| command.contains(&mark(host)) && command.ends_with(ENDING))
    };
    let top = settings.as_object_mut()?;
    if host == Host::Cursor {
        top.entry("version").or_insert(1.into());
    }
    let events = top.entry("hooks").or_insert(json!({})).as_object_mut()?;
    for (event, stage) in host.events() {
        let is_wanted = has_sessions || stage != Stage::Prompt;
        if !is_wanted && !events.contains_key(event) {
            continue;
        }
        let entries = events.entry(event).or_insert(json!([])).as_array_mut()?;
        entries.retain_mut(|entry| match entry.get_mut("hooks").and_then(Value::as_array_mut) {
            Some(handlers) if handlers.iter().any(is_ours) => {
                handlers.retain(|handler| !is_ours(handler));
                !handlers.is_empty()
            }
            _ => !is_ours(entry),
        });
        entries.extend(is_wanted.then(|| host.entry(stage, command, seconds)));
    }
    Some(settings)
}

fn mark(host: Host) -> String {
    format!(" hook {} --timeout ", host.name())
}

/// The absolute path, as one word of a shell line.
fn quoted(path: &Path) -> Result<String> {
    let path = path::absolute(path)?;
    let text = path.to_str().ok_or_else(|| Error::file(&path, "settings can hold only a path that is UTF-8"))?;
    Ok(format!("'{}'", text.replace('\'', r"'\''")))
}

/// In one step, and through a link. The file keeps its mode.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = if path.is_symlink() { path.canonicalize()? } else { path.into() };
    let dir = path.parent().unwrap_or(&path);
    fs::create_dir_all(dir)?;
    let mut draft = NamedTempFile::new_in(dir)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    Ok(draft.persist(&path).map(drop)?)
}
