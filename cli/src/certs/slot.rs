//! A directory that holds a certificate and its key, or secrets. Its owner may be hostile, so no link in it is ever followed.

use std::{
    fs::{File, Permissions},
    io::{self, ErrorKind, Read as _, Write as _},
    os::unix::fs::{MetadataExt as _, OpenOptionsExt as _, PermissionsExt as _, fchown},
    path::{Path, PathBuf},
};

use interlock_certs::{Issued, Peer};
use interlock_core::limits::PEM_BYTES;
use interlock_runtime::{
    fresh,
    home::{TLS_CERTIFICATE, TLS_KEY},
};
use nix::{
    fcntl::{OFlag, openat, renameat},
    sys::stat::Mode,
    unistd::{UnlinkatFlags, geteuid, unlinkat},
};
use zeroize::Zeroizing;

use crate::{
    error::{Error, Result},
    input,
};

pub struct Slot {
    dir: File,
    path: PathBuf,
}

impl Slot {
    pub fn open(path: &Path) -> Result<Self> {
        let dir = File::options().read(true).custom_flags((OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW).bits()).open(path);
        Ok(Self { dir: dir.map_err(|cause| Error::file(path, cause))?, path: path.into() })
    }

    /// What the certificate says, which the directory's owner can have chosen.
    pub fn holder(&self) -> Result<Peer> {
        let path = self.path.join(TLS_CERTIFICATE);
        Peer::from_pem(&self.read(TLS_CERTIFICATE, PEM_BYTES)?).map_err(|cause| Error::file(&path, cause))
    }

    pub fn read(&self, name: &str, limit: usize) -> Result<String> {
        let text = self.file(name).and_then(|file| input::read_from(file, limit));
        text.map_err(|cause| Error::file(&self.path.join(name), cause))
    }

    /// The first bytes of a file, if it is there.
    pub fn bytes(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match self.file(name).and_then(|file| file.take(limit as u64).read_to_end(&mut bytes)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some(bytes)).map_err(|cause| Error::file(&self.path.join(name), cause)),
        }
    }

    /// The key file carries the certificate too, so the pair changes in one step.
    pub fn install(&self, Issued { certificate, key }: &Issued) -> Result<()> {
        let both = Zeroizing::new([key.as_str(), certificate].concat());
        let replaced =
            self.replace(TLS_KEY, &both, 0o600).and_then(|()| self.replace(TLS_CERTIFICATE, certificate, 0o644));
        replaced.map_err(|cause| Error::file(&self.path, cause))
    }

    /// Does not wait, should it be a pipe.
    fn file(&self, name: &str) -> io::Result<File> {
        Ok(openat(&self.dir, name, OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty())?.into())
    }

    /// The new file belongs to the directory's owner, and keeps the old one's mode up to `widest`.
    pub fn replace(&self, name: &str, content: impl AsRef<[u8]>, widest: u32) -> io::Result<()> {
        let mode = self.file(name).and_then(|old| old.metadata()).map_or(widest, |old| old.mode() & widest);
        let (owner, draft) = (self.dir.metadata()?, format!(".{}", fresh::id()));
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&self.dir, &*draft, flags, Mode::S_IRUSR)?);
        let mut fill = || {
            file.write_all(content.as_ref())?;
            file.set_permissions(Permissions::from_mode(mode))?;
            if geteuid().is_root() {
                fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
            }
            file.sync_all()?;
            renameat(&self.dir, &*draft, &self.dir, name)?;
            self.dir.sync_all()
        };
        fill().inspect_err(|_| _ = unlinkat(&self.dir, &*draft, UnlinkatFlags::NoRemoveDir))
    }
}
