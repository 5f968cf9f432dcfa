//! Exact amounts, and what a grant reserves of each budget.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::action::State;

const PLACES: u32 = 12;
const ONE: u128 = 10u128.pow(PLACES);
/// Below 10^18, so that 10^8 of the largest amount still add up.
const WHOLE_DIGITS: i64 = 18;

/// A decimal that is not negative, with up to twelve places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Amount(pub u128);

#[derive(Debug, thiserror::Error)]
#[error("an amount is a decimal from 0 up, with at most {WHOLE_DIGITS} digits before the point and {PLACES} after it")]
pub struct BadAmount;

/// What a grant reserves of one budget. A decision's charges travel as a payload, since they quote its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Charge {
    pub budget: String,
    /// Whose share: `agent NAME`, `tenant NAME`, `session ID`, `session of NAME`, `everyone`, or `value` and an argument's value.
    pub holder: String,
    pub amount: Amount,
    /// Absent if going over was approved, or is not enforced.
    pub limit: Option<Amount>,
    /// Absent for a budget that never renews.
    pub window_ms: Option<u64>,
}

/// One holder's use of one budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Usage {
    /// By actions that ended within the window.
    pub spent: Amount,
    /// By actions that are granted, running or unknown.
    pub held: Amount,
}

/// What an action's charges count as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    Free,
    Held,
    Spent,
}

impl Amount {
    pub const ONE: Self = Self(ONE);

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Usage {
    /// The predicate that the Ledger checks inside the commit.
    pub fn admits(self, charge: &Charge) -> bool {
        charge.limit.is_none_or(|limit| self.spent.plus(self.held).plus(charge.amount) <= limit)
    }
}

impl From<State> for Standing {
    fn from(state: State) -> Self {
        match state {
            State::Reserved | State::InFlight | State::Screening | State::Unknown => Self::Held,
            State::Spent | State::Done | State::Failed => Self::Spent,
            State::Asked | State::Pending | State::Approved | State::Denied | State::NotDone => Self::Free,
        }
    }
}

impl FromStr for Amount {
    type Err = BadAmount;

    /// Reads a number as JSON writes it, without rounding.
    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        if [whole, fraction].iter().any(|part| part.is_empty() || !part.bytes().all(|byte| byte.is_ascii_digit())) {
            return Err(BadAmount);
        }
        let point = whole.len() as i64 + i64::from(exponent.parse::<i32>().map_err(|_| BadAmount)?);
        let mut digits = (1..).zip(whole.bytes().chain(fraction.bytes())).filter(|&(_, digit)| digit != b'0');
        digits.try_fold(Self(0), |Self(sum), (place, digit)| {
            let power = u32::try_from(point - place + i64::from(PLACES)).ok().filter(|_| point - place < WHOLE_DIGITS);
            Ok(Self(sum + u128::from(digit - b'0') * 10u128.pow(power.ok_or(BadAmount)?)))
        })
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:012}", self.0 / ONE, self.0 % ONE);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.to_string()
    }
}

impl TryFrom<String> for Amount {
    type Error = BadAmount;

    fn try_from(text: String) -> Result<Self, BadAmount> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_or_refused() {
        let amount = |text: &str| text.parse::<Amount>().ok();
        assert_eq!(amount("0.1").zip(amount("0.2")).map(|(a, b)| a.plus(b)), amount("0.3"));
        for (text, plain) in
            [("100", "100"), ("0", "0"), ("12.50", "12.5"), ("1e3", "1000"), ("15e-12", "0.000000000015")]
        {
            assert_eq!(amount(text).map(String::from).as_deref(), Some(plain));
        }
        for text in ["-1", "", "1.", ".5", "1,5", "1e18", "1e-13", "0x10", " 1", "1e9999999999", "NaN"] {
            assert_eq!(amount(text), None, "{text}");
        }
    }
}
