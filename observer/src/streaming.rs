//! Many calls over one stream. Each is admitted, metered and answered as if it had come alone.

use std::{pin::pin, sync::Arc};

use interlock_core::limits::STREAM_ANSWERS;
use interlock_proto::{
    Answer, CallError, StreamedAnswer, StreamedCall, observer_stream_server::ObserverStream,
    streamed_answer::Result as Ending,
};
use interlock_runtime::{Stream, quota::Allowance, server::Hangup, trace, web::Standing};
use tokio::sync::mpsc;
use tokio_stream::{StreamExt as _, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    desk::{Agent, Desk, Reply},
    envelope::Malformed,
    visit::Visit,
};

pub struct Service(pub Arc<Desk>);

/// What the calls of one stream share.
struct Line {
    desk: Arc<Desk>,
    agent: Agent,
    caller: Hangup,
    standing: Standing,
    parent: Option<interlock_proto::Trace>,
    answers: mpsc::Sender<Result<Ready, Status>>,
}

/// An answer stays owed, and keeps its call's place, until the connection takes it.
struct Ready {
    tag: u64,
    answer: Result<(Answer, Visit<'static>, Allowance), Status>,
}

#[tonic::async_trait]
impl ObserverStream for Service {
    type SubmitStream = Stream<StreamedAnswer>;

    async fn submit(&self, request: Request<Streaming<StreamedCall>>) -> Reply<Self::SubmitStream> {
        if request.metadata().contains_key("authorization") {
            return Err(Status::invalid_argument(Malformed::OwnAuthorization.to_string()));
        }
        let (answers, answered) = mpsc::channel(STREAM_ANSWERS);
        let line = Line {
            desk: self.0.clone(),
            agent: Agent::of(&request)?,
            caller: Hangup::of(&request)?,
            standing: Standing::of(&request)?,
            parent: trace::parent(request.metadata()),
            answers,
        };
        tokio::spawn(line.serve(Allowance::of(&request)?, request.into_inner()));
        Ok(Response::new(Box::pin(ReceiverStream::new(answered).map(|ready| ready.map(Ready::deliver)))))
    }
}

impl Line {
    /// Its own error comes after the answers to all the calls that it has taken.
    async fn serve(self, allowance: Allowance, mut calls: Streaming<StreamedCall>) {
        let (mut stop, answers) = (pin!(self.desk.node.shutdown.wait()), self.answers.clone());
        let (line, (busy, mut idle)) = (Arc::new(self), mpsc::channel::<()>(1));
        let fault = loop {
            let next = tokio::select! {
                biased;
                () = &mut stop => Err(Status::unavailable("the Observer is stopping; unanswered calls ran nothing")),
                () = answers.closed() => return,
                next = calls.message() => next,
            };
            let call = match next.and_then(|next| line.standing.check().map(|()| next)) {
                Ok(Some(call)) => call,
                Ok(None) => return,
                Err(fault) => break fault,
            };
            match allowance.another(call.bytes()) {
                Ok(place) => {
                    let (line, busy) = (line.clone(), busy.clone());
                    tokio::spawn(async move {
                        line.answer(call, place).await;
                        drop(busy);
                    });
                }
                Err(shed) => drop(answers.send(Ok(Ready { tag: call.tag, answer: Err(shed) })).await),
            }
        };
        drop(busy);
        idle.recv().await;
        drop(answers.send(Err(fault)).await);
    }

    async fn answer(&self, StreamedCall { tag, request }: StreamedCall, place: Allowance) {
        let mut visit = self.desk.visit_by(self.caller.another(), self.standing.clone());
        let request = request.unwrap_or_default();
        let answer = self.desk.take_from(&self.agent, self.parent, Ok(request), &mut visit).await;
        let answer = answer.map(|answer| (answer, visit, place));
        drop(self.answers.send(Ok(Ready { tag, answer })).await);
    }
}

impl Ready {
    fn deliver(self) -> StreamedAnswer {
        let result = match self.answer {
            Ok((answer, visit, _place)) => Ending::Answer(visit.answer(answer)),
            Err(status) => Ending::Error(CallError { code: status.code().into(), message: status.message().into() }),
        };
        StreamedAnswer { tag: self.tag, result: Some(result) }
    }
}
