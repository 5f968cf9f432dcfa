"""A run's settings and figures: kept in a JSON file as they come, and shown as Markdown."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec

from timing import Figures

P = ParamSpec("P")
Row = dict[str, Any]


@dataclass
class Bench:
    binary: Path
    peers: Path
    quick: bool
    soak_seconds: int
    output: Path
    rows: list[Row]
    section: str = ""

    def record(self, case: str, **fields: object) -> None:
        self.rows.append({"section": self.section, "case": case, "at": time.strftime("%FT%T%z"), **fields})
        draft = self.output.with_suffix(".new")
        draft.write_text("[\n" + ",\n".join(map(json.dumps, self.rows)) + "\n]\n")
        draft.replace(self.output)
        print(f"{self.section}: {case}: {fields.get('figures') or fields.get('error', '')}", file=sys.stderr)

    @contextmanager
    def attempt(self, case: str) -> Iterator[None]:
        """Records a failure, and goes on."""
        try:
            yield
        except Exception as error:
            self.record(case, error=" ".join(f"{type(error).__name__}: {error}".split())[:400])

    def case(self, case: str, measure: Callable[P, Figures], /, *args: P.args, **kwargs: P.kwargs) -> None:
        with self.attempt(case):
            self.record(case, figures=measure(*args, **kwargs))

    def latest(self, section: str) -> list[Row]:
        return list({row["case"]: row for row in self.rows if row["section"] == section}.values())


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(rows: list[Row]) -> str:
    """One table for each set of columns, then the failures."""
    tables: dict[tuple[str, ...], list[str]] = {}
    for row in rows:
        if figures := row.get("figures"):
            head = [f"| Case | {' | '.join(figures)} |", "|---" * (len(figures) + 1) + "|"]
            cells = " | ".join(map(number, figures.values()))
            tables.setdefault(tuple(figures), head).append(f"| {row['case']} | {cells} |")
    failures = [f"- Failed: {row['case']}: {row['error']}" for row in rows if "error" in row]
    return "\n\n".join("\n".join(lines) for lines in [*tables.values(), failures] if lines)
