"""The gate's tools for the OpenAI SDK."""

from collections.abc import Iterator

from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessage, ChatCompletionToolMessageParam
from openai.types.responses import FunctionToolParam, Response
from openai.types.responses.response_input_param import FunctionCallOutput

from ._toolbox import Result, Toolbox, marked


class ChatTools(Toolbox):
    """For Chat Completions."""

    @property
    def definitions(self) -> list[ChatCompletionFunctionToolParam]:
        return [
            {"type": "function", "function": {"name": name, "description": tool.description, "parameters": tool.schema}}
            for name, tool in self.offered.items()
        ]

    def run(self, message: ChatCompletionMessage) -> list[ChatCompletionToolMessageParam]:
        """Asks for each tool call in the message, in order, and returns the messages that answer them."""
        return [_message(call, self.call(name, arguments)) for call, name, arguments in _chat_calls(message)]

    async def arun(self, message: ChatCompletionMessage) -> list[ChatCompletionToolMessageParam]:
        return [_message(call, await self.acall(name, arguments)) for call, name, arguments in _chat_calls(message)]


class ResponsesTools(Toolbox):
    """For the Responses API."""

    @property
    def definitions(self) -> list[FunctionToolParam]:
        # Strict mode takes only some schemas. The gate checks the arguments itself.
        return [
            {
                "type": "function",
                "name": name,
                "description": tool.description,
                "parameters": tool.schema,
                "strict": False,
            }
            for name, tool in self.offered.items()
        ]

    def run(self, response: Response) -> list[FunctionCallOutput]:
        """Asks for each function call in the response, in order, and returns the input items that answer them."""
        return [_item(call, self.call(name, arguments)) for call, name, arguments in _response_calls(response)]

    async def arun(self, response: Response) -> list[FunctionCallOutput]:
        return [_item(call, await self.acall(name, arguments)) for call, name, arguments in _response_calls(response)]


def _chat_calls(message: ChatCompletionMessage) -> Iterator[tuple[str, str, str]]:
    calls = message.tool_calls or ()
    return ((call.id, call.function.name, call.function.arguments) for call in calls if call.type == "function")


def _response_calls(response: Response) -> Iterator[tuple[str, str, str]]:
    return ((item.call_id, item.name, item.arguments) for item in response.output if item.type == "function_call")


def _message(call: str, result: Result) -> ChatCompletionToolMessageParam:
    return {"role": "tool", "tool_call_id": call, "content": marked(result)}


def _item(call: str, result: Result) -> FunctionCallOutput:
    return {"type": "function_call_output", "call_id": call, "output": marked(result)}
