"""Runs against the gate that `interlock init` makes. Set INTERLOCK_HOME and start `interlock up` first."""

import asyncio

import interlock

gate = interlock.Gate()
print("tools:", *(tool.name for tool in gate.tools()))

answer = gate.call("word_count", {"text": "one two three"})
print("words:", answer.json())
print("receipt:", answer.receipt)

try:
    gate.call("word_count", {"text": "078-05-1120"})
except interlock.Refused as refusal:
    print("refused by:", *refusal.answer.rules)


async def main() -> None:
    async with gate:
        answers = await asyncio.gather(*(gate.acall("word_count", {"text": text}) for text in ("a", "a b")))
    print("async:", *(answer.json() for answer in answers))


asyncio.run(main())
