//! Makes one document of a constitution and its manifest's files.

use std::collections::BTreeMap;

use interlock_core::{json, proposal::plain};

use super::Manifest;
use crate::{LoadError, error::Fault, load, yaml::Node};

pub(super) const KEY: &str = "bundled";

pub(super) type Files = BTreeMap<String, String>;

/// Where a manifest's files come from.
pub trait Tree: Sync {
    /// The file at `path` or, for a directory, the files below it whose names are wanted. Paths start at `root`, the
    /// manifest's directory as the constitution names it, and must not lead out of it.
    fn read(&self, root: &str, path: &str, wanted: fn(&str) -> bool) -> Result<Files, String>;
}

/// The document to sign: the source, and after it the files that its manifest needs, unless it has them already.
pub fn bundle(file_name: &str, source: String, tree: &impl Tree) -> Result<String, LoadError> {
    if !source.contains("manifest") {
        return Ok(source);
    }
    let tail = load(file_name, &source, |root, text| {
        let top = root.fields()?;
        let Some(node) = top.get("manifest").filter(|_| top.get(KEY).is_none()) else { return Ok(String::new()) };
        let (dir, name) = split(node.text()?);
        let files = Manifest::gather(name, &mut |path, wanted| {
            Ok(tree.read(dir, path, wanted)?.into_iter().map(|(path, text)| (path, plain(&text))).collect())
        });
        let mut tail =
            format!("\n# The manifest's files, as they were read. Remove this key to read them anew.\n{KEY}:\n");
        for (path, text) in files.map_err(|cause| fault(node, &cause))? {
            if text.contains(|c: char| c.is_control() && !"\t\n".contains(c)) {
                return Err(fault(node, &format!("`{path}` holds a control character")));
            }
            tail += &format!("  {}: |2\n", json(&path));
            text.lines().for_each(|line| tail += &format!("{}{line}\n", if line.is_empty() { "" } else { "    " }));
        }
        let fits = crate::yaml::parse(&format!("{text}{tail}"))
            .is_ok_and(|it| it.fields().is_ok_and(|it| it.get(KEY).is_some()));
        let fix = "write its top-level keys one to a line, not indented, and keep it all within the limit on size";
        if fits { Ok(tail) } else { Err(node.fault("the manifest's files cannot be added to this file", fix)) }
    })?;
    Ok(source + &tail)
}

/// A manifest's directory and its name.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

pub(super) fn fault(node: &Node, cause: &str) -> Fault {
    node.fault(format!("the manifest does not load: {cause}"), "see docs/acs.md")
}
