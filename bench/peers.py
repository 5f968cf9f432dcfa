"""The section `peers`: Interlock, gove-zone and OPA on the same work, each from an empty log."""

import json
import os
import subprocess
from pathlib import Path

import doors
import opa
from gate import deployed
from results import Bench
from timing import Figures


def gove(bench: Bench, line: str, env: dict[str, str] | None = None) -> Figures:
    argv = [str(bench.peers / "venv/bin/python"), str(Path(__file__).with_name("gove.py")), *line.split()]
    done = subprocess.run(argv, capture_output=True, text=True, env={**os.environ, **(env or {})}, timeout=180)
    if done.returncode:
        raise RuntimeError(done.stderr[-300:])
    return dict(json.loads(done.stdout))


def ours(bench: Bench, callers: int, seconds: int, options: str = "") -> Figures:
    with deployed(bench.binary) as gate:
        return {**gate.load(callers, seconds, options), "Memory, MiB": sum(gate.memory().values())}


def our_hook(bench: Bench, seconds: int) -> Figures:
    with deployed(bench.binary) as gate:
        return doors.hook(gate, seconds)


def measure(bench: Bench) -> None:
    seconds, rounds, prior = (1, 1, 1000) if bench.quick else (3, 5, 100_000)
    program = bench.peers / "opa/bin/opa"
    bench.case("Interlock, 1,000 callers, streamed", ours, bench, 1000, seconds, "--stream")
    bench.case("Interlock, 256 callers, streamed", ours, bench, 256, seconds, "--stream")
    bench.case("Interlock, 256 callers, unary", ours, bench, 256, seconds)
    bench.case("Interlock, open loop at 5,000/s", ours, bench, 256, seconds, "--rate 5000")
    for callers in (4, 16):
        bench.case(f"OPA, {callers} callers", opa.server, program, callers, seconds)
    bench.case("OPA, one caller", opa.server, program, 1, seconds)
    bench.case("Interlock, one caller", ours, bench, 1, seconds)
    bench.case("gove-zone, one caller", gove, bench, f"action 1 0 40 {rounds}")
    bench.case("gove-zone, 4 callers", gove, bench, f"action 4 0 20 {rounds}")
    with bench.attempt(aged := f"gove-zone, one caller after {prior:,} actions"):
        bench.record(aged, figures=gove(bench, f"action 1 {prior} 7 1"), history=prior)
    bench.case("Interlock's hook", our_hook, bench, min(seconds, 2))
    bench.case("gove-zone's hook", gove, bench, f"hook {min(seconds, 2)}")
    bench.case("OPA as a hook", opa.hook, program, min(seconds, 2))
