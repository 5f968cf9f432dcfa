//! Reads a constitution, with the files of its manifest.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use interlock_core::limits::CONSTITUTION_BYTES;
use interlock_policy::{Tree, bundle};

use crate::{error::Result, input};

/// The document that is judged by, digested and signed.
pub fn read(file: &Path) -> Result<String> {
    let beside = Beside(&Path::new(".").join(file).with_file_name(""));
    Ok(bundle(&file.display().to_string(), input::read(file, CONSTITUTION_BYTES)?, &beside)?)
}

/// The constitution's directory.
struct Beside<'a>(&'a Path);

impl Tree for Beside<'_> {
    fn read(&self, root: &str, path: &str, wanted: fn(&str) -> bool) -> Result<BTreeMap<String, String>, String> {
        let root = self.0.join(root);
        let root = root.canonicalize().map_err(|cause| format!("{}: {cause}", root.display()))?;
        let mut walk = Walk { root, wanted, files: BTreeMap::new(), dirs: BTreeSet::new(), bytes: 0 };
        walk.visit(path.into())?;
        Ok(walk.files)
    }
}

struct Walk {
    root: PathBuf,
    wanted: fn(&str) -> bool,
    files: BTreeMap<String, String>,
    dirs: BTreeSet<PathBuf>,
    bytes: usize,
}

impl Walk {
    fn visit(&mut self, path: String) -> Result<(), String> {
        let below = self.take(&path).map_err(|cause| format!("`{path}`: {cause}"))?;
        below.into_iter().try_for_each(|name| self.visit(if path.is_empty() { name } else { format!("{path}/{name}") }))
    }

    /// Keeps a file, or gives what is to be visited in a directory.
    fn take(&mut self, path: &str) -> io::Result<BTreeSet<String>> {
        let real = self.root.join(path).canonicalize()?;
        if !real.starts_with(&self.root) {
            return Err(io::Error::other("a link leads outside the manifest's directory"));
        }
        if real.is_file() {
            let text = input::read_from(fs::File::open(real)?, CONSTITUTION_BYTES)?;
            self.bytes += text.len();
            self.files.insert(path.into(), text);
            let too_much = || io::Error::other(format!("the files pass the limit of {CONSTITUTION_BYTES} bytes"));
            return (self.bytes <= CONSTITUTION_BYTES).then(BTreeSet::new).ok_or_else(too_much);
        }
        if !self.dirs.insert(real.clone()) {
            return Err(io::Error::other("a link leads to a directory that has been read already"));
        }
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(real)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.path().is_dir() || (self.wanted)(&name) {
                names.insert(name);
            }
        }
        Ok(names)
    }
}
