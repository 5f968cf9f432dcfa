//! Connections from parties that have not said who they are.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    time::sleep,
};

use crate::Error;

/// Resolves when its holder has to make room.
pub type Place = oneshot::Receiver<()>;

/// When it is full the oldest leaves, so that silent connections cannot keep a prompt one out.
pub struct Lobby {
    places: usize,
    waiting: VecDeque<oneshot::Sender<()>>,
}

impl Lobby {
    pub fn new(places: usize) -> Self {
        Self { places, waiting: VecDeque::new() }
    }

    pub fn enter(&mut self) -> Place {
        self.waiting.retain(|place| !place.is_closed());
        if self.waiting.len() >= self.places {
            self.waiting.pop_front();
        }
        let (place, evicted) = oneshot::channel();
        self.waiting.push_back(place);
        evicted
    }

    /// `None` if `work` had to make room.
    pub fn hold<F: Future>(&mut self, work: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        let evicted = self.enter();
        async {
            tokio::select! {
                done = work => Some(done),
                _ = evicted => None,
            }
        }
    }
}

pub async fn listen(address: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|cause| Error::Listen { address: address.into(), cause })
}

pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(cause) => tracing::warn!("cannot accept a connection: {cause}"),
        }
        sleep(Duration::from_millis(100)).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt as _;

    #[test]
    fn the_oldest_stranger_makes_room() {
        let mut lobby = super::Lobby::new(2);
        let [oldest, second, newest] = [(); 3].map(|()| lobby.hold(std::future::pending::<()>()));
        assert_eq!([oldest, second, newest].map(|held| held.now_or_never()), [Some(None), None, None]);
    }
}
