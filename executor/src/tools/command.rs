//! `command` tools: turns a call into a [`Job`] in which an argument stays one argument.

use std::{
    collections::BTreeMap,
    path::{self, Component, Path, PathBuf},
};

use humantime::format_duration;
use interlock_core::{Fate, json};
use interlock_launcher::{Grants, Job};
use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;
use zeroize::Zeroizing;

use super::{
    Bounds, Report,
    definition::{Flaw, Located},
    process::{self, Ending},
    template::{Refusal, Scope, Template, Values},
};

const BASE_ENV: [(&str, &str); 2] = [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "C.UTF-8")];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    pub argv: Spanned<Vec<Spanned<String>>>,
    pub stdin: Option<Spanned<String>>,
    #[serde(default)]
    pub env: BTreeMap<String, Spanned<String>>,
    pub cwd: Option<Spanned<String>>,
}

#[derive(Debug, Serialize)]
pub struct Command {
    program: String,
    arguments: Vec<Template>,
    stdin: Template,
    env: BTreeMap<String, Template>,
    cwd: Option<String>,
    /// `None` is `sandbox: none`.
    pub sandbox: Option<Grants>,
}

impl Command {
    pub fn new(written: Written, sandbox: Option<Grants>, scope: &mut Scope) -> Result<Self, Flaw> {
        let (program, arguments) =
            written.argv.value.split_first().ok_or_else(|| written.argv.flaw("`argv` must name a program"))?;
        let program = program.read(|text| fixed(text, "the program", scope))?;
        let arguments =
            arguments.iter().map(|element| element.read(|text| argv_element(text, scope))).collect::<Result<_, _>>()?;
        let stdin = written.stdin.map(|stdin| stdin.read(|text| Template::parse(text, scope))).transpose()?;
        let cwd = written.cwd.map(|cwd| cwd.read(|text| fixed(text, "`cwd`", scope))).transpose()?;
        let mut env = BTreeMap::new();
        for (name, value) in written.env {
            let template = value.read(|text| variable(&name, text, scope))?;
            env.insert(name, template);
        }
        Ok(Self { program, arguments, stdin: stdin.unwrap_or_default(), env, cwd, sandbox })
    }

    /// The absolute working directory. Without a `cwd` there is none to tell: each call gets a new one.
    pub fn directory(&self, tools_file: &Path) -> Option<String> {
        let cwd = self.cwd.as_ref()?;
        let mut directory = PathBuf::new();
        for part in path::absolute(tools_file).ok()?.parent()?.join(cwd).components() {
            match part {
                Component::ParentDir => _ = directory.pop(),
                part => directory.push(part),
            }
        }
        directory.into_os_string().into_string().ok()
    }

    pub fn templates(&self) -> Vec<&Template> {
        self.arguments.iter().chain(self.env.values()).chain([&self.stdin]).collect()
    }

    /// What tells one operation of a program from another.
    pub fn target(&self) -> String {
        json(&(&self.program, &self.arguments))
    }

    pub async fn run(&self, launcher: &Path, values: &Values<'_>, bounds: Bounds<'_>) -> Result<Report, Refusal> {
        let unknown = |note| Report::bare(Fate::Unknown, note);
        let stdin = if self.stdin.absent(values).is_some() { Zeroizing::default() } else { self.stdin.fill(values)? };
        Ok(match process::run(launcher, self.job(values)?, &stdin, bounds).await {
            Ending::Exited { code: 0, stdout, .. } => {
                Report { fate: Fate::Done, note: String::new(), code: Some(0), said: Some(stdout) }
            }
            Ending::Exited { code, stdout, mut stderr } => {
                if !stdout.is_empty() && stderr.last().is_some_and(|last| *last != b'\n') {
                    stderr.push(b'\n');
                }
                stderr.extend(stdout);
                Report { fate: Fate::Failed, note: format!("exit status {code}"), code: Some(code), said: Some(stderr) }
            }
            Ending::NotStarted(why) => {
                let place = self.cwd.as_ref().map(|cwd| format!(" in `{cwd}`")).unwrap_or_default();
                return Err(Refusal(format!("cannot start `{}`{place}: {why}", self.program)));
            }
            Ending::Signalled(signal) => unknown(format!("the command was killed by signal {signal}")),
            Ending::TimedOut => {
                unknown(format!("the command was killed at its time limit of {}", format_duration(bounds.timeout)))
            }
            Ending::TooMuchOutput => Report { said: None, ..unknown("the command was killed".into()) },
            Ending::Lost(why) => unknown(format!("the command was killed because it could not be watched: {why}")),
        })
    }

    pub fn job(&self, values: &Values) -> Result<Job, Refusal> {
        for template in self.arguments.iter().chain(self.env.values()) {
            template.forbid(values, |value| value.contains('\0'), "holds a NUL, which a program cannot be given")?;
        }
        let mut env = Vec::from(BASE_ENV.map(|(name, value)| (name.to_owned(), value.to_owned())));
        for (name, template) in self.env.iter().filter(|(_, template)| template.absent(values).is_none()) {
            env.push((name.clone(), template.fill(values)?.to_string()));
        }
        Ok(Job { argv: self.argv(values)?, env, cwd: self.cwd.clone(), sandbox: self.sandbox.clone() })
    }

    fn argv(&self, values: &Values) -> Result<Vec<String>, Refusal> {
        let mut argv = vec![self.program.clone()];
        let mut options_ended = false;
        // Only the program knows how many values an option takes, so any earlier one may still be waiting.
        let mut option_waits = false;
        let mut gap = None;
        for template in &self.arguments {
            if let Some(name) = template.absent(values) {
                gap = gap.or(option_waits.then_some(name));
                continue;
            }
            if let Some(name) = gap {
                return Err(Refusal::argument(name, "is missing, and what follows it could become an option's value"));
            }
            let element = template.fill(values)?.to_string();
            let prefix = template.prefix();
            if !options_ended {
                let bare_option = prefix.starts_with('-') && !prefix.contains('=');
                match template.arguments().next() {
                    Some(name) if prefix.is_empty() && element.starts_with('-') => {
                        return Err(Refusal::argument(name, "starts with `-`, so it would be read as an option"));
                    }
                    Some(name) if bare_option && element == prefix => {
                        return Err(Refusal::argument(name, "is empty, so its option would take the next value"));
                    }
                    Some(_) => {}
                    None => {
                        options_ended = prefix == "--";
                        option_waits = !options_ended && (option_waits || bare_option);
                    }
                }
            }
            argv.push(element);
        }
        Ok(argv)
    }
}

fn fixed(text: &str, what: &str, scope: &mut Scope) -> Result<String, String> {
    let template = Template::parse(text, scope)?;
    let literal = template.literal().filter(|literal| !literal.is_empty());
    literal.map(str::to_owned).ok_or_else(|| format!("{what} must be fixed text, with no placeholder"))
}

fn argv_element(text: &str, scope: &mut Scope) -> Result<Template, String> {
    let template = Template::parse(text, scope)?;
    if template.has_secret() {
        return Err("every user of the machine can read `argv`; pass a secret in `env` or `stdin`".into());
    }
    if template.literal().is_none() && matches!(template.prefix(), "-" | "--") {
        return Err(format!("`{text}` would let an argument choose an option; name the option"));
    }
    Ok(template)
}

fn variable(name: &str, text: &str, scope: &mut Scope) -> Result<Template, String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(format!("`{name}` cannot be the name of an environment variable"));
    }
    let template = Template::parse(text, scope)?;
    let picks_code = matches!(name, "PATH" | "BASH_ENV") || name.starts_with("LD_");
    if picks_code && template.arguments().next().is_some() {
        return Err(format!("an argument in `{name}` could choose the program"));
    }
    Ok(template)
}
