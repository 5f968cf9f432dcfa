"""What the gate answers. Fields that a later gate adds are ignored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Receipt:
    """Pins the action's latest entry in the ledger. `Gate.receipt` fetches the whole proof."""

    origin: str
    index: int
    leaf: str


@dataclass(frozen=True, slots=True)
class Answer:
    """What became of a call."""

    status: str
    action: str = ""
    decision: str = ""
    rules: tuple[str, ...] = ()
    output: str = ""
    reason: str = ""
    receipt: Receipt | None = None
    shadow: str = ""
    release: str = ""
    approved: bool = False
    erased: bool = False

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        at = body.get("receipt")
        receipt = Receipt(at["origin"], at["index"], at["leaf"]) if at else None
        given = _given(body, "action", "decision", "output", "reason", "shadow", "release", "approved", "erased")
        return cls(body["status"], rules=tuple(body["rules"]), receipt=receipt, **given)

    @property
    def is_provisional(self) -> bool:
        """Without a receipt, `unknown` says only that a daemon went away. The Ledger will know more."""
        return self.status == "unknown" and self.receipt is None

    def json(self) -> Any:
        """The output, read as JSON."""
        return json.loads(self.output)


@dataclass(frozen=True, slots=True)
class Ruling:
    """How a call or a text is decided. It is true if that is allowed."""

    allowed: bool
    decision: str
    rules: tuple[str, ...] = ()
    reason: str = ""
    shadow: str = ""
    text: str = ""
    """An allowed text, with its masks."""

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        given = _given(body, "reason", "shadow", "text")
        return cls(body["allowed"] is True, body["decision"], tuple(body["rules"]), **given)

    def __bool__(self) -> bool:
        return self.allowed


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that this agent could be allowed."""

    name: str
    description: str
    schema: Json
    read_only: bool


@dataclass(frozen=True, slots=True)
class Session:
    """A session as it stands."""

    id: str
    agent: str
    host: str
    state: str
    """`open`, `closed` or `expired`."""
    expires: float
    """In seconds since the Unix epoch."""
    goal: str
    labels: tuple[str, ...]
    handed_by: tuple[str, ...]
    tools: tuple[str, ...]
    """All that it may call, if it was handed on."""

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        texts = {name: body[name] for name in ("agent", "host", "state", "goal")}
        lists: Json = {name: tuple(body[name]) for name in ("labels", "handed_by", "tools")}
        return cls(id=body["session"], expires=body["expires"] / 1000, **texts, **lists)


def _given(body: Mapping[str, Any], *names: str) -> Json:
    return {name: body[name] for name in names if body.get(name)}
