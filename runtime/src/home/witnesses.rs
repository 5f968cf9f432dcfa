//! The outside witnesses in `interlock.yaml`.

use interlock_core::{cosignature::WitnessKey, limits::WITNESSES};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutsideWitness {
    /// What comes before `/add-checkpoint`.
    pub url: String,
    pub key: WitnessKey,
}

impl OutsideWitness {
    pub fn is_https(&self) -> bool {
        reqwest::Url::parse(&self.url).is_ok_and(|url| url.scheme() == "https")
    }

    /// Its `HOST:PORT`, if its URL is fit for use.
    pub fn address(&self) -> Option<String> {
        let url = reqwest::Url::parse(&self.url).ok()?;
        let is_fit = ["http", "https"].contains(&url.scheme()) && url.query().or(url.fragment()).is_none();
        is_fit.then_some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
    }

    pub(super) fn check_all(all: &[Self]) -> Result<(), String> {
        if all.len() > WITNESSES {
            return Err(format!("the limit is {WITNESSES} witnesses"));
        }
        all.iter().try_for_each(|witness| {
            let name = witness.key.name();
            if all.iter().filter(|other| other.key.name() == name).count() > 1 {
                return Err(format!("the witness {name} is listed twice"));
            }
            let unfit =
                || format!("the witness {name} needs a URL that starts with http:// or https://, with no query");
            witness.address().map(drop).ok_or_else(unfit)
        })
    }
}
