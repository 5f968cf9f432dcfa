//! `valid_from` and `valid_until`.

use std::ops::RangeInclusive;

use interlock_core::Millis;
use jiff::{civil::Time, fmt::temporal::Pieces, tz::Offset};

use crate::{
    error::{Result, quoted},
    yaml::Node,
};

pub(crate) struct Period(pub RangeInclusive<i64>);

impl Period {
    /// `closing_time` is when a period ends whose last day is given without a time.
    pub fn read(from: Option<&Node>, until: Option<&Node>, closing_time: Time) -> Result<Option<Self>> {
        let first = from.map_or(Ok(i64::MIN), |node| instant(node, Time::MIN))?;
        let last = until.map_or(Ok(i64::MAX), |node| instant(node, closing_time))?;
        match until {
            Some(node) if last < first => {
                Err(node.fault("`valid_until` is before `valid_from`, so the rule could never fire", "swap them"))
            }
            _ => Ok(from.or(until).map(|_| Self(first..=last))),
        }
    }

    pub fn is_over(&self, now: Millis) -> bool {
        *self.0.end() < i64::try_from(now).unwrap_or(i64::MAX)
    }

    pub fn contains(&self, now: Millis) -> bool {
        self.0.contains(&i64::try_from(now).unwrap_or(i64::MAX))
    }
}

pub(crate) fn instant(node: &Node, default_time: Time) -> Result<i64> {
    let text = node.text()?.trim();
    // A zone's name would need the machine's time zone database, and a verdict must not depend on the machine.
    let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.time_zone_annotation().is_none());
    let instant = pieces.and_then(|pieces| {
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(default_time));
        pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(local).ok().map(|at| at.as_millisecond()).or(
            // The last representable instant lies just before the customary "never", 9999-12-31.
            (local.year() == 9999).then_some(i64::MAX),
        )
    });
    instant.ok_or_else(|| {
        node.fault(format!("{} is not a date", quoted(text)), "write `2030-01-31` or `2030-01-31T09:00:00+01:00`")
    })
}
