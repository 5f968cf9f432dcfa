//! Z3, as a child of this command. No daemon starts it.

use std::{
    io::{self, BufRead as _, BufReader, Write as _},
    process::{Child, Command, Stdio},
};

use interlock_core::limits::{PROOF_MEMORY_MIB, PROOF_QUESTION_MS, PROOF_SECONDS};
use interlock_policy::Solver;

/// Printed after each answer. A string in an answer stands in quotes, so none looks like this.
const END: &str = "end of answer";

pub struct Z3(io::Result<Child>);

impl Z3 {
    /// If it cannot start, each question says so.
    pub fn start() -> Self {
        let limits =
            [format!("-t:{PROOF_QUESTION_MS}"), format!("-T:{PROOF_SECONDS}"), format!("-memory:{PROOF_MEMORY_MIB}")];
        let mut command = Command::new("z3");
        Self(command.arg("-in").args(limits).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn())
    }
}

impl Solver for Z3 {
    fn ask(&mut self, commands: &str) -> Result<String, String> {
        let child = self.0.as_mut().map_err(|cause| format!("cannot start `z3`: {cause}; install the package z3"))?;
        let ended = || format!("`z3` ended early; it may take {PROOF_SECONDS} s and {PROOF_MEMORY_MIB} MiB");
        let (input, output) = child.stdin.as_mut().zip(child.stdout.as_mut()).ok_or_else(ended)?;
        // It answers while it reads, so either pipe could fill.
        std::thread::scope(|scope| {
            scope.spawn(move || input.write_all(format!("{commands}\n(echo \"{END}\")\n").as_bytes()));
            let mut answer = String::new();
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                match String::from_utf8_lossy(&line) {
                    line if line == END => return Ok(answer),
                    line => answer.extend([&line, "\n"]),
                }
            }
            Err(ended())
        })
    }
}

impl Drop for Z3 {
    fn drop(&mut self) {
        if let Ok(child) = &mut self.0 {
            drop(child.kill().and_then(|()| child.wait()));
        }
    }
}
