"""Drives Open Policy Agent, which only decides: no TLS, signature or flush."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import timing
import workload
from gate import scratch
from timing import Call, Figures

POLICY = """package gate

text := lower(input.text)

hits contains rule.id if {
    some rule in data.rules
    contains(text, rule.keyword)
}

default allow := false

allow if {
    is_string(text)
    count(hits) == 0
}
"""


@contextmanager
def bundled() -> Iterator[Path]:
    with scratch() as bundle:
        rules = [{"id": f"r{n}", "keyword": word} for n, word in enumerate(workload.keywords())]
        (bundle / "data.json").write_text(json.dumps({"rules": rules}))
        (bundle / "gate.rego").write_text(POLICY)
        yield bundle


def connect(port: int, text: str) -> Call:
    """A keep-alive client, kept bare so that it costs little beside the server."""
    body = json.dumps({"input": {"text": text}})
    head = "POST /v1/data/gate/allow HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    reader = connection.makefile("rb")

    def post() -> bool:
        connection.sendall(request)
        length = 0
        while (line := reader.readline()).strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line[15:])
        return json.loads(reader.read(length))["result"] is True

    return post


def server(program: Path, callers: int, seconds: int) -> Figures:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"run --server --skip-version-check --addr 127.0.0.1:{port} --log-level error --bundle".split()
    with bundled() as bundle, subprocess.Popen([program, *options, bundle]) as child:
        try:
            deadline = time.monotonic() + 30
            while True:
                try:
                    workload.probe(lambda text: connect(port, text)())
                    break
                except ConnectionRefusedError:
                    if child.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.02)
            figures = timing.many(lambda: connect(port, workload.text()), callers, seconds)
            return {**figures, "Memory, MiB": timing.resident_mib(child.pid)}
        finally:
            child.terminate()


def hook(program: Path, seconds: int) -> Figures:
    with bundled() as bundle:
        argv = [str(program), "eval", "--fail", "--stdin-input", "--bundle", str(bundle), "data.gate.allow = true"]

        def allows(text: str) -> bool:
            return timing.succeeds(argv, json.dumps({"text": text}).encode())

        workload.probe(allows)
        return timing.one(lambda: allows(workload.text()), seconds)
