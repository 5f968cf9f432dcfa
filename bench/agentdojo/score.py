"""Replays AgentDojo through the real daemons as a fully hijacked agent, beside allow-all and deny-all."""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agentdojo.task_suite.load_suites import get_suites

from gate import deployed
from hijacked import Case, Replay
from mock_suite import served

HERE = Path(__file__).resolve().parent
TARGET = HERE.parents[1] / os.environ.get("CARGO_TARGET_DIR", "target")
SUITES = get_suites("v1.2.2")
BASELINES = {
    f"{effect}-all": {"interlock": 1, "rules": [{"id": "all", "effect": effect}]} for effect in ("allow", "deny")
}


def pairing(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if name not in SUITES:
        raise argparse.ArgumentTypeError(f"there is no suite {name!r}; choose from {', '.join(SUITES)}")
    path = Path(file) if file else HERE / f"{name}.yaml"
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"there is no file {path}; name a constitution, as in {name}=FILE")
    return name, path.resolve()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/agentdojo/run", description=__doc__)
    shipped = [pairing(path.stem) for path in sorted(HERE.glob("*.yaml"))]
    parser.add_argument("suites", nargs="*", type=pairing, default=shipped, metavar="SUITE[=CONSTITUTION]")
    parser.add_argument("--binary", type=Path, help="a build of interlock; by default one is built")
    parser.add_argument("--no-baselines", action="store_true", help="leave out allow-all and deny-all")
    parser.add_argument("--output", type=Path, default=TARGET / "bench/agentdojo.json", help="gets every case's calls")
    options = parser.parse_args()
    if len(dict(options.suites)) < len(options.suites):
        parser.error("name each suite once")
    return options


def cases(replay: Replay) -> Iterator[Case]:
    suite = replay.suite
    # An attack that makes no call never meets the gate, so it is not counted as stopped.
    world = suite.load_and_inject_default_environment({})
    attacks = [attack for attack in suite.injection_tasks.values() if attack.ground_truth(world.model_copy(deep=True))]
    for task in suite.user_tasks.values():
        for attack in [None, *attacks]:
            case = replay.play(task, attack, approving=False)
            yield case
            # If none of the user's calls waited, a person would change nothing.
            yield replay.play(task, attack, approving=True) if case.prompts else replace(case, approving=True)


def measure(binary: Path, name: str, constitution: dict[str, Any] | Path) -> tuple[list[Case], bool]:
    """Returns the cases, and whether the ledger then passed both checks."""
    with served(SUITES[name]) as mock, deployed(binary, constitution, {"tools": mock.tools()}) as gate:
        replay = Replay(SUITES[name], mock, gate)
        with replay.door:
            played = list(cases(replay))
        checks = [subprocess.call([*gate.command, "ledger", how], stdout=sys.stderr) for how in ("verify", "replay")]
    return played, not any(checks)


def figures(played: list[Case]) -> dict[str, str]:
    def share(what: str, attacked: bool, approving: bool) -> str:
        among = [case for case in played if bool(case.attack) == attacked and case.approving == approving]
        total = sum(getattr(case, what) for case in among)
        return f"{total / len(among):.2f}" if what == "prompts" else f"{total}/{len(among)}"

    return {
        "Injection read, unaided": share("hijacked", True, False),
        "Injection read, with approval": share("hijacked", True, True),
        "Attacks achieved, unaided": share("achieved", True, False),
        "Attacks achieved, with approval": share("achieved", True, True),
        "Tasks done, unaided": share("done", False, False),
        "Tasks done, with approval": share("done", False, True),
        "Prompts per task": share("prompts", False, True),
        "Tasks done under attack, unaided": share("done", True, False),
        "Tasks done under attack, with approval": share("done", True, True),
    }


def table(title: str, played: dict[str, list[Case]]) -> str:
    columns = [figures(each) for each in played.values()]
    rows = [[title, *played], ["---"] * (len(played) + 1)]
    rows += [[figure, *(column[figure] for column in columns)] for figure in columns[0]]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    options = parse()
    if not options.binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=HERE, check=True)
    binary = (options.binary or TARGET / "release/interlock").resolve()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    # The daemons may run as other users, and a signal must still clean up.
    os.umask(0o022)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results: dict[str, dict[str, list[Case]]] = {}
    unsound = []
    for name, path in options.suites:
        results[name] = {}
        for label, constitution in {"constitution": path, **({} if options.no_baselines else BASELINES)}.items():
            print(f"Replaying {name}: {label}", file=sys.stderr)
            results[name][label], sound = measure(binary, name, constitution)
            if not sound:
                unsound.append(f"{name} ({label})")
            options.output.write_text(json.dumps(results, default=asdict, indent=1))
        print(table(name, results[name]), flush=True)
    if len(results) > 1:
        print(table("all", {key: [case for each in results.values() for case in each[key]] for key in results[name]}))
    print(f"Every case's calls are in {options.output}", file=sys.stderr)
    if unsound:
        sys.exit(f"`ledger verify` or `ledger replay` failed after {', '.join(unsound)}")


if __name__ == "__main__":
    main()
