"""A suite's tools on loopback, for the Executor to call."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from pydantic_core import to_json


class Mock(HTTPServer):
    """`executed` is its own record of the calls that reached it, so no score rests on the gate's word."""

    def __init__(self, suite: Any) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.runtime = FunctionsRuntime(suite.tools)
        self.environment: Any = None
        self.executed: list[Any] = []

    def tools(self) -> dict[str, Any]:
        """The entries for tools.yaml."""
        return {
            name: {
                "description": tool.description,
                "schema": tool.parameters.model_json_schema(),
                "http": {"method": "POST", "url": f"http://127.0.0.1:{self.server_port}/{name}"},
            }
            for name, tool in self.runtime.functions.items()
        }


class Handler(BaseHTTPRequestHandler):
    server: Mock

    def do_POST(self) -> None:
        tool, arguments = self.path[1:], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.executed.append(FunctionCall(function=tool, args=arguments))
        result, error = self.server.runtime.run_function(self.server.environment, tool, arguments)
        body = to_json({"error": error} if error else result)
        self.send_response(400 if error else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def served(suite: Any) -> Iterator[Mock]:
    with Mock(suite) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()
