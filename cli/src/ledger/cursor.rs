//! Where a tail resumes: a place in one log.

use std::{fmt, io::Write as _, path::Path, str::FromStr};

use interlock_core::limits::NOTE_BYTES;
use interlock_proto::Place;

use crate::{
    error::{Error, Result},
    input::{self, BOM},
};

#[derive(Clone, Default)]
pub struct Cursor {
    /// Empty for a bare index, which any log will take.
    pub origin: String,
    pub place: Place,
}

impl Cursor {
    /// Nothing if there is no such file.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        if !path.try_exists().map_err(|cause| Error::file(path, cause))? {
            return Ok(None);
        }
        let text = input::read(path, NOTE_BYTES)?;
        let cursor = text.trim_start_matches(BOM).trim().parse().ok().filter(|it: &Self| !it.origin.is_empty());
        cursor.map(Some).ok_or_else(|| Error::file(path, "this is not a cursor file; name one, or a file to create"))
    }

    /// The file is whole at every moment.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            file.write_all(format!("{self}\n").as_bytes())?;
            file.as_file().sync_data()?;
            std::io::Result::Ok(file.persist(path).map(drop)?)
        };
        write().map_err(|cause| Error::file(path, cause))
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (origin, at, index) = match text.split(':').collect::<Vec<_>>()[..] {
            [origin, at, index] if !origin.is_empty() => (origin, at, index),
            _ => ("", text, "0"),
        };
        let (at, index) =
            at.parse().ok().zip(index.parse().ok()).ok_or("write an entry's index, or the `cursor` of a line")?;
        Ok(Self { origin: origin.into(), place: Place { at, index } })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.origin, self.place.at, self.place.index)
    }
}
