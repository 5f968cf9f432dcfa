//! Without the feature `acs`, no manifest loads.

use interlock_core::point::Point;

use super::{Said, bundle::Files};
use crate::Call;

const ABSENT: &str = "this program was built without the feature `acs`";

type Read<'a> = dyn FnMut(&str, fn(&str) -> bool) -> Result<Files, String> + 'a;

pub(crate) enum Manifest {}

impl Manifest {
    pub(super) fn gather(_: &str, _: &mut Read<'_>) -> Result<Files, String> {
        Err(ABSENT.into())
    }

    pub(super) fn bundled(_: &str, _: &Files) -> Result<Self, String> {
        Err(ABSENT.into())
    }

    pub fn counts_usage(&self) -> bool {
        match *self {}
    }

    pub fn recall(&self, _: &Call<'_>) {
        match *self {}
    }

    pub(super) fn binds(&self, _: Point) -> bool {
        match *self {}
    }

    pub(super) fn ask(&self, _: Point, _: &Call<'_>, _: Option<&str>) -> Option<Said> {
        match *self {}
    }
}
