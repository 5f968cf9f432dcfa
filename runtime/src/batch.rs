//! Gathers whatever is waiting into one batch. It never waits on a timer.

use interlock_core::limits::BATCH_BYTES;
use tokio::sync::mpsc::Receiver;

/// The next batch of `most` items or fewer, or `None` once every sender is gone.
pub async fn gather<T>(queue: &mut Receiver<T>, most: usize, bytes_of: impl Fn(&T) -> usize) -> Option<Vec<T>> {
    let first = queue.recv().await?;
    // Requests that have already reached a socket get their turn to join.
    tokio::task::yield_now().await;
    let (mut bytes, mut batch) = (bytes_of(&first), vec![first]);
    while batch.len() < most && bytes < BATCH_BYTES {
        let Ok(item) = queue.try_recv() else { break };
        bytes += bytes_of(&item);
        batch.push(item);
    }
    Some(batch)
}

/// Runs CPU-bound work on `bytes` of input: in place if it is small, else on a thread, so that others need not wait.
pub async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    const IN_PLACE_BYTES: usize = 256 << 10;
    if bytes <= IN_PLACE_BYTES {
        return work();
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(failure) => std::panic::resume_unwind(Box::new(failure)),
    }
}
