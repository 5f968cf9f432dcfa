//! Streams a copy of the database while calls go on.
//!
//! The copy is made first and sent afterwards, so a slow reader keeps no transaction open.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read as _},
    os::unix::fs::OpenOptionsExt as _,
    path::Path,
    sync::Arc,
};

use futures_util::{TryStreamExt as _, stream};
use interlock_core::{
    Digest,
    checkpoint::Checkpoint,
    limits::{BACKUP_ROOM_BYTES, BATCH_BYTES},
};
use interlock_proto::BackupPiece;
use interlock_runtime::{Stream, batch::offload};
use nix::sys::statvfs::statvfs;
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::Status;

use crate::{
    archive::root_at,
    service::Service,
    store::{Result, Store},
};

/// Two copies would each count on the same free room.
static TURN: Semaphore = Semaphore::const_new(1);

pub fn stream(service: &Service) -> Result<Stream<BackupPiece>, Status> {
    let turn = TURN.try_acquire().map_err(|_| Status::unavailable("another backup is being copied; try again"))?;
    let (node, readers, mut tree) =
        (service.node.clone(), service.readers.clone(), service.writer.published.tree.subscribe());
    let pieces = async move {
        let database = node.home.database();
        let (file, size, root) = readers.read(move |store| copy(store, &database, turn)).await?;
        // A checkpoint covers only what the writer has found to be in the right files.
        tree.wait_for(|tree| tree.0 >= size).await.map_err(|_| Status::unavailable("the Ledger is stopping"))?;
        let checkpoint = Checkpoint { origin: node.config.origin.clone(), size, root }.sign(&node.sealer.key());
        Ok::<_, Status>(stream::try_unfold((Arc::new(file), checkpoint), async |(file, checkpoint)| {
            let (source, mut bytes) = (file.clone(), Vec::new());
            let read = move || (&*source).take(BATCH_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes);
            let bytes = offload(usize::MAX, read).await?;
            Ok((!bytes.is_empty()).then(|| (BackupPiece { bytes: bytes.into(), checkpoint }, (file, String::new()))))
        }))
    };
    Ok(service.node.shutdown.bound(stream::once(pieces).try_flatten()))
}

/// A copy that a crash left behind holds payloads, which no erasure would reach.
pub fn remove_leftover(database: &Path) -> io::Result<()> {
    let remove = |end| match fs::remove_file(database.with_extension(end)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    };
    remove("copy").and(remove("copy-journal"))
}

/// The open copy, which no longer has a name, with the size and root of its log.
fn copy(store: &Store, database: &Path, _turn: SemaphorePermit<'_>) -> Result<(File, u64, Digest)> {
    let (disk, needed) = (statvfs(database).map_err(io::Error::from)?, store.bytes()? + BACKUP_ROOM_BYTES);
    if disk.blocks_available() * disk.fragment_size() < needed {
        return Err(
            io::Error::other(format!("a backup needs {needed} bytes free on the Ledger's disk; make room")).into()
        );
    }
    let path = database.with_extension("copy");
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    let copied = store.copy_into(&path).and_then(|()| {
        let copy = Store::open(&path)?;
        let size = copy.size()?;
        Ok((file, size, root_at(&copy, size)?))
    });
    remove_leftover(database)?;
    copied
}
