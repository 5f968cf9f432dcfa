//! Lets in the one browser that opened the link, and only from the console's own pages.

use std::{cell::Cell, net::SocketAddr};

use http::{HeaderMap, HeaderValue, Method, header, request::Parts};
use interlock_core::Digest;
use interlock_runtime::fresh;

const COOKIE: &str = "interlock=";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; frame-ancestors 'none'; base-uri 'none'; require-trusted-types-for 'script'";
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, a browser would send its forms with no origin.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Guard {
    host: String,
    ticket: String,
    is_spent: Cell<bool>,
    /// A browser sends a cookie to every port of 127.0.0.1, but only under its path. So the path is a secret too.
    root: String,
    cookie: String,
}

pub enum Entry<'a> {
    /// The link was opened: the pages' root, and the cookie to set.
    First {
        root: &'a str,
        cookie: String,
    },
    Page(&'a str),
}

impl Guard {
    pub fn new(address: SocketAddr) -> Self {
        let secret = || format!("{:.32}", Digest(fresh::random()));
        let root = format!("/{}/", secret());
        Self { host: address.to_string(), ticket: secret(), is_spent: false.into(), root, cookie: secret() }
    }

    pub fn link(&self) -> String {
        format!("http://{}/open/{}", self.host, self.ticket)
    }

    pub fn admit<'a>(&'a self, Parts { method, uri, headers, .. }: &'a Parts) -> Result<Entry<'a>, &'static str> {
        let all = |name| headers.get_all(name).iter().map(|value| value.to_str().unwrap_or_default());
        if !all("host").eq([&*self.host]) || uri.authority().is_some() {
            return Err("This is not the address that the console printed.");
        }
        let has_own_origin = all("origin").eq([&*format!("http://{}", self.host)]);
        if !has_own_origin && (method != Method::GET || headers.contains_key(header::ORIGIN))
            || all("sec-fetch-site").any(|site| site != "none" && site != "same-origin")
        {
            return Err("The console answers only its own pages. Paste its link into the address bar.");
        }
        if uri.path().strip_prefix("/open/").is_some_and(|ticket| same(ticket, &self.ticket)) {
            let cookie = format!("{COOKIE}{}; Path={}; HttpOnly; SameSite=Strict", self.cookie, self.root);
            return match self.is_spent.replace(true) {
                false => Ok(Entry::First { root: &self.root, cookie }),
                true => Err(
                    "This link has been used. If that was not you, stop the console now. Start it again for a new link.",
                ),
            };
        }
        let mut cookies =
            all("cookie").flat_map(|line| line.split(';')).filter_map(|it| it.trim().strip_prefix(COOKIE));
        match uri.path().split_at_checked(self.root.len()) {
            Some((root, page)) if same(root, &self.root) && cookies.any(|it| same(it, &self.cookie)) => {
                Ok(Entry::Page(page))
            }
            _ => Err("Open the link that `interlock console` printed."),
        }
    }
}

/// What every response carries.
pub fn protect(headers: &mut HeaderMap) {
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

/// The time that it takes tells nothing of the secret.
fn same(given: &str, secret: &str) -> bool {
    Digest::of(given) == Digest::of(secret)
}
