//! Calls over one stream.

use interlock_core::{
    limits::{CALLER_BYTES, CALLER_CALLS},
    roster::Role,
};
use interlock_proto::{
    StreamedAnswer, StreamedCall, observer_stream_client::ObserverStreamClient, streamed_answer::Result as Ending,
};
use nix::sys::signal::Signal;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Streaming};

use crate::harness::{Gate, PAY, Who, eventually, request, soon};

struct Line(mpsc::UnboundedSender<StreamedCall>, Streaming<StreamedAnswer>);

impl Line {
    async fn open(gate: &Gate) -> Self {
        let (calls, sent) = mpsc::unbounded_channel();
        let mut client = ObserverStreamClient::new(gate.channel(Who::Named("alice"), Role::Observer));
        Self(calls, client.submit(UnboundedReceiverStream::new(sent)).await.unwrap().into_inner())
    }

    fn send(&self, tag: u64, tool: &str, arguments: &str) {
        self.0.send(StreamedCall { tag, request: Some(request(tool, arguments)) }).unwrap();
    }

    /// The next answer's tag, and its status or error.
    async fn next(&mut self) -> (u64, String) {
        let StreamedAnswer { tag, result } = soon(self.1.message()).await.unwrap().unwrap();
        match result.unwrap() {
            Ending::Answer(answer) => (tag, answer.status),
            Ending::Error(error) => (tag, error.message),
        }
    }
}

#[tokio::test]
async fn each_streamed_call_is_judged_alone_and_a_slow_one_delays_no_other() {
    let gate = Gate::standard().await;
    let mut line = Line::open(&gate).await;
    line.send(1, "slow", "");
    for (tag, arguments, status) in [(2, PAY, "done"), (3, r#"{"amount":101}"#, "denied"), (4, "{", "denied")] {
        line.send(tag, "pay", arguments);
        assert_eq!(line.next().await, (tag, status.into()));
    }
    eventually("both have reached the provider", async || (gate.provider.count() == 2).then_some(())).await;
}

#[tokio::test]
async fn streamed_calls_draw_on_the_agents_share() {
    let gate = Gate::standard().await;
    let mut line = Line::open(&gate).await;
    // More than a share of bytes may pass, one call after another.
    let padded = format!("{{{}}}", " ".repeat(CALLER_BYTES / 32));
    for tag in 0..34 {
        line.send(tag, "noop", &padded);
        assert_eq!(line.next().await, (tag, "done".into()));
    }
    gate.signal(Role::Executor, Signal::SIGSTOP);
    // The stream itself counts as a call.
    (0..CALLER_CALLS as u64).for_each(|tag| line.send(tag, "noop", ""));
    let (tag, error) = line.next().await;
    assert!(tag == CALLER_CALLS as u64 - 1 && error.contains("calls in flight"), "{tag}: {error}");
}

#[tokio::test]
async fn revoked_agent_starts_nothing_on_its_open_stream() {
    let gate = Gate::standard().await;
    let mut line = Line::open(&gate).await;
    line.send(1, "pay", PAY);
    assert_eq!(line.next().await, (1, "done".into()));
    let serial = gate.credentials(Who::Named("alice")).own.serial;
    gate.amend_roster(|roster| _ = roster.revoked.insert(serial.clone())).await;
    assert_eq!(soon(line.1.message()).await.unwrap_err().code(), Code::PermissionDenied);
    drop(line.0.send(StreamedCall { tag: 2, request: Some(request("pay", PAY)) }));
    gate.agent("bob").call("noop", "").await;
    assert_eq!(gate.provider.count(), 1);
}

#[tokio::test]
async fn stopping_observer_answers_what_it_took_and_then_ends_the_stream() {
    let gate = Gate::standard().await;
    let mut line = Line::open(&gate).await;
    line.send(1, "noop", "");
    line.next().await;
    gate.signal(Role::Executor, Signal::SIGSTOP);
    line.send(2, "pay", PAY);
    line.send(3, "pay", "{");
    assert_eq!(line.next().await, (3, "denied".into()));
    gate.signal(Role::Observer, Signal::SIGTERM);
    gate.signal(Role::Executor, Signal::SIGCONT);
    assert_eq!(line.next().await, (2, "done".into()));
    assert!(soon(line.1.message()).await.unwrap_err().message().contains("stopping"));
}

#[tokio::test]
async fn identical_streamed_calls_each_run_but_one_whose_answer_was_lost_does_not_run_again() {
    let gate = Gate::standard().await;
    let mut line = Line::open(&gate).await;
    (1..=2).for_each(|tag| line.send(tag, "pay", PAY));
    assert_eq!([line.next().await.1, line.next().await.1], ["done", "done"]);
    assert_eq!(gate.provider.count(), 2);

    gate.signal(Role::Executor, Signal::SIGSTOP);
    line.send(3, "pay", PAY);
    line.send(4, "pay", "{");
    assert_eq!(line.next().await, (4, "denied".into()));
    drop(line);
    gate.agent("alice").call("pay", "{").await;
    gate.signal(Role::Executor, Signal::SIGCONT);
    eventually("the third has run", async || (gate.provider.count() == 3).then_some(())).await;
    assert_eq!(gate.agent("alice").call("pay", PAY).await.status, "done");
    assert_eq!(gate.provider.count(), 3);
}
