//! Sends the calls, and times each from when it was due.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use interlock_core::Status;
use interlock_proto::{
    Answer, StreamedCall, SubmitRequest, observer_client::ObserverClient, observer_stream_client::ObserverStreamClient,
    streamed_answer::Result as Ending,
};
use interlock_runtime::{Error as RuntimeError, client};
use tokio::{sync::mpsc, task::JoinSet};
use tonic::{codegen::tokio_stream::wrappers::ReceiverStream, transport::Channel};

use crate::error::Result;

/// The microseconds that each call of one caller took, in order.
pub type Timed = Vec<u32>;

pub struct Load {
    pub request: SubmitRequest,
    pub expect: Status,
}

impl Load {
    pub async fn call(&self, channel: &Channel) -> Result<()> {
        self.check(&client!(ObserverClient, channel.clone()).submit(self.request.clone()).await?.into_inner())
    }

    /// Each caller sends its next call when the last is answered.
    pub async fn closed(self: Arc<Self>, channels: &[Channel], callers: usize, end: Instant) -> Result<Vec<Timed>> {
        all(channels.iter().cycle().take(callers).map(|channel| self.clone().keep_calling(channel.clone(), end))).await
    }

    /// The same, with each connection's callers on one stream.
    pub async fn streamed(self: Arc<Self>, channels: &[Channel], callers: usize, end: Instant) -> Result<Vec<Timed>> {
        let share = |place| (callers + channels.len() - 1 - place) / channels.len();
        all(channels.iter().enumerate().map(|(place, channel)| self.clone().stream(channel.clone(), share(place), end)))
            .await
    }

    /// Calls are due at a fixed rate, however long the earlier ones take.
    pub async fn open(self: Arc<Self>, channels: &[Channel], rate: u32, end: Instant) -> Result<Vec<Timed>> {
        let (mut due, mut calls, mut timed) = (Instant::now(), JoinSet::new(), Timed::new());
        for channel in channels.iter().cycle() {
            if due >= end {
                break;
            }
            if due > Instant::now() {
                tokio::time::sleep_until(due.into()).await;
            }
            let (load, channel) = (self.clone(), channel.clone());
            calls.spawn(async move { load.call(&channel).await.map(|()| since(due)) });
            while let Some(took) = calls.try_join_next() {
                timed.push(took.map_err(RuntimeError::other)??);
            }
            due += Duration::from_secs(1) / rate;
        }
        timed.extend(calls.join_all().await.into_iter().collect::<Result<Timed>>()?);
        Ok(vec![timed])
    }

    async fn keep_calling(self: Arc<Self>, channel: Channel, end: Instant) -> Result<Timed> {
        let mut timed = Timed::new();
        while let Some(sent) = Some(Instant::now()).filter(|&now| now < end) {
            self.call(&channel).await?;
            timed.push(since(sent));
        }
        Ok(timed)
    }

    async fn stream(self: Arc<Self>, channel: Channel, callers: usize, end: Instant) -> Result<Timed> {
        let (calls, queued) = mpsc::channel(callers.max(1));
        let mut answers =
            client!(ObserverStreamClient, channel).submit(ReceiverStream::new(queued)).await?.into_inner();
        let (mut sent, mut timed, mut tag) = (HashMap::new(), Timed::new(), 0);
        loop {
            while sent.len() < callers && Instant::now() < end {
                tag += 1;
                sent.insert(tag, Instant::now());
                calls
                    .send(StreamedCall { tag, request: Some(self.request.clone()) })
                    .await
                    .map_err(RuntimeError::other)?;
            }
            if sent.is_empty() {
                return Ok(timed);
            }
            let reply = answers.message().await?.unwrap_or_default();
            match reply.result.zip(sent.remove(&reply.tag)) {
                Some((Ending::Answer(answer), at)) => self.check(&answer).map(|()| timed.push(since(at)))?,
                Some((Ending::Error(error), _)) => {
                    return Err(tonic::Status::new(error.code.into(), error.message).into());
                }
                None => return Err(RuntimeError::other("the stream did not answer a call that was sent").into()),
            }
        }
    }

    fn check(&self, answer: &Answer) -> Result<()> {
        if answer.status == self.expect.as_str() && answer.receipt.is_some() {
            return Ok(());
        }
        Err(RuntimeError::other(format!("a call ended as {}: {}", answer.status, answer.reason)).into())
    }
}

async fn all(
    callers: impl Iterator<Item = impl Future<Output = Result<Timed>> + Send + 'static>,
) -> Result<Vec<Timed>> {
    try_join_all(callers.map(tokio::spawn)).await.map_err(RuntimeError::other)?.into_iter().collect()
}

fn since(start: Instant) -> u32 {
    start.elapsed().as_micros().try_into().unwrap_or(u32::MAX)
}
