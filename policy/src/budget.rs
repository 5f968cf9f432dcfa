//! `budgets`: what a call would use of each. The Ledger alone knows what is left.

use interlock_core::{
    budget::{Amount, Charge},
    json,
    limits::HOLDER_BYTES,
};
use serde_json::Value;

use crate::{
    Call, Constitution,
    effect::Effect,
    error::Result,
    review::Approvers,
    rule::Failure,
    yaml::{Fields, Node},
};

/// Its own keys, and the selectors that it shares with a rule.
pub(crate) const KEYS: &[&str] = &[
    "id",
    "text",
    "amount",
    "limit",
    "per",
    "window",
    "over",
    "approvers",
    "notify",
    "tools",
    "agents",
    "tenants",
    "when",
];

pub(crate) struct Budget {
    /// Without one, each call counts as 1.
    amount: Option<Argument>,
    pub limit: Amount,
    per: Per,
    pub window_ms: Option<u64>,
    /// Who may approve going over. Without them it is refused.
    pub approvers: Option<Approvers>,
}

/// What it takes to read a budget's accounts.
pub struct BudgetTerms<'a> {
    pub id: &'a str,
    pub limit: Amount,
    /// The first word of each holder.
    pub per: &'static str,
    pub window_ms: Option<u64>,
}

enum Per {
    Agent,
    Tenant,
    Session,
    Everyone,
    Value(Argument),
}

/// A path such as `args.order.id`. It is no expression, since arithmetic on doubles is not exact.
struct Argument(String);

impl Constitution {
    pub fn budgets(&self) -> impl Iterator<Item = BudgetTerms<'_>> {
        self.rules.iter().filter_map(|rule| {
            let Effect::Budget(budget) = &rule.effect else { return None };
            Some(BudgetTerms { id: &rule.id, limit: budget.limit, per: budget.per.kind(), window_ms: budget.window_ms })
        })
    }
}

impl Budget {
    pub fn read(budget: Fields<'_>) -> Result<Self> {
        let limit = budget.require("limit")?;
        let reviewed =
            budget.get("over").map_or(Ok(false), |node| node.choice("choice", &[("deny", false), ("review", true)]))?;
        let approvers = match (reviewed, budget.get("approvers")) {
            (false, Some(stray)) => {
                return Err(stray.fault("nobody is asked", "add `over: review`, or remove `approvers`"));
            }
            (false, None) => None,
            (true, None) => Some(Approvers::default()),
            (true, Some(node)) => match node.fields()?.get("repeats") {
                Some(repeats) => {
                    return Err(repeats.fault("each call that goes over needs its own approval", "remove `repeats`"));
                }
                None => Some(Approvers::read(node)?),
            },
        };
        let id = budget.require("id")?.text()?;
        Ok(Self {
            amount: budget.get("amount").map(Argument::read).transpose()?,
            limit: limit.text()?.parse().map_err(|error| limit.fault("this is not a limit", format!("{error}")))?,
            per: Per::read(budget.require("per")?)?,
            window_ms: budget.get("window").map(Node::millis).transpose()?,
            approvers: approvers.map(|approvers| approvers.for_budget(id)),
        })
    }

    pub fn charge(&self, id: &str, call: &Call<'_>) -> Result<Charge, Failure> {
        let kind = self.per.kind();
        let holder = match &self.per {
            Per::Agent => format!("{kind} {}", call.agent),
            Per::Tenant => format!("{kind} {}", call.tenant),
            Per::Session => {
                call.root().map_or_else(|| format!("{kind} of {}", call.agent), |root| format!("{kind} {root}"))
            }
            Per::Everyone => kind.into(),
            // A tool may take `7`, `7.0` and `" 7"` for one order, and `A7` and `a7` for another.
            Per::Value(argument) => {
                let text = argument.text(call)?.trim().to_lowercase();
                format!("{kind} {}", text.parse::<Amount>().map_or(text, String::from))
            }
        };
        let amount = self.amount.as_ref().map_or(Ok(Amount::ONE), |argument| {
            // A tool that reads text up to its first letter would take `100000e-5` for far more than 1.
            if argument.value(call).and_then(Value::as_str).is_some_and(|text| text.contains(['e', 'E'])) {
                return Err(Failure(format!("`{}` is no amount: as text, it is digits and a point", argument.0)));
            }
            argument.text(call)?.parse().map_err(|error| Failure(format!("`{}` is no amount: {error}", argument.0)))
        })?;
        Ok(Charge { budget: id.into(), holder, amount, limit: Some(self.limit), window_ms: self.window_ms })
    }
}

impl Per {
    fn kind(&self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Tenant => "tenant",
            Self::Session => "session",
            Self::Everyone => "everyone",
            Self::Value(_) => "value",
        }
    }

    fn read(node: &Node) -> Result<Self> {
        Ok(match node.text()?.trim().to_lowercase().as_str() {
            "agent" => Self::Agent,
            "tenant" => Self::Tenant,
            "everyone" => Self::Everyone,
            "session" => Self::Session,
            _ => Self::Value(Argument::read(node).map_err(|_| {
                node.fault(
                    "this is not whom a budget is for",
                    "write `agent`, `tenant`, `session`, `everyone` or `args.NAME`",
                )
            })?),
        })
    }
}

impl Argument {
    fn read(node: &Node) -> Result<Self> {
        let text = node.text()?.trim();
        let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
        let is_path = text.strip_prefix("args.").is_some_and(|path| path.split('.').all(is_key));
        is_path.then(|| Self(text.into())).ok_or_else(|| node.fault("this is not an argument", "write `args.NAME`"))
    }

    fn value<'a>(&self, call: &Call<'a>) -> Option<&'a Value> {
        self.0.split('.').skip(1).try_fold(call.args, |outer, key| outer.get(key))
    }

    fn text(&self, call: &Call<'_>) -> Result<String, Failure> {
        match self.value(call) {
            Some(Value::String(text)) if text.len() <= HOLDER_BYTES => Ok(text.clone()),
            Some(number @ Value::Number(_)) => Ok(json(number)),
            Some(_) => {
                Err(Failure(format!("`{}` is neither a number nor a text of at most {HOLDER_BYTES} bytes", self.0)))
            }
            None => Err(Failure(format!("`{}` is missing", self.0))),
        }
    }
}
