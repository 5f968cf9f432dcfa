"""Times one caller at each door but gRPC."""

import http.client
import importlib
import json
import re
import ssl
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import timing
import workload
from gate import Gate
from timing import Figures

Exchange = Callable[[bytes], bytes]
ARGUMENTS = {"text": workload.text()}


def poster(gate: Gate, path: str) -> Exchange:
    address = re.findall(r"http: (\S+)", (gate.home / "config/interlock.yaml").read_text())[0]
    trust = ssl.create_default_context(cafile=gate.home / "config/ca.crt")
    trust.load_cert_chain(gate.home / "identities/agent/tls.crt", gate.home / "identities/agent/tls.key")
    connection = http.client.HTTPSConnection(address, context=trust, timeout=30)

    def exchange(message: bytes) -> bytes:
        connection.request("POST", path, message, {"Content-Type": "application/json"})
        return connection.getresponse().read()

    return exchange


def over_http(gate: Gate, seconds: int) -> Figures:
    exchange, call = poster(gate, "/v1/calls"), json.dumps({"tool": "noop", "arguments": ARGUMENTS}).encode()
    return timing.one(lambda: json.loads(exchange(call))["status"] == "done", seconds)


def echoes(exchange: Exchange, seconds: int) -> Figures:
    params = {"name": "echo", "arguments": ARGUMENTS}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    echoed = [{"type": "text", **ARGUMENTS}]
    return timing.one(lambda: json.loads(exchange(call))["result"]["content"] == echoed, seconds)


def mcp_http(gate: Gate, seconds: int) -> Figures:
    return echoes(poster(gate, "/mcp/echo"), seconds)


def mcp_stdio(argv: Sequence[str], seconds: int) -> Figures:
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:

        def exchange(message: bytes) -> bytes:
            assert child.stdin and child.stdout
            child.stdin.write(message + b"\n")
            child.stdin.flush()
            return bytes(child.stdout.readline())

        try:
            return echoes(exchange, seconds)
        finally:
            child.terminate()


def hook(gate: Gate, seconds: int) -> Figures:
    def allows(text: str) -> bool:
        return timing.succeeds([*gate.command, "hook", "claude-code"], workload.hook_event(text))

    workload.probe(allows)
    return timing.one(lambda: allows(workload.text()), seconds)


def cli(gate: Gate, seconds: int) -> Figures:
    return timing.one(lambda: timing.succeeds([*gate.command, "call", "noop", json.dumps(ARGUMENTS)], b""), seconds)


def has_sdk() -> bool:
    sys.path.append(str(Path(__file__).parents[1] / "sdk/python/src"))
    try:
        importlib.import_module("interlock")
    except ImportError as error:
        print(f"The Python SDK is left out: {error}", file=sys.stderr)
        return False
    return True


def sdk(gate: Gate, seconds: int) -> Figures:
    client = importlib.import_module("interlock").Gate(gate.home)
    return timing.one(lambda: client.call("noop", ARGUMENTS).status == "done", seconds)
