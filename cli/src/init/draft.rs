//! Files and directories that are removed again unless all of them get made. Their modes ignore the umask.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind, Write as _},
    os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _, PermissionsExt as _},
    path::{Path, PathBuf},
};

use crate::error::{Error, Result};

#[derive(Default)]
pub struct Draft {
    made: Vec<(PathBuf, Kind)>,
    /// The user's own files, whose modes change only once all else is made.
    adopted: Vec<PathBuf>,
}

enum Kind {
    File,
    /// Others may have put files in it meanwhile.
    PublicDir,
    PrivateDir,
}

impl Draft {
    /// Makes the directory and its parents where they are missing.
    pub fn public_dir(&mut self, path: &Path) -> Result<()> {
        if path.as_os_str().is_empty() || path.is_dir() {
            return Ok(());
        }
        path.parent().map_or(Ok(()), |parent| self.public_dir(parent))?;
        self.dir(path, 0o755, Kind::PublicDir)
    }

    pub fn private_dir(&mut self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), |parent| self.public_dir(parent))?;
        self.dir(path, 0o700, Kind::PrivateDir)
    }

    pub fn public_file(&mut self, path: &Path, text: &str) -> Result<()> {
        self.file(path, text, 0o644)
    }

    pub fn private_file(&mut self, path: &Path, text: &str) -> Result<()> {
        self.file(path, text, 0o600)
    }

    /// A public file that may already be there, if it reads as this very text.
    pub fn adopt_file(&mut self, path: &Path, text: &str) -> Result<()> {
        if crate::bundle::read(path).is_ok_and(|present| present == text) {
            self.adopted.push(path.to_owned());
            return Ok(());
        }
        self.public_file(path, text)
    }

    /// A public directory that may already be there.
    pub fn adopt_dir(&mut self, path: &Path) -> Result<()> {
        self.adopted.push(path.to_owned());
        self.public_dir(path)
    }

    pub fn keep(mut self) -> Result<()> {
        for path in &self.adopted {
            let mode = path.metadata()?.permissions().mode();
            let open = if path.is_dir() { 0o055 } else { 0o044 };
            if mode & open != open {
                fs::set_permissions(path, Permissions::from_mode(mode | open)).map_err(failed(path))?;
            }
        }
        self.sync()?;
        self.made.clear();
        Ok(())
    }

    /// Keys cannot be made again, so they are on disk before anyone relies on them.
    pub fn sync(&self) -> Result<()> {
        let sync = |path| File::open(path).and_then(|file| file.sync_all()).map_err(failed(path));
        self.made.iter().try_for_each(|(path, _)| sync(path.as_path()))
    }

    /// Takes over a file that was made in another way.
    pub fn add(&mut self, path: PathBuf) {
        self.made.push((path, Kind::File));
    }

    fn dir(&mut self, path: &Path, mode: u32, kind: Kind) -> Result<()> {
        DirBuilder::new().mode(mode).create(path).map_err(failed(path))?;
        self.made.push((path.to_owned(), kind));
        fs::set_permissions(path, Permissions::from_mode(mode)).map_err(failed(path))
    }

    fn file(&mut self, path: &Path, text: &str, mode: u32) -> Result<()> {
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path).map_err(failed(path))?;
        self.made.push((path.to_owned(), Kind::File));
        file.set_permissions(Permissions::from_mode(mode)).and(file.write_all(text.as_bytes())).map_err(failed(path))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        for (path, kind) in self.made.iter().rev() {
            // The error that led here is the one to report.
            drop(match kind {
                Kind::File => fs::remove_file(path),
                Kind::PublicDir => fs::remove_dir(path),
                Kind::PrivateDir => fs::remove_dir_all(path),
            });
        }
    }
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::file(path, "it already exists, and Interlock never overwrites"),
        ErrorKind::PermissionDenied => {
            Error::file(path, format_args!("{cause}; name a directory of yours with --home"))
        }
        _ => Error::file(path, cause),
    }
}
