//! `interlock pending`, `approve` and `reject`.

pub mod shown;

use std::time::Duration;

use interlock_core::{ActionId, approval::Stance, key::SigningKey, roster::Role};
use interlock_proto::{RequestName, RequestPage, VoteRequest, approvals_client::ApprovalsClient};
use interlock_runtime::{client, client::Remote, fresh};
use serde_json::json;
use tonic::{Response, Status, transport::Channel};

use crate::{
    Global,
    caller::Caller,
    error::{Error, Exit, Result},
    signer::{self, Consent},
    terminal,
};
pub use shown::Shown;

#[derive(clap::Args)]
pub struct Pending {
    /// Show this request alone, even if it has ended
    action: Option<ActionId>,
}

#[derive(clap::Args)]
pub struct Approve {
    /// The action's id
    action: ActionId,
    /// Also cover repeats of the same call for this long, such as `30m`, if its rules permit
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    repeats: Option<Duration>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct Reject {
    /// The action's id
    action: ActionId,
    /// Why, for the agent and the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

/// What a voter has to say.
pub enum Word {
    Approve { repeats: Option<Duration> },
    Reject,
}

/// One voter's client of the Governor.
pub struct Inbox {
    caller: Caller,
    remote: Remote,
    client: ApprovalsClient<Channel>,
}

pub async fn pending(global: &Global, Pending { action }: Pending) -> Result<Exit> {
    let caller = Caller::person(&global.home(), global.identity.as_ref())?;
    let inbox = Inbox::new(&caller);
    if let Some(action) = action {
        let shown = inbox.show(action).await?;
        if global.json { terminal::print_json(&shown.json()) } else { terminal::print(shown) }?;
        return Ok(Exit::Done);
    }
    let (mut token, mut requests, mut count) = (Some(String::new()), Vec::new(), 0);
    while let Some(from) = token {
        let page;
        (page, token) = inbox.page(from).await?;
        for shown in page {
            count += 1;
            if global.json { requests.push(shown.json()) } else { terminal::print(format_args!("{shown}\n"))? }
        }
    }
    match count {
        _ if global.json => terminal::print_json(&json!({ "requests": requests })),
        0 => terminal::print(format_args!("Nothing waits for {}.", caller.name)),
        _ => terminal::print(format_args!(
            "{count} open. Answer with `interlock approve ACTION` or `interlock reject ACTION`."
        )),
    }?;
    Ok(Exit::Done)
}

pub async fn approve(global: &Global, Approve { action, repeats, consent }: Approve) -> Result<Exit> {
    vote(global, action, Word::Approve { repeats }, String::new(), &consent).await
}

pub async fn reject(global: &Global, Reject { action, reason, consent }: Reject) -> Result<Exit> {
    vote(global, action, Word::Reject, reason.unwrap_or_default(), &consent).await
}

impl Inbox {
    pub fn new(caller: &Caller) -> Self {
        let remote = caller.remote(Role::Governor);
        Self { caller: caller.clone(), client: client!(ApprovalsClient, remote.channel()), remote }
    }

    /// Open requests, and the token of the next page if there is one.
    pub async fn page(&self, page_token: String) -> Result<(Vec<Shown>, Option<String>)> {
        let page = self.answer(self.client.clone().list_requests(RequestPage { page_token }).await)?;
        let requests = page.requests.into_iter().map(Shown::new).collect::<Result<_>>()?;
        Ok((requests, Some(page.next_page_token).filter(|token| !token.is_empty())))
    }

    pub async fn show(&self, action: ActionId) -> Result<Shown> {
        let request = self.client.clone().get_request(RequestName { action: action.to_string() }).await;
        let shown = Shown::new(self.answer(request)?)?;
        (shown.matter().action == action).then_some(shown).ok_or(Error::Unreadable(Role::Governor))
    }

    /// Signs what was shown, and returns the request as it then stands.
    pub async fn vote(&self, shown: &Shown, word: Word, reason: String, key: &SigningKey) -> Result<Shown> {
        let (approve, repeats) = if let Word::Approve { repeats } = word { (true, repeats) } else { (false, None) };
        let until = |span: Duration| fresh::now().saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX));
        let stance = Stance { approve, expires: shown.request().expires, repeats_until: repeats.map(until) };
        let ballot = shown.matter().sign(&self.caller.config.origin, self.caller.name.clone(), stance, key);
        let budgets = shown.request().budgets().cloned().collect();
        let vote = VoteRequest { budgets, ..VoteRequest::new(shown.matter(), &ballot, reason) };
        Shown::new(self.answer(self.client.clone().vote(vote).await)?)
    }

    fn answer<T>(&self, response: Result<Response<T>, Status>) -> Result<T> {
        Ok(response.map_err(|status| self.remote.explain(status))?.into_inner())
    }
}

async fn vote(global: &Global, action: ActionId, word: Word, reason: String, consent: &Consent) -> Result<Exit> {
    let home = global.home();
    let caller = Caller::person(&home, global.identity.as_ref())?;
    let inbox = Inbox::new(&caller);
    let shown = inbox.show(action).await?;
    shown.request().takes_vote()?;
    // On the stream of the question, so that no redirection can part the two.
    terminal::note(&shown);
    let call = format!("this call of {} by {}", shown.matter().tool, shown.matter().agent);
    consent.ask(&match word {
        Word::Approve { repeats: None } => format!("Approve {call}?"),
        Word::Approve { repeats: Some(span) } => {
            format!("Approve {call}, and any number of repeats of it for {}?", humantime::format_duration(span))
        }
        Word::Reject => format!("Reject {call}?"),
    })?;
    let after = inbox.vote(&shown, word, reason, &signer::key(&home, &caller)?).await?;
    match global.json {
        true => terminal::print_json(&after.json()),
        false => terminal::print(format_args!("Signed as {}. {}", caller.name, after.headline())),
    }?;
    Ok(Exit::Done)
}
