"""The gate's tools for LangChain and LangGraph."""

from collections.abc import Iterable
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from .._gate import Gate
from .._types import Tool
from ._toolbox import Result, Toolbox


def langchain_tools(gate: Gate, tools: Iterable[Tool] | None = None, *, wait: float | bool = False) -> list[BaseTool]:
    """The gate's tools, or those given. A refusal becomes a `ToolMessage` with the status `error`."""
    box = Toolbox(gate, tools, wait=wait)
    return [
        _GatedTool(name=name, description=tool.description, args_schema=tool.schema, handle_tool_error=True, box=box)
        for name, tool in box.offered.items()
    ]


class _GatedTool(BaseTool):
    """Not a `StructuredTool`, which keeps arguments named `config` and `run_manager` for itself."""

    box: Toolbox

    def _run(self, /, **arguments: Any) -> str:
        return _content(self.box.call(self.name, arguments))

    async def _arun(self, /, **arguments: Any) -> str:
        return _content(await self.box.acall(self.name, arguments))


def _content(result: Result) -> str:
    if result.is_error:
        raise ToolException(result.text)
    return result.text
