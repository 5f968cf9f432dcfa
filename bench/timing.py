"""Times calls from Python, in a closed loop."""

import multiprocessing
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Figures = dict[str, float]
Call = Callable[[], bool]
Run = tuple[float, float, list[float]]


def loop(call: Call, seconds: float, most: int | None) -> Run:
    """When it began and ended, and each call's seconds. A call returns whether its answer was right."""
    took: list[float] = []
    began = now = time.monotonic()
    while now - began < seconds and len(took) != most:
        start = time.monotonic()
        if not call():
            raise RuntimeError("a call got the wrong answer")
        now = time.monotonic()
        took.append(now - start)
    return began, now, took


def summary(runs: Sequence[Run]) -> Figures:
    took = sorted(seconds for run in runs for seconds in run[2])
    elapsed = max(run[1] for run in runs) - min(run[0] for run in runs)
    p50, p99 = (took[len(took) * percent // 100] * 1000 for percent in (50, 99))
    return {"Calls/s": len(took) / elapsed, "p50, ms": p50, "p99, ms": p99}


def one(call: Call, seconds: float) -> Figures:
    loop(call, seconds / 10, None)
    return summary([loop(call, seconds, None)])


def many(connect: Callable[[], Call], callers: int, seconds: float, most: int | None = None) -> Figures:
    """Each caller is a process. They start together, and each stops after `most` calls."""
    fork = multiprocessing.get_context("fork")
    results, barrier = fork.Queue(), fork.Barrier(callers)

    def caller() -> None:
        try:
            call = connect()
            barrier.wait()
            results.put(loop(call, seconds, most))
        except Exception as error:
            barrier.abort()
            results.put(repr(error))

    workers = [fork.Process(target=caller, daemon=True) for _ in range(callers)]
    for worker in workers:
        worker.start()
    runs = [results.get(timeout=seconds + 60) for _ in workers]
    for worker in workers:
        worker.join()
    if errors := {run for run in runs if isinstance(run, str)}:
        raise RuntimeError("; ".join(errors))
    return summary(runs)


def succeeds(argv: Sequence[str | Path], stdin: bytes, env: dict[str, str] | None = None) -> bool:
    return subprocess.run(argv, input=stdin, capture_output=True, env=env, timeout=60).returncode == 0


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
