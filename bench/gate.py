"""A temporary deployment, and the load generator that calls it."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import workload
from timing import Figures, resident_mib

DAEMONS = {"observer", "governor", "executor", "ledger"}


class Gate:
    def __init__(self, binary: Path, directory: Path, env: dict[str, str]) -> None:
        self.directory, self.home, self.env = directory, directory / "home", {**os.environ, **env}
        self.command = [str(binary), "--home", str(self.home)]
        self.up: subprocess.Popen[bytes] | None = None

    def run(self, line: str, check: bool = True, timeout: float = 120) -> bytes:
        done = subprocess.run([*self.command, *line.split()], cwd=self.directory, capture_output=True, timeout=timeout)
        if check and done.returncode:
            raise RuntimeError(f"`{line[:100]}` failed: {done.stderr.decode()[:300]}")
        return done.stdout

    def json(self, line: str, check: bool = True) -> Any:
        return json.loads(self.run(f"--json {line}", check))

    def write(self, name: str, document: object) -> None:
        (self.directory / name).write_bytes(json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode())

    def start(self) -> float:
        """Returns the seconds from start to ready."""
        log, began = self.directory / "log", time.monotonic()
        with log.open("wb") as file:
            self.up = subprocess.Popen([*self.command, "up"], stdout=file, stderr=file, env=self.env)
        while b"Interlock is ready" not in log.read_bytes():
            if self.up.poll() is not None or time.monotonic() - began > 120:
                raise RuntimeError(f"the gate did not start: {log.read_text()[-300:]}")
            time.sleep(0.005)
        return time.monotonic() - began

    def stop(self) -> None:
        if self.up:
            self.up.terminate()
            self.up.wait()

    def entries(self) -> int:
        return int(self.json("ledger checkpoint")["size"])

    def memory(self) -> Figures:
        """Each of the four daemons' resident MiB."""
        assert self.up
        listing = subprocess.check_output(["ps", "-ww", "-o", "pid=,args=", "--ppid", str(self.up.pid)], text=True)
        rows = [line.split() for line in listing.splitlines()]
        return {name: resident_mib(int(row[0])) for row in rows for name in DAEMONS.intersection(row)}

    def bench(self, callers: int, seconds: int, options: str = "") -> Any:
        line = f"--json bench --existing --clients {callers} --seconds {seconds} {options}"
        report = json.loads(self.run(line, timeout=seconds + 60))
        if not report["on_disk"]:
            raise RuntimeError("the ledger lies in memory, where a flush is free: point TMPDIR at a disk")
        return report

    def load(self, callers: int, seconds: int, options: str = "") -> Figures:
        got = self.bench(callers, seconds, options)
        return {"Calls/s": got["actions_per_s"], "p50, ms": got["p50_us"] / 1000, "p99, ms": got["p99_us"] / 1000}


@contextmanager
def scratch() -> Iterator[Path]:
    """A directory that the daemons, which may run as other users, can read."""
    with tempfile.TemporaryDirectory(prefix="interlock-bench-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@contextmanager
def deployed(
    binary: Path,
    constitution: dict[str, Any] | Path | None = None,
    tools: dict[str, Any] | None = None,
    agents: Sequence[str] = (),
    env: dict[str, str] | None = None,
) -> Iterator[Gate]:
    with scratch() as directory:
        gate = Gate(binary, directory, env or {})
        if isinstance(constitution, Path):
            (directory / "constitution").write_bytes(constitution.read_bytes())
        else:
            gate.write("constitution", constitution or workload.constitution())
        gate.write("tools", {"interlock": 1, "tools": {"noop": workload.NOOP}, **(tools or {})})
        enrolled = " ".join(f"--agent {name}" for name in agents)
        gate.run(f"init --no-passphrase --constitution constitution --tools tools {enrolled}")
        try:
            gate.start()
            yield gate
        finally:
            gate.stop()
