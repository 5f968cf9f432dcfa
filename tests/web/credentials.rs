//! Who gets in at the HTTP door.

use std::fs;

use interlock_core::{Digest, limits::HANDSHAKES, roster::Role};
use interlock_runtime::home::Home;
use serde_json::json;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

use super::{ALICE, PAY, RULES, status_of};
use crate::harness::{Gate, TOOLS, Web, Who, eventually, soon};

pub async fn is_shut_out(web: &mut Web) {
    eventually("the token is refused", async || (web.get("/v1/tools").await.status == 401).then_some(())).await;
}

#[tokio::test]
async fn only_agents_get_in_over_http_and_strangers_are_not_recorded() {
    let gate = Gate::standard().await;
    let (token, before) = (gate.token("alice").await, gate.lines().await.len());
    let unnamed = gate.web(None).await.post("/v1/calls", PAY).await;
    unnamed.refuses(401, "Bearer TOKEN");
    assert_eq!(unnamed.headers["www-authenticate"], "Bearer");
    for wrong in [format!("{token}0"), Digest::of(&token).to_string(), format!("ilk_{}", Digest::of(&token))] {
        gate.web2(None).await.bearing(&wrong).post("/v1/calls", PAY).await.is(401);
    }
    for who in [Who::ADMIN, Who::Named("host"), Who::Daemon(Role::Governor), Who::Issued("agent/acme/eve")] {
        gate.web(Some(who)).await.get("/v1/openapi.json").await.is(403);
    }
    assert!(gate.web(Some(Who::Foreign("agent/acme/alice"))).await.send("POST", "/v1/calls", PAY).await.is_err());
    gate.web(Some(Who::Named("bob"))).await.bearing(&token).post("/v1/calls", PAY).await.refuses(401, "one credential");
    assert_eq!((gate.lines().await.len(), gate.provider.count()), (before, 0));
    gate.cli(&["token", "create", "admin", "--yes"]).await.exits(1).says("is not an agent");
}

#[tokio::test]
async fn silent_strangers_make_room_and_cannot_push_out_an_agent() {
    let gate = Gate::standard().await;
    let mut agent = gate.web(None).await.bearing(&gate.token("alice").await);
    agent.get("/v1/tools").await.is(200);
    let mut oldest = gate.web(None).await;
    oldest.get("/v1/tools").await.is(401);
    let mut crowd = Vec::new();
    for _ in 0..HANDSHAKES {
        crowd.push(gate.web_tls(None, "http/1.1").await);
    }
    assert!(oldest.send("GET", "/v1/tools", "").await.is_err());
    agent.get("/v1/tools").await.is(200);
    gate.web(ALICE).await.get("/v1/tools").await.is(200);
}

#[tokio::test]
async fn page_on_another_origin_can_do_nothing() {
    let gate = Gate::standard().await;
    let mut browser = gate.web2(ALICE).await;
    let pages =
        ["https://shop.example", "null", "https://localhost:8", "http://localhost"].map(|page| ("origin", page));
    for (name, value) in pages.into_iter().chain([("sec-fetch-site", "cross-site"), ("sec-fetch-site", "same-site")]) {
        browser.headers = vec![(name, value.into())];
        for (method, path) in [("POST", "/v1/calls"), ("OPTIONS", "/v1/calls"), ("GET", "/v1/actions")] {
            let got = browser.send(method, path, if method == "POST" { PAY } else { "" }).await.unwrap();
            got.refuses(403, "web page");
            assert!(!got.headers.contains_key("access-control-allow-origin"));
        }
    }
    assert_eq!(gate.provider.count(), 0);
}

#[tokio::test]
async fn token_is_kept_nowhere_and_is_no_authorization_of_a_call() {
    let gate = Gate::standard().await;
    let (token, bobs) = (gate.token("alice").await, gate.token("bob").await);
    let mut web = gate.web(None).await.bearing(&token);
    assert_eq!(web.post("/v1/calls", PAY).await.is(200)["status"], "done");
    let own =
        web.post("/v1/calls", json!({ "tool": "pay", "arguments": { "amount": 1 }, "authorization": token })).await;
    let certified = gate.web(ALICE).await.bearing("a-grant").post("/v1/calls", PAY).await;
    for refused in [own, certified] {
        assert!(refused.is(200)["reason"].as_str().unwrap().contains("its own authorization"), "{refused:?}");
    }
    web.headers.push(("authorization", "Bearer a-grant".into()));
    web.post("/v1/calls", PAY).await.is(401);
    assert_eq!(gate.provider.count(), 1);
    assert_eq!(web.bearing(&bobs).get("/v1/actions").await.is(200)["actions"], json!([]));

    let stored = ["db", "db-wal"].map(|end| fs::read(gate.home.database().with_extension(end)).unwrap()).concat();
    let logs: String = Role::ALL.iter().map(|&role| gate.log(role)).collect();
    let kept =
        [String::from_utf8_lossy(&stored).into(), logs, gate.cli(&["token", "list"]).await.exits(0).stdout].concat();
    assert!(kept.contains(&Digest::of(&token).to_string()) && !kept.contains(&token[4..]));
}

#[tokio::test]
async fn revoked_token_stops_working_on_open_connections_and_requests() {
    let gate = Gate::running(RULES, TOOLS).await;
    let (token, other) = (gate.token("alice").await, gate.token("alice").await);
    let (mut open, mut waiter) = (gate.web(None).await.bearing(&token), gate.web2(None).await.bearing(&token));
    let pending = open.post("/v1/calls", PAY.replace("pay", "refund")).await.is(200);
    let path = format!("/v1/actions/{}?wait=300", pending["action"].as_str().unwrap());
    let waiting = tokio::spawn(async move { waiter.get(&path).await });
    let mut slow = gate.web_tls(None, "http/1.1").await;
    let headers = format!("authorization: bearer {token}\r\nexpect: 100-continue\r\ncontent-length: {}", PAY.len());
    slow.write_all(format!("POST /v1/calls HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
    assert_eq!(status_of(&mut slow).await, "100");

    gate.cli(&["token", "revoke", &Digest::of(&token).to_string()[..16], "--yes"]).await.exits(0);
    soon(waiting).await.unwrap().is(401);
    open.post("/v1/calls", PAY).await.refuses(401, "not in the roster");
    slow.write_all(PAY.as_bytes()).await.unwrap();
    assert_eq!((&*status_of(&mut slow).await, gate.provider.count()), ("401", 0));

    let mut open = open.bearing(&other);
    open.get("/v1/tools").await.is(200);
    let roster = gate.cli(&["amend", "current", "--roster"]).await.exits(0);
    fs::write(gate.path("roster"), roster.stdout.replace(r#""alice": {"#, r#""alicia": {"#)).unwrap();
    gate.cli(&["amend", "propose", "--roster", "roster"]).await.exits(1).says("a token of `alice`");
    gate.cli(&["roster", "revoke", "alice", "--yes"]).await.exits(0);
    is_shut_out(&mut open).await;
    assert_eq!(gate.cli(&["--json", "token", "list"]).await.json(), json!({ "tokens": [] }));
}

#[tokio::test]
async fn token_expires_and_needs_the_quorum() {
    let mut gate = Gate::standard().await;
    let made =
        gate.cli(&["--json", "token", "create", "bob", "--expires", "1ms", "--label", "ci", "--yes"]).await.json();
    gate.token("alice").await;
    gate.cli(&["token", "create", "bob", "--expires", "2y", "--yes"]).await.exits(2).says("at most");
    assert!(!gate.cli(&["token", "list"]).await.stdout.contains("(ci)"), "an expired token is dropped: {made}");
    let brief = gate.cli(&["token", "create", "bob", "--expires", "1ms", "--yes"]).await.exits(0).stdout;
    gate.restart(&[Role::Observer]).await;
    gate.web(None).await.bearing(brief.trim()).get("/v1/tools").await.refuses(401, "has expired");

    gate.cli(&["roster", "add", "person", "second", "--role", "admin", "--yes"]).await.exits(0);
    let made = gate.cli(&["--json", "token", "create", "bob", "--yes"]).await.exits(0).json();
    let token = made["token"].as_str().unwrap();
    gate.web(None).await.bearing(token).get("/v1/tools").await.is(401);
    gate.cli(&["--as", "second", "amend", "sign", made["id"].as_str().unwrap(), "--yes"]).await.exits(0).says("+token");
    let works = async || (gate.web(None).await.bearing(token).get("/v1/tools").await.status == 200).then_some(());
    eventually("the token works", works).await;
}

#[tokio::test]
async fn bundle_names_the_door_and_a_stranger_does_not_delay_a_stop() {
    let mut gate = Gate::standard().await;
    gate.cli(&["certs", "export", "alice", "bundle", "--address", "gate.example:1"]).await.exits(0);
    let port = gate.config.observer.http.as_ref().unwrap().rsplit(':').next().unwrap();
    assert_eq!(Home::at(gate.path("bundle")).config().unwrap().observer.http, Some(format!("gate.example:{port}")));

    let mut stranger = gate.web_tls(None, "http/1.1").await;
    stranger.write_all(b"GET /v1/tools HT").await.unwrap();
    gate.web(ALICE).await.get("/v1/tools").await.is(200);
    gate.stop(Role::Observer).await;
    assert!(stranger.read_u8().await.is_err() && !gate.log(Role::Observer).contains("still in flight"));
}
