//! Decisions over time, the rules that fire most, and the budgets. The console counts in the background, from the log.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use askama::Template;
use interlock_core::{Millis, Verdict, entry::Entry, limits::CONSOLE_COUNTED_ENTRIES, record::Record, roster::Duty};
use interlock_policy::Outcome;
use interlock_proto::SearchRequest;
use interlock_runtime::fresh;

use super::{Console, WAIT, frame::Page, routes::Form, text};
use crate::{budgets, error::Result};

const MINUTE: u64 = 60_000;
/// Each with its name, the minutes in a bar, and its bars.
const SPANS: [(&str, u64, u64); 3] = [("hour", 1, 60), ("day", 30, 48), ("week", 180, 56)];
const WEEK_MS: u64 = 7 * 24 * 60 * MINUTE;
/// Rules, and holders of one budget.
const ROWS: usize = 8;
/// The height of the tallest bar, in the plot's own units.
const HEIGHT: u64 = 1000;

#[derive(Default)]
pub struct Counts {
    minutes: BTreeMap<u64, Minute>,
    /// The next entry to count, and the log's size when counting began.
    reading: Option<(u64, u64)>,
    /// If older entries of the week were too many to count.
    starts: Option<Millis>,
}

#[derive(Default)]
struct Minute {
    /// Allowed, sent to review and denied.
    outcomes: [u64; 3],
    rules: HashMap<String, u64>,
}

#[derive(Template)]
#[template(path = "console/trends.html")]
struct TrendsPage<'a> {
    span: &'a str,
    is_counting: bool,
    starts: Option<Millis>,
    totals: [u64; 3],
    tallest: u64,
    bars: Vec<Bar>,
    rules: Vec<(String, u64)>,
    budgets: Vec<budgets::Shown>,
}

struct Bar {
    from: Millis,
    counts: [u64; 3],
}

impl Bar {
    /// The class, top and height of each part. One that is not empty can always be seen.
    fn parts(&self, tallest: &u64) -> Vec<(&'static str, i64, u64)> {
        let heights =
            self.counts.map(|count| if count == 0 { 0 } else { (count * HEIGHT / tallest).max(HEIGHT / 100) });
        let stacked =
            ["good", "wait", "bad"].into_iter().zip(heights).scan(HEIGHT.cast_signed(), |top, (class, height)| {
                *top -= height.cast_signed();
                Some((class, *top, height))
            });
        stacked.filter(|part| part.2 > 0).collect()
    }
}

impl Counts {
    /// It changes when a plot would.
    pub fn progress(&self) -> u64 {
        self.reading.map_or(0, |(next, _)| next) + fresh::now() / MINUTE
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let is_ruling = line.contains(r#""kind":"decision""#) || line.contains(r#""kind":"re"#);
        let entry = is_ruling.then(|| Entry::parse(line.as_bytes()).ok())??;
        let (verdict, rules) = match entry.record().ok()?? {
            Record::Decision(decision) => (Some(decision.decision), decision.rules),
            Record::Refusal(_) => (Some(Verdict::HardDeny), Vec::new()),
            Record::Release(release) => (None, release.rules),
            _ => return None,
        };
        let minute = self.minutes.entry(entry.time / MINUTE).or_default();
        rules.into_iter().for_each(|rule| *minute.rules.entry(rule).or_default() += 1);
        *minute.outcomes.get_mut(Outcome::from(verdict?) as usize)? += 1;
        Some(())
    }
}

impl Console {
    pub(super) async fn count_decisions(self: Rc<Self>) {
        loop {
            // The frame tells of a Ledger that is away.
            if self.is(&[Duty::Admin, Duty::Auditor]) {
                drop(self.count_on().await);
            }
            tokio::time::sleep(WAIT).await;
        }
    }

    pub(super) async fn trends_page(&self, query: &Form) -> Result<Page> {
        let mut budgets = budgets::all(&self.caller, &*self.constitution()?, None).await?;
        budgets.iter_mut().flat_map(|budget| &mut budget.holders).for_each(|holders| {
            holders.sort_by_key(|holder| holder.left);
            holders.truncate(ROWS);
        });
        let (span, width, count) = SPANS.into_iter().find(|span| span.0 == query.text("span")).unwrap_or(SPANS[1]);
        let (counts, first) = (self.counts.borrow(), (fresh::now() / MINUTE / width + 1 - count) * width);
        let bar = |place| Bar { from: (first + place * width) * MINUTE, counts: [0; 3] };
        let (mut bars, mut totals, mut rules) = ((0..count).map(bar).collect::<Vec<_>>(), [0; 3], HashMap::new());
        for (at, minute) in counts.minutes.range(first..) {
            let sums = bars.get_mut(((at - first) / width) as usize).map(|bar| &mut bar.counts);
            for sums in sums.into_iter().chain([&mut totals]) {
                sums.iter_mut().zip(minute.outcomes).for_each(|(sum, count)| *sum += count);
            }
            minute.rules.iter().for_each(|(rule, count)| *rules.entry(rule).or_insert(0) += count);
        }
        let mut rules: Vec<_> = rules.into_iter().map(|(rule, count)| (rule.clone(), count)).collect();
        rules.sort_by_cached_key(|(rule, count)| (Reverse(*count), rule.clone()));
        rules.truncate(ROWS);
        let tallest = bars.iter().map(|bar| bar.counts.iter().sum()).max().unwrap_or(0);
        let is_counting = counts.reading.is_none_or(|(next, end)| next < end);
        let starts = counts.starts.filter(|&starts| starts > first * MINUTE);
        Page::new("trends", "Trends", &TrendsPage { span, is_counting, starts, totals, tallest, bars, rules, budgets })
    }

    async fn count_on(&self) -> Result<()> {
        let mut is_cut = false;
        if self.counts.borrow().reading.is_none() {
            let request = SearchRequest { since: fresh::now() - WEEK_MS, ..SearchRequest::default() };
            let opening = self.reader.search(request).await?.message().await?;
            let (first, size) = (opening.and_then(|page| page.next).unwrap_or_default().at, self.reader.size().await?);
            let next = first.max(size.saturating_sub(CONSOLE_COUNTED_ENTRIES));
            (is_cut, self.counts.borrow_mut().reading) = (next > first, Some((next, size)));
        }
        let (mut next, end) = self.counts.borrow().reading.unwrap_or_default();
        let mut lines = self.reader.lines(next, true).await?;
        while let Some(page) = lines.next().await? {
            {
                let mut counts = self.counts.borrow_mut();
                if std::mem::take(&mut is_cut) {
                    counts.starts = page.first().and_then(|line| Some(Entry::parse(line.as_bytes()).ok()?.time));
                }
                page.iter().for_each(|line| _ = counts.add(line));
                next += page.len() as u64;
                counts.reading = Some((next, end));
                counts.minutes = counts.minutes.split_off(&((fresh::now() - WEEK_MS) / MINUTE));
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
