//! A file of cases: calls, each with the verdict that a constitution must give it.

use interlock_core::{Millis, Name, Verdict, canonical::parse_object, json, point::Point};
use serde_json::{Map, Value};

use crate::{
    Call, LoadError, Moment, Ruling, Session,
    error::{Lines, Result},
    load, period,
    yaml::Node,
};

const KEYS: &[&str] = &[
    "tool",
    "args",
    "text",
    "at",
    "snapshot",
    "expect",
    "rule",
    "agent",
    "tenant",
    "attributes",
    "context",
    "cwd",
    "now",
    "session",
];

/// One call and what is expected of it.
pub struct TestCase {
    pub line: usize,
    /// Empty for a text.
    pub tool: String,
    pub args: Value,
    /// Any of these is right.
    pub expect: Vec<Outcome>,
    /// Each of these must fire.
    pub rules: Vec<String>,
    moment: Option<(Point, Value)>,
    agent: Option<Name>,
    tenant: Option<Name>,
    attributes: Map<String, Value>,
    context: Value,
    cwd: Option<String>,
    now: Option<Millis>,
    session: Option<Session>,
}

/// What a verdict comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allow,
    Review,
    Deny,
}

impl TestCase {
    /// Reads a file of at least one case. `file_name` only labels errors.
    pub fn parse_all(file_name: &str, source: &str) -> Result<Vec<Self>, LoadError> {
        load(file_name, source, |root, source| {
            let cases = root.list().ok().filter(|cases| !cases.is_empty()).ok_or_else(|| {
                root.fault("this is not a list of cases", "write `- {tool: NAME, args: {}, expect: allow}` for each")
            })?;
            let lines = Lines::of(source);
            cases.iter().map(|case| Self::read(case, &lines)).collect()
        })
    }

    /// The call. The arguments stand in for what the case leaves out.
    pub fn call<'a>(&'a self, agent: &'a str, tenant: &'a str, now: Millis) -> Call<'a> {
        Call {
            tool: &self.tool,
            args: &self.args,
            agent: self.agent.as_deref().unwrap_or(agent),
            attributes: &self.attributes,
            tenant: self.tenant.as_deref().unwrap_or(tenant),
            context: &self.context,
            confidence: None,
            links: None,
            session: self.session.as_ref(),
            moment: self.moment.as_ref().map(|(point, snapshot)| Moment { point: *point, snapshot }),
            cwd: self.cwd.as_deref(),
            now: self.now.unwrap_or(now),
        }
    }

    pub fn accepts(&self, ruling: &Ruling) -> bool {
        self.expect.contains(&ruling.verdict.into()) && self.rules.iter().all(|rule| ruling.rules.contains(rule))
    }

    fn read(node: &Node, lines: &Lines) -> Result<Self> {
        let case = node.fields()?.only(KEYS)?;
        let objects = |key| case.get(key).map_or(Ok(Map::new()), object);
        let points: Vec<_> = Point::ALL.iter().map(|&point| (point.as_str(), point)).collect();
        let moment = match case.get("at").or(case.get("snapshot")) {
            Some(_) => Some((case.require("at")?.choice("point", &points)?, objects("snapshot")?.into())),
            None => None,
        };
        let (tool, args) = match (case.get("tool"), case.get("text"), case.get("args"), &moment) {
            (Some(tool), None, _, None) => (name(tool)?.to_string(), objects("args")?.into()),
            (None, Some(text), None, None) => (String::new(), text.text()?.into()),
            (None, None, None, Some((point, snapshot))) => {
                let own = point.tool().unwrap_or_default();
                let subject = Moment { point: *point, snapshot }.subject(&own);
                subject.map(|(tool, args)| (tool.into(), args.clone())).map_err(|cause| node.fault(cause, "add it"))?
            }
            _ => {
                return Err(node.fault(
                    "a case is either a call or a text",
                    "give `tool` and `args`, `text`, or `at` and `snapshot`",
                ));
            }
        };
        let outcomes = [Outcome::Allow, Outcome::Review, Outcome::Deny].map(|outcome| (outcome.as_str(), outcome));
        let expect = case.require("expect")?;
        if expect.items().is_empty() {
            return Err(expect.fault("the case expects nothing", "write `allow`, `review` or `deny`"));
        }
        let rules = case.get("rule").map_or(&[][..], Node::items);
        Ok(Self {
            line: lines.at(node),
            tool,
            args,
            moment,
            expect: expect.items().iter().map(|item| item.choice("outcome", &outcomes)).collect::<Result<_>>()?,
            rules: rules.iter().map(|rule| rule.text().map(str::to_owned)).collect::<Result<_>>()?,
            agent: case.get("agent").map(name).transpose()?,
            tenant: case.get("tenant").map(name).transpose()?,
            attributes: objects("attributes")?,
            context: objects("context")?.into(),
            cwd: case.get("cwd").map(directory).transpose()?,
            session: case.get("session").map(session).transpose()?,
            now: case.get("now").map(time).transpose()?,
        })
    }
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Review => "review",
            Self::Deny => "deny",
        }
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            verdict if verdict.allows() => Self::Allow,
            Verdict::StructuredReviewRequired => Self::Review,
            _ => Self::Deny,
        }
    }
}

fn name(node: &Node) -> Result<Name> {
    node.text()?.parse::<Name>().map_err(|error| node.fault("this is not a name", error.to_string()))
}

/// Read as the gate reads a call's JSON, so that the rules see the same values.
fn object(node: &Node) -> Result<Map<String, Value>> {
    node.fields()?;
    let value = parse_object(&json(&node.json()?)).map_err(|error| node.fault(error.to_string(), "change it"))?;
    Ok(value.as_object().cloned().unwrap_or_default())
}

fn session(node: &Node) -> Result<Session> {
    Session::supposed(object(node)?.into()).map_err(|error| node.fault("this is not a session", error.to_string()))
}

fn directory(node: &Node) -> Result<String> {
    match node.text()? {
        path if path.starts_with('/') => Ok(path.into()),
        _ => Err(node.fault("`cwd` is not an absolute path", "start it with `/`")),
    }
}

fn time(node: &Node) -> Result<Millis> {
    let millis = period::instant(node, jiff::civil::Time::MIN)?;
    millis.try_into().map_err(|_| node.fault("the time is before 1970", "give a later one"))
}
