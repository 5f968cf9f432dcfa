//! `interlock policy check`.

use std::{io, path::PathBuf};

use interlock_core::{Controls, Name, canonical::parse_object, json, point::Point};
use interlock_policy::{Call, Explanation, Fired, Moment, Release, Ruling, Screening, Session, Touched};
use interlock_runtime::fresh;
use serde_json::{Value, json};

use crate::{
    Global,
    error::{Error, Exit, Result},
    init, input,
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    /// The constitution
    file: PathBuf,
    /// The tool's name
    #[arg(required_unless_present_any = ["text", "at"], conflicts_with_all = ["text", "at"])]
    tool: Option<Name>,
    /// A JSON object, `-` to read one from stdin, or `@FILE`
    #[arg(default_value = "{}")]
    args: String,
    /// Judge this text instead of a call
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// Judge a snapshot at this point of the agent's loop instead
    #[arg(long, value_name = "POINT", requires = "snapshot", conflicts_with_all = ["text", "result"])]
    at: Option<Point>,
    /// A JSON object, `-` or `@FILE`
    #[arg(long, value_name = "JSON", requires = "at")]
    snapshot: Option<String>,
    /// A JSON object that rules can read as `context`
    #[arg(long, value_name = "JSON", default_value = "{}")]
    context: String,
    /// The tenant of the agent, whom --as names
    #[arg(long, value_name = "NAME", default_value = init::TENANT)]
    tenant: Name,
    /// A JSON object of the agent's attributes, as the roster would give them
    #[arg(long, value_name = "JSON", default_value = "{}")]
    attributes: String,
    /// Where the call's relative paths start [default: unknown]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// A JSON object that describes the session: any of goal, labels, trusted, ran and succeeded
    #[arg(long, value_name = "JSON")]
    session: Option<String>,
    /// Try the `at: result` rules on this output of the tool
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    result: Option<String>,
}

/// All that is said of one call.
struct Report {
    ruling: Ruling,
    explanation: Explanation,
    touched: Touched,
    result: Option<(String, Screening)>,
}

pub fn run(global: &Global, options: Options) -> Result<Exit> {
    let constitution = super::load(&options.file)?;
    let object = |what, text: &str| parse_object(text).map_err(|cause| Error::Json { what, cause });
    let args = match options.text {
        Some(text) => Value::String(text),
        None => object("the arguments", &input::arguments(&options.snapshot.unwrap_or(options.args))?)?,
    };
    let moment = options.at.map(|point| Moment { point, snapshot: &args });
    let own = options.at.and_then(Point::tool).or(options.tool.map(|tool| tool.to_string())).unwrap_or_default();
    let (tool, args) = moment.map_or(Ok((&*own, &args)), |moment| moment.subject(&own)).map_err(Error::Usage)?;
    let cwd = options.cwd.map(std::path::absolute).transpose()?.map(|dir| dir.display().to_string());
    let session = options.session.map(|text| object("the session", &text)).transpose()?.map(Session::supposed);
    let session = session.transpose().map_err(|cause| Error::Usage(format!("--session: {cause}")))?;
    let call = Call {
        session: session.as_ref(),
        moment,
        tool,
        args,
        agent: global.identity.as_deref().unwrap_or(init::AGENT),
        attributes: &object("the attributes", &options.attributes)?.as_object().cloned().unwrap_or_default(),
        tenant: &options.tenant,
        context: &object("the context", &options.context)?,
        confidence: None,
        links: None,
        cwd: cwd.as_deref(),
        now: fresh::now(),
    };
    let call = constitution.tried(call);
    let ruling = constitution.decide(&call);
    let as_run = Call { args: ruling.arguments.as_ref().unwrap_or(args), ..call };
    let report = Report {
        explanation: constitution.explain(&call),
        touched: constitution.touched(&as_run),
        result: options.result.map(|output| (output.clone(), constitution.screen(&as_run, &output))),
        ruling,
    };
    if global.json { terminal::print_json(&report.json()) } else { report.print() }?;
    Ok(report.ruling.verdict.into())
}

impl Report {
    fn json(&self) -> Value {
        let Ruling { verdict, rules, reason, controls, arguments, screened, shadow, .. } = &self.ruling;
        let result = self.result.as_ref().map(|(output, screening)| {
            let (release, output) = released(output, screening);
            json!({ "release": release, "output": output, "rules": screening.rules, "reason": screening.reason })
        });
        let Touched { commands, env, paths, hosts, sql, unresolved } = &self.touched;
        let touched = json!({
            "commands": commands, "env": env, "paths": paths, "hosts": hosts, "sql": sql, "unresolved": unresolved,
        });
        json!({
            "decision": verdict, "rules": rules, "reason": reason, "allowed": verdict.allows(),
            "fired": self.explanation.fired, "uncovered": self.explanation.uncovered, "touched": touched,
            "arguments": arguments, "controls": controls, "shadow": shadow, "screened": screened, "result": result,
        })
    }

    fn print(&self) -> io::Result<()> {
        let Ruling { verdict, rules, reason, controls, arguments, screened, shadow, .. } = &self.ruling;
        terminal::print(terminal::ruling(verdict.as_str(), rules, reason))?;
        let mut rows: Vec<_> = self.explanation.fired.iter().map(|rule| (rule.effect, describe(rule))).collect();
        rows.extend(self.explanation.uncovered.iter().map(|gap| ("default", format!("no allow rule covers {gap}"))));
        let Touched { commands, env, paths, hosts, sql, unresolved } = &self.touched;
        for (label, items) in [("command", commands), ("env", env), ("path", paths), ("host", hosts), ("sql", sql)] {
            rows.extend(items.iter().map(|item| (label, item.clone())));
        }
        rows.extend(unresolved.then(|| ("unknown", "part of what the call touches cannot be resolved".into())));
        rows.extend(arguments.iter().map(|arguments| ("changed", json(arguments))));
        rows.extend((*controls != Controls::default()).then(|| ("controls", json(controls))));
        rows.extend(shadow.map(|verdict| ("shadow", format!("{verdict} is recorded and not enforced"))));
        match &self.result {
            Some((output, screening)) => {
                let (release, output) = released(output, screening);
                rows.push(("result", terminal::ruling(release, &screening.rules, &screening.reason)));
                rows.extend(output.map(|output| ("output", output.to_owned())));
            }
            None => rows.extend(screened.then(|| ("result", "will be screened; try one with --result".into()))),
        }
        rows.iter().try_for_each(|(label, text)| terminal::print(format_args!("  {label:<9}{}", visible(text))))
    }
}

fn describe(Fired { id, text, doubt, .. }: &Fired) -> String {
    let text = text.as_ref().map_or(String::new(), |text| format!(": {text}"));
    format!("{id}{text}{}", doubt.as_ref().map_or(String::new(), |doubt| format!(" ({doubt})")))
}

/// What becomes of the output, and what the agent reads.
fn released<'a>(output: &'a str, screening: &'a Screening) -> (&'static str, Option<&'a str>) {
    match &screening.release {
        Release::Whole => ("whole", Some(output)),
        Release::Redacted(masked) => ("redacted", Some(masked)),
        Release::Withheld => ("withheld", None),
    }
}
