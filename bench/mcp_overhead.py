#!/usr/bin/env python3
"""Prints the p50 of an MCP echo call: direct, and through a temporary gate by stdio and by HTTP."""

import argparse
import http.client
import json
import os
import re
import ssl
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

Exchange = Callable[[bytes], bytes]

SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    match request["method"]:
        case "initialize":
            info = {"name": "echo", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        case "tools/list":
            schema = {"type": "object", "properties": {"text": {"type": "string"}}}
            reply = {"result": {"tools": [{"name": "echo", "inputSchema": schema}]}}
        case "tools/call":
            reply = {"result": {"content": [{"type": "text", "text": request["params"]["arguments"]["text"]}]}}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
PYTHON = "/usr/bin/python3"
WARM_UP = 200


@contextmanager
def started(*argv: str) -> Iterator[Exchange]:
    """Runs a program that answers a line with a line."""
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:

        def exchange(message: bytes) -> bytes:
            assert child.stdin and child.stdout
            child.stdin.write(message + b"\n")
            child.stdin.flush()
            return bytes(child.stdout.readline())

        try:
            yield exchange
        finally:
            child.terminate()


def over_http(home: Path) -> Exchange:
    address = re.findall(r"http: (\S+)", (home / "config/interlock.yaml").read_text())[0]
    trust = ssl.create_default_context(cafile=home / "config/ca.crt")
    trust.load_cert_chain(home / "identities/agent/tls.crt", home / "identities/agent/tls.key")
    connection = http.client.HTTPSConnection(address, context=trust)

    def exchange(message: bytes) -> bytes:
        connection.request("POST", "/mcp/echo", message, {"Content-Type": "application/json"})
        return connection.getresponse().read()

    return exchange


def echo(exchange: Exchange, number: int) -> float | None:
    """The milliseconds that one call took, if it was echoed."""
    params = {"name": "echo", "arguments": {"text": f"call {number}"}}
    message = json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}).encode()
    start = time.perf_counter()
    answer = exchange(message)
    took = (time.perf_counter() - start) * 1000
    is_echo = json.loads(answer).get("result", {}).get("content") == [{"type": "text", "text": f"call {number}"}]
    return took if is_echo else None


def p50(exchange: Exchange, calls: int) -> float:
    deadline = time.monotonic() + 30
    while echo(exchange, 0) is None and time.monotonic() < deadline:
        time.sleep(0.1)
    times = [took for number in range(WARM_UP + calls) if (took := echo(exchange, number)) is not None]
    if len(times) < WARM_UP + calls:
        raise SystemExit("a call was not echoed")
    return statistics.median(times[WARM_UP:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("--calls", type=int, default=2000)
    options = parser.parse_args()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        root.chmod(0o755)
        home, server, tools, rules = (root / name for name in ("home", "echo.py", "tools.yaml", "constitution.yaml"))
        server.write_text(SERVER)
        echo_server = {"argv": [PYTHON, str(server)], "sandbox": {"read": [str(server)]}}
        tools.write_text(json.dumps({"interlock": 1, "servers": {"echo": echo_server}}))
        rules.write_text("interlock: 1\nrules: [{id: echo, effect: allow, tools: echo__echo}]\n")
        gate = [options.binary, "--home", str(home)]
        subprocess.run(
            [*gate, "init", "--no-passphrase", "--constitution", rules, "--tools", tools],
            check=True,
            capture_output=True,
        )
        up = stack.enter_context(subprocess.Popen([*gate, "up"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        stack.callback(up.terminate)
        if not any(b"ready" in line for line in up.stdout or []):
            raise SystemExit("the gate did not start")

        direct = p50(stack.enter_context(started(PYTHON, str(server))), options.calls)
        print(f"direct  p50 {direct:.3f} ms")
        relay = stack.enter_context(started(*gate, "mcp", "--server", "echo"))
        for name, exchange in (("stdio", relay), ("HTTP", over_http(home))):
            took = p50(exchange, options.calls)
            print(f"{name:7} p50 {took:.3f} ms, of which the gateway adds {took - direct:.3f} ms")


if __name__ == "__main__":
    main()
