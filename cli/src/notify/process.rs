//! `interlock daemon notifier`. Reading the log never waits for the webhook, nor posting for the Ledger.

use std::{
    cell::{Cell, RefCell},
    fs::{self, File},
    io::{self, ErrorKind, Write as _},
    path::PathBuf,
    time::Duration,
};

use interlock_core::{
    Rejection,
    entry::Entry,
    halt::Halts,
    limits::{NOTICE_BURST, NOTICE_REFUSALS},
    record::Record,
    roster::Role,
};
use interlock_runtime::{Shutdown, confine, home, home::Home, supervisor::Supervisor};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tonic::{Code, Status};

use super::{
    outbox::Outbox,
    watch::Watch,
    webhook::{Failure, URL_FILE, Webhook},
};
use crate::{
    caller::Caller,
    error::{Error, Exit, Result},
    ledger::Reader,
};

/// Slack takes one message a second, and short bursts.
const PACE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// It is saved whole, so an older copy only ever repeats notices.
#[derive(Serialize, Deserialize)]
struct State {
    /// The log whose entries the rest counts. Without it, the present one.
    origin: Option<String>,
    watch: Watch,
    outbox: Outbox,
}

struct Notifier {
    home: Home,
    origin: String,
    state: RefCell<State>,
    is_saved: Cell<bool>,
    news: Notify,
}

/// Once this file exists, no later entry goes unread.
pub fn state_file(home: &Home) -> PathBuf {
    home.notifier_dir().join("position.json")
}

pub fn run(home: Home) -> Result<Exit> {
    confine::hide_memory()?;
    let origin = Caller::notifier(&home)?.config.origin;
    home::read_private(&home.notifier_dir().join(URL_FILE))?;
    let supervisor = Supervisor::connect()?;
    confine::apply_to_notifier(&home)?;
    crate::block_on(async {
        let shutdown = Shutdown::on_signal()?;
        tokio::spawn(supervisor.clone().keep_alive());
        let state = tokio::select! {
            state = load(&home, &origin) => state?.into(),
            () = shutdown.wait() => return Ok(Exit::Done),
        };
        let notifier = Notifier { home, origin, state, is_saved: false.into(), news: Notify::new() };
        notifier.save()?;
        supervisor.ready();
        tracing::info!("following the ledger from entry {}", notifier.state.borrow().watch.next);
        tokio::select! {
            () = persist(async || notifier.follow().await) => (),
            () = persist(async || notifier.keep_saving().await) => (),
            () = notifier.deliver() => (),
            () = shutdown.wait() => supervisor.stopping(),
        }
        notifier.save().map(|()| Exit::Done)
    })
}

impl Notifier {
    /// Each connection reads the certificate afresh.
    async fn follow(&self) -> Result<()> {
        let (caller, next) = (Caller::notifier(&self.home)?, self.state.borrow().watch.next);
        let mut lines = match Reader::new(&caller).lines(next, true).await {
            Err(Error::Rpc(status)) if status.code() == Code::OutOfRange => {
                let watch = present(&self.home).await?;
                self.state.borrow_mut().watch = watch;
                return Err(Status::out_of_range("the ledger has become shorter; going on from its end").into());
            }
            lines => lines?,
        };
        while let Some(page) = lines.next().await? {
            let entries = page.iter().map(|line| {
                let entry = Entry::parse(line.as_bytes())?;
                Ok((entry.index, entry.time, entry.record()?))
            });
            let entries: Vec<_> = entries.collect::<Result<_, Rejection>>().or(Err(Error::Unreadable(Role::Ledger)))?;
            let resumes = entries.iter().any(|(.., record)| matches!(record, Some(Record::Resume(_))));
            let halts = if resumes { caller.control().await?.halts().clone() } else { Halts::default() };
            let State { watch, outbox, .. } = &mut *self.state.borrow_mut();
            for (index, time, record) in entries {
                if let Some(notice) = record.and_then(|record| watch.read(index, time, record, &halts)) {
                    outbox.push(notice);
                    self.news.notify_one();
                }
                watch.next = index + 1;
            }
            self.is_saved.set(false);
        }
        Err(Status::unavailable("the Ledger ended the stream").into())
    }

    async fn deliver(&self) {
        let (mut pause, mut paced, mut refusals) = (FIRST_PAUSE, Instant::now(), (0, 0));
        loop {
            sleep_until(paced.checked_sub(PACE * NOTICE_BURST).unwrap_or(paced)).await;
            let Some(notice) = self.state.borrow().outbox.next().cloned() else {
                self.news.notified().await;
                continue;
            };
            let message = notice.message(&self.origin, self.state.borrow().outbox.missed);
            paced = paced.max(Instant::now()) + PACE;
            let posted = match Webhook::of(&self.home) {
                Ok(webhook) => webhook.post(&message).await,
                Err(error) => Err(Failure { cause: error.to_string(), ..Failure::default() }),
            };
            let Err(Failure { cause, is_refusal, retry_after }) = posted else {
                self.state.borrow_mut().outbox.delivered(&notice);
                self.is_saved.set(false);
                pause = FIRST_PAUSE;
                continue;
            };
            let earlier = if refusals.0 == notice.entry { refusals.1 } else { 0 };
            refusals = (notice.entry, earlier + u32::from(is_refusal));
            if refusals.1 < NOTICE_REFUSALS {
                tracing::warn!("the notice of entry {} must wait: {cause}", notice.entry);
            } else {
                tracing::error!("giving up the notice of entry {}: {cause}", notice.entry);
                self.state.borrow_mut().outbox.give_up(&notice);
                self.is_saved.set(false);
                pause = FIRST_PAUSE;
            }
            sleep(pause.max(retry_after.min(LONGEST_RETRY_AFTER))).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn keep_saving(&self) -> Result<()> {
        loop {
            sleep(SAVE_INTERVAL).await;
            self.save()?;
        }
    }

    fn save(&self) -> Result<()> {
        if self.is_saved.get() {
            return Ok(());
        }
        let (path, mut state) = (state_file(&self.home), self.state.borrow_mut());
        state.watch.forget_ended();
        let draft = path.with_extension("new");
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            file.write_all(interlock_core::json(&*state).as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(self.home.notifier_dir())?.sync_all()
        };
        write().map(|()| self.is_saved.set(true)).map_err(|cause| Error::file(&path, cause))
    }
}

async fn load(home: &Home, origin: &str) -> Result<State> {
    let path = state_file(home);
    let (watch, outbox) = match fs::read(&path) {
        Ok(saved) => {
            let broken = |cause| Error::file(&path, format_args!("{cause}; remove the file to begin at the present"));
            let saved: State = serde_json::from_slice(&saved).map_err(broken)?;
            match saved.origin.is_none_or(|saved| saved == origin) {
                true => (saved.watch, saved.outbox),
                // A restore has started a new log, and all of it is news.
                false => (Watch::begin(0, &Halts::default()), Outbox::default()),
            }
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            (persist(async || present(home).await).await, Outbox::default())
        }
        Err(cause) => return Err(Error::file(&path, cause)),
    };
    Ok(State { origin: Some(origin.into()), watch, outbox })
}

async fn present(home: &Home) -> Result<Watch> {
    let caller = Caller::notifier(home)?;
    Ok(Watch::begin(Reader::new(&caller).size().await?, caller.control().await?.halts()))
}

/// Tries until it succeeds. An obstacle that stays the same is logged once a minute.
async fn persist<T>(attempt: impl AsyncFn() -> Result<T>) -> T {
    let mut logged = (String::new(), Instant::now());
    loop {
        let obstacle = match attempt().await {
            Ok(done) => return done,
            Err(error) => error.to_string(),
        };
        if obstacle != logged.0 || logged.1.elapsed() > LONGEST_PAUSE {
            tracing::warn!("waiting: {obstacle}");
            logged = (obstacle, Instant::now());
        }
        sleep(FIRST_PAUSE).await;
    }
}
