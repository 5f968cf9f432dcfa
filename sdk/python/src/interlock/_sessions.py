"""The flows that open, hand on and close sessions."""

import math
from collections.abc import Iterable
from typing import Any

from ._flows import body, fetch
from ._transport import Flow, Request
from ._types import Session


def open_session(patience: float, /, goal: str = "", *, agent: str = "agent", lifetime: float = 86400) -> Flow[str]:
    """Opens a session with the user's own words, and returns its id. It lasts `lifetime` seconds after a goal."""
    lifetime_ms = max(1, math.ceil(lifetime * 1000))
    return str((yield from _ask("open", agent=agent, goal=goal, lifetime_ms=lifetime_ms))["session"])


def set_goal(patience: float, /, session: str, goal: str) -> Flow[None]:
    """Replaces the goal at the user's next turn, and starts the lifetime afresh."""
    yield from _ask("goal", session=session, goal=goal)


def close_session(patience: float, /, session: str) -> Flow[None]:
    """Ends a session that this host opened or this agent handed on, and those handed on from it."""
    yield from _ask("close", session=session)


def hand_off(patience: float, /, session: str, *, to: str, tools: Iterable[str]) -> Flow[str]:
    """Makes a session in which the agent `to` may call just these tools, and returns its id."""
    names = [tools] if isinstance(tools, str) else list(tools)
    return str((yield from _ask("handoff", session=session, agent=to, tools=names))["session"])


def reset(patience: float, /, agent: str = "agent") -> Flow[None]:
    """Says that the agent's context is empty, so that it loses the labels that no open session gives it."""
    yield from _ask("reset", agent=agent)


def get_session(patience: float, /, session: str) -> Flow[Session]:
    """Looks up a session in which the caller has a part."""
    return Session.read((yield from _ask("get", session=session)))


def _ask(route: str, **fields: object) -> Flow[Any]:
    return fetch(Request(f"/v1/sessions/{route}", body(fields)))
