"""The section `flush`: the same work on a disk whose every flush takes 2 ms longer."""

import subprocess
from pathlib import Path

import peers
from gate import deployed, scratch
from results import Bench


def measure(bench: Bench) -> None:
    seconds = 1 if bench.quick else 2
    with scratch() as work:
        shim = work / "slow_flush.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, Path(__file__).with_name("slow_flush.c")], check=True)
        env = {"LD_PRELOAD": str(shim)}
        with deployed(bench.binary, env=env) as gate:
            alone = gate.load(1, seconds)
            if alone["p50, ms"] < 4:
                raise RuntimeError("an action took less than its two flushes, so the delay did not reach the Ledger")
            bench.record("Interlock, one caller", figures=alone)
            bench.case("Interlock, 256 callers, unary", gate.load, 256, seconds)
            bench.case("Interlock, 256 callers, streamed", gate.load, 256, seconds, "--stream")
        bench.case("gove-zone, one caller", peers.gove, bench, "action 1 0 40 1", env)
