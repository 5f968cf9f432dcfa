//! `interlock policy import`.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use interlock_core::limits::CONSTITUTION_BYTES;
use interlock_policy::{GovernanceFile, Imported};
use serde_json::json;

use crate::{
    Global,
    error::{Error, Exit, Result},
    input, terminal,
};

const GOVERNANCE: [&str; 2] = ["governance.yaml", "governance.yml"];

#[derive(clap::Args)]
pub struct Options {
    /// An acgs-lite constitution, a gove-zone bundle, or AGT's governance.yaml or its directory
    file: PathBuf,
    /// AGT: the top of the tree [default: FILE's directory]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// AGT: where the agent acts, starting from FILE's directory [default: that directory]
    #[arg(long)]
    path: Option<PathBuf>,
}

pub fn run(global: &Global, options: Options) -> Result<Exit> {
    let imported = import(&options)?;
    if global.json {
        terminal::print_json(&json!({ "constitution": imported.source, "notes": imported.notes }))?;
    } else {
        imported.notes.iter().for_each(|note| terminal::note(format_args!("note: {}", terminal::visible(note))));
        terminal::print_data(&imported.source)?;
    }
    Ok(Exit::Done)
}

fn import(options: &Options) -> Result<Imported> {
    let file = &options.file;
    if file.is_dir() {
        return resolve(file, options);
    }
    let is_governance = GOVERNANCE.iter().any(|name| file.ends_with(name));
    if is_governance {
        within(&real(options.root.as_deref().unwrap_or(&file.with_file_name(".")))?, file)?;
    }
    let given = GovernanceFile { name: file.display().to_string(), source: input::read(file, CONSTITUTION_BYTES)? };
    if is_governance && !given.is_another_format()? {
        return resolve(&file.with_file_name("."), options);
    }
    if options.root.is_some() || options.path.is_some() {
        return Err(Error::Usage("--root and --path are for AGT's governance.yaml, or its directory".into()));
    }
    Ok(interlock_policy::import(&given.name, &given.source)?)
}

fn real(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| Error::file(path, cause))
}

/// Where the path really leads, from the root.
fn within(root: &Path, path: &Path) -> Result<PathBuf> {
    let rest = real(path)?.strip_prefix(root).map(Path::to_owned);
    rest.map_err(|_| Error::file(path, "leads outside the root; move it inside, or name a wider --root"))
}

/// Reads the files from the root down to the action's path.
fn resolve(directory: &Path, options: &Options) -> Result<Imported> {
    let root = real(options.root.as_deref().unwrap_or(directory))?;
    let from_root = |path: &Path| within(&root, path);
    from_root(directory)?;
    let action = from_root(&directory.join(options.path.as_deref().unwrap_or(".".as_ref())))?;

    let (mut chain, mut room) = (Vec::new(), CONSTITUTION_BYTES);
    for folder in action.ancestors().filter(|folder| root.join(folder).is_dir()) {
        let names = GOVERNANCE.map(|name| folder.join(name));
        // A broken link or a closed directory must be an error, not a file that is skipped.
        let absent =
            |name: &&PathBuf| root.join(name).symlink_metadata().is_err_and(|e| e.kind() == ErrorKind::NotFound);
        let mut found = names.iter().filter(|name| !absent(name));
        let Some(name) = found.next() else { continue };
        let file = root.join(from_root(&root.join(name))?);
        if found.next().is_some() || !file.is_file() {
            return Err(Error::file(&root.join(name), "must be a plain file, with no governance.yml beside it"));
        }
        let source = input::read(&file, CONSTITUTION_BYTES)?;
        room = room.checked_sub(source.len()).ok_or_else(|| {
            Error::file(&file, format!("the files together are over the limit of {CONSTITUTION_BYTES} bytes"))
        })?;
        chain.insert(0, GovernanceFile { name: name.display().to_string(), source });
    }
    if chain.is_empty() {
        return Err(Error::file(
            &root.join(action),
            "no governance.yaml from here up to the root; check --root and --path",
        ));
    }
    let action = if action.as_os_str().is_empty() { ".".into() } else { action.to_string_lossy() };
    Ok(interlock_policy::import_governance(&chain, options.path.is_some().then_some(&*action))?)
}
