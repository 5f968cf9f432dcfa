"""Runs flows. A flow holds the logic and does no I/O, so that it serves both blocking and async callers."""

import asyncio
import copy
import json
import os
import socket
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import httpcore2 as http

from . import errors
from ._endpoint import SERVER_NAME, Endpoint

T = TypeVar("T")

BODY_BYTES = 8 << 20
CONNECT_SECONDS = 5.0
# The gate drops a connection that is idle for five minutes.
IDLE_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Request:
    """A POST if it has a body, else a GET. The flow gets the reply's body, or has an error thrown into it."""

    path: str
    body: bytes | None = None
    timeout: float = 60.0
    after: float = 0.0
    """Seconds to pause first."""

    def __post_init__(self) -> None:
        # The gate would hang up in the middle of it, which looks like a lost answer.
        if self.body and len(self.body) > BODY_BYTES:
            raise errors.GateError(
                "out_of_range", f"the request's {len(self.body)} bytes are past the limit of {BODY_BYTES}"
            )


Flow = Generator[Request, bytes, T]


class Lost(errors.Unavailable):
    """The request may have arrived, but no answer came back."""


class Transport:
    """Keeps connections straight to the Observer. It knows no proxy and follows no redirect."""

    def __init__(self, endpoint: Endpoint, greeting: Request) -> None:
        self._url, self._greeting, self._known = endpoint.url, greeting, threading.Event()
        self.session: str | None = None
        self._headers = [("Content-Type", "application/json")]
        if endpoint.token:
            self._headers.append(("Authorization", f"Bearer {endpoint.token}"))
        self._options: dict[str, Any] = {
            "ssl_context": endpoint.tls,
            "max_connections": None,
            "max_keepalive_connections": 32,
            "keepalive_expiry": IDLE_SECONDS,
            "socket_options": [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)],
        }
        # A forked child that shared a connection could read another's answer. An event loop cannot share one either.
        self._pools: dict[int, http.ConnectionPool] = {}
        self._async_pools: dict[tuple[int, asyncio.AbstractEventLoop], http.AsyncConnectionPool] = {}

    def in_session(self, session: str) -> Self:
        """It shares these connections."""
        view = copy.copy(self)
        view.session = session
        return view

    def run(self, flow: Flow[T]) -> T:
        pid = os.getpid()
        pool = self._pools.get(pid) or self._pools.setdefault(pid, http.ConnectionPool(**self._options))
        steps = _Steps(flow if self._known.is_set() else self._introduce(flow))
        while request := steps.request:
            if request.after:
                time.sleep(request.after)
            with self._exchange(steps, request) as arguments:
                steps.response = pool.request(**arguments)
        return steps.result

    async def arun(self, flow: Flow[T]) -> T:
        pool, steps = self._async_pool(), _Steps(flow if self._known.is_set() else self._introduce(flow))
        while request := steps.request:
            if request.after:
                await asyncio.sleep(request.after)
            with self._exchange(steps, request) as arguments:
                steps.response = await pool.request(**arguments)
        return steps.result

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    async def aclose(self) -> None:
        self.close()
        if pool := self._async_pools.pop((os.getpid(), asyncio.get_running_loop()), None):
            await pool.aclose()

    def _introduce(self, flow: Flow[T]) -> Flow[T]:
        """In TLS 1.3 a refused certificate looks like a lost answer, so the first request is one with no effect."""
        try:
            yield self._greeting
        except Lost as error:
            hint = "if the certificate has expired or is another gate's, `interlock certs issue` makes a new one"
            raise errors.Unavailable(error.code, f"{error}; {hint}") from None
        except errors.GateError as error:
            if error.code != "invalid_argument":
                raise
        self._known.set()
        return (yield from flow)

    def _async_pool(self) -> http.AsyncConnectionPool:
        owner = os.getpid(), asyncio.get_running_loop()
        if owner not in self._async_pools:
            for other in list(self._async_pools):
                if other[1].is_closed():
                    self._async_pools.pop(other, None)
            self._async_pools[owner] = http.AsyncConnectionPool(**self._options)
        return self._async_pools[owner]

    @contextmanager
    def _exchange(self, steps: "_Steps[T]", request: Request) -> Iterator[dict[str, Any]]:
        """Gives the arguments of one request, and takes the flow on with what came of it."""
        timeouts = {"connect": CONNECT_SECONDS, "read": request.timeout, "write": request.timeout}
        reply: bytes | errors.GateError
        try:
            yield {
                "method": "GET" if request.body is None else "POST",
                "url": self._url + request.path,
                "headers": self._headers + ([("Interlock-Session", self.session)] if self.session else []),
                "content": request.body,
                "extensions": {"timeout": timeouts, "sni_hostname": SERVER_NAME},
            }
            reply = _read(steps.response)
        except (http.ConnectError, http.ConnectTimeout) as error:
            reply = errors.Unavailable("unavailable", f"the Observer at {self._url} cannot be reached: {error!r}")
        except (http.NetworkError, http.TimeoutException, http.ProtocolError, OSError) as error:
            reply = Lost("unavailable", f"the connection to the Observer at {self._url} broke: {error!r}")
        steps.advance(reply)


class _Steps(Generic[T]):
    """A flow under way: its next request, or else its result."""

    request: Request | None
    response: http.Response
    result: T

    def __init__(self, flow: Flow[T]) -> None:
        self._flow = flow
        self.advance(None)

    def advance(self, reply: Any) -> None:
        try:
            self.request = self._flow.throw(reply) if isinstance(reply, Exception) else self._flow.send(reply)
        except StopIteration as end:
            self.request, self.result = None, end.value


def _read(response: http.Response) -> bytes | errors.GateError:
    if response.status == 200:
        return response.content
    try:
        error = json.loads(response.content)["error"]
        # Any other error says that this request ran nothing.
        return (Lost if error["code"] == "internal" else errors.of_code)(error["code"], error["message"])
    except (ValueError, LookupError, TypeError):
        return Lost("unavailable", f"the reply, with HTTP status {response.status}, is not the Observer's")
