"""The work that every product is given: deny rules of one keyword each, and a text that holds none of them."""

import json
import random
from collections.abc import Callable
from typing import Any

ENGLISH = "Please look up the order and tell the customer when it ships. "
RUSSIAN = "Пожалуйста, найдите заказ и сообщите покупателю, когда он будет отправлен. "
RULES = 10
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
NOOP = {"schema": SCHEMA, "builtin": "noop"}


def keywords(count: int = RULES) -> list[str]:
    """Word-like, repeatable, and with no common prefix for a matcher to exploit."""
    rng, found = random.Random(1), dict[str, None]()
    while len(found) < count:
        found["".join(rng.choice("bcdfghjklmnprstvwz") + rng.choice("aeiou") for _ in range(5))] = None
    return list(found)


def text(size: int = 200, prose: str = ENGLISH) -> str:
    """A text that makes `{"text":"..."}` at most `size` bytes long."""
    return (prose * (size // len(prose) + 1)).encode()[: size - len('{"text":""}')].decode(errors="ignore")


def forbidden() -> str:
    word = keywords()[-1]
    return f"{text()[: -len(word) - 1]} {word}"


def probe(allows: Callable[[str], bool]) -> None:
    """Nothing is timed unless it tells the two texts apart."""
    if not allows(text()) or allows(forbidden()):
        raise RuntimeError("it must allow the clean text and refuse the one with a keyword")


def constitution(rules: int = RULES) -> dict[str, Any]:
    allow = {"id": "bench", "effect": "allow", "tools": "*"}
    deny = [{"id": f"r{n}", "effect": "deny", "keywords": [word]} for n, word in enumerate(keywords(rules))]
    return {"interlock": 1, "rules": [allow, *deny]}


def hook_event(content: str, path: str = "/srv/notes/a.txt") -> bytes:
    call = {"tool_name": "Write", "tool_input": {"file_path": path, "content": content}}
    return json.dumps({"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": "/srv", **call}).encode()
