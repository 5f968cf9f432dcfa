//! Takes up changes to `tools.yaml` and the secrets, and to what the servers list, while calls go on.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    os::unix::fs::MetadataExt as _,
    path::PathBuf,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use interlock_core::{Rejection, limits::RELOAD_MS, record::Record};
use interlock_runtime::{Error, batch::offload, home::Home, journal::Journal};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::time::sleep;

use crate::{service::Desk, tools::Toolbox};

/// Tells when the files have changed and nobody is still writing them.
pub struct Watch {
    tools_file: PathBuf,
    secret_dirs: Vec<PathBuf>,
    writes: Inotify,
    /// Files that were written to and not yet closed. The first half of a `tools.yaml` can be valid, and laxer.
    unfinished: BTreeSet<OsString>,
    seen: Stamps,
}

/// Each file's inode, size and time of change. Unlike events, these follow symbolic links.
type Stamps = BTreeMap<PathBuf, (u64, u64, i64, i64)>;

impl Watch {
    /// It comes before the first loading, so that no change is missed.
    pub fn new(home: &Home) -> Result<Self, Error> {
        let failed = |cause| Error::other(format!("cannot watch the tools for changes with inotify: {cause}"));
        let writes = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).map_err(failed)?;
        let events = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_MOVED_TO;
        for dir in [home.config_dir.clone(), home.secrets_dir()].iter().filter(|dir| dir.is_dir()) {
            writes.add_watch(dir, events | AddWatchFlags::IN_DELETE).map_err(failed)?;
        }
        let (tools_file, secret_dirs) = (home.tools_file(), home.secret_sources());
        let watch = Self { tools_file, secret_dirs, writes, unfinished: BTreeSet::new(), seen: Stamps::new() };
        Ok(Self { seen: watch.stamps(), ..watch })
    }

    /// Runs `load` on the files once they have changed, and again until they hold still while it reads.
    async fn next<T>(&mut self, load: impl AsyncFn() -> T) -> T {
        let mut before = self.seen.clone();
        loop {
            sleep(Duration::from_millis(RELOAD_MS)).await;
            let now = self.stamps();
            if !self.being_written(&now) && now != self.seen && now == before {
                let loaded = load().await;
                if self.stamps() == now {
                    self.seen = now;
                    return loaded;
                }
            }
            before = now;
        }
    }

    fn stamps(&self) -> Stamps {
        let secrets = self.secret_dirs.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let stamp = |path: PathBuf| {
            let file = path.metadata().ok()?;
            Some((path, (file.ino(), file.size(), file.ctime(), file.ctime_nsec())))
        };
        // No secret's name starts with a dot, but an editor's scratch file does.
        let secrets =
            secrets.filter(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
        secrets.chain([self.tools_file.clone()]).filter_map(stamp).collect()
    }

    fn being_written(&mut self, files: &Stamps) -> bool {
        for event in std::iter::from_fn(|| self.writes.read_events().ok()).flatten() {
            match event.name {
                Some(name) if event.mask.contains(AddWatchFlags::IN_MODIFY) => drop(self.unfinished.insert(name)),
                Some(name) => drop(self.unfinished.remove(&name)),
                // Events were lost, a close perhaps among them.
                None => self.unfinished.clear(),
            }
        }
        files.keys().filter_map(|path| path.file_name()).any(|name| self.unfinished.contains(name))
    }
}

pub async fn follow(desk: Arc<Desk>, mut watch: Watch) {
    let (mut view, mut pins) = (desk.journal.control.0.clone(), desk.journal.control.now().pins().version());
    let in_force = || desk.toolboxes.borrow().first().cloned();
    while let Some(old) = in_force() {
        let load = async move || {
            let old = old.clone();
            offload(usize::MAX, move || (old.reload(), old.with_fresh_secrets())).await
        };
        let mut edited = pin!(watch.next(load));
        let (new, refreshed) = loop {
            let Some(toolbox) = in_force() else { return };
            let repinned =
                async { view.wait_for(|now| now.pins().version() != pins).await.map(|now| now.pins().version()) };
            tokio::select! {
                loaded = &mut edited => break loaded,
                () = toolbox.news() => {}
                Ok(version) = repinned => pins = version,
            }
            if let Err(why) = install(&desk, &toolbox).await {
                tracing::error!("keeping the servers' old tools: {why}");
            }
        };
        match async { install(&desk, &new.map_err(|error| error.to_string())?).await }.await {
            Ok(()) => tracing::info!("reloaded the tools and secrets"),
            Err(why) => {
                // A mistake in `tools.yaml` must not hold up the rotation of a secret.
                if let Ok(refreshed) = refreshed {
                    desk.toolboxes.send_replace(vec![refreshed.serving(&desk.journal.control.now()).into()]);
                }
                tracing::error!("keeping the old tools: {why}");
            }
        }
    }
}

/// Puts the tools in force, with those that their servers list by now.
async fn install(desk: &Desk, toolbox: &Toolbox) -> Result<(), String> {
    let new = Arc::new(toolbox.serving(&desk.journal.control.now()));
    // Until the Ledger has the new catalogue, a grant may be for either. The claim settles which counts.
    desk.toolboxes.send_modify(|all| all.insert(0, new.clone()));
    let published = publish(&desk.journal, &new).await;
    desk.toolboxes.send_modify(|all| all.retain(|toolbox| Arc::ptr_eq(toolbox, &new) == published.is_ok()));
    published.map_err(|rejection| format!("the Ledger says {rejection}"))
}

/// Puts the catalogue on record, unless it is the one in force.
pub async fn publish(journal: &Journal, toolbox: &Toolbox) -> Result<(), Rejection> {
    let (control, catalogue) = (journal.control.now(), toolbox.catalogue());
    if *control.catalogue() != catalogue {
        for (name, server) in catalogue.servers.iter().filter(|(_, server)| !server.held.is_empty()) {
            tracing::warn!("server `{name}` has {} held tools; `interlock servers` shows them", server.held.len());
        }
        journal.deliver(&Record::Catalogue(catalogue), Vec::new()).await?;
        journal.control.reach(control.position() + 1).await;
    }
    Ok(())
}
