//! Which actions a tail shows, and from which time.

use interlock_core::{Millis, Misspelled, Name, Verdict};
use interlock_proto::SearchRequest;
use interlock_runtime::fresh;
use jiff::{Timestamp, civil::DateTime, tz::Offset};

use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (an action must meet each, by any one of its values)")]
pub struct Filter {
    /// The actions of this agent
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    agent: Vec<Name>,
    /// The actions of this tenant's agents
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tenant: Vec<Name>,
    /// The calls of this tool
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<Name>,
    /// The actions with this decision, such as DENY_GOAL
    #[arg(long, value_name = "VERDICT", value_delimiter = ',', value_parser = verdict)]
    decision: Vec<Verdict>,
    /// The actions on which this rule or budget fired
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    rule: Vec<String>,
    /// From this time on: 2030-01-31, 2030-01-31T09:00 (UTC), 2030-01-31T09:00+01:00, or 15m for that long ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Millis>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "follow")]
    until: Option<Millis>,
}

impl Filter {
    pub fn request(self) -> Result<SearchRequest> {
        let Self { agent, tenant, tool, decision, rule: rules, since, until } = self;
        if until.is_some() && since > until {
            return Err(Error::Usage("--since is later than --until; swap them".into()));
        }
        let [agents, tenants, tools] = [agent, tenant, tool].map(|names| names.iter().map(Name::to_string).collect());
        let decisions = decision.iter().map(Verdict::to_string).collect();
        // No entry is older than that, and zero would read as no filter.
        let since = since.map_or(0, |since| since.max(1));
        Ok(SearchRequest { agents, tenants, tools, decisions, rules, since, until, ..SearchRequest::default() })
    }
}

fn verdict(text: &str) -> Result<Verdict, Misspelled> {
    text.to_uppercase().replace('-', "_").parse()
}

fn time(text: &str) -> Result<Millis, &'static str> {
    let in_utc = |_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
    match (text.parse::<Timestamp>().or_else(in_utc), humantime::parse_duration(text)) {
        (Ok(time), _) => Ok(time.as_millisecond().try_into().unwrap_or(0)),
        (_, Ok(ago)) => Ok(fresh::now().saturating_sub(ago.as_millis().try_into().unwrap_or(Millis::MAX))),
        _ => Err("write a time such as 2030-01-31T09:00:00Z, a date, or how long ago, such as 15m"),
    }
}
