//! Servers that are slow, die, restart or are reconfigured.

use std::fs;

use interlock_core::{limits::SERVER_MESSAGE_BYTES, roster::Role};

use super::{assert_ends, call, every_kind, gate_with, state};
use crate::harness::{
    CONSTITUTION, Gate, eventually,
    mcp::{SESSIONS, STATELESS, Upstream, servers},
    signal,
};

#[tokio::test]
async fn death_after_sending_is_unknown_nothing_is_resent_and_the_server_comes_back() {
    let (gate, all) = every_kind(CONSTITUTION, |_| ()).await;
    for (name, upstream) in &all {
        assert_eq!(call(&gate, name, "crash", "{}").await.status, "unknown", "{name}");
        assert_eq!(call(&gate, name, "echo", "{}").await.status, "done", "{name}");
        assert_eq!((upstream.calls(), upstream.script().starts), (2, if name.starts_with("web") { 0 } else { 2 }));
    }
}

#[tokio::test]
async fn dead_or_silent_server_keeps_its_tools_holds_up_nothing_and_its_calls_are_not_done() {
    let (dead, silent) = (Upstream::start(SESSIONS, &["echo"]).await, Upstream::start(SESSIONS, &["echo"]).await);
    let tools = servers(&[("dead", &dead.stdio()), ("silent", &format!("{}, timeout: 1s", silent.stdio()))]);
    let mut gate = Gate::running(CONSTITUTION, &(tools + "tools: {noop: {builtin: noop}}")).await;
    gate.offers("dead__echo").await;
    gate.offers("silent__echo").await;
    let before = gate.forge().await.control.position();
    dead.script().dies_on = vec!["initialize"];
    silent.script().ignores = vec!["initialize"];
    gate.restart(&[Role::Executor]).await;
    let alice = gate.agent("alice");
    eventually("other tools run", async || (alice.call("noop", "").await.status == "done").then_some(())).await;
    assert_ends(&call(&gate, "dead", "echo", "{}").await, "not_done", "it is down");
    assert_ends(&call(&gate, "silent", "echo", "{}").await, "not_done", "not ready within");
    assert_eq!((dead.calls(), silent.calls(), gate.forge().await.control.position()), (0, 0, before));

    dead.script().dies_on.clear();
    eventually("it is back", async || (state(&gate, "dead").await.state == "up").then_some(())).await;
    assert_eq!(call(&gate, "dead", "echo", "{}").await.status, "done");
}

#[tokio::test]
async fn older_server_that_ignores_or_dies_of_discovery_is_initialized() {
    let (mute, frail) = (Upstream::start(SESSIONS, &["echo"]).await, Upstream::start(SESSIONS, &["echo"]).await);
    mute.script().ignores = vec!["server/discover"];
    frail.script().dies_on = vec!["server/discover"];
    let gate = Gate::running(CONSTITUTION, &servers(&[("mute", &mute.stdio()), ("frail", &frail.stdio())])).await;
    for name in ["mute", "frail"] {
        gate.offers(&format!("{name}__echo")).await;
        assert_eq!(call(&gate, name, "echo", "{}").await.status, "done");
    }
}

#[tokio::test]
async fn lost_session_fails_its_call_unrepeated_and_the_next_call_gets_a_new_one() {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    upstream.script().capabilities = serde_json::json!({"tools": {}});
    let gate = gate_with(&upstream, &upstream.http()).await;
    upstream.script().session += 1;
    assert_ends(&call(&gate, "s", "echo", "{}").await, "failed", "HTTP 404");
    assert_eq!(call(&gate, "s", "echo", "{}").await.status, "done");
    assert_eq!((upstream.calls(), upstream.seen("initialize").len()), (1, 2));
}

#[tokio::test]
async fn halt_ends_each_call_in_flight_and_tells_the_server() {
    let (gate, all) = every_kind(CONSTITUTION, |_| ()).await;
    let calls = futures_util::future::join_all(all.iter().map(|(name, _)| call(&gate, name, "slow", "{}")));
    let halt = async {
        for (_, upstream) in &all {
            upstream.sees("tools/call", 1).await;
        }
        gate.cli(&["halt"]).await.exits(0);
    };
    for (answer, (name, upstream)) in tokio::join!(calls, halt).0.iter().zip(&all) {
        assert_ends(answer, "unknown", "a halt stopped");
        assert_eq!(call(&gate, name, "echo", "{}").await.status, "denied");
        // There, hanging up is the cancellation.
        if *name != "web-new" {
            upstream.sees("notifications/cancelled", 1).await;
            let cancelled = upstream.seen("notifications/cancelled")[0]["params"]["requestId"].clone();
            assert_eq!(cancelled, upstream.seen("tools/call")[0]["id"]);
        }
    }
}

#[tokio::test]
async fn output_past_a_limit_is_not_returned_and_harms_no_other_call() {
    for over_http in [false, true] {
        let upstream = Upstream::start(STATELESS, &["echo", "slow", "huge"]).await;
        upstream.result("huge", &format!(r#"{{"text":"{}"}}"#, "x".repeat(SERVER_MESSAGE_BYTES)));
        let keys = if over_http { upstream.http() } else { upstream.stdio() };
        let gate = gate_with(&upstream, &format!("{keys}, timeout: 5m, tools: {{echo: {{max_output: 20}}}}")).await;
        let others = async {
            upstream.sees("tools/call", 1).await;
            assert_ends(&call(&gate, "s", "echo", "{}").await, "done", "passed the limit of 20 bytes");
            assert_ends(&call(&gate, "s", "huge", "{}").await, "unknown", "passed the limit");
            upstream.release();
        };
        assert_eq!(tokio::join!(call(&gate, "s", "slow", "{}"), others).0.status, "done");
    }
}

#[tokio::test]
async fn reload_restarts_only_a_server_that_changed_and_cuts_no_call_short() {
    let (kept, moved) =
        (Upstream::start(SESSIONS, &["echo"]).await, Upstream::start(SESSIONS, &["echo", "slow"]).await);
    let tools = |kept: &str, moved: &str| servers(&[("kept", kept), ("moved", moved)]);
    let gate = Gate::running(CONSTITUTION, &tools(&kept.stdio(), &moved.stdio())).await;
    gate.offers("kept__echo").await;
    gate.offers("moved__slow").await;
    let edit = async {
        moved.sees("tools/call", 1).await;
        fs::write(gate.home.tools_file(), tools(&format!("{}, timeout: 1m", kept.stdio()), &moved.http())).unwrap();
        gate.logs(Role::Executor, "reloaded").await;
        for name in ["kept", "moved"] {
            assert_eq!(call(&gate, name, "echo", "{}").await.status, "done");
        }
        moved.release();
    };
    assert_eq!(tokio::join!(call(&gate, "moved", "slow", "{}"), edit).0.status, "done");
    assert!(moved.seen("tools/call")[1]["headers"].is_object());
    eventually("the old process ends", async || (moved.script().ends == 1).then_some(())).await;
    let kept = kept.script();
    assert_eq!((kept.starts, kept.ends), (1, 0));
}

#[tokio::test]
async fn server_is_sandboxed_and_what_it_wrote_as_it_failed_to_start_is_shown_scrubbed() {
    let upstream = Upstream::start(SESSIONS, &["echo"]).await;
    let offline = upstream.stdio().replace("network: true", "").replace("'exec 3", "'set -e; echo $TOKEN >&2; exec 3");
    let gate = Gate::running(CONSTITUTION, &servers(&[("s", &offline)])).await;
    let failed = async || Some(state(&gate, "s").await.problem).filter(|problem| !problem.is_empty());
    let problem = eventually("it fails", failed).await;
    assert!(problem.contains("it wrote: [secret]") && problem.contains("not permitted"), "{problem}");
    assert_eq!(upstream.script().starts, 0);
}

#[tokio::test]
async fn launcher_that_stops_waits_for_a_servers_calls_and_not_for_the_server() {
    let upstream = Upstream::start(SESSIONS, &["echo", "slow"]).await;
    let mut gate = gate_with(&upstream, &upstream.stdio()).await;
    let stop = async {
        upstream.sees("tools/call", 1).await;
        signal(&gate.launcher.as_ref().unwrap().0, nix::sys::signal::Signal::SIGTERM);
        gate.logs(Role::Executor, "the launcher is stopping").await;
        upstream.release();
    };
    assert_eq!(tokio::join!(call(&gate, "s", "slow", "{}"), stop).0.status, "done");
    eventually("the launcher exits", async || gate.launcher.as_mut().unwrap().0.try_wait().unwrap()).await;
    gate.start_launcher(&[]).await;
    eventually("it is back", async || (state(&gate, "s").await.state == "up").then_some(())).await;
    assert_eq!(call(&gate, "s", "echo", "{}").await.status, "done");
}
