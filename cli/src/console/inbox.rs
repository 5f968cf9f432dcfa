//! The requests and the unknown outcomes that wait for the person. One is shown at a time, and only that can be signed.

use askama::Template;
use interlock_core::{
    ActionId, Digest, Name, json,
    limits::{CONSOLE_INBOX, CONSOLE_INBOX_BYTES, CONSOLE_TEXT_BYTES},
};
use interlock_proto::UnknownAction;
use tonic::Code;

use super::{Console, arguments::Arguments, frame::Page, routes::Form, text};
use crate::{
    approvals::{Shown, Word, shown},
    error::{Error, Result},
    resolve,
};

#[derive(Template)]
#[template(path = "console/inbox.html")]
struct InboxPage {
    requests: Vec<Shown>,
    unknown: Vec<UnknownAction>,
    chosen: Chosen,
    id: String,
    me: String,
    may_resolve: bool,
}

enum Chosen {
    Nothing,
    Request(Box<Shown>),
    Unknown(UnknownAction),
    Settled,
}

impl Console {
    pub(super) async fn inbox_page(&self, query: &Form) -> Result<Page> {
        let (requests, unknown) = self.open_items().await?;
        let first = requests.iter().find(|shown| self.awaits_me(shown)).map(|shown| shown.matter().action);
        let first = first.or_else(|| unknown.first()?.action.parse().ok());
        let id = query.given::<ActionId>("id")?.or(first);
        let doubtful = id.and_then(|id| unknown.iter().find(|it| it.action == id.to_string()));
        let chosen = match (id, doubtful) {
            (None, _) => Chosen::Nothing,
            (_, Some(doubtful)) => Chosen::Unknown(doubtful.clone()),
            (Some(id), None) => match self.inbox.show(id).await {
                Err(Error::Rpc(status)) if status.code() == Code::NotFound => Chosen::Settled,
                shown => Chosen::Request(shown?.into()),
            },
        };
        let may_resolve = doubtful
            .and_then(|it| it.tenant.parse::<Name>().ok().zip(it.agent.parse::<Name>().ok()))
            .is_some_and(|(tenant, agent)| {
                interlock_core::resolution::resolver(self.known().0.roster(), &self.caller.name, &tenant, &agent)
                    .is_some()
            });
        let (source, id) = (id.map(|id| format!("inbox?id={id}")), id.map(String::from).unwrap_or_default());
        let body = InboxPage { requests, unknown, chosen, id, me: self.caller.name.to_string(), may_resolve };
        let mut page = Page::new("inbox", "Inbox", &body)?;
        page.source = source;
        Ok(page)
    }

    /// It signs only if the request still is what the page showed.
    pub(super) async fn vote(&self, form: &Form) -> Result<String> {
        let shown = self.inbox.show(form.parsed("id")?).await?;
        shown.request().takes_vote()?;
        if form.text("shown") != fingerprint(&shown) {
            return Err(Error::Usage(
                "the request has changed since it was shown, so nothing was signed; read it again".into(),
            ));
        }
        let (word, done) = match form.text("word") {
            "approve" => (Word::Approve { repeats: None }, "approved"),
            "reject" => (Word::Reject, "rejected"),
            _ => return Err(Error::Usage("choose Approve or Reject".into())),
        };
        let after = self.inbox.vote(&shown, word, form.text("reason").into(), &self.key).await?;
        Ok(format!("You {done} {} by {}. {}", shown.matter().tool, shown.matter().agent, after.headline()))
    }

    pub(super) async fn resolve(&self, form: &Form) -> Result<String> {
        let (action, happened) = (form.parsed("id")?, form.parsed("happened")?);
        resolve::sign(&self.caller, action, happened, form.text("reason").into(), &self.key).await?;
        Ok(format!("You resolved action {action} as {}.", if happened { "done" } else { "not done" }))
    }

    /// It also notes how many of them wait for the person.
    pub(super) async fn open_items(&self) -> Result<(Vec<Shown>, Vec<UnknownAction>)> {
        let requests = async {
            let (mut all, mut token) = (Vec::<Shown>::new(), Some(String::new()));
            let bytes = |all: &[Shown]| all.iter().map(|shown| shown.arguments().len()).sum::<usize>();
            while let Some(from) = token.filter(|_| all.len() < CONSOLE_INBOX && bytes(&all) < CONSOLE_INBOX_BYTES) {
                let page;
                (page, token) = self.inbox.page(from).await?;
                all.extend(page);
            }
            Ok(all)
        };
        let (requests, unknown) = tokio::try_join!(requests, resolve::unknown(&self.caller, None, CONSOLE_INBOX))?;
        self.waiting.set(requests.iter().filter(|shown| self.awaits_me(shown)).count() + unknown.len());
        Ok((requests, unknown))
    }

    fn awaits_me(&self, shown: &Shown) -> bool {
        let request = shown.request();
        request.asked
            && request.state == "pending"
            && !request.approved_by.iter().any(|name| *name == *self.caller.name)
    }
}

/// All that a vote signs or vouches for.
fn fingerprint(shown: &Shown) -> String {
    let request = shown.request();
    Digest::of(json(&(shown.matter(), request.budgets().collect::<Vec<_>>()))).to_string()
}
