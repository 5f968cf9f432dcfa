//! Access tokens by the OAuth 2.0 client credentials grant (RFC 6749, section 4.4).

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use interlock_core::{
    Digest,
    limits::{SECRET_BYTES, TOKEN_MARGIN_MS, TOKEN_UNSTATED_MS},
};
use interlock_runtime::outbound::causes;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_saphyr::Spanned;
use tokio::{
    sync::Mutex,
    time::{Duration, Instant},
};
use url::form_urlencoded;
use zeroize::Zeroizing;

use super::{
    address::Address,
    definition::{Flaw, Located},
    exchange::answer,
    http::Clients,
    secrets::Secret,
    template::{Refusal, Scope, Template, Values, as_text},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    token_url: Spanned<String>,
    client_id: Spanned<String>,
    client_secret: Spanned<String>,
    scope: Option<String>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
    #[serde(default)]
    client_auth: ClientAuth,
}

#[derive(Debug, Serialize)]
pub struct OAuth {
    token_url: Address,
    client_id: Template,
    client_secret: Template,
    parameters: BTreeMap<String, String>,
    client_auth: ClientAuth,
}

/// The token of each client. Tools with the same `oauth` share one.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, Arc<Mutex<Option<Token>>>>>);

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum ClientAuth {
    #[default]
    Basic,
    Body,
}

struct Token {
    value: Secret,
    renew_at: Instant,
}

impl OAuth {
    pub fn new(written: Written, scope: &mut Scope) -> Result<Self, Flaw> {
        const FIXED: &str = "an argument cannot be part of `oauth`";
        let token_url = written.token_url.read(|text| {
            let address = Address::parse(text, scope)?;
            if scope.properties.iter().any(|name| address.uses(name)) { Err(FIXED.into()) } else { Ok(address) }
        })?;
        let mut fixed = |text: &String| {
            let template = Template::parse(text, scope)?;
            if template.arguments().next().is_some() { Err(FIXED.into()) } else { Ok(template) }
        };
        let (client_id, client_secret) = (written.client_id.read(&mut fixed)?, written.client_secret.read(fixed)?);
        if !client_secret.has_secret() {
            return Err(written.client_secret.flaw("every user can read this file; write `{secret:NAME}` here"));
        }
        let mut parameters = written.parameters;
        parameters.insert("grant_type".into(), "client_credentials".into());
        parameters.extend(written.scope.map(|scope| ("scope".into(), scope)));
        Ok(Self { token_url, client_id, client_secret, parameters, client_auth: written.client_auth })
    }

    /// A token that is not about to expire. While one call fetches it, the others wait.
    pub async fn token(&self, clients: &Clients, values: &Values<'_>) -> Result<Secret, Refusal> {
        let slot = self.slot(&clients.tokens).await;
        let mut slot = slot.lock().await;
        if let Some(token) = slot.as_ref().filter(|token| Instant::now() < token.renew_at) {
            return Ok(token.value.clone());
        }
        let token = self.fetch(clients, values).await;
        let token =
            token.map_err(|Refusal(why)| Refusal(format!("the request was not sent: no OAuth token: {why}")))?;
        Ok(slot.insert(token).value.clone())
    }

    /// Makes the next call fetch a token, unless `refused` has been replaced already. A fetch that holds the lock
    /// will replace it, so this never waits for one.
    pub async fn forget(&self, clients: &Clients, refused: &Secret) {
        if let Ok(mut slot) = self.slot(&clients.tokens).await.try_lock() {
            slot.take_if(|token| token.value == *refused);
        }
    }

    async fn fetch(&self, clients: &Clients, values: &Values<'_>) -> Result<Token, Refusal> {
        let (url, asked) = (self.token_url.fill(values)?, Instant::now());
        let (id, secret) = (self.client_id.fill(values)?, self.client_secret.fill(values)?);
        let mut request = clients.for_url(&url)?.post(url).header(ACCEPT, "application/json");
        let mut credentials = Vec::new();
        match self.client_auth {
            ClientAuth::Basic => request = request.basic_auth(&*form_encoded(&id), Some(&*form_encoded(&secret))),
            ClientAuth::Body => credentials = vec![("client_id", id.as_str()), ("client_secret", secret.as_str())],
        }
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.parameters)
            .extend_pairs(credentials)
            .finish();
        let response = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form).send().await;
        let response = response.map_err(|error| Refusal(causes(error)))?;
        let status = response.status();
        let body = Zeroizing::new(answer(response, SECRET_BYTES as usize).await.said.unwrap_or_default());
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let field = |name| body.get(name).and_then(as_text).unwrap_or_default();
        if !status.is_success() {
            // Only the error's code is passed on: the rest may quote the credentials.
            let code = Some(field("error")).filter(|code| code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_'));
            return Err(Refusal(format!("HTTP {status} {}", code.unwrap_or_default()).trim_end().into()));
        }
        let (value, kind) = (Zeroizing::new(field("access_token").into_owned()), field("token_type"));
        let is_bearer = kind.is_empty() || kind.eq_ignore_ascii_case("bearer");
        if !is_bearer || value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Refusal("the answer holds no bearer token".into()));
        }
        let seconds = field("expires_in").parse::<f64>().map(|seconds| Duration::from_secs((seconds as u32).into()));
        let life = seconds.unwrap_or(Duration::from_millis(TOKEN_UNSTATED_MS));
        let renew_at = asked + life - Duration::from_millis(TOKEN_MARGIN_MS).min(life / 2);
        Ok(Token { value: values.secrets.known.remember(&self.name(), value), renew_at })
    }

    async fn slot(&self, tokens: &Tokens) -> Arc<Mutex<Option<Token>>> {
        tokens.0.lock().await.entry(self.name()).or_default().clone()
    }

    /// No secret can have this name.
    fn name(&self) -> String {
        format!("token {}", Digest::of(json!(self).to_string()))
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tokens")
    }
}

fn form_encoded(text: &str) -> Zeroizing<String> {
    Zeroizing::new(form_urlencoded::byte_serialize(text.as_bytes()).collect())
}
