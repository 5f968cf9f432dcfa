//! `interlock units`: the drop-ins that open the systemd units to what the deployment's files grant.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    net::SocketAddr,
    os::unix::fs::{MetadataExt as _, PermissionsExt as _},
    path::{Path, PathBuf},
    process::Command,
};

use interlock_core::{limits::CONSTITUTION_BYTES, roster::Role};
use interlock_executor::tools::{Definitions, Toolbox};
use interlock_launcher::check_direct;
use interlock_runtime::home::{Config, Home, OutsideWitness};
use nix::sys::statvfs::{FsFlags, statvfs};
use serde_json::json;

use crate::{
    Global,
    error::{Error, Exit, Result},
    init::owners::{self, account},
    input, terminal,
};

pub const LAUNCHER: &str = "launcher";
const HEADER: &str = "# Written by `interlock units`, which replaces any edit.\n[Service]\n";
const NETWORK: &str = "IPAddressAllow=any\n";
/// The launcher's unit replaces these with empty directories.
const HIDDEN: [&str; 5] = ["/home", "/root", "/run/user", "/tmp", "/var/tmp"];

/// What all the sandboxes together grant.
#[derive(Default)]
pub struct Grants {
    /// Each path, and whether a tool may write it.
    pub paths: BTreeMap<PathBuf, bool>,
    /// Those that cannot be granted, and why.
    pub refused: Vec<(PathBuf, String)>,
    network: bool,
}

pub struct DropIn {
    pub path: PathBuf,
    text: String,
}

pub fn run(global: &Global) -> Result<Exit> {
    let home = global.home();
    if home.single_dir().is_some() {
        return Err(Error::Usage("only the system installation has units; leave out --home and INTERLOCK_HOME".into()));
    }
    owners::need_root()?;
    let (config, grants) = (home.config()?, Grants::of(&home, &definitions(&home)?));
    if let Some((path, why)) = grants.refused.first() {
        return Err(Error::file(path, format!("a sandbox cannot grant this path: {why}")));
    }
    let stale: Vec<_> = drop_ins(&config, &grants)?.into_iter().filter(|drop_in| !drop_in.is_current()).collect();
    for drop_in in &stale {
        drop_in.write().map_err(|cause| Error::file(&drop_in.path, cause))?;
    }
    // This applies the network settings to running units too.
    systemctl(&["daemon-reload"])?;
    let restarted = open_live(&grants)?;
    if global.json {
        let written: Vec<_> = stale.iter().map(|drop_in| &drop_in.path).collect();
        terminal::print_json(&json!({ "written": written, "restarted": restarted }))?;
    } else {
        stale.iter().try_for_each(|drop_in| terminal::print(format_args!("Wrote {}", drop_in.path.display())))?;
        terminal::print(if restarted { "Restarted the launcher." } else { "The units are up to date." })?;
    }
    Ok(Exit::Done)
}

pub fn definitions(home: &Home) -> Result<Definitions> {
    let path = home.tools_file();
    Ok(Toolbox::check(&path.display().to_string(), &input::read(&path, CONSTITUTION_BYTES)?)?)
}

impl Grants {
    pub fn of(home: &Home, definitions: &Definitions) -> Self {
        let sandbox = definitions.grants();
        let mut grants = Self { network: sandbox.network || definitions.any_unsandboxed(), ..Self::default() };
        let base = home.config_dir.canonicalize().unwrap_or_else(|_| home.config_dir.clone());
        for (paths, write) in [(&sandbox.read, false), (&sandbox.write, true)] {
            for path in paths.iter().map(|path| base.join(path)) {
                match path.canonicalize().and_then(|real| check_direct(&path, &real).map(|()| real)) {
                    Ok(real) => drop(grants.paths.insert(real, write)),
                    Err(why) => grants.refused.push((path, why.to_string())),
                }
            }
        }
        grants
    }

    fn directives(&self) -> Result<String> {
        let mut text = String::from(if self.network { NETWORK } else { "" });
        for (path, &write) in &self.paths {
            // A read-only mount here would take from the tool that may write a parent.
            if path.ancestors().skip(1).any(|parent| self.paths.get(parent) == Some(&true)) {
                continue;
            }
            let directive = match (HIDDEN.iter().any(|hidden| path.starts_with(hidden)), write) {
                (true, true) => "BindPaths",
                (true, false) => "BindReadOnlyPaths",
                (false, true) => "ReadWritePaths",
                (false, false) => continue,
            };
            // With `-`, a path that is gone fails its own tool and not the launcher.
            let escaped = text_of(path)?.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
            text += &format!("{directive}=\"-{escaped}\"\n");
        }
        Ok(text)
    }
}

pub fn drop_ins(config: &Config, grants: &Grants) -> Result<Vec<DropIn>> {
    let network = |role| if stays_on_loopback(config, role) { "" } else { NETWORK };
    let closed = [Role::Observer, Role::Governor, Role::Ledger].map(|role| DropIn::new(role.as_str(), network(role)));
    Ok(closed.into_iter().chain([DropIn::new(LAUNCHER, &grants.directives()?)]).collect())
}

/// Whether all that a daemon listens at and dials is on this host.
fn stays_on_loopback(config: &Config, role: Role) -> bool {
    let is_local = |address: &String| {
        address.parse().map_or(address.starts_with("localhost:"), |address: SocketAddr| address.ip().is_loopback())
    };
    let (own, dialled) = (config.place(role), Role::ALL.iter().map(|&role| &config.place(role).address));
    let witnesses = config.witnesses.iter().filter(|_| role == Role::Ledger);
    let witnesses: Vec<_> = witnesses.filter_map(OutsideWitness::address).collect();
    dialled
        .chain(&witnesses)
        .chain(&own.listen)
        .chain(&own.http)
        .chain(&own.http_listen)
        .chain(&own.metrics)
        .chain(&config.otlp)
        .all(is_local)
}

impl DropIn {
    fn new(role: &str, directives: &str) -> Self {
        let path = format!("/etc/systemd/system/{}.service.d/50-grants.conf", account(role)).into();
        Self { path, text: if directives.is_empty() { String::new() } else { format!("{HEADER}{directives}") } }
    }

    pub fn is_current(&self) -> bool {
        match fs::read_to_string(&self.path) {
            Ok(text) => text == self.text,
            Err(cause) => cause.kind() == ErrorKind::NotFound && self.text.is_empty(),
        }
    }

    fn write(&self) -> io::Result<()> {
        if self.text.is_empty() {
            return fs::remove_file(&self.path);
        }
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&self.path, &self.text)?;
        fs::set_permissions(&self.path, fs::Permissions::from_mode(0o644))
    }
}

/// Mounts new paths into the running launcher, so that no call fails. Says whether it took a restart after all.
fn open_live(grants: &Grants) -> Result<bool> {
    let (unit, Some(pid)) = (account(LAUNCHER), main_pid(LAUNCHER)?) else { return Ok(false) };
    for (path, &write) in grants.paths.iter().filter(|&(path, &write)| !is_open(pid, path, write)) {
        let mut arguments = vec!["bind", "--mkdir", &unit, text_of(path)?];
        arguments.extend((!write).then_some("--read-only"));
        if systemctl(&arguments).is_err() {
            return systemctl(&["try-restart", &unit]).map(|_| true);
        }
    }
    Ok(false)
}

/// Whether the process's mounts show this very file, and let it be written if need be.
pub fn is_open(pid: u32, path: &Path, write: bool) -> bool {
    let inside = Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let writable = || statvfs(&inside).is_ok_and(|mount| !mount.flags().contains(FsFlags::ST_RDONLY));
    identity(&inside) == identity(path) && (!write || writable())
}

pub fn main_pid(role: &str) -> Result<Option<u32>> {
    let pid = systemctl(&["show", "--value", "--property=MainPID", &account(role)])?;
    Ok(pid.trim().parse().ok().filter(|&pid| pid != 0))
}

pub fn systemctl(arguments: &[&str]) -> Result<String> {
    let failed = |cause: String| Error::Systemctl { arguments: arguments.join(" "), cause };
    let output = Command::new("systemctl").args(arguments).output().map_err(|cause| failed(cause.to_string()))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(String::from_utf8_lossy(&output.stderr).trim().into())),
    }
}

/// A line end in a path would start a directive of its own.
fn text_of(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    text.ok_or_else(|| Error::file(path, "a unit cannot name a path with control characters; rename it"))
}

#[cfg(test)]
mod tests {
    use interlock_core::cosignature::WitnessKey;

    use super::{Config, Grants, drop_ins};

    fn grants(paths: &[(&str, bool)]) -> Grants {
        Grants { paths: paths.iter().map(|&(path, write)| (path.into(), write)).collect(), ..Grants::default() }
    }

    #[test]
    fn only_what_the_unit_closes_is_opened() {
        let paths = [("/home/a", false), ("/opt", false), ("/srv/a", true), ("/tmp/a", true), ("/tmp/a/b", false)];
        let expected = "BindReadOnlyPaths=\"-/home/a\"\nReadWritePaths=\"-/srv/a\"\nBindPaths=\"-/tmp/a\"\n";
        assert_eq!(grants(&paths).directives().unwrap(), expected);
        assert_eq!(Grants { network: true, ..Grants::default() }.directives().unwrap(), "IPAddressAllow=any\n");
    }

    #[test]
    fn daemon_leaves_loopback_only_for_its_own_addresses() {
        let opened = |more: &str, observer: &str| {
            let others = ["governor", "executor", "ledger"].map(|role| format!("{role}: {{address: 'localhost:1'}}"));
            let observer = format!("observer: {{address: '127.0.0.1:1', {observer}}}");
            let text = format!("interlock: 1\norigin: o\nadmin: a\n{observer}\n{}\n{more}", others.join("\n"));
            let config: Config = serde_saphyr::from_str(&text).unwrap();
            drop_ins(&config, &Grants::default()).unwrap().iter().map(|one| !one.text.is_empty()).collect::<Vec<_>>()
        };
        assert_eq!(opened("", "listen: '[::1]:1'"), [false; 4]);
        assert_eq!(opened("", "listen: '0.0.0.0:1'"), [true, false, false, false]);
        assert_eq!(opened("", "http: '127.0.0.1:2', http_listen: '0.0.0.0:2'"), [true, false, false, false]);
        assert_eq!(opened("", "metrics: '0.0.0.0:2'"), [true, false, false, false]);
        assert_eq!(opened("otlp: collector.example:4317", ""), [true, true, true, false]);
        let key = WitnessKey::new("w", interlock_runtime::fresh::signing_key().public()).unwrap();
        let witness = |url| opened(&format!("witnesses: [{{url: '{url}', key: '{key}'}}]"), "");
        assert_eq!(witness("https://witness.example"), [false, false, true, false]);
        assert_eq!(witness("http://[::1]:7420/"), [false; 4]);
    }

    #[test]
    fn path_stays_one_path() {
        let text = grants(&[(r#"/srv/a" /%h\"#, true)]).directives().unwrap();
        assert_eq!(text.trim_end(), r#"ReadWritePaths="-/srv/a\" /%%h\\""#);
        assert!(grants(&[("/srv/a\nUser=root", true)]).directives().is_err());
    }
}
