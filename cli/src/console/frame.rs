//! What is around every page: the tabs, the gate's health, and its halts.

use std::{rc::Rc, time::Duration};

use askama::Template;
use futures_util::future::join_all;
use interlock_core::{
    Digest, Name,
    halt::{Halt, HaltId, Reach},
    roster::{Duty, Role},
};
use interlock_proto::WitnessStanding;
use interlock_runtime::fresh;
use tokio::time::{sleep, timeout};

use super::{Console, WAIT, routes::Form, text};
use crate::{
    error::{Error, Result},
    halt::{
        self,
        standing::{self, Standing},
    },
};

const HEALTH_INTERVAL: Duration = Duration::from_secs(2);

pub struct Page {
    tab: &'static str,
    title: String,
    /// Where its live parts come from, if not from its own address.
    pub source: Option<String>,
    body: String,
}

#[derive(Debug, Default)]
pub struct Health {
    /// Each daemon, and what is wrong with it.
    daemons: Vec<(Role, Option<String>)>,
    witnesses: Vec<WitnessStanding>,
}

#[derive(Template)]
#[template(path = "console/frame.html")]
struct Frame<'a> {
    page: Page,
    fault: Option<String>,
    notice: Option<Result<String, String>>,
    version: String,
    name: &'a Name,
    tabs: Vec<(&'static str, &'static str)>,
    waiting: usize,
    health: &'a Health,
    halts: Vec<Standing>,
    may_resume: bool,
    /// What the person may halt, as the form names it and in words.
    reaches: Vec<(String, String)>,
}

impl Page {
    pub fn new(tab: &'static str, title: impl Into<String>, body: &impl Template) -> Result<Self> {
        Ok(Self { tab, title: title.into(), source: None, body: render(body)? })
    }
}

pub fn render(template: &impl Template) -> Result<String> {
    Ok(template.render().map_err(askama::Error::into_io_error)?)
}

impl Console {
    pub(super) fn tabs(&self) -> Vec<(&'static str, &'static str)> {
        let reads = self.is(&[Duty::Admin, Duty::Auditor]);
        let all = [
            ("inbox", "Inbox", self.is(Duty::ALL)),
            ("activity", "Activity", reads),
            ("trends", "Trends", reads),
            ("constitution", "Constitution", true),
        ];
        all.into_iter().filter_map(|(tab, title, is_shown)| is_shown.then_some((tab, title))).collect()
    }

    /// It changes whenever a page might.
    pub(super) async fn version(&self) -> String {
        let size = timeout(WAIT, self.reader.size()).await.ok().and_then(Result::ok);
        format!(
            "{:.16}",
            Digest::of(format!(
                "{size:?} {:?} {} {}",
                self.health.borrow(),
                self.waiting.get(),
                self.counts.borrow().progress()
            ))
        )
    }

    /// A page that fails is still framed, so the halt button is there when it is needed most.
    pub(super) async fn framed(
        &self,
        page: impl Future<Output = Result<Page>>,
        version: String,
        is_new: bool,
    ) -> Result<String> {
        let page = page.await;
        let blank = || Page { tab: "", title: "Not shown".into(), source: None, body: String::new() };
        let (page, fault) = page.map_or_else(|error| (blank(), Some(error.to_string())), |page| (page, None));
        render(&Frame {
            page,
            fault,
            notice: if is_new { self.notice.take() } else { None },
            version,
            name: &self.caller.name,
            tabs: self.tabs(),
            waiting: self.waiting.get(),
            health: &self.health.borrow(),
            halts: standing::all(&self.known().0),
            may_resume: self.is(&[Duty::Admin, Duty::Approver]),
            reaches: self.reaches().iter().map(|reach| (interlock_core::json(reach), reach.to_string())).collect(),
        })
    }

    pub(super) async fn watch_health(self: Rc<Self>) {
        loop {
            sleep(HEALTH_INTERVAL).await;
            self.check_health().await;
        }
    }

    pub(super) async fn check_health(&self) {
        let daemons = join_all(Role::ALL.iter().map(async |&role| match self.caller.status(role).await {
            Ok(status) => (role, Some(status.fault).filter(|fault| !fault.is_empty() && role != Role::Observer)),
            Err(status) => (role, Some(status.message().into())),
        }));
        let (daemons, report, _) =
            tokio::join!(daemons, timeout(WAIT, self.reader.witnesses()), timeout(WAIT, self.open_items()));
        let earlier = self.health.take().witnesses;
        let witnesses = report.ok().and_then(Result::ok).map_or(earlier, |report| report.witnesses);
        self.health.replace(Health { daemons, witnesses });
    }

    pub(super) async fn halt(&self, form: &Form) -> Result<String> {
        let reach = serde_json::from_str(form.text("reach")).map_err(|_| Error::Usage("choose what to halt".into()))?;
        let halt = Halt::signed(&self.caller.config.origin, fresh::id(), reach, self.caller.name.clone(), &self.key);
        let (holders, failures) = halt::spread(&self.caller, &halt).await?;
        let done = format!("Halted {}. {}", halt.reach, halt::who_has(&holders));
        if failures.is_empty() { Ok(done) } else { Err(Error::Usage(format!("{done} {}", failures.join("; ")))) }
    }

    pub(super) async fn resume(&self, form: &Form) -> Result<String> {
        let (id, known) = (form.parsed::<HaltId>("id")?, self.catch_up().await);
        let halt = known.0.halts().by_id(id).ok_or_else(|| Error::Usage("there is no such halt".into()))?;
        Ok(format!("Signed: {}.", standing::outlook(id, halt::resume::sign(&self.caller, halt, &self.key).await?)))
    }

    fn reaches(&self) -> Vec<Reach> {
        let known = self.known();
        let roster = known.0.roster();
        let tenants: std::collections::BTreeSet<_> = roster.agents.values().map(|agent| &agent.tenant).collect();
        let all = [Reach::Everything].into_iter().chain(tenants.into_iter().cloned().map(Reach::Tenant));
        let all = all.chain(roster.agents.keys().cloned().map(Reach::Agent));
        all.filter(|reach| reach.halter(&self.caller.name, roster).is_some()).collect()
    }
}
