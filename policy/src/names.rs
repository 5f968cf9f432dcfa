//! Lists of tool, agent or tenant names, with globs.

use globset::{Glob, GlobSet};
use interlock_core::{Name, limits::GLOB_BYTES};

use crate::{
    error::{Result, quoted},
    yaml::Node,
};

/// Under `tools`, it selects the checks of a bare text, which have no tool name.
const BARE_TEXT: &str = "(text)";

pub(crate) struct Names(GlobSet);

impl Names {
    pub fn read(node: &Node) -> Result<Self> {
        GlobSet::new(globs(node)?).map(Self).map_err(|_| node.fault("the globs are too many to compile", "use fewer"))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

pub(crate) fn globs(node: &Node) -> Result<Vec<Glob>> {
    node.one_or_more()?.iter().map(glob).collect()
}

fn glob(node: &Node) -> Result<Glob> {
    let text = node.text()?;
    if text == BARE_TEXT {
        return Glob::new("").map_err(|error| node.fault(error.to_string(), "report this as a bug"));
    }
    let bad = |why: String| node.fault(format!("{} can match no name", quoted(text)), why);
    if text.len() > GLOB_BYTES {
        return Err(bad(format!("keep it within {GLOB_BYTES} bytes")));
    }
    // `tools: a, b` is one string, and a restriction that names it would silently never fire.
    if !text.contains(['*', '?', '[', '{']) {
        text.parse::<Name>().map_err(|error| bad(format!("{error}; write several as `[a, b]`")))?;
    } else if text.contains(char::is_whitespace)
        || text.contains(['|', '/'])
        || text.contains(',') && !text.contains('{')
    {
        return Err(bad("write several as `[a, b]`".into()));
    }
    Glob::new(text).map_err(|error| bad(error.kind().to_string()))
}
