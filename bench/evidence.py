"""The section `evidence`: how fast a ledger verifies, proves and is searched, however it was written."""

import os
import statistics
import subprocess
import time

import workload
from gate import Gate, deployed
from results import Bench
from timing import Figures

# The first five match only the oldest action, or nothing.
FILTERS = ["--agent seldom", "--tool rare", "--decision DENY_GOAL", "--rule r0", "--tool absent"]
FILTERS += ["--agent agent", "--decision ALLOW", "--rule bench", "--since 1s", "--since 1h"]


def timed(gate: Gate, line: str) -> tuple[float, float]:
    """The seconds and the peak MiB of the whole process."""
    start = time.perf_counter()
    child = subprocess.Popen([*gate.command, *line.split()], cwd=gate.directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, line)
    return seconds, usage.ru_maxrss / 1024


def median(gate: Gate, line: str) -> Figures:
    return {"Median of 11, ms": statistics.median(timed(gate, line)[0] for _ in range(11)) * 1000}


def verify(gate: Gate, name: str, entries: int) -> Figures:
    seconds, mib = zip(
        *(timed(gate, f"ledger verify {name} --key key --checkpoint checkpoint") for _ in range(3)), strict=True
    )
    return {
        "Entries": entries,
        "Slowest, /s": entries / max(seconds),
        "Fastest, /s": entries / min(seconds),
        "MiB": max(mib),
    }


def one_ledger(bench: Bench, gate: Gate, label: str, callers: int, wanted: int) -> None:
    refused = gate.json(f'--as seldom call rare {{"text":"{workload.keywords()[0]}"}}', check=False)["action"]
    while gate.entries() < wanted // 2:
        gate.bench(callers, 1)
    # Calls beside the load share their seals, which makes a receipt costlier.
    load = [*gate.command, "bench", "--existing", "--clients", str(max(1, callers - 1)), "--seconds", "1"]
    with subprocess.Popen(load, stdout=subprocess.DEVNULL):
        done = [gate.json("call noop {}")["action"] for _ in range(10)][-1]
    while (entries := gate.entries()) < wanted:
        gate.bench(callers, 1)

    for name, action in [("refused", refused), ("done", done)]:
        bench.case(f"{label}: a receipt, {name}", median, gate, f"ledger show {action} --receipt receipt")
    for options in FILTERS:
        bench.case(f"{label}: `tail {options}`", median, gate, f"ledger tail -n 20 {options}")
    for name, line in {
        "key": "key",
        "checkpoint": "checkpoint",
        "export": "export",
        "payloads": "export --payloads",
    }.items():
        with (gate.directory / name).open("wb") as file:
            subprocess.run([*gate.command, "ledger", *line.split()], stdout=file, check=True)
    for name in ["export", "payloads", ""]:
        bench.case(f"{label}: verify {name or 'the live ledger'}", verify, gate, name, entries)


def measure(bench: Bench) -> None:
    tools = {"tools": {"noop": workload.NOOP, "rare": workload.NOOP}}
    for label, callers, entries in [("256 callers", 256, 1_000_000), ("One caller", 1, 100_000)]:
        with bench.attempt(label), deployed(bench.binary, tools=tools, agents=["seldom"]) as gate:
            one_ledger(bench, gate, label, callers, entries // 100 if bench.quick else entries)
