//! What a rule does when it fires.

use interlock_core::{Controls, Verdict};

use crate::{
    budget::Budget,
    error::Result,
    format::sentence,
    review::Approvers,
    text::Redactor,
    transform::Assignments,
    yaml::{Fields, Node},
};

pub(crate) enum Effect {
    Allow(Controls),
    Warn,
    Redact(Redactor),
    Set(Assignments),
    Review(Approvers),
    Replan {
        alternative: Option<String>,
    },
    Deny {
        alternative: Option<String>,
    },
    Halt,
    /// It counts as a finding only when the call would go over.
    Budget(Box<Budget>),
}

/// The keys that belong to an effect, and how to read it.
type Reader = (&'static [&'static str], fn(Fields<'_>) -> Result<Effect>);

const EFFECTS: &[(&str, Reader)] = &[
    (
        "allow",
        (&["controls"], |rule| rule.get("controls").map_or(Ok(Controls::default()), controls).map(Effect::Allow)),
    ),
    ("warn", (&[], |_| Ok(Effect::Warn))),
    ("redact", (&[], |rule| Redactor::read(rule).map(Effect::Redact))),
    ("set", (&["set"], |rule| Assignments::read(rule.require("set")?).map(Effect::Set))),
    (
        "review",
        (&["approvers"], |rule| {
            rule.get("approvers").map_or(Ok(Approvers::default()), Approvers::read).map(Effect::Review)
        }),
    ),
    ("replan", (&["alternative"], |rule| Ok(Effect::Replan { alternative: sentence(rule.get("alternative"))? }))),
    ("deny", (&["alternative"], |rule| Ok(Effect::Deny { alternative: sentence(rule.get("alternative"))? }))),
    ("halt", (&[], |_| Ok(Effect::Halt))),
];

impl Effect {
    /// The keys of a rule that belong to one effect or another.
    pub fn keys() -> impl Iterator<Item = &'static str> {
        EFFECTS.iter().flat_map(|(_, (keys, _))| *keys).copied()
    }

    pub fn read(rule: Fields<'_>) -> Result<Self> {
        let (own_keys, read) = rule.require("effect")?.choice("effect", EFFECTS)?;
        for (effect, (keys, _)) in EFFECTS.iter().rev() {
            for key in keys.iter().filter(|key| !own_keys.contains(key)) {
                if let Some(stray) = rule.get(key) {
                    let fix = format!("remove it, or move it to a rule with `effect: {effect}`");
                    return Err(stray.fault(format!("`{key}` does not go with this effect"), fix));
                }
            }
        }
        read(rule)
    }

    /// Who settles a call that this effect sends to review.
    pub fn approvers(&self) -> Approvers {
        match self {
            Self::Review(approvers) => approvers.clone(),
            Self::Budget(budget) => budget.approvers.clone().unwrap_or_default(),
            _ => Approvers::default(),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Allow(_) => "allow",
            Self::Warn => "warn",
            Self::Redact(_) => "redact",
            Self::Set(_) => "set",
            Self::Review(_) => "review",
            Self::Replan { .. } => "replan",
            Self::Deny { .. } => "deny",
            Self::Budget(_) => "budget",
            Self::Halt => "halt",
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Allow(controls) if *controls == Controls::default() => Verdict::Allow,
            Self::Allow(_) | Self::Warn => Verdict::AllowWithControls,
            Self::Redact(_) | Self::Set(_) => Verdict::TransformRequired,
            Self::Review(_) => Verdict::StructuredReviewRequired,
            Self::Replan { .. } => Verdict::ReplanRequired,
            Self::Deny { alternative: Some(_) } => Verdict::DenyOperationWithAlternative,
            Self::Deny { alternative: None } => Verdict::DenyGoal,
            Self::Budget(budget) if budget.approvers.is_some() => Verdict::StructuredReviewRequired,
            Self::Budget(_) => Verdict::DenyGoal,
            Self::Halt => Verdict::HardDeny,
        }
    }
}

fn controls(node: &Node) -> Result<Controls> {
    let fields = node.fields()?.only(&["timeout", "output_bytes"])?;
    let bytes = |node: &Node| {
        node.json()?.as_u64().ok_or_else(|| node.fault("this is not a count of bytes", "write a number, such as 65536"))
    };
    Ok(Controls {
        timeout_ms: fields.get("timeout").map(Node::millis).transpose()?,
        output_bytes: fields.get("output_bytes").map(bytes).transpose()?,
    })
}
