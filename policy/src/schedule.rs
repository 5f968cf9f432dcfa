//! `erase_after`. The Ledger reads it from the signed text without YAML, so both readings must agree.

use interlock_core::erasure::{SCHEDULE_KEY, schedule};

use crate::{
    error::{Fault, Result},
    yaml::Node,
};

/// Whether there is a schedule.
pub(crate) fn read(root: &Node, text: &str) -> Result<bool> {
    let node = root.fields()?.get(SCHEDULE_KEY);
    if node.map(Node::millis).transpose()? == schedule(text) {
        return Ok(node.is_some());
    }
    let problem = format!("the Ledger would read `{SCHEDULE_KEY}` differently");
    let fix = format!("write `{SCHEDULE_KEY}: 90d` on one line, not indented, and start no other line that way");
    let at = node.map_or_else(|| text.find(SCHEDULE_KEY).unwrap_or(0), Node::offset);
    Err(Fault::new(at..at, problem, fix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Constitution;

    #[test]
    fn schedule_loads_only_if_the_ledger_reads_it_as_yaml_does() {
        for text in ["interlock: 1\nerase_after: 2s", "\u{feff}erase_after: '2s' # soon\r\ninterlock: 1\r\n"] {
            assert_eq!((Constitution::parse("", text).is_ok(), schedule(text)), (true, Some(2000)), "{text}");
        }
        for text in [
            "{interlock: 1, erase_after: 2s}",
            "interlock: 1\nerase_after: 2s\n  90d",
            "interlock: 1\nerase_after: soon",
            "{interlock: 1, rules: [{id: a, effect: allow, text: \"a\nerase_after: 2s\n\"}]}",
        ] {
            assert!(Constitution::parse("", text).is_err(), "{text}");
        }
    }
}
