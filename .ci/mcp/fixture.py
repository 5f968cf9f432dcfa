"""The stdio MCP server that the conformance suite's scenarios describe, less what the gate does not pass on."""

import json
import sys
from typing import Any

Json = dict[str, Any]

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
RESOURCES: dict[str, Json] = {
    "test://static-text": {"mimeType": "text/plain", "text": "This is the content of the static text resource."},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
}
TEMPLATE = "test://template/{id}/data"


class RpcError(Exception):
    """Its argument is the JSON-RPC error."""


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def embedded(uri: str) -> Json:
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded content."}}


TOOLS: dict[str, list[Json]] = {
    "test_simple_text": [text("This is a simple text response for testing.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": WAV, "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Several kinds:"), IMAGE, embedded("test://mixed-content-resource")],
    **{
        f"test_{name}": [text("Done.")]
        for name in [
            "error_handling",
            "logging_tool",
            "missing_capability",
            "streaming_elicitation",
            "tool_with_logging",
            "tool_with_progress",
            "trigger_tool_change",
            "with_header",
        ]
    },
    # A tool that appears is held for an admin, so the list changes by losing one of these.
    **{f"test_z_spare_{number}": [] for number in range(8)},
}
PROMPTS = {
    "test_simple_prompt": [],
    "test_prompt_with_arguments": ["arg1", "arg2"],
    "test_prompt_with_embedded_resource": ["resourceUri"],
    "test_prompt_with_image": [],
}


def send(message: Json) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def listed(name: str) -> Json:
    properties = {"region": {"type": "string", "x-mcp-header": "Region"}} if name == "test_with_header" else {}
    return {"name": name, "description": "A test tool", "inputSchema": {"type": "object", "properties": properties}}


def call(name: str) -> Json:
    if name == "test_missing_capability":
        raise RpcError({"code": -32021, "message": "It samples", "data": {"requiredCapabilities": {"sampling": {}}}})
    if name == "test_trigger_tool_change":
        TOOLS.popitem()
        send({"method": "notifications/tools/list_changed"})
    if name in ("test_logging_tool", "test_tool_with_logging"):
        for step in ("started", "processing", "completed"):
            send({"method": "notifications/message", "params": {"level": "info", "data": step}})
    return {"content": TOOLS[name], "isError": name == "test_error_handling"}


def read(uri: str) -> Json:
    if uri.startswith(TEMPLATE.partition("{")[0]):
        return {"mimeType": "application/json", "text": json.dumps({"id": uri.split("/")[3]})}
    if uri not in RESOURCES:
        raise RpcError({"code": -32602, "message": "Resource not found", "data": {"uri": uri}})
    return RESOURCES[uri]


def prompt(name: str, arguments: Json) -> list[Json]:
    if name == "test_prompt_with_embedded_resource":
        return [embedded(arguments["resourceUri"]), text("Read the resource above.")]
    if name == "test_prompt_with_image":
        return [IMAGE, text("Describe the image above.")]
    return [text(f"A prompt with the arguments {arguments}")]


def answer(method: str, params: Json) -> Json:
    match method:
        case "initialize":
            offered = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}, "completions": {}, "logging": {}}
            info = {"name": "fixture", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": offered, "serverInfo": info}
        case "ping":
            return {}
        case "tools/list":
            return {"tools": [listed(name) for name in TOOLS]}
        case "tools/call":
            return call(params["name"])
        case "resources/list":
            return {"resources": [{"uri": uri, "name": uri, "description": "A test resource"} for uri in RESOURCES]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"uriTemplate": TEMPLATE, "name": "data"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], **read(params["uri"])}]}
        case "prompts/list":
            return {
                "prompts": [
                    {"name": name, "description": "A test prompt", "arguments": [{"name": key} for key in keys]}
                    for name, keys in PROMPTS.items()
                ]
            }
        case "prompts/get":
            contents = prompt(params["name"], params.get("arguments", {}))
            return {"messages": [{"role": "user", "content": content} for content in contents]}
        case "completion/complete":
            return {"completion": {"values": ["paris", "park"], "total": 2, "hasMore": False}}
    raise RpcError({"code": -32601, "message": "Method not found"})


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        try:
            send({"id": request["id"], "result": answer(request["method"], request.get("params", {}))})
        except RpcError as error:
            send({"id": request["id"], "error": error.args[0]})
