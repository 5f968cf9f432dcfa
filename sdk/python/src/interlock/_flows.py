"""What the client does, as flows. The first parameter of each is the gate's patience, in seconds."""

import json
import math
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal
from urllib.parse import quote

from . import errors
from ._transport import Flow, Lost, Request
from ._types import Answer, Json, Ruling, Tool

Arguments = Mapping[str, Any] | str | None
Context = Mapping[str, Any] | None

PAUSE_SECONDS = 0.25
POLL_SECONDS = 30
# A tool may run for an hour.
RUN_SECONDS = 3700.0

_encode = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode


def call(
    patience: float,
    /,
    tool: str,
    arguments: Arguments = None,
    *,
    wait: float | bool = False,
    key: str | None = None,
    goal: str | None = None,
    context: Context = None,
    confidence: float | None = None,
) -> Flow[Answer]:
    """Asks for a tool call, and returns its answer if that is `done`. Any other end raises a `CallError`.

    `arguments` is a mapping, or a JSON object as text. `wait` is how many seconds to wait for approval, or `True` for
    as long as the request is open. `key` names one operation: sent again, it returns that action and runs nothing.
    """
    fields = {"tool": tool, "idempotency_key": key, "goal": goal, "context": context, "confidence": confidence}
    return _done((yield from submit(patience, fields, arguments, wait)))


def proceed(patience: float, /, action: str, *, wait: float | bool = False) -> Flow[Answer]:
    """Runs a pending action if it is approved. It waits, returns and raises as `call` does."""
    return _done((yield from _follow(patience, (yield from lookup(patience, action)), wait)))


def lookup(patience: float, /, action: str) -> Flow[Answer]:
    """Looks up an action's answer, whatever its status. It starts nothing."""
    return Answer.read((yield from fetch(Request(_path(action))))["answer"])


def receipt(patience: float, /, action: str) -> Flow[str]:
    """Returns an action's self-contained proof, as the text that `interlock ledger verify` takes."""
    return (yield from _harmless(Request(_path(action) + "/receipt"))).decode()


def tools(patience: float, /) -> Flow[list[Tool]]:
    """Lists the tools that this agent could be allowed."""
    listed = (yield from fetch(Request("/v1/tools")))["tools"]
    return [Tool(tool["name"], tool["description"], tool["schema"], tool["read_only"]) for tool in listed]


def check(
    patience: float,
    /,
    tool: str,
    arguments: Arguments = None,
    *,
    context: Context = None,
    confidence: float | None = None,
) -> Flow[Ruling]:
    """Says how a call would be decided. Nothing is run or recorded."""
    fields = {"tool": tool, "context": context, "confidence": confidence}
    return Ruling.read((yield from fetch(Request("/v1/check", body(fields, arguments)))))


def judge_text(
    patience: float, /, text: str, at: Literal["input", "output"], *, context: Context = None
) -> Flow[Ruling]:
    """Returns the ruling on a text, allowed or not. It is not recorded."""
    return Ruling.read((yield from fetch(Request("/v1/texts", body({"at": at, "text": text, "context": context})))))


def check_input(patience: float, /, text: str, *, context: Context = None) -> Flow[str]:
    """Returns the text that the agent may be given, with its masks, or raises `Refused`."""
    return _allowed((yield from judge_text(patience, text, "input", context=context)))


def check_output(patience: float, /, text: str, *, context: Context = None) -> Flow[str]:
    """Returns the text that the agent may give out, with its masks, or raises `Refused`."""
    return _allowed((yield from judge_text(patience, text, "output", context=context)))


def submit(patience: float, fields: Json, arguments: Arguments, wait: float | bool) -> Flow[Answer]:
    request = Request("/v1/calls", body({**fields, "retry_key": os.urandom(16).hex()}, arguments), RUN_SECONDS)
    known = yield from _persist(patience, request, "")
    if known.status == "pending" and wait:
        return (yield from _follow(patience, known, wait))
    return known


def body(fields: Json, arguments: Arguments = None) -> bytes:
    if isinstance(fields.get("context"), Mapping):
        fields = {**fields, "context": dict(fields["context"])}
    head = _encode({name: value for name, value in fields.items() if value is not None})
    if arguments is None:
        return head.encode()
    if not isinstance(arguments, str):
        arguments = _encode(dict(arguments))
    # Text goes as it was written, so the gate sees a duplicate key or a long number. It must not add fields of its own.
    elif not isinstance(json.loads(arguments), dict):
        raise ValueError("the arguments must be a JSON object")
    return f'{head[:-1]},"arguments":{arguments}}}'.encode()


def fetch(request: Request) -> Flow[Any]:
    return json.loads((yield from _harmless(request)))


def _harmless(request: Request) -> Flow[bytes]:
    """A kept connection may have closed since its last use."""
    try:
        return (yield request)
    except Lost:
        return (yield request)


def _persist(patience: float, request: Request, action: str) -> Flow[Answer]:
    """If the answer is lost, it asks again. The request names its action, so it can start no second one."""
    known: Answer | None = None
    until = math.inf
    while True:
        try:
            known = Answer.read(json.loads((yield request)))
            if not known.is_provisional:
                return known
            # Nobody may be running the tool, so its own time limit does not count.
            request = replace(request, timeout=max(patience, PAUSE_SECONDS))
        except Lost as error:
            known = known or Answer("unknown", action, reason=str(error))
        except errors.GateError:
            # An error says nothing about an earlier request.
            if known is None:
                raise
        request = replace(request, after=0.0 if until == math.inf else PAUSE_SECONDS)
        until = min(until, time.monotonic() + patience)
        if time.monotonic() >= until:
            return known


def _follow(patience: float, known: Answer, wait: float | bool) -> Flow[Answer]:
    """Follows an action to its end, through any outage. The waiting is ours, so a caller that left starts nothing."""
    path, until, pause = _path(known.action), time.monotonic() + (math.inf if wait is True else wait), 0.0
    while known.status in ("pending", "running") or known.is_provisional:
        left = until - time.monotonic()
        try:
            if known.approved:
                known = yield from _persist(
                    patience, Request(f"{path}/proceed", b"{}", RUN_SECONDS, pause), known.action
                )
            elif left > 0:
                poll = Request(f"{path}?wait={math.ceil(min(left, POLL_SECONDS))}", after=pause)
                known = Answer.read(json.loads((yield poll))["answer"])
                if known.approved:
                    pause = 0.0
                    continue
        except errors.Unavailable as error:
            # The gate may have started the call, and then lost sight of it.
            if known.approved:
                known = Answer("unknown", known.action, reason=str(error))
        if time.monotonic() >= until:
            break
        pause = PAUSE_SECONDS
    return known


def _path(action: str) -> str:
    return "/v1/actions/" + quote(action, safe="")


def _done(answer: Answer) -> Answer:
    if answer.status != "done":
        raise errors.of_answer(answer)
    return answer


def _allowed(ruling: Ruling) -> str:
    if not ruling.allowed:
        raise errors.of_answer(Answer("denied", decision=ruling.decision, rules=ruling.rules, reason=ruling.reason))
    return ruling.text
