"""Gates a function that runs in this process."""

import functools
import inspect
import json
import logging
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from . import _flows, _loop, errors
from ._transport import Flow, Transport
from ._types import Json

# Even as JSON escapes, this much fits in one request.
REPORT_CHARACTERS = 1 << 20
PATH_BYTES = 4096

_log = logging.getLogger("interlock")


@dataclass(frozen=True)
class Guard:
    transport: Transport
    patience: float
    tool: str
    wait: float | bool
    unjudged: Collection[str]

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{self.tool} is a generator, which would run after its outcome is reported")
        signature, transport = inspect.signature(function), self.transport
        if strays := set(self.unjudged) - set(signature.parameters):
            raise TypeError(f"{self.tool} has no parameter {min(strays)!r}")

        def gated(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            call_id = transport.run(self._ask(bound))
            try:
                result = function(*bound.args, **bound.kwargs)
            except Exception as error:
                transport.run(_report(call_id, error, failed=True))
                raise
            transport.run(_report(call_id, result, failed=False))
            return result

        async def agated(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            call_id = await transport.arun(self._ask(bound))
            try:
                result = await function(*bound.args, **bound.kwargs)
            except Exception as error:
                await transport.arun(_report(call_id, error, failed=True))
                raise
            await transport.arun(_report(call_id, result, failed=False))
            return result

        return functools.wraps(function)(agated if inspect.iscoroutinefunction(function) else gated)

    def _ask(self, bound: inspect.BoundArguments) -> Flow[str]:
        """Returns only if the call is granted, with the id under which to report."""
        arguments = self._freeze(bound)
        call_id, site = os.urandom(16).hex(), _site(arguments)
        fields = {"tool": self.tool, "runner": "host", "host": {"call_id": call_id, **site}}
        answer = yield from _flows.submit(self.patience, fields, arguments, self.wait)
        if answer.status in ("done", "failed"):
            raise errors.Spent(answer)
        if answer.status == "unknown":
            raise errors.Unavailable("unavailable", f"{answer.reason}; {self.tool} did not run")
        if answer.status != "granted":
            raise errors.of_answer(answer)
        if _site(arguments) != site:
            moved = "The working directory or a symbolic link changed since the call was judged."
            yield from _report(call_id, moved, failed=True)
            raise errors.NotDone(replace(answer, reason=moved))
        return call_id

    def _freeze(self, bound: inspect.BoundArguments) -> Json:
        """Puts copies in place of the arguments, so that nothing can change them once they are judged."""
        bound.apply_defaults()
        judged: Json = {}
        for name, value in bound.arguments.items():
            if name not in self.unjudged:
                bound.arguments[name] = copy = _copy(value, name)
                named = copy if bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: copy}
                if twice := judged.keys() & named.keys():
                    raise TypeError(f"{self.tool} got two arguments named {min(twice)!r}")
                judged |= named
        return judged


def _copy(value: Any, name: str) -> Any:
    """A subclass could show the gate one thing and the function another, so only the plain types pass."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple):
        return kind(_copy(item, name) for item in value)
    if kind is dict and all(type(key) is str for key in value):
        return {key: _copy(item, name) for key, item in value.items()}
    fix = "pass plain JSON values, or name the parameter in `unjudged`"
    raise TypeError(f"the rules cannot judge the {kind.__name__} in argument {name!r}; {fix}")


def _site(arguments: Json) -> Json:
    """Only the rules know which arguments are paths, so each string is tried as one."""
    cwd, links = os.getcwd(), {}
    for text in set(_strings(arguments)):
        if len(text) <= PATH_BYTES and "\0" not in text:
            spelled = text if text.startswith("~/") else os.path.join(cwd, text)
            for name in {spelled, os.path.normpath(spelled)}:
                path = os.path.expanduser(name)
                if (real := os.path.realpath(path)) != os.path.normpath(path):
                    links[name] = real
    return {"cwd": cwd, "links": links}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _report(call_id: str, outcome: object, *, failed: bool) -> Flow[None]:
    """The function has run, so its result must reach the caller even if the report does not reach the gate."""
    output = _text(outcome)
    if len(output) > REPORT_CHARACTERS:
        output = f"{output[:REPORT_CHARACTERS]} [cut from {len(output)} characters]"
    try:
        yield from _loop.report(0, call_id, output.encode(errors="backslashreplace").decode(), failed=failed)
    except errors.GateError as error:
        _log.warning("a gated function ran, but its outcome may not be on record: %s", error)


def _text(outcome: object) -> str:
    try:
        if isinstance(outcome, Exception):
            return f"{type(outcome).__name__}: {outcome}"
        return outcome if isinstance(outcome, str) else json.dumps(outcome, default=repr, ensure_ascii=False)
    except Exception:
        return f"<{type(outcome).__name__}>"
