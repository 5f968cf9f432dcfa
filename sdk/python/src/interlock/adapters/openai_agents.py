"""The gate's tools for the OpenAI Agents SDK."""

from collections.abc import Iterable

import agents

from .._gate import Gate
from .._types import Tool
from ._toolbox import Toolbox, marked


def agent_tools(gate: Gate, tools: Iterable[Tool] | None = None, *, wait: float | bool = False) -> list[agents.Tool]:
    """The gate's tools, or those given. A refusal is the tool's output, and the run goes on."""
    box = Toolbox(gate, tools, wait=wait)

    def adapt(name: str, tool: Tool) -> agents.Tool:
        async def invoke(_: object, arguments: str) -> str:
            return marked(await box.acall(name, arguments))

        # Strict mode would make every optional argument required.
        return agents.FunctionTool(name, tool.description, tool.schema, invoke, strict_json_schema=False)

    return [adapt(name, tool) for name, tool in box.offered.items()]
