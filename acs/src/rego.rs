//! Rego, on regorus.

use std::{io, num::NonZeroU32, time::Duration};

use interlock_core::limits::{REGO_LATE_IMPORTS, REGO_RANGE, REGO_STEPS};
use regorus::{Engine, utils::limits::ExecutionTimerConfig};
use serde_json::{Map, Value};

use crate::{
    Read,
    files::{self, below, items},
    manifest::Bound,
};

pub(crate) struct Rego {
    /// Prepared once. Each run has a copy, which shares the compiled policy.
    engine: Engine,
    query: String,
}

impl Rego {
    pub fn load(definition: &Map<String, Value>, bound: &Bound, read: &mut Read<'_>) -> Result<Self, String> {
        if definition.contains_key("bundle_url") {
            return Err("`bundle_url` is not fetched, so unpack it and name it as a `bundle`".into());
        }
        let query = bound.settings.get("query").or(definition.get("query")).and_then(Value::as_str);
        let (query, mut engine) = (query.ok_or("it has no `query`")?.to_owned(), engine().map_err(plain)?);
        let mut loaded = std::collections::BTreeSet::new();
        for (key, paths) in definition.iter().chain(&bound.settings) {
            let wanted: fn(&str) -> bool = match &**key {
                "bundle" => |name| is_module(name) || ["data.json", "data.yaml", "data.yml"].contains(&name),
                "data" | "data_paths" => {
                    |name| is_module(name) || [".json", ".yaml", ".yml"].iter().any(|end| name.ends_with(end))
                }
                _ => continue,
            };
            for path in items(paths) {
                let path = path.as_str().ok_or_else(|| format!("`{key}` must name files"))?;
                let found = read(path, wanted)?;
                if found.is_empty() {
                    return Err(format!("there is no Rego or data at `{path}`"));
                }
                for (name, text) in found.into_iter().filter(|(name, _)| loaded.insert(name.clone())) {
                    if name.ends_with(".rego") {
                        add_module(&mut engine, &name, &text)?;
                        continue;
                    }
                    // As in OPA, a file's directories are its place under `data`.
                    let dirs = below(path, &name).unwrap_or_default().rsplit('/').skip(1);
                    let data = dirs.fold(files::parse(&name, &text)?, |data, dir| Value::from_iter([(dir, data)]));
                    engine.add_data(data.into()).map_err(|cause| format!("{name}: {}", plain(cause)))?;
                }
            }
        }
        engine
            .compile_with_entrypoint(&query.as_str().into())
            .map_err(|cause| format!("`{query}`: {}", plain(cause)))?;
        // The timer is first looked at after this many steps, and by then it has run out. So the bound is a count, and
        // is the same on every machine.
        let check_interval = NonZeroU32::new(REGO_STEPS).unwrap_or(NonZeroU32::MIN);
        engine.set_execution_timer_config(ExecutionTimerConfig { limit: Duration::ZERO, check_interval });
        Ok(Self { engine, query })
    }

    pub fn run(&self, input: &Value) -> Result<Value, String> {
        let mut engine = self.engine.clone();
        engine.set_input(input.clone().into());
        match engine.eval_rule(self.query.clone()).map_err(plain) {
            Ok(regorus::Value::Undefined) => Err(format!("`{}` is undefined", self.query)),
            Ok(output) => serde_json::to_value(output).map_err(plain),
            Err(cause) if cause.contains("time limit") => Err(format!("it is past the limit of {REGO_STEPS} steps")),
            Err(cause) => Err(cause),
        }
    }
}

/// OPA takes an `import` after a rule and regorus does not, so each that its parser stops at is moved up.
fn add_module(engine: &mut Engine, name: &str, text: &str) -> Result<(), String> {
    let mut lines: Vec<_> = text.split('\n').collect();
    let package = lines.iter().position(|line| line.starts_with("package ")).unwrap_or(lines.len());
    for _ in 0..=REGO_LATE_IMPORTS {
        let Err(cause) = engine.add_policy(name.into(), lines.join("\n")).map_err(plain) else { return Ok(()) };
        let place = cause.strip_suffix(":1 error: unexpected keyword `import`");
        let line = place.and_then(|place| place.rsplit(':').next()?.parse().ok());
        line.and_then(|line| lines.get_mut(package + 1..line))
            .filter(|it| !it.is_empty())
            .ok_or(cause)?
            .rotate_right(1);
    }
    Err(format!("{name}: over {REGO_LATE_IMPORTS} imports follow a rule, so move them to the top"))
}

fn is_module(name: &str) -> bool {
    name.ends_with(".rego") && !name.ends_with("_test.rego")
}

/// The functions that read a clock or the network are not compiled in. These replace the rest that are not safe.
fn engine() -> Result<Engine, Box<dyn std::error::Error + Send + Sync>> {
    let mut engine = Engine::new();
    engine.set_gather_prints(true);
    let refuse = |_: Vec<regorus::Value>| Err(io::Error::other("a verdict may not rest on chance").into());
    engine.add_extension("rand.intn".into(), 2, Box::new(refuse))?;
    for (name, arity) in [("numbers.range", 2), ("numbers.range_step", 3)] {
        let range = |args: Vec<regorus::Value>| {
            Ok(range(&args).ok_or_else(|| io::Error::other(format!("a range holds up to {REGO_RANGE} integers")))?)
        };
        engine.add_extension(name.into(), arity, Box::new(range))?;
    }
    Ok(engine)
}

fn range(args: &[regorus::Value]) -> Option<regorus::Value> {
    let (from, to) = (args.first()?.as_i64().ok()?, args.get(1)?.as_i64().ok()?);
    let step = args.get(2).map_or(Some(1), |step| step.as_u64().ok())?;
    let last = from.abs_diff(to).checked_div(step).filter(|&last| last < REGO_RANGE)?;
    let nth =
        |n| if from < to { from.saturating_add_unsigned(n * step) } else { from.saturating_sub_unsigned(n * step) };
    Some((0..=last).map(|n| nth(n).into()).collect::<Vec<regorus::Value>>().into())
}

/// The place and the cause, without the lines of source between them.
fn plain(error: impl std::fmt::Display) -> String {
    let text = format!("{error:#}");
    let is_source = |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
    let lines = text.lines().filter(|line| !is_source(line)).map(|line| line.trim().trim_start_matches("--> "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
