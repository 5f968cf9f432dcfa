//! Runs a tool once, and later asks its provider what became of a run.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use interlock_core::{Controls, Fate, Millis, limits::CLOCK_SKEW_MS};
use interlock_runtime::fresh;

use super::{
    Bounds, Ran, Report, Stamp, Tool,
    definition::Kind,
    provider::{Class, Question},
    template::{Refusal, Values},
};

impl Tool {
    /// Runs the tool once, under the tightest of its own limits, the deadline and `controls`. `arguments` is a
    /// canonical JSON object. Once `halted` is ready, nothing starts and all of a command's processes are killed.
    pub(crate) async fn run(
        &self,
        arguments: &[u8],
        stamp: Stamp,
        controls: Controls,
        halted: impl Future<Output = ()>,
    ) -> Ran {
        let left_ms = stamp.deadline.saturating_sub(fresh::now()).min(controls.timeout_ms.unwrap_or(u64::MAX));
        let bounds = Bounds {
            timeout: self.timeout().min(Duration::from_millis(left_ms)),
            max_output: self.max_output(controls),
            started: &AtomicBool::new(false),
        };
        let report = tokio::select! {
            biased;
            () = halted => match bounds.started.load(Relaxed) {
                true => Report::bare(Fate::Unknown, "a halt stopped the tool while it ran".into()),
                false => Report::bare(Fate::NotDone, "a halt came before the tool started".into()),
            },
            report = self.attempt(&self.definition.kind, arguments, stamp, bounds) => {
                report.unwrap_or_else(|refusal| Report::bare(Fate::NotDone, refusal.0))
            }
        };
        let fate = match report.fate {
            _ if report.code.is_some_and(|code| self.definition.no_effect.contains(&code)) => Fate::NotDone,
            Fate::Unknown => self.fate_in_doubt(),
            fate => fate,
        };
        Ran { fate, output: report.text(self, bounds.max_output) }
    }

    /// How a run ends that was cut short.
    pub(crate) fn fate_in_doubt(&self) -> Fate {
        if self.offer().read_only { Fate::Failed } else { Fate::Unknown }
    }

    /// From when [`Self::reconcile`] is sound for a claim with this deadline, if ever.
    pub(crate) fn settles_from(&self, deadline: Millis) -> Option<Millis> {
        self.definition.class.settles_from(deadline)
    }

    /// Learns for good whether a run took effect, and causes none. `None` leaves it unknown.
    pub(crate) async fn reconcile(&self, stamp: Stamp, controls: Controls) -> Option<Ran> {
        self.settles_from(stamp.deadline).filter(|&from| from <= fresh::now())?;
        let max_output = self.max_output(controls);
        let bounds = Bounds { timeout: self.timeout(), max_output, started: &AtomicBool::new(false) };
        let report = match &self.definition.class {
            Class::Unbounded => None,
            Class::Transactional => match &self.definition.kind {
                Kind::Sql(sql) => sql.fence(&self.shared.setting.launcher, stamp.key, bounds).await,
                _ => None,
            },
            Class::Fenceable(question) | Class::Bounded(question) => self.ask(question, stamp, bounds).await,
        }?;
        Some(Ran { fate: report.fate, output: report.text(self, max_output) })
    }

    fn max_output(&self, controls: Controls) -> usize {
        let granted = controls.output_bytes.and_then(|bytes| bytes.try_into().ok());
        self.definition.max_output.min(granted.unwrap_or(usize::MAX))
    }

    async fn ask(&self, question: &Question, stamp: Stamp, bounds: Bounds<'_>) -> Option<Report> {
        let answer = self.attempt(&question.kind, b"{}", stamp, bounds).await;
        let answer = answer.unwrap_or_else(|refusal| Report::bare(Fate::Unknown, refusal.0));
        // The request left no earlier than the claim was made.
        let age = Duration::from_millis(fresh::now().saturating_sub(stamp.deadline))
            + self.timeout()
            + Duration::from_millis(CLOCK_SKEW_MS);
        let Some(fate) = answer.code.and_then(|code| question.meaning(code, age)) else {
            let why = answer.code.map_or_else(|| "no answer".into(), |code| format!("the answer {code}"));
            tracing::warn!("action {} stays unknown: its provider gave {why}", stamp.key);
            return None;
        };
        let note = match fate {
            Fate::NotDone => "the provider confirms that the call had no effect, and never will",
            _ => "the provider confirms that the call took effect",
        };
        Some(Report { fate, note: note.into(), ..answer })
    }

    async fn attempt(
        &self,
        kind: &Kind,
        arguments: &[u8],
        stamp: Stamp,
        bounds: Bounds<'_>,
    ) -> Result<Report, Refusal> {
        if bounds.timeout.is_zero() {
            return Err(Refusal("no time was left to start the tool".into()));
        }
        let values = || Values::new(arguments, &self.shared.secrets, stamp);
        // Boxed, so that a call which waits in a queue stays small.
        match kind {
            Kind::Noop => Ok(Report::bare(Fate::Done, String::new())),
            Kind::Mcp(call) => Ok(Box::pin(call.run(arguments, bounds)).await),
            Kind::Command(command) => Box::pin(command.run(&self.shared.setting.launcher, &values()?, bounds)).await,
            Kind::Sql(sql) => Ok(Box::pin(sql.run(&self.shared.setting.launcher, stamp.key, &values()?, bounds)).await),
            Kind::Http(http) => {
                Box::pin(http.run(&self.shared.clients, &values()?, bounds, self.offer().read_only)).await
            }
        }
    }
}
