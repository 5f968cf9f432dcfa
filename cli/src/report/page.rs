//! A report as one HTML page, which loads nothing and runs nothing.

use askama::Template;
use base64::{Engine as _, engine::general_purpose::STANDARD};
use interlock_core::{Digest, Millis};
use jiff::Timestamp;

use super::{
    content::{Evidence, Report},
    framework::{Control, Status},
    measure::{Kind, Measure},
};
use crate::terminal::visible;

const STYLE: &str = include_str!("../../templates/report.css");

#[derive(Template)]
#[template(path = "report.html")]
pub struct Page<'a> {
    pub report: &'a Report,
}

impl Page<'_> {
    /// What the content security policy knows the style sheet by.
    fn style_digest(&self) -> String {
        STANDARD.encode(Digest::of(STYLE).0)
    }

    fn time(&self, time: &Millis) -> String {
        format!("{:.0}", Timestamp::from_millisecond(time.cast_signed()).unwrap_or(Timestamp::MAX))
    }

    fn of_kind(&self, kind: Kind) -> Vec<(usize, &Evidence)> {
        let all = self.report.evidence.iter().map(|(&measure, evidence)| (measure as usize, evidence));
        all.filter(|(_, evidence)| evidence.kind == kind).collect()
    }

    fn cautions(&self) -> Vec<(usize, &Evidence)> {
        self.of_kind(Kind::Caution).into_iter().filter(|(_, evidence)| evidence.found.count > 0).collect()
    }

    /// Each with the number of its row among the counts.
    fn cited(&self, control: &Control) -> Vec<(usize, &Evidence)> {
        let cite = |measure: &Measure| Some((*measure as usize, self.report.evidence.get(measure)?));
        control.evidence.iter().filter_map(cite).collect()
    }
}
