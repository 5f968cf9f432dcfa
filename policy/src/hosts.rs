//! The tools of the coding agents' hosts, which the rules can read with no `reads_as`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::LazyLock,
};

use serde_json::{Map, Value};

use crate::{
    Call,
    targets::{
        Reading::{self, Cwd, Glob, Patch, Path, Prose, Shell, Url},
        Readings, Targets,
    },
};

/// A working directory comes before the arguments that start at it.
const TOOLS: &[(&str, &[(&str, Reading)])] = &[
    ("Bash Monitor", &[("workdir", Cwd), ("command", Shell)]),
    ("Shell", &[("working_directory", Cwd), ("cwd", Cwd), ("command", Shell)]),
    ("run_shell_command", &[("dir_path", Cwd), ("command", Shell)]),
    ("apply_patch", &[("command", Patch)]),
    ("Read Write Edit MultiEdit Delete Glob", &[("file_path", Path), ("path", Path)]),
    ("Grep", &[("file_path", Path), ("path", Path), ("glob", Glob)]),
    ("NotebookEdit", &[("notebook_path", Path)]),
    ("view_image", &[("path", Path)]),
    ("read_file write_file replace", &[("file_path", Path)]),
    ("list_directory glob", &[("dir_path", Path), ("path", Path)]),
    (
        "grep_search search_file_content",
        &[("dir_path", Path), ("path", Path), ("include", Glob), ("include_pattern", Glob)],
    ),
    ("read_many_files", &[("include", Glob)]),
    ("WebFetch", &[("url", Url)]),
    ("web_fetch", &[("url", Url), ("prompt", Prose)]),
    ("Agent Task Skill TodoWrite AskUserQuestion EnterPlanMode ExitPlanMode ToolSearch WebSearch", &[]),
    ("update_plan spawn_agent write_todos ask_user save_memory activate_skill google_web_search", &[]),
];

/// Hosts put this before the names of their MCP servers' tools.
pub(crate) const MCP_PREFIX: &str = "mcp_";

pub(crate) fn tools() -> impl Iterator<Item = (&'static str, &'static [(&'static str, Reading)])> {
    TOOLS.iter().flat_map(|&(names, arguments)| names.split(' ').map(move |name| (name, arguments)))
}

pub(crate) fn readings(tool: &str) -> Option<&'static Readings> {
    static READINGS: LazyLock<HashMap<&str, Readings>> = LazyLock::new(|| {
        let read = tools().filter(|(_, arguments)| !arguments.is_empty());
        read.map(|(name, arguments)| (name, Readings::of(arguments))).collect()
    });
    READINGS.get(tool)
}

/// The paths in a call of a host's own tool, each from `/` or `~`, as the keys of [`Call::links`] spell them.
pub fn named_paths(tool: &str, args: &Value, cwd: &str) -> BTreeSet<String> {
    let (attributes, context, links, cwd) = (&Map::new(), &Value::Null, Some(&BTreeMap::new()), Some(cwd));
    let call = Call {
        tool,
        args,
        agent: "",
        attributes,
        tenant: "",
        context,
        confidence: None,
        session: None,
        moment: None,
        cwd,
        links,
        now: 0,
    };
    // What cannot be read here cannot be read by the rules either.
    Targets::of(readings(tool), &call).map(Targets::into_named).unwrap_or_default()
}
