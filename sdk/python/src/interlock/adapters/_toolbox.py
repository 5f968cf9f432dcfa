"""What the adapters share: names and schemas that models take, and results that they can read."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .._flows import Arguments, call
from .._gate import Gate
from .._transport import Flow
from .._types import Tool
from ..errors import InterlockError


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    is_error: bool


class Toolbox:
    """The gate's tools, or those given. `wait` is as in `Gate.call`."""

    def __init__(self, gate: Gate, tools: Iterable[Tool] | None = None, *, wait: float | bool = False) -> None:
        self._gate, self._wait = gate, wait
        self.offered = {
            _alias(tool.name): replace(tool, schema={"properties": {}, **tool.schema, "type": "object"})
            for tool in (gate.tools() if tools is None else tools)
        }
        """By the name that the model sees."""

    def call(self, name: str, arguments: Arguments) -> Result:
        return self._gate._transport.run(self._call(name, arguments))

    async def acall(self, name: str, arguments: Arguments) -> Result:
        return await self._gate._transport.arun(self._call(name, arguments))

    def _call(self, name: str, arguments: Arguments) -> Flow[Result]:
        """Whatever goes wrong is the model's to read, so that the results of a reply's other calls are not lost."""
        if name not in self.offered:
            return Result(f"Nothing ran. There is no tool named {name!r}.", True)
        try:
            answer = yield from call(self._gate._patience, self.offered[name].name, arguments or None, wait=self._wait)
        except InterlockError as error:
            return Result(str(error), True)
        except (ValueError, RecursionError) as error:
            return Result(f"Nothing ran. The arguments are not a valid JSON object: {error}", True)
        if answer.release == "withheld":
            return Result(f"The tool ran and succeeded, but its output is withheld. {answer.reason}", False)
        return Result(answer.output, False)


def marked(result: Result) -> str:
    """For an API whose tool results have no flag for an error."""
    return f"Error: {result.text}" if result.is_error else result.text


def _alias(name: str) -> str:
    """The models' APIs take no dot in a name."""
    if "." not in name:
        return name
    return f"{name.replace('.', '_')[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
