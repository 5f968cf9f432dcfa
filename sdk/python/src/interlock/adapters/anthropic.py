"""The gate's tools for the Anthropic SDK."""

from anthropic.types import Message, ToolParam, ToolResultBlockParam, ToolUseBlock

from ._toolbox import Result, Toolbox


class MessagesTools(Toolbox):
    """For the Messages API."""

    @property
    def definitions(self) -> list[ToolParam]:
        return [
            {"name": name, "description": tool.description, "input_schema": tool.schema}
            for name, tool in self.offered.items()
        ]

    def run(self, message: Message) -> list[ToolResultBlockParam]:
        """Asks for each tool use in the message, in order, and returns the content of the next user message."""
        return [_block(use, self.call(use.name, use.input)) for use in _uses(message)]

    async def arun(self, message: Message) -> list[ToolResultBlockParam]:
        return [_block(use, await self.acall(use.name, use.input)) for use in _uses(message)]


def _uses(message: Message) -> list[ToolUseBlock]:
    return [block for block in message.content if block.type == "tool_use"]


def _block(use: ToolUseBlock, result: Result) -> ToolResultBlockParam:
    return {"type": "tool_result", "tool_use_id": use.id, "content": result.text, "is_error": result.is_error}
