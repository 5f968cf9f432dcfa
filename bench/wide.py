"""The section `wide`: doors, tools, sizes, rules and crowds, a second or two each."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import doors
import workload
from gate import Gate, deployed, scratch
from results import Bench

HERE = Path(__file__).parent
SECONDS = 1
# The sandbox lets a tool run the system's Python, but not one in a home directory.
PYTHON = "/usr/bin/python3"
# A caller may have 32 MiB in flight, so the larger the arguments, the fewer the callers.
SIZES = [("200 B", 200, 256), ("64 KiB", 64 << 10, 64), ("4 MiB", 4 << 20, 4)]


@contextmanager
def mocked_tools() -> Iterator[dict[str, Any]]:
    with scratch() as work, subprocess.Popen([sys.executable, HERE / "mock_http.py"], stdout=subprocess.PIPE) as mock:
        try:
            assert mock.stdout
            url, echo = f"http://127.0.0.1:{int(mock.stdout.readline())}", str(work / "echo.py")
            shutil.copyfile(HERE / "mock_mcp.py", echo)
            kinds: dict[str, dict[str, Any]] = {
                "noop": workload.NOOP,
                "post": {"http": {"method": "POST", "url": url}},
                "slow": {"http": {"method": "POST", "url": f"{url}/slow"}},
                "count": {"command": {"argv": ["wc", "-w"], "stdin": "{text}"}},
            }
            yield {
                "tools": {name: {"schema": workload.SCHEMA, **kind} for name, kind in kinds.items()},
                "servers": {"echo": {"argv": [PYTHON, echo], "sandbox": {"read": [echo]}}},
            }
        finally:
            mock.terminate()


def alone_and_crowded(bench: Bench, gate: Gate, case: str, options: str = "", callers: int = 256) -> None:
    bench.case(f"{case}, one caller", gate.load, 1, SECONDS, options)
    bench.case(f"{case}, {callers} callers", gate.load, callers, SECONDS, options)


def await_echo(gate: Gate) -> None:
    deadline = time.monotonic() + 15
    while b'"done"' not in (answer := gate.run('--json call echo__echo {"text":"a"}', check=False)):
        if time.monotonic() > deadline:
            raise RuntimeError(f"the MCP server did not come up: {answer[:300]!r}")
        time.sleep(0.1)


def doors_and_tools(bench: Bench) -> None:
    with mocked_tools() as tools, deployed(bench.binary, tools=tools) as gate:
        with bench.attempt("Starting the MCP server"):
            await_echo(gate)
        bench.case("gRPC, one caller", gate.load, 1, SECONDS)
        bench.case("HTTP, one caller", doors.over_http, gate, SECONDS)
        if doors.has_sdk():
            bench.case("Python SDK, one caller", doors.sdk, gate, SECONDS)
        bench.case("CLI, a process a call", doors.cli, gate, SECONDS)
        bench.case("Hook, a process a call", doors.hook, gate, SECONDS)
        bench.case("MCP echo, with no gate", doors.mcp_stdio, tools["servers"]["echo"]["argv"], SECONDS)
        bench.case("MCP echo, by stdio", doors.mcp_stdio, [*gate.command, "mcp", "--server", "echo"], SECONDS)
        bench.case("MCP echo, by HTTP", doors.mcp_http, gate, SECONDS)
        for kind, tool in [("`http`", "post"), ("`command`", "count"), ("MCP", "echo__echo")]:
            alone_and_crowded(bench, gate, f"{kind} tool", f"--tool {tool}", 64)
        bench.case("An `http` tool that takes a second, 1,000 callers", gate.load, 1000, 2, "--tool slow")


def arguments(bench: Bench) -> None:
    with deployed(bench.binary) as gate:
        gate.write("arguments", {"text": workload.forbidden()})
        alone_and_crowded(bench, gate, "Refusals", "--arguments arguments --expect denied")
        for label, size, callers in SIZES:
            for language, prose in [("ASCII", workload.ENGLISH), ("Russian", workload.RUSSIAN)]:
                gate.write("arguments", {"text": workload.text(size, prose)})
                alone_and_crowded(bench, gate, f"{label} of {language}", "--arguments arguments", callers)


def session(bench: Bench) -> None:
    """Each call marks the session, and is judged by its labels, its runs and its goal."""
    constitution = {**workload.constitution(), "tools": {"noop": {"labels": ["untrusted", "internal"]}}}
    when = "'untrusted' in session.labels && ran('noop') && !trusted(args.text)"
    constitution["rules"].append({"id": "fed", "effect": "review", "when": when})
    with bench.attempt("A session"), deployed(bench.binary, constitution) as gate:
        gate.write("named.json", {"text": "DE89"})
        options = f"--arguments named.json --session {gate.json('session open --goal DE89')['session']}"
        alone_and_crowded(bench, gate, "A session", options)
        bench.case("The same session after that, one caller", gate.load, 1, SECONDS, options)


def measure(bench: Bench) -> None:
    session(bench)
    with bench.attempt("Doors and tools"):
        doors_and_tools(bench)
    with bench.attempt("Arguments"):
        arguments(bench)
    constitutions = {f"{count:,} rules": workload.constitution(count) for count in (10, 1000)}
    # The rule that allows counts towards the limit.
    constitutions["10,000 rules"] = workload.constitution(9999)
    budget = {"id": "rate", "tools": "noop", "limit": 1_000_000_000, "per": "agent", "window": "2s"}
    constitutions["A budget"] = {**workload.constitution(), "budgets": [budget]}
    for case, constitution in constitutions.items():
        with bench.attempt(case), deployed(bench.binary, constitution) as gate:
            alone_and_crowded(bench, gate, case)
    agents = [f"a{n}" for n in range(1000)]
    with bench.attempt(case := "1,000 agents, one caller each"), deployed(bench.binary, agents=agents) as gate:
        bench.record(case, figures=gate.load(len(agents), 2, f"--agents {','.join(agents)}"))
