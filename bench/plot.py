"""Draws throughput beside the peers, and latency against history, as an SVG with its own background."""

import math
from html import escape

from results import Row, number

STYLE = """text{font:12px sans-serif;fill:#1f2328}.title{font-weight:bold}.page{fill:#fff}.grid{stroke:#8886}
.ours{color:#0969da}.peer{color:#bc4c00}
@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.ours{color:#58a6ff}.peer{color:#f0883e}}"""
Points = list[tuple[float, float]]


def text(x: float, y: float, words: str, anchor: str = "start", kind: str = "label") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" class="{kind}">{escape(words)}</text>'


def kind_of(name: str) -> str:
    return "ours" if name.startswith("Interlock") else "peer"


def bars(rates: dict[str, float]) -> list[str]:
    parts = [text(16, 26, "Calls a second (OPA only decides: no TLS, signature or flush)", kind="title")]
    for n, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        y, width = 42 + 26 * n, rate / max(rates.values()) * 380
        parts += [
            text(230, y + 13, name, "end"),
            f'<rect x="238" y="{y}" width="{width:.1f}" height="18" class="{kind_of(name)}" fill="currentColor"/>',
            text(244 + width, y + 13, number(rate)),
        ]
    return parts


def lines(series: dict[str, Points]) -> list[str]:
    """Both scales are logarithmic. An empty log is drawn where 100 actions would be."""
    points = [point for line in series.values() for point in line]
    right = max(3, math.ceil(math.log10(max(actions for actions, _ in points) + 1)))
    low, high = (
        math.floor(math.log10(min(ms for _, ms in points))),
        math.floor(math.log10(max(ms for _, ms in points))) + 1,
    )

    def x(actions: float) -> float:
        return 80 + (math.log10(max(actions, 100)) - 2) / (right - 2) * 480

    def y(ms: float) -> float:
        return 400 - (math.log10(ms) - low) / (high - low) * 170

    parts = [text(16, 208, "One caller's p50, against the actions already recorded (log scales)", kind="title")]
    for ms in (10.0**power for power in range(low, high + 1)):
        parts += [f'<path d="M80 {y(ms):.0f}H560" class="grid"/>', text(70, y(ms) + 4, f"{number(ms)} ms", "end")]
    parts += [text(x(n), 420, f"{n:,}", "middle") for n in [0, *(10**power for power in range(3, right + 1))]]
    for name, line in series.items():
        path = " ".join(f"{x(actions):.0f},{y(ms):.0f}" for actions, ms in line)
        dots = "".join(f'<circle cx="{x(actions):.0f}" cy="{y(ms):.0f}" r="3.5"/>' for actions, ms in line)
        stroke = f'<polyline points="{path}" fill="none" stroke="currentColor" stroke-width="2"/>'
        parts.append(f'<g class="{kind_of(name)}" fill="currentColor">{stroke}{dots}</g>')
        actions, ms = line[-1]
        parts.append(text(x(actions) + 8, y(ms) - 6, f"{name}, {number(ms)} ms"))
    return parts


def history(rows: list[Row]) -> Points:
    return sorted((row["history"], row["figures"]["p50, ms"]) for row in rows if "history" in row)


def draw(peers: list[Row], soak: list[Row]) -> str:
    figures = {row["case"]: row["figures"] for row in peers if "figures" in row}
    parts = bars({case: values["Calls/s"] for case, values in figures.items() if " callers" in case})
    empty: Points = [(0, values["p50, ms"]) for case, values in figures.items() if case == "gove-zone, one caller"]
    if series := {
        name: line for name, line in [("gove-zone", empty + history(peers)), ("Interlock", history(soak))] if line
    }:
        parts += lines(series)
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="700" height="436" viewBox="0 0 700 436" role="img">'
    page = [
        "<title>Interlock beside its peers</title>",
        f"<style>{STYLE}</style>",
        '<rect width="700" height="436" class="page"/>',
    ]
    return "\n".join([head, *page, *parts, "</svg>\n"])
