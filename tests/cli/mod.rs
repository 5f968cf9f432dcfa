//! The `interlock` command as a user runs it: from an empty directory, with `init` and `up`.

mod doctor;
mod init;
mod ledger;
mod policy;
mod proofs;
mod rollout;
mod up;

use std::{
    fs,
    io::{BufRead as _, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

/// A private working directory, with `home` inside it as the home.
struct Desk(TempDir);

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

/// A child that is asked to stop when the test ends.
struct Running(Child);

impl Desk {
    fn new() -> Self {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        Self(tempfile::Builder::new().permissions(private).tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces. The umask is the strictest in common use.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", r#"umask 077; exec "$0" "$@""#, env!("CARGO_BIN_EXE_interlock")]).args(line.split(' '));
        command.current_dir(self.0.path()).env("INTERLOCK_HOME", "home");
        command
    }

    fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, 0, "{line}: {}", ran.stderr);
        ran.stdout
    }

    #[track_caller]
    fn fails(&self, line: &str, code: i32, cause: &str) {
        let ran = self.run(line);
        assert!(ran.code == code && ran.stderr.contains(cause), "{line}: exit {}: {}", ran.code, ran.stderr);
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("--json {line}")).stdout).unwrap()
    }

    fn spawn(&self, line: &str) -> Running {
        Running(self.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn up(&self) -> Running {
        self.ok("init");
        let mut up = self.spawn("up");
        assert!(up.lines().next().unwrap().contains("ready"));
        up
    }

    /// Makes an allowed call, and returns its action.
    fn count_words(&self) -> String {
        let answer = self.json(r#"call word_count {"text":"one"}"#);
        assert_eq!(answer["status"], "done", "{answer}");
        answer["action"].as_str().unwrap().into()
    }

    fn pids(&self) -> Vec<u32> {
        let status = self.json("status");
        status["daemons"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|daemon| daemon["pid"].as_u64())
            .map(|pid| pid as u32)
            .collect()
    }
}

impl Running {
    fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            signal(self.0.id(), Signal::SIGTERM);
            self.0.wait().unwrap();
        }
    }
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        sleep(Duration::from_millis(20));
    }
}
