#!/usr/bin/env python3
"""Writes a ledger under load and one an action at a time. Prints how fast each verifies, proves and is searched."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

CONSTITUTION = """\
interlock: 1
rules:
  - {id: bench, effect: allow, tools: [noop, rare]}
  - {id: words, effect: deny, keywords: [password]}
"""
TOOL = "{description: Do nothing, schema: {type: object, properties: {text: {type: string}}}, builtin: noop}"
TOOLS = f"interlock: 1\ntools:\n  noop: {TOOL}\n  rare: {TOOL}\n"
# The first five match only the oldest action, or nothing.
FILTERS = ["--agent seldom", "--tool rare", "--decision DENY_GOAL", "--rule words", "--tool absent"]
FILTERS += ["--agent agent", "--decision ALLOW", "--rule bench", "--since 1s", "--since 1h"]


class Gate:
    def __init__(self, binary: Path, directory: Path) -> None:
        self.command, self.directory = [str(binary), "--home", str(directory / "home")], directory

    def run(self, line: str, check: bool = True) -> bytes:
        return subprocess.run(
            [*self.command, *line.split()], cwd=self.directory, stdout=subprocess.PIPE, check=check
        ).stdout

    def json(self, line: str, check: bool = True) -> Any:
        return json.loads(self.run(f"--json {line}", check))

    def save(self, line: str, name: str) -> None:
        with (self.directory / name).open("wb") as file:
            subprocess.run([*self.command, *line.split()], stdout=file, check=True)

    def timed(self, line: str) -> tuple[float, float]:
        """The seconds and the peak MiB of the whole process."""
        start = time.perf_counter()
        child = subprocess.Popen([*self.command, *line.split()], cwd=self.directory, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, line)
        return seconds, usage.ru_maxrss / 1024

    def print_median(self, label: str, line: str) -> None:
        print(f"  {label:<36}{statistics.median(self.timed(line)[0] for _ in range(11)) * 1000:.1f} ms")


def measure(gate: Gate, clients: int, wanted: int) -> None:
    refused = gate.json('--as seldom call rare {"text":"password"}', check=False)["action"]
    while gate.json("ledger checkpoint")["size"] < wanted // 2:
        gate.run(f"bench --existing --clients {clients} --seconds 1")
    # Calls beside the load share their seals, which makes a receipt costlier.
    load = [*gate.command, "bench", "--existing", "--clients", str(max(1, clients - 1)), "--seconds", "1"]
    with subprocess.Popen(load, stdout=subprocess.DEVNULL):
        done = [gate.json("call noop {}")["action"] for _ in range(10)][-1]
    while (entries := gate.json("ledger checkpoint")["size"]) < wanted:
        gate.run(f"bench --existing --clients {clients} --seconds 1")

    print(f"{entries:,} entries from {clients} callers")
    for name, action in [("refused", refused), ("done", done)]:
        gate.print_median(f"receipt, {name}", f"ledger show {action} --receipt receipt")
    for options in FILTERS:
        gate.print_median(f"tail {options}", f"ledger tail -n 20 {options}")
    for name in ["key", "checkpoint", "export"]:
        gate.save(f"ledger {name}", name)
    gate.save("ledger export --payloads", "payloads")
    for name in ["export", "payloads", ""]:
        runs = [gate.timed(f"ledger verify {name} --key key --checkpoint checkpoint") for _ in range(3)]
        rates, label = sorted(entries / seconds for seconds, _ in runs), f"verify {name or 'the live ledger'}"
        print(f"  {label:<36}{rates[0]:,.0f} to {rates[-1]:,.0f} entries/s, {max(mib for _, mib in runs):.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of interlock")
    parser.add_argument("--loaded", type=int, default=1_000_000, help="entries to write under load")
    parser.add_argument("--single", type=int, default=100_000, help="entries to write an action at a time")
    options = parser.parse_args()
    for clients, entries in [(256, options.loaded), (1, options.single)]:
        with tempfile.TemporaryDirectory() as directory:
            gate = Gate(options.binary.resolve(), Path(directory))
            gate.directory.chmod(0o755)
            (gate.directory / "constitution").write_text(CONSTITUTION)
            (gate.directory / "tools").write_text(TOOLS)
            gate.run("init --no-passphrase --constitution constitution --tools tools --agent seldom")
            with subprocess.Popen([*gate.command, "up"], stdout=subprocess.PIPE) as up:
                try:
                    assert up.stdout and any(b"ready" in line for line in up.stdout)
                    measure(gate, clients, entries)
                finally:
                    up.terminate()


if __name__ == "__main__":
    main()
