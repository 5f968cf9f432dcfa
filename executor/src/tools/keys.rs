//! The keys of `tools.yaml` that tools and servers share.

use std::time::Duration;

use humantime::format_duration;
use interlock_core::limits::{MAX_TIMEOUT_MS, OUTPUT_BYTES};
use interlock_launcher::Grants;
use serde::Deserialize as _;
use serde_json::Value;

pub fn grants(written: &Value) -> Result<Option<Grants>, String> {
    if written == "none" {
        return Ok(None);
    }
    if !written.is_object() {
        return Err("`sandbox` must be `none`, or have the keys `read`, `write` and `network`".into());
    }
    let grants = Grants::deserialize(written).map_err(|cause| format!("`sandbox`: {cause}"))?;
    let unfit = |path: &str| {
        path.is_empty() || path.starts_with('~') || path.contains(['{', '*']) || path.contains(char::is_control)
    };
    match grants.read.iter().chain(&grants.write).find(|path| unfit(&path.to_string_lossy())) {
        Some(path) => Err(format!("`sandbox`: {path:?} must be a plain path, with no `~`, `*` or placeholder")),
        None => Ok(Some(grants)),
    }
}

pub fn output_limit(bytes: &usize) -> Result<usize, String> {
    let allowed = (1..=OUTPUT_BYTES).contains(bytes).then_some(*bytes);
    allowed.ok_or_else(|| format!("`max_output` must be 1 to {OUTPUT_BYTES} bytes"))
}

pub fn time_limit(text: &str) -> Result<Duration, String> {
    let longest = Duration::from_millis(MAX_TIMEOUT_MS);
    let allowed = Duration::from_millis(1)..=longest;
    humantime::parse_duration(text).ok().filter(|limit| allowed.contains(limit)).ok_or_else(|| {
        format!("`timeout` must be a time such as `10s` or `500ms`, from 1ms to {}", format_duration(longest))
    })
}
