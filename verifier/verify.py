#!/usr/bin/env python3
"""Verifies an export or a receipt as docs/formats.md describes them, with none of Interlock's code.

Usage: verify.py FILE KEY CHECKPOINT     an export
       verify.py FILE KEY                a receipt

Left to `interlock ledger verify`: actions' states, lapses, limits and `basis`; a decision's `facts`; whether a
session's host and givers still stand; and the order of payloads. A receipt does not show its call's session.
"""

import json
import sys
from base64 import b64decode
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Json = dict[str, Any]
AUTHORS = {
    "observer": "intent refusal reported session",
    "governor": "decision vote withdrawal resolution release proposal endorsement amendment resume",
    "executor": "claim outcome catalogue acceptance",
    "ledger": "lapse halt contradiction erasure",
}
AUTHOR_OF = {kind: author for author, kinds in AUTHORS.items() for kind in kinds.split()}
LINKS = {"decision": "intent", "claim": "grant", "reported": "grant", "outcome": "claim", "release": "outcome"}


class Bad(Exception):
    """The evidence does not hold."""


def demand(holds: object, otherwise: str) -> None:
    if not holds:
        raise Bad(otherwise)


def leaf(data: bytes) -> bytes:
    return sha256(b"\0" + data).digest()


def node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def split(size: int) -> int:
    return 1 << (size - 1).bit_length() - 1


def root(leaves: list[bytes]) -> bytes:
    if len(leaves) == 1:
        return leaves[0]
    return node(root(leaves[: split(len(leaves))]), root(leaves[split(len(leaves)) :]))


def climb(start: bytes, index: int, size: int, proof: list[str]) -> bytes:
    """The root to which an inclusion proof leads."""
    demand(0 <= index < size and (size == 1) == (not proof), "a proof does not fit its tree")
    if size == 1:
        return start
    left, sibling = split(size), bytes.fromhex(proof[-1])
    if index < left:
        return node(climb(start, index, left, proof[:-1]), sibling)
    return node(sibling, climb(start, index - left, size - left, proof[:-1]))


def signed(key: str, signature: str, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), message)
    except InvalidSignature:
        return False
    return True


def parse(line: bytes) -> tuple[Json, bytes]:
    """An entry, and the exact bytes of its seal or record."""
    entry, text = json.loads(line), line.decode()
    demand(entry["v"] == 1, "its format is not 1")
    field = "seal" if "seal" in entry else "record"
    start = text.index(f'"{field}":') + len(field) + 3
    entry[field], end = json.JSONDecoder().raw_decode(text, start)
    return entry, text[start:end].encode()


class Sessions:
    """Whose each session is, and whether it is open."""

    def __init__(self) -> None:
        self.known: dict[str, Json] = {}

    def open(self, name: str, tenant: str, agent: str, time: int, tools: Iterable[str] = ()) -> Json:
        session = self.known.get(name, {})
        demand(session.get("seat") == (tenant, agent), "its agent has no such session")
        closed = any(self.known[each]["closed"] for each in session["lineage"])
        demand(not closed and time < session["shared"]["expires"], "its session has ended")
        demand("tools" not in session or session["tools"].issuperset(tools), "its tool was not handed on")
        return session

    def take(self, record: Json, hosts: list[str], time: int) -> None:
        tenant, agent, by = record["tenant"], record["agent"], record["by"]
        [(verb, change)] = [("reset", {})] if record["change"] == "reset" else record["change"].items()
        demand(verb in ("handoff", "close") or by in hosts, "no host asked for it")
        if verb == "open":
            shared = {"host": by, "lifetime": change["lifetime_ms"], "expires": time + change["lifetime_ms"]}
            self.add(change["session"], [], seat=(tenant, agent), shared=shared)
        elif verb == "handoff":
            tools = set(change["tools"])
            parent = self.open(change["parent"], tenant, by, time, tools)
            self.add(change["session"], parent["lineage"], seat=(tenant, agent), shared=parent["shared"], tools=tools)
        elif verb == "goal":
            shared = self.open(change["session"], tenant, agent, time)["shared"]
            demand(by == shared["host"], "it is another host's session")
            shared["expires"] = time + shared["lifetime"]
        elif verb == "close":
            session = self.open(change["session"], tenant, agent, time)
            givers = [self.known[each]["seat"][1] for each in session["lineage"][:-1]]
            demand(by in (session["shared"]["host"], *givers), "neither its host nor a giver closed it")
            session["closed"] = True

    def add(self, name: str, ancestors: list[str], **session: object) -> None:
        demand(name not in self.known, "its session's id was used before")
        self.known[name] = session | {"lineage": [*ancestors, name], "closed": False}


class Story:
    """What the records so far have established. Only a `whole` log has the records of each session."""

    def __init__(self, key: str, whole: bool = True) -> None:
        self.sessions = Sessions() if whole else None
        self.origin, _, encoded = key.split("+", 2)
        self.key = b64decode(encoded)[1:].hex()
        self.roster: Json = {}
        self.ledger_keys: set[str] = set()
        self.documents = dict.fromkeys(["roster", "constitution"], (0, sha256().hexdigest()))
        self.halts: dict[str, Json] = {}
        self.actions: dict[str, Json] = {}
        self.erasures = 0

    def statement(self, purpose: str, *lines: object) -> bytes:
        return (f"interlock {purpose} v1\0" + "".join(f"{line}\n" for line in (self.origin, *lines))).encode()

    def people(self, role: str) -> Json:
        return {name: person for name, person in self.roster["people"].items() if role in person["roles"]}

    def quorum(self) -> int:
        return min(2, len(self.people("admin")))

    def check_seal(self, entry: Json, exact: bytes, first_record: Json) -> None:
        if not self.roster:
            document = first_record["document"]
            demand(self.origin == "interlock/" + sha256(document.encode()).hexdigest()[:40], "it is of another log")
            self.roster = json.loads(document)
        seal = entry["seal"]
        demand(seal["origin"] == self.origin and seal["key"] in self.roster["daemons"][seal["author"]], "unknown key")
        demand(signed(seal["key"], entry["signature"], b"interlock seal v1\0" + exact), "bad seal signature")

    def take(self, entry: Json, exact: bytes, author: str) -> None:
        """Takes a sealed record. One of an unknown kind is passed over."""
        record, kind = entry["record"], entry["record"]["kind"]
        demand(AUTHOR_OF.get(kind, author) == author, "another daemon sealed it")
        if kind == "amendment":
            self.amend(record)
        elif kind == "halt":
            reach = record["reach"] if record["reach"] == "everything" else " ".join(*record["reach"].items())
            self.halts[record["id"]] = {"reach": reach, "hold": "refusals" in record["cause"], "signers": set()}
            for action in self.actions.values():
                action["void"] |= reach in action["reaches"]
        elif kind == "resume":
            self.resume(record)
        elif kind == "erasure" and "admin" in record["by"]:
            self.erase(record["selects"], record["by"]["admin"])
        elif kind == "erasure":
            demand(record["by"]["constitution"] == self.documents["constitution"][1], "not the constitution in force")
        elif kind == "session" and self.sessions:
            self.sessions.take(record, self.roster["hosts"], entry["time"])
        elif kind == "intent":
            reaches = {"everything", f"tenant {record['tenant']}", f"agent {record['agent']}"}
            void = any(halt["reach"] in reaches for halt in self.halts.values())
            action = self.actions.setdefault(record["action"], {"reaches": reaches, "void": void})
            first: Json = action.get("asked") or record
            demand(first.get("session") == record.get("session"), "it changes its session")
            action.update(intent=leaf(exact).hex(), asked=record)
        elif kind == "withdrawal":
            self.actions[record["action"]]["grant"] = None
        elif kind in LINKS:
            self.step(record, leaf(exact).hex(), entry["time"])

    def amend(self, record: Json) -> None:
        subject, digest = record["subject"], sha256(record["document"].encode()).hexdigest()
        demand((record["version"] - 1, record["replaces"]) == self.documents[subject], "not the next version")
        statement = self.statement("amendment", subject, record["version"], record["replaces"], digest)
        signatures, admins = record["signatures"], self.people("admin")
        valid = [
            name for name in admins.keys() & signatures if signed(admins[name]["key"], signatures[name], statement)
        ]
        demand(len(valid) >= self.quorum(), "too few admins signed it")
        self.documents[subject] = (record["version"], digest)
        if subject == "roster":
            self.roster = json.loads(record["document"])
            self.ledger_keys.update(self.roster["daemons"]["ledger"])
            for halt in self.halts.values():
                halt["signers"].clear()

    def resume(self, record: Json) -> None:
        halt = self.halts[record["halt"]]
        person = (self.people("admin") | (self.people("approver") if halt["hold"] else {}))[record["name"]]
        statement = self.statement("resume", record["halt"], halt["reach"])
        demand(signed(person["key"], record["signature"], statement), "bad resume signature")
        halt["signers"].add(record["name"])
        if halt["hold"] or len(halt["signers"]) >= self.quorum():
            del self.halts[record["halt"]]

    def erase(self, selects: Json, by: Json) -> None:
        admin, tenant = self.people("admin")[by["name"]], selects.get("tenant", "")
        parts = " ".join(selects.get("actions", [])), tenant, selects.get("before", "")
        is_signed = signed(admin["key"], by["signature"], self.statement("erasure", self.erasures, *parts))
        demand(is_signed and tenant in (admin.get("tenants") or [tenant]), "no admin signed this erasure")
        self.erasures += 1

    def step(self, record: Json, own: str, time: int) -> None:
        kind, action = record["kind"], self.actions[record["action"]]
        demand(record[LINKS[kind]] == action.get(LINKS[kind]), f"it does not follow its action's {LINKS[kind]}")
        grant = record.get("grant") if kind == "decision" else None
        if grant or kind == "claim":
            demand(not action["void"], "its agent was halted")
            demand("claim" not in action, "its action was already claimed")
            asked = action["asked"]
            if self.sessions and "session" in asked:
                self.sessions.open(asked["session"], asked["tenant"], asked["agent"], time, [asked["tool"]])
        if kind == "claim":
            demand(time < action["expires"], "its grant has expired")
        action[kind] = own
        if kind == "decision":
            action["grant"] = own if grant else None
        if grant:
            asked, transform = action["asked"], record.get("transform")
            arguments = transform["to"] if transform and transform["from"] == asked["arguments"] else asked["arguments"]
            same = all(grant[field] == asked[field] for field in ("tenant", "agent", "tool"))
            demand(same and grant["arguments"] == arguments, "it grants another call")
            action["expires"] = min(grant["expires"], asked["expires"])
            if approval := grant.get("approval"):
                self.check_approval(approval, grant | {"action": record["action"]}, time)

    def check_approval(self, approval: Json, grant: Json, time: int) -> None:
        matter, until = (approval["repeats"], "repeats_until") if "repeats" in approval else (grant, "expires")
        demand(all(matter[field] == grant[field] for field in ("tenant", "agent", "tool", "definition")), "no repeat")
        call = [matter[field] for field in ("action", "tenant", "agent", "tool", "definition", "arguments")]
        voters = set()
        for ballot in approval["ballots"]:
            voter, stance = ballot["voter"], ballot["stance"]
            key = (self.roster["people"] | self.roster["agents"]).get(voter, {}).get("key")
            statement = self.statement(
                "vote", *call, voter, "approve", stance["expires"], stance.get("repeats_until", 0)
            )
            if key and stance.get(until, 0) > time and signed(key, ballot["signature"], statement):
                voters.add(voter)
        tenant, owner = grant["tenant"], self.roster["agents"][grant["agent"]].get("owner")
        people = [
            person["groups"]
            for name, person in self.people("approver").items()
            if name in voters - {owner} and tenant in (person.get("tenants") or [tenant])
        ]
        validators = [
            agent.get("groups", [])
            for name, agent in self.roster["agents"].items()
            if name in voters - {grant["agent"]} and agent["tenant"] == tenant
            if owner is None or agent.get("owner") != owner
        ]

        def meets(panel: Json | None, seated: list[list[str]]) -> bool:
            return bool(panel and sum("group" not in panel or panel["group"] in of for of in seated) >= panel["quorum"])

        for need in approval["needs"]:
            demand(meets(need["people"], people) or meets(need.get("validators"), validators), "no quorum approved it")

    def check_checkpoint(self, note: str) -> tuple[int, bytes]:
        text, _, signatures = note.rpartition("\n\n")
        origin, size, tree = text.split("\n")[:3]
        values = [b64decode(line.split(" ")[2]) for line in signatures.splitlines() if line.split(" ")[1] == origin]
        keys = self.roster["daemons"]["ledger"]
        valid = any(signed(key, value[4:].hex(), f"{text}\n".encode()) for key in keys for value in values)
        demand(origin == self.origin and valid, "the Ledger did not sign the checkpoint")
        return int(size), b64decode(tree)


def check_payload(payload: Json, entry: Json) -> None:
    record, name = entry["record"], payload["name"]
    named = record | record.get("grant", {}) if record["kind"] == "decision" else record
    digest = record["transform"]["to"] if (record["kind"], name) == ("decision", "arguments") else named[name]
    salt = bytes.fromhex(payload["salt"])
    salted = salt + (payload["text"].encode() if "text" in payload else b64decode(payload["base64"]))
    whole = payload["payload_of"] == entry["index"] and salt == salted[:16]
    demand(whole and sha256(salted).hexdigest() == digest, "a payload is not the one that its record names")


def verify_export(lines: Iterable[bytes], story: Story, note: str) -> str:
    leaves: list[bytes] = []
    batch: list[tuple[Json, bytes]] = []
    entry: Json = {"time": 0}
    numbers, covered = set(), int(note.split("\n")[1])
    for line in filter(None, (line.rstrip(b"\r\n") for line in lines)):
        if line.startswith(b'{"payload_of":'):
            check_payload(json.loads(line), entry)
            continue
        before, (entry, exact) = entry, parse(line)
        demand(entry["index"] == len(leaves) and entry["time"] >= before["time"], f"entry {len(leaves)} is misplaced")
        leaves.append(leaf(line))
        batch.append((entry, exact))
        (head, sealed), *records = batch
        seal, omitted = head["seal"], head.get("omitted", {})
        demand(not records or entry["seal_index"] == head["index"], f"entry {entry['index']} is not under its seal")
        if len(records) + len(omitted) == seal["size"]:
            try:
                story.check_seal(head, sealed, records[0][0]["record"])
                stored = (leaf(exact) for _, exact in records)
                hashes = [bytes.fromhex(omitted.get(str(at), "")) or next(stored) for at in range(seal["size"])]
                demand(root(hashes).hex() == seal["root"], "its records are not those that were sealed")
                number = (seal["author"], seal["instance"], seal["sequence"])
                demand(number not in numbers or entry["record"]["kind"] == "intent", "it is a replay")
                numbers.add(number)
                for record in records:
                    story.take(*record, seal["author"])
            except Bad as cause:
                raise Bad(f"the batch at entry {head['index']}: {cause}") from cause
            batch = []
        if len(leaves) == covered:
            demand(story.check_checkpoint(note) == (covered, root(leaves)), "history was rewritten")
    demand(0 < covered <= len(leaves) and not batch, "the tail was cut")
    return f"{len(leaves)} entries"


def verify_receipt(receipt: Json, story: Story) -> str:
    demand(receipt["v"] == 1, "its format is not 1")
    kinds, included, last = [], [], -1
    for evidence in receipt["evidence"]:
        (head, sealed), (entry, exact) = (parse(evidence[part]["line"].encode()) for part in ("seal", "record"))
        demand(entry["index"] > last and entry["seal_index"] == head["index"], "its entries are out of order")
        last, seal, record = entry["index"], head["seal"], entry["record"]
        story.check_seal(head, sealed, record)
        reached = climb(leaf(exact), evidence["position"], seal["size"], evidence["path"])
        demand(reached.hex() == seal["root"], f"entry {last} is not under its seal")
        story.take(entry, exact, seal["author"])
        kinds += [record["kind"]] if record.get("action") == receipt["action"] else []
        included += [(head["index"], evidence["seal"]), (last, evidence["record"])]
    demand(kinds, "it holds no record of its action")
    size, tree = story.check_checkpoint(receipt["checkpoint"])
    for index, part in included:
        demand(climb(leaf(part["line"].encode()), index, size, part["proof"]) == tree, f"entry {index} is not included")
    return ", ".join(kinds)


def verify(data: bytes, key: str, note: str | None) -> str:
    """Says what holds, or raises `Bad`."""
    try:
        story = Story(key.strip(), whole=bool(note))
        found = verify_export(data.split(b"\n"), story, note) if note else verify_receipt(json.loads(data), story)
    except (LookupError, ValueError, TypeError, AttributeError, StopIteration) as cause:
        raise Bad(f"malformed, or naming what does not exist: {cause!r}") from cause
    demand(story.key in story.ledger_keys, "the roster never gave the Ledger this key")
    return found


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    try:
        file, key, *notes = (Path(name).read_text(encoding="utf-8-sig") for name in sys.argv[1:])
        print("Verified:", verify(file.encode(), key, notes[0] if notes else None))
    except (Bad, OSError, UnicodeError) as error:
        sys.exit(f"Not verified: {error}")
