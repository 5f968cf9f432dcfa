"""The client. Each flow appears on it twice: blocking, and async with an `a` before its name."""

import copy
import functools
import inspect
import uuid
from collections.abc import Callable, Collection, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast, overload

from . import _endpoint, _flows, _loop, _sessions
from ._endpoint import StrPath
from ._guard import Guard
from ._transport import Flow, Request, Transport

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _blocking(flow: Callable[Concatenate[float, P], Flow[T]]) -> Callable[Concatenate["_Client", P], T]:
    def method(self: "_Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.run(flow(self._patience, *args, **kwargs))

    return _described(method, flow)


def _async(
    flow: Callable[Concatenate[float, P], Flow[T]],
) -> Callable[Concatenate["_Client", P], Coroutine[Any, Any, T]]:
    async def method(self: "_Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.arun(flow(self._patience, *args, **kwargs))

    return _described(method, flow)


def _described(method: F, flow: Callable[..., Any]) -> F:
    """Gives `help` the flow's text and parameters."""
    functools.update_wrapper(method, flow, ("__name__", "__doc__"))
    vars(method)["__signature__"] = inspect.signature(flow).replace(return_annotation=inspect.Signature.empty)
    return method


class _Client:
    _transport: Transport
    _patience: float

    close_session = _blocking(_sessions.close_session)
    aclose_session = _async(_sessions.close_session)
    get_session = _blocking(_sessions.get_session)
    aget_session = _async(_sessions.get_session)

    def close(self) -> None:
        """Closes the kept connections. A later call opens a new one."""
        self._transport.close()

    async def aclose(self) -> None:
        """Also closes those of the running event loop."""
        await self._transport.aclose()

    def __enter__(self) -> Self:
        # It would read as if the block put the first gate's calls in the session.
        if self._transport.session:
            raise TypeError("`in_session` is not for `with`; make the calls on the gate that it returns")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Gate(_Client):
    """A client of the gate, as one agent. Threads, event loops and forked processes may share it.

    With no arguments it finds the address, the authority and the agent's certificate in `INTERLOCK_HOME`, which may be
    a bundle. Given `url`, `token` and `ca`, it needs no home. `patience` is for how many seconds it asks again for an
    answer that was lost.
    """

    def __init__(
        self,
        home: StrPath | None = None,
        *,
        agent: str | None = None,
        url: str | None = None,
        token: str | None = None,
        ca: StrPath | None = None,
        patience: float = 15.0,
    ) -> None:
        self._transport = Transport(_endpoint.find(home, agent, url, token, ca), Request("/v1/openapi.json"))
        self._patience = patience

    call = _blocking(_flows.call)
    acall = _async(_flows.call)
    proceed = _blocking(_flows.proceed)
    aproceed = _async(_flows.proceed)
    lookup = _blocking(_flows.lookup)
    alookup = _async(_flows.lookup)
    receipt = _blocking(_flows.receipt)
    areceipt = _async(_flows.receipt)
    tools = _blocking(_flows.tools)
    atools = _async(_flows.tools)
    check = _blocking(_flows.check)
    acheck = _async(_flows.check)
    check_input = _blocking(_flows.check_input)
    acheck_input = _async(_flows.check_input)
    check_output = _blocking(_flows.check_output)
    acheck_output = _async(_flows.check_output)
    judge_text = _blocking(_flows.judge_text)
    ajudge_text = _async(_flows.judge_text)
    verdict = _blocking(_loop.verdict)
    averdict = _async(_loop.verdict)
    report = _blocking(_loop.report)
    areport = _async(_loop.report)
    hand_off = _blocking(_sessions.hand_off)
    ahand_off = _async(_sessions.hand_off)

    def in_session(self, session: str) -> Self:
        """Returns a gate whose calls, checks, guards and adapters are part of the session. This one stays as it is."""
        view = copy.copy(self)
        view._transport = self._transport.in_session(str(uuid.UUID(session)))
        return view

    @overload
    def guard(self, function: F, /) -> F: ...

    @overload
    def guard(
        self, /, *, name: str | None = None, wait: float | bool = False, unjudged: Collection[str] = ()
    ) -> Callable[[F], F]: ...

    def guard(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        wait: float | bool = False,
        unjudged: Collection[str] = (),
    ) -> F | Callable[[F], F]:
        """Decorates a function, blocking or async, so that it runs only when granted, and its outcome is recorded.

        The rules see it as the tool `name`, by default its own, with all its arguments but those in `unjudged`.
        """

        def decorate(function: F) -> F:
            guard = Guard(self._transport, self._patience, name or function.__name__, wait, unjudged)
            return cast(F, guard.wrap(function))

        return decorate if function is None else decorate(function)


class Host(_Client):
    """A client for the program that talks to the user. No agent may be able to read its certificate's key."""

    def __init__(
        self, home: StrPath | None = None, *, name: str = "host", url: str | None = None, ca: StrPath | None = None
    ) -> None:
        # A host may call no route but those of sessions.
        self._transport = Transport(_endpoint.find(home, name, url, None, ca), Request("/v1/sessions/get", b"{}"))
        self._patience = 0.0

    open_session = _blocking(_sessions.open_session)
    aopen_session = _async(_sessions.open_session)
    set_goal = _blocking(_sessions.set_goal)
    aset_goal = _async(_sessions.set_goal)
    reset = _blocking(_sessions.reset)
    areset = _async(_sessions.reset)
