"""The official MCP client uses two official servers through the gate, by each transport and in each revision."""

import asyncio
import json
import os
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

BINARY, DOCS = sys.argv[1], Path(sys.argv[2])


def interlock(*arguments):
    return subprocess.run([BINARY, "--json", *arguments], check=True, capture_output=True, text=True).stdout


def approve(action):
    interlock("approve", action, "--yes")


def runs(action):
    records = [json.loads(line).get("record", {}) for line in interlock("ledger", "export").splitlines()]
    return sum(record.get("kind") == "claim" and record["action"] == action for record in records)


@asynccontextmanager
async def connect(transport, mode, wait):
    if transport == "stdio":
        server = StdioServerParameters(command=BINARY, args=["mcp", "--wait", str(wait)], env=dict(os.environ))
        async with Client(server, mode=mode) as client:
            yield client
        return
    trust = ssl.create_default_context(cafile=os.environ["CA"])
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    async with httpx2.AsyncClient(verify=trust, headers=headers, timeout=60, trust_env=False) as http:
        url = f"{os.environ['GATE']}/mcp?wait={wait}"
        async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            yield client


async def tool_names(client):
    """Servers join the catalogue as they come up."""
    while True:
        names = {tool.name for tool in (await client.list_tools()).tools}
        if {name.partition("__")[0] for name in names} == {"everything", "files", "fixture"}:
            return names
        await asyncio.sleep(0.1)


async def reads_are_allowed(client):
    names = await tool_names(client)
    assert {"files__read_text_file", "files__write_file", "everything__echo"} <= names, names
    assert "files__move_file" not in names

    read = await client.call_tool("files__read_text_file", {"path": str(DOCS / "note.txt")})
    assert (read.is_error, [part.text for part in read.content]) == (False, ["a note\n"]), read
    assert read.structured_content == {"content": "a note\n"}, read
    echo = await client.call_tool("everything__echo", {"message": "hello"})
    assert [part.text for part in echo.content] == ["Echo: hello"], echo
    image = await client.call_tool("everything__get-tiny-image", {})
    assert "image" in [part.type for part in image.content], image

    resource = (await client.list_resources()).resources[0]
    assert (await client.read_resource(resource.uri)).contents[0].text
    assert (await client.read_resource("demo://resource/dynamic/text/1")).contents[0].text
    assert "everything__simple-prompt" in [prompt.name for prompt in (await client.list_prompts()).prompts]
    assert (await client.get_prompt("everything__simple-prompt")).messages


async def a_write_is_refused(client):
    path = DOCS / "locked/contract.txt"
    refused = await client.call_tool("files__write_file", {"path": str(path), "content": "x"})
    assert refused.is_error and not path.exists(), refused
    assert "Rule locked" in refused.content[0].text and "Write a new draft" in refused.content[0].text, refused


async def a_repeat_runs_once_after_approval(client, path):
    arguments = {"path": str(path), "content": "approved"}
    pending = await client.call_tool("files__write_file", arguments)
    answer = pending.meta["interlock/answer"]
    assert pending.is_error and answer["status"] == "pending", pending
    approve(answer["action"])
    assert not path.exists()
    done = await client.call_tool("files__write_file", arguments)
    assert not done.is_error and path.read_text() == "approved", done

    path.unlink()
    again = await client.call_tool("files__write_file", arguments)
    assert again.meta["interlock/answer"]["status"] == "pending" and not path.exists(), again
    assert runs(answer["action"]) == 1


async def a_waiting_call_runs_once_when_approved(client, path):
    actions = []

    async def progress(_progress, _total, message):
        if message.startswith("Waiting") and not actions:
            actions.append(message.partition("action ")[2].partition(".")[0])
            assert not path.exists()
            approve(actions[0])

    arguments = {"path": str(path), "content": "approved"}
    done = await client.call_tool("files__write_file", arguments, progress_callback=progress)
    assert not done.is_error and path.read_text() == "approved", done
    assert runs(actions[0]) == 1


async def session(transport, mode, revision):
    async with connect(transport, mode, wait=0) as client:
        assert client.protocol_version == revision, client.protocol_version
        await reads_are_allowed(client)
        await a_write_is_refused(client)
        await a_repeat_runs_once_after_approval(client, DOCS / f"repeated-{transport}-{mode}.txt")
    async with connect(transport, mode, wait=60) as client:
        await a_waiting_call_runs_once_when_approved(client, DOCS / f"awaited-{transport}-{mode}.txt")
    print(f"the official client and servers work by {transport} in {revision}")


for transport in ("stdio", "http"):
    for mode, revision in (("auto", "2026-07-28"), ("legacy", "2025-11-25")):
        asyncio.run(asyncio.wait_for(session(transport, mode, revision), 60))
