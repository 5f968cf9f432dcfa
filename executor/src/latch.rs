//! The file that keeps people's halts across a restart, whether or not the Ledger has them.
//!
//! It gets its full size when it is made and is then overwritten in place, so it needs no free space. Only its first
//! line counts: a digest, a space, and the halts as JSON.

use std::{
    fs::{self, File},
    io::{self, Read as _},
    os::unix::fs::{FileExt as _, OpenOptionsExt as _},
    path::Path,
};

use interlock_core::{Digest, halt::Halt, json, limits::LATCH_BYTES};
use interlock_runtime::Error;

pub const NAME: &str = "halts.latch";
const LOST: &str = "the latch is torn or has overflowed, so it may have lost a halt. With the Ledger up, run \
                    `interlock halt` if one should be in force; then delete this file";

pub(crate) struct Latch(File);

impl Latch {
    /// An Executor that cannot tell what was halted does not start.
    pub fn open(dir: &Path) -> Result<(Self, Vec<Halt>), Error> {
        let path = dir.join(NAME);
        let read = || {
            if !path.try_exists()? {
                Self::create(dir, &path)?;
            }
            let (file, mut bytes) = (File::options().read(true).write(true).open(&path)?, Vec::new());
            (&file).take(LATCH_BYTES as u64).read_to_end(&mut bytes)?;
            Ok((Self(file), parse(&bytes).ok_or_else(|| io::Error::other(LOST))?))
        };
        read().map_err(|cause: io::Error| Error::file(&path, cause))
    }

    /// If the halts do not fit, it leaves a line that does not parse.
    pub fn save(&self, halts: &[Halt]) -> io::Result<()> {
        let halts = json(&halts);
        let line = format!("{} {halts}\n", Digest::of(&halts));
        self.0.write_all_at(if line.len() <= LATCH_BYTES { line.as_bytes() } else { b"overflowed\n" }, 0)?;
        self.0.sync_data()
    }

    fn create(dir: &Path, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("new");
        let latch = Self(File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?);
        latch.0.write_all_at(&vec![b' '; LATCH_BYTES], 0)?;
        latch.save(&[])?;
        fs::rename(draft, path)?;
        File::open(dir)?.sync_all()
    }
}

/// The halts in a latch's bytes, unless it is torn.
pub fn parse(bytes: &[u8]) -> Option<Vec<Halt>> {
    let line = bytes.split(|&byte| byte == b'\n').next().filter(|_| bytes.len() == LATCH_BYTES)?;
    let (digest, halts) = str::from_utf8(line).ok()?.split_once(' ')?;
    serde_json::from_str(halts).ok().filter(|_| digest == Digest::of(halts).to_string())
}
