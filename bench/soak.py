"""The section `soak`: one deployment under full streamed load, for what grows with history."""

import math
import shutil
import statistics
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from gate import DAEMONS, Gate, deployed
from results import Bench
from timing import Figures

LOAD = "--stream --skip-count"
LONGEST_STRETCH = 30
SPARE_DISK = 4 << 30


class Soak:
    def __init__(self, bench: Bench, gate: Gate) -> None:
        self.bench, self.gate = bench, gate
        self.actions, self.seconds = 0, 0
        self.samples: list[Figures] = []
        self.stretches: list[Figures] = []

    def sample(self, done: threading.Event) -> None:
        began = time.monotonic()
        while not done.wait(1 - (time.monotonic() - began) % 1):
            with suppress(OSError, IndexError):  # A daemon has ended, which the load reports.
                self.samples.append(self.gate.memory())

    def stretch(self, seconds: int) -> None:
        if shutil.disk_usage(self.gate.home).free < SPARE_DISK:
            raise RuntimeError(f"the disk is nearly full after {self.seconds} s")
        done = threading.Event()
        sampler = threading.Thread(target=self.sample, args=[done])
        sampler.start()
        try:
            report = self.gate.bench(256, seconds, LOAD)
        finally:
            done.set()
            sampler.join()
        self.actions += report["actions"]
        self.seconds += seconds
        self.stretches.append({"seconds": seconds, **{key: report[key] for key in ("actions_per_s", "p99_us")}})

    def load_until(self, count: Callable[[], int], goal: float) -> bool:
        """Returns whether the goal was reached in time."""
        while (now := count()) < goal:
            if (left := self.bench.soak_seconds - self.seconds) <= 0:
                return False
            needed = (goal - now) * self.seconds / now if self.seconds else 1
            self.stretch(math.ceil(min(needed, left, LONGEST_STRETCH)))
        return True

    def pause(self, case: str) -> None:
        before = {"Actions": self.actions, "Entries": self.gate.entries()}
        report = self.gate.bench(1, 2, "--skip-count")
        figures = {**before, "p50, ms": report["p50_us"] / 1000, "p99, ms": report["p99_us"] / 1000}
        self.bench.record(f"One caller, {case}", figures=figures, history=self.actions)
        self.actions += report["actions"]

    def restart(self) -> Figures:
        self.gate.stop()
        disk = sum(path.stat().st_size for path in (self.gate.home / "ledger").rglob("*"))
        return {"Actions": self.actions, "Disk, B/action": disk / self.actions, "Start to ready, s": self.gate.start()}

    def memory(self) -> None:
        self.bench.record("Samples", resident_mib=self.samples, stretches=self.stretches)
        totals = [sum(sample.values()) for sample in self.samples if sample.keys() == DAEMONS]
        step = math.ceil(len(totals) / 5)
        for start in range(0, len(totals), step):
            part = totals[start : start + step]
            figures = {"Median, MiB": statistics.median(part), "Peak, MiB": max(part)}
            self.bench.record(f"Four daemons, seconds {start} to {start + len(part)} of load", figures=figures)
        rate = sum(part["seconds"] * part["actions_per_s"] for part in self.stretches) / self.seconds
        self.bench.record("256 callers, streamed", figures={"Seconds": self.seconds, "Calls/s": rate})


def measure(bench: Bench) -> None:
    scale = 100 if bench.quick else 1
    with deployed(bench.binary) as gate:
        soak = Soak(bench, gate)
        soak.pause("empty")
        with bench.attempt("The load"):
            for goal in (100_000 // scale, 1_000_000 // scale):
                if reached := soak.load_until(lambda: soak.actions, goal):
                    soak.pause(f"past {goal:,} actions")
            if reached:
                bench.case("A restart", soak.restart)
            if soak.load_until(gate.entries, goal := 10_000_000 // scale):
                soak.pause(f"past {goal:,} entries")
            soak.load_until(lambda: soak.actions, math.inf)
        with bench.attempt("One caller, at the end"):
            soak.pause("at the end")
        if soak.samples and soak.seconds:
            soak.memory()
