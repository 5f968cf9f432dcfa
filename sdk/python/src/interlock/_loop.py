"""Verdicts at the points of an agent's loop, for a host that runs the model and the tools itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import errors
from ._flows import body, fetch, submit
from ._transport import Flow, Request
from ._types import Answer

Point = Literal[
    "agent_startup",
    "input",
    "pre_model_call",
    "post_model_call",
    "pre_tool_call",
    "post_tool_call",
    "output",
    "agent_shutdown",
]

_GRANTS = {"ALLOW": "allow", "ALLOW_WITH_CONTROLS": "warn", "TRANSFORM_REQUIRED": "transform"}


@dataclass(frozen=True, slots=True)
class Verdict:
    """It is true if the loop may go on, and then only with `snapshot`."""

    decision: str
    """`allow`, `warn`, `transform`, `escalate` or `deny`."""
    snapshot: Mapping[str, Any] | None
    """What to go on with, after any changes."""
    answer: Answer
    """The rules, the reason and the receipt."""

    def __bool__(self) -> bool:
        return self.snapshot is not None


def verdict(
    patience: float,
    /,
    point: Point,
    snapshot: Mapping[str, Any],
    *,
    annotations: Mapping[str, Any] | None = None,
    wait: float | bool = False,
    call_id: str = "",
) -> Flow[Verdict]:
    """Asks for a recorded verdict on a snapshot. `wait` is how long to wait for approval, as in `call`.

    At `pre_tool_call`, `call_id` is the name under which `report` can say what became of the call.
    """
    sent = {**snapshot, "annotations": dict(annotations)} if annotations else snapshot
    answer = yield from submit(patience, {"point": point, "host": {"call_id": call_id}}, sent, wait)
    if answer.status == "granted":
        return Verdict(_GRANTS[answer.decision], answer.json() if answer.output else sent, answer)
    if answer.status in ("pending", "denied"):
        return Verdict("escalate" if answer.status == "pending" else "deny", None, answer)
    raise errors.of_answer(answer)


def report(patience: float, /, call_id: str, output: str = "", *, failed: bool = False) -> Flow[Answer]:
    """Records what became of a tool call that was granted at `pre_tool_call`."""
    fields = {"call_id": call_id, "failed": failed, "output": output}
    return Answer.read((yield from fetch(Request("/v1/reports", body(fields)))))
