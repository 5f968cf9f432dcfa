//! Compiles the `.proto` files in process, so that building needs no `protoc`.

use std::{env, error::Error, fs, io, path::Path};

use prost::Message as _;

/// The messages that the HTTP door writes and reads as they are.
const JSON_OUT: &[&str] = &[
    "Action",
    "ActionList",
    "ActionSummary",
    "Answer",
    "Receipt",
    "Ruling",
    "Origin",
    "Reading",
    "SessionChanged",
    "SessionView",
    "TextRuling",
    "TrailEntry",
];
const JSON_IN: &[&str] =
    &["Handoff", "HostCall", "HostReport", "OpenSession", "ResetAgent", "SessionGoal", "SessionName"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=interlock");
    let mut files = fs::read_dir("interlock/v1")?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    let mut builder = tonic_prost_build::configure().build_transport(false).bytes(".").btree_map(".");
    for (messages, attribute) in [
        (JSON_OUT, "#[derive(serde::Serialize)]"),
        (JSON_IN, "#[derive(serde::Deserialize)] #[serde(default, deny_unknown_fields)]"),
    ] {
        for message in messages {
            builder = builder.message_attribute(format!(".interlock.v1.{message}"), attribute);
        }
    }
    builder.compile_fds(descriptors)?;
    Ok(())
}
