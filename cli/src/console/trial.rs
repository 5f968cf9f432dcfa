//! Tries a call by the constitution, roster and tools in force. Nothing is sent, run or recorded.

use interlock_core::{
    canonical::parse_object,
    host::Hosted,
    json,
    limits::ARGUMENT_BYTES,
    record::{Context, Subject},
    session::{Facts, Known, Label},
};
use interlock_governor::{Asked, Belief, Judge};
use interlock_runtime::fresh;

use super::{Console, routes::Form};

/// The last call that was tried, and what came of it.
#[derive(Default)]
pub struct Trial {
    pub agent: String,
    pub tool: String,
    pub arguments: String,
    pub label: String,
    pub decision: &'static str,
    pub rules: Vec<String>,
    pub reason: String,
    pub changed: Option<String>,
}

impl Console {
    pub(super) fn try_call(&self, form: &Form) {
        let [agent, tool, arguments, label] =
            ["agent", "tool", "arguments", "label"].map(|name| form.text(name).replace("\r\n", "\n"));
        let mut trial = Trial { agent, tool, arguments, label, ..Trial::default() };
        if let Err(reason) = self.judge(&mut trial) {
            trial.reason = reason;
        }
        self.trial.replace(trial);
    }

    fn judge(&self, trial: &mut Trial) -> Result<(), String> {
        if trial.arguments.len() > ARGUMENT_BYTES {
            return Err(format!("The arguments are past the limit of {ARGUMENT_BYTES} bytes."));
        }
        let control = &self.known().0;
        let arguments = parse_object(if trial.arguments.is_empty() { "{}" } else { &trial.arguments });
        let arguments = json(&arguments.map_err(|cause| format!("The arguments are {cause}."))?);
        let tenant = &control.roster().agents.get(&*trial.agent).ok_or("The roster has no such agent.")?.tenant;
        // A tool that no Executor offers can only be a host's own.
        let host = (!control.catalogue().tools.contains_key(&*trial.tool)).then(Hosted::default);
        let context = json(&Context { host, ..Context::default() });
        let facts = Facts { labels: Some(trial.label.parse::<Label>().into_iter().collect()), ..Facts::default() };
        let belief = &Belief::recorded(None, Known { facts, values: Vec::new() });
        let (agent, tool, arguments, context) = (&*trial.agent, &*trial.tool, arguments.as_bytes(), context.as_bytes());
        let judge = Judge::new(control.supposing(&control.enacted(Subject::Constitution).document).into(), None);
        let judged = judge.judge(&Asked { tenant, agent, tool, arguments, context, over: &[], belief }, fresh::now());
        (trial.decision, trial.rules) = (judged.verdict.as_str(), judged.rules);
        (trial.reason, trial.changed) = (judged.reason, judged.arguments);
        Ok(())
    }
}
