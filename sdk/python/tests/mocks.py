"""The servers around the gate, all on loopback: a provider, a scripted model and a relay that loses answers."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    @property
    def address(self):
        return f"127.0.0.1:{self.server_address[1]}"


@contextmanager
def serving(handler, **state):
    with Server(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, seen=[])
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class JsonHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(body)
        if (reply := self.reply(body)) is not None:
            data = json.dumps(reply).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class Provider(JsonHandler):
    def reply(self, _):
        return None if self.path == "/drop" else {"ok": True}


class Model(JsonHandler):
    """Asks for the server's `calls` in a conversation's first turn, and says "Done." in the next."""

    def reply(self, body):
        is_first = len(body.get("messages") or body["input"]) == 1
        calls = [(f"call_{n}", *call) for n, call in enumerate(self.server.calls)] if is_first else []
        shape = {"completions": chat, "responses": responses, "messages": messages}[self.path.rsplit("/")[-1]]
        return {"id": f"reply_{len(self.server.seen)}", "model": body["model"], **shape(calls)}


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def chat(calls):
    uses = [{"id": i, "type": "function", "function": {"name": n, "arguments": as_text(a)}} for i, n, a in calls]
    message = {"role": "assistant", "content": None if calls else "Done.", "tool_calls": uses or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"object": "chat.completion", "created": 0, "choices": [choice]}


def responses(calls):
    uses = [{"type": "function_call", "call_id": i, "name": n, "arguments": as_text(a)} for i, n, a in calls]
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    done = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    rest = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return {"object": "response", "created_at": 0, "status": "completed", "output": uses or [done], **rest}


def messages(calls):
    uses = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    rest = {"stop_reason": "tool_use" if calls else "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}
    return {"type": "message", "role": "assistant", "content": uses or [{"type": "text", "text": "Done."}], **rest}


class Relay(socketserver.BaseRequestHandler):
    """Passes bytes to the server's `target`. Once `lose` is set, it hangs up in place of passing on the next reply."""

    def handle(self):
        self.server.seen.append(self.client_address)
        if self.server.closed:
            return
        host, port = self.server.target.rsplit(":", 1)
        with suppress(OSError), socket.create_connection((host, int(port))) as far:
            while True:
                source = select.select([self.request, far], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is far and self.server.lose:
                    self.server.lose, self.server.closed = False, self.server.then_close
                    return
                (self.request if source is far else far).sendall(data)
