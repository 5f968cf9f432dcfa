"""An MCP server on stdio with one tool, which echoes its text."""

import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    reply: dict[str, object]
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
