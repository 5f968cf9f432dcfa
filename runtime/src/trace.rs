//! Stages of an action: each is timed for the metrics, and is a span if the agent sent a sampled `traceparent`.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt as _;
use interlock_core::{ActionId, limits::BATCH_RECORDS};
use interlock_proto::Trace;
use tonic::metadata::MetadataMap;

use crate::{fresh, metrics, otlp};

tokio::task_local! {
    static CURRENT: Option<Trace>;
}

/// It ends when dropped.
pub struct Stage {
    name: &'static str,
    started: Option<Instant>,
    spans: Vec<(Trace, otlp::Span)>,
}

impl Stage {
    /// Work that serves several traces at once is a span in each.
    pub fn start(name: &'static str, parents: impl IntoIterator<Item = Trace>) -> Self {
        let span = |parent: Trace| {
            let own = Trace { span: u64::from_ne_bytes(fresh::random()).max(1), ..parent };
            (own, otlp::Span::new(name, own, parent.span, unix_nanos()))
        };
        let sampled = parents.into_iter().filter(|parent| parent.span != 0 && otlp::is_on());
        metrics::enter(name);
        Self {
            name,
            started: metrics::are_on().then(Instant::now),
            spans: sampled.take(BATCH_RECORDS).map(span).collect(),
        }
    }

    /// What the next stage takes as its parent.
    pub fn trace(&self) -> Option<Trace> {
        self.spans.first().map(|(trace, _)| *trace)
    }

    pub fn name_action(&mut self, action: ActionId) {
        self.spans.iter_mut().for_each(|(_, span)| span.set("interlock.action", action.to_string()));
    }

    /// Runs `work` as this stage, which is then [`current`].
    pub fn run<T>(self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        // As an `async fn` it would hold `work` twice, and every task that contains it would be copied at that size.
        CURRENT.scope(self.trace(), work).inspect(move |_| drop(self))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(started) = self.started {
            metrics::leave(self.name, started.elapsed());
        }
        self.spans.drain(..).for_each(|(_, span)| span.end(unix_nanos()));
    }
}

pub fn current() -> Option<Trace> {
    CURRENT.try_with(|trace| *trace).ok().flatten()
}

/// The caller's span, if its W3C `traceparent` is valid and sampled.
pub fn parent(metadata: &MetadataMap) -> Option<Trace> {
    let mut fields = metadata.get("traceparent")?.to_str().ok()?.split('-');
    let mut hex = |digits| {
        let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
    };
    let (version, id, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let valid = version != 0xff && (version > 0 || fields.next().is_none()) && id != 0 && span != 0;
    (valid && flags & 1 == 1).then_some(Trace { id_high: (id >> 64) as u64, id_low: id as u64, span: span as u64 })
}

fn unix_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}
