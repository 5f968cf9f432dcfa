//! Credentials, read from one private file each, and the memory of them that scrubbing needs.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use interlock_core::{
    Name,
    limits::{SECRET_BYTES, SECRET_VERSIONS},
};
use interlock_runtime::home::is_private;
use zeroize::Zeroizing;

use super::{LoadError, scrub::Scrubber};

pub type Secret = Arc<Zeroizing<String>>;

/// The values that one loading of the tools uses.
pub struct Secrets {
    values: BTreeMap<Name, Secret>,
    pub known: Known,
}

/// The recent values of every secret and token. All loadings share it, since a service may echo a value that is
/// older or newer than the one it was sent.
#[derive(Clone, Default)]
pub struct Known(Arc<Mutex<Versions>>);

#[derive(Default)]
struct Versions {
    /// Newest first.
    by_name: BTreeMap<String, VecDeque<Secret>>,
    scrubber: Option<Arc<Scrubber>>,
}

impl Secrets {
    /// Reads each secret from the first of `directories` that has it. One that cannot be read is left out, and the
    /// first such problem is returned.
    pub fn read(
        directories: &[PathBuf],
        names: impl IntoIterator<Item = Name>,
        known: &Known,
    ) -> (Self, Option<LoadError>) {
        let (mut values, mut first) = (BTreeMap::new(), None);
        for name in names {
            let places = || directories.iter().map(|directory| directory.join(&*name));
            let path = places().find(|path| path.is_symlink() || path.exists()).or(places().next()).unwrap_or_default();
            match read_private(&path) {
                Ok(value) => drop(values.insert(name.clone(), known.remember(&name, value))),
                Err(problem) => first = first.or(Some(LoadError::Secret { name, path, problem: problem.to_string() })),
            }
        }
        (Self { values, known: known.clone() }, first)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|value| value.as_str())
    }
}

impl Known {
    /// Makes text of what a tool said, with every secret taken out.
    pub fn scrub(&self, said: Vec<u8>) -> String {
        self.clean(said, Scrubber::scrub)
    }

    /// The same for valid JSON, which stays valid.
    pub fn scrub_json(&self, said: Vec<u8>) -> String {
        self.clean(said, Scrubber::scrub_json)
    }

    /// A value is scrubbed while it is among the newest of its name, and for as long as the result is held.
    pub fn remember(&self, name: &str, value: Zeroizing<String>) -> Secret {
        let mut all = self.lock();
        all.scrubber = None;
        let versions = all.by_name.entry(name.to_owned()).or_default();
        let seen = versions.iter().position(|version| **version == value).and_then(|place| versions.remove(place));
        let secret = seen.unwrap_or_else(|| value.into());
        versions.push_front(secret.clone());
        let mut ages = 0..;
        versions.retain(|version| ages.next() < Some(SECRET_VERSIONS) || Arc::strong_count(version) > 1);
        secret
    }

    fn clean(&self, said: Vec<u8>, scrub: fn(&Scrubber, Vec<u8>) -> Vec<u8>) -> String {
        if said.is_empty() {
            return String::new();
        }
        String::from_utf8(scrub(&self.scrubber(), said))
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    fn scrubber(&self) -> Arc<Scrubber> {
        let Versions { by_name, scrubber } = &mut *self.lock();
        let values = by_name.values().flatten().map(|value| value.as_str());
        scrubber.get_or_insert_with(|| Scrubber::new(values).into()).clone()
    }

    fn lock(&self) -> MutexGuard<'_, Versions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}

fn read_private(path: &Path) -> io::Result<Zeroizing<String>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > SECRET_BYTES {
        return Err(io::Error::other(format!("it must be a regular file of at most {SECRET_BYTES} bytes")));
    }
    if !is_private(path, &metadata) {
        return Err(io::Error::other("other users have access to the file; run `chmod 600` on it"));
    }
    let saved = Zeroizing::new(fs::read_to_string(path)?);
    let text = saved.strip_prefix('\u{feff}').unwrap_or(&saved);
    let text = text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n')).unwrap_or(text);
    if text.trim().is_empty() {
        return Err(io::Error::other("the file is empty"));
    }
    Ok(Zeroizing::new(text.to_owned()))
}
