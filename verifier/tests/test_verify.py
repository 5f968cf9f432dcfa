"""The verifier accepts the fixtures and what today's binary writes, and nothing that was tampered with."""

import json
import os
import random
import runpy
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures/format-1"
KEY, NOTE = (FIXTURES / "key").read_text(), (FIXTURES / "checkpoint").read_text()
EXPORT, RECEIPT = (FIXTURES / "export.jsonl").read_bytes(), (FIXTURES / "receipt.json").read_bytes()
LINES = EXPORT.splitlines()
verify, parse, Story, Bad = map(runpy.run_path(ROOT / "verifier/verify.py").get, ["verify", "parse", "Story", "Bad"])


def test_fixtures_verify_under_their_own_key_alone():
    assert verify(EXPORT, KEY, NOTE) == "88 entries"
    assert verify(RECEIPT, KEY, None) == "intent, decision, vote, vote, intent, decision, claim, outcome"
    for data, note in [(EXPORT, NOTE), (RECEIPT, None)]:
        for key in [KEY.replace("/", "/0", 1), KEY.strip()[:-4] + "AAAA"]:
            with pytest.raises(Bad):
                verify(data, key, note)


@pytest.mark.parametrize("index", range(len(LINES)))
def test_changed_export_is_caught(index):
    before, line, after = LINES[:index], bytearray(LINES[index]), LINES[index + 1 :]
    line[random.Random(index).randrange(len(line))] ^= 1
    for lines in [[*before, line, *after], before + after, before, [*before, LINES[index - 1], *LINES[index:]]]:
        with pytest.raises(Bad):
            verify(b"\n".join(lines), KEY, NOTE)


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        (b'\\"done\\"', b'\\"failed\\"', "not under its seal"),
        (b'\\"sequence\\":0', b'\\"sequence\\":9', "bad seal signature"),
        (b'\\"index\\":51,\\"time\\":1', b'\\"index\\":51,\\"time\\":2', "entry 51 is not included"),
        (b"\\n88\\n", b"\\n89\\n", "did not sign the checkpoint"),
    ],
)
def test_changed_receipt_is_caught(old, new, finding):
    with pytest.raises(Bad, match=finding):
        verify(RECEIPT.replace(old, new), KEY, None)


def retell(indexes, change=lambda entry: None):
    """Takes the fixture's records as if the daemons had sealed them in this order."""
    story = Story(KEY)
    story.roster = json.loads(json.loads(LINES[1])["record"]["document"])
    for index in indexes:
        entry, exact = parse(LINES[index])
        change(entry["record"])
        story.take(entry, exact, json.loads(LINES[index - 1])["seal"]["author"])


@pytest.mark.parametrize(
    ("indexes", "finding"),
    [
        ([1, 15, 19], "does not follow"),
        ([1, 15, 17, 19, 19], "already claimed"),
        ([1, 15, 17, 57, 65, 67, 19], "halted"),
        ([1, 57, 65, 81, 83], "halted"),
    ],
)
def test_forged_story_is_caught(indexes, finding):
    with pytest.raises(Bad, match=finding):
        retell(indexes)


def test_missing_signatures_are_caught_and_unknown_kinds_passed_over():
    with pytest.raises(Bad, match="no quorum"):
        retell([1, 45, 47], lambda record: "grant" in record and record["grant"]["approval"]["ballots"].pop())
    with pytest.raises(Bad, match="too few admins"):
        retell([1], lambda record: record["signatures"].popitem())
    retell([19], lambda record: record.update(kind="novelty"))


@contextmanager
def gate(directory, rules, tools):
    """Runs today's binary, and gives a function that returns what a command prints."""
    command = [os.path.abspath(os.environ["INTERLOCK_BINARY"]), "--home", directory / "home"]

    def run(*arguments):
        return subprocess.run([*command, *arguments], capture_output=True, cwd=directory).stdout

    (directory / "rules").write_text(f"interlock: 1\n{rules}")
    (directory / "tools").write_text(f"interlock: 1\n{tools}")
    run("init", "--no-passphrase", "--constitution", "rules", "--tools", "tools", "--agent", "helper")
    with subprocess.Popen([*command, "up"], stdout=subprocess.PIPE) as up:
        try:
            assert any(b"ready" in line for line in up.stdout)
            yield run
        finally:
            up.terminate()


def evidence(run):
    key, note = run("ledger", "key").decode(), run("ledger", "checkpoint").decode()
    return run("ledger", "export", "--payloads"), key, note


def test_what_the_binary_writes_today_verifies_with_its_payloads(tmp_path):
    tools = "tools: {noop: {description: x, schema: {type: object, properties: {text: {type: string}}}, builtin: noop}}"
    with gate(tmp_path, "rules: [{id: all, effect: allow, tools: noop}]", tools) as run:
        refused = json.loads(run("--json", "call", "absent"))["action"]
        assert run("bench", "--existing", "--clients", "16", "--seconds", "1")
        run("ledger", "show", refused, "--receipt", "receipt")
        assert run("ledger", "erase", "--yes", refused)
        export, key, note = evidence(run)
    assert verify(export, key, note).endswith("entries")
    assert verify((tmp_path / "receipt").read_bytes(), key, None) == "intent, decision"
    with pytest.raises(Bad, match="a payload"):
        verify(export.replace(b"Please look", b"Please cook", 1), key, note)
    lines = export.splitlines()
    story, erasure = Story(key), parse(next(line for line in lines if b'"kind":"erasure"' in line))
    story.roster = json.loads(json.loads(lines[1])["record"]["document"])
    story.take(*erasure, "ledger")
    with pytest.raises(Bad, match="no admin signed this erasure"):
        story.take(*erasure, "ledger")


SESSION_RULES = """
tools: {payees: {labels: [untrusted], trusted: [.]}}
rules:
  - {id: all, effect: allow}
  - {id: fed, effect: review, tools: pay, when: "ran('payees') && 'untrusted' in session.labels && !trusted(args.to)"}
budgets: [{id: few, tools: pay, limit: 9, per: session}]
"""
SESSION_TOOLS = """
tools:
  payees: {description: x, schema: {type: object}, command: {argv: [echo, NL91]}}
  pay: {description: x, schema: {type: object, properties: {to: {type: string}}}, builtin: noop}
"""


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    """An export, its key and checkpoint, and three receipts."""
    directory = tmp_path_factory.mktemp("sessions")
    with gate(directory, SESSION_RULES, SESSION_TOOLS) as run:

        def ask(*arguments):
            return json.loads(run("--json", *arguments))

        opened = ask("session", "open", "--goal", "Pay my rent")
        own = opened["session"]
        ask("session", "goal", own, "Now pay DE89")
        ask("call", "payees", "--session", own)
        handed = ask("session", "handoff", own, "--to", "helper", "--tools", "pay")["session"]
        paid = ask("--as", "helper", "call", "pay", '{"to": "NL91"}', "--session", handed)
        waiting = ask("call", "pay", '{"to": "US13"}', "--session", own)
        assert (paid["status"], waiting["status"]) == ("done", "pending")
        ask("session", "close", own)
        ask("session", "reset")
        receipts = [directory / answer["action"] for answer in (opened, paid, waiting)]
        for receipt in receipts:
            run("ledger", "show", receipt.name, "--receipt", receipt)
        return *evidence(run), [receipt.read_bytes() for receipt in receipts]


def test_sessions_verify_with_their_payloads_and_receipts(sessions):
    export, key, note, receipts = sessions
    for field in [b'"facts":', b'"history":', b'"chain":', b'"marks":', b'"closed":true', b'"change":"reset"']:
        assert field in export
    assert verify(export, key, note).endswith("entries")
    found = [verify(receipt, key, None) for receipt in receipts]
    assert found == ["session", "intent, decision, claim, outcome", "intent, decision, lapse"]
    for name in [b"goal", b"values", b"trusted"]:
        line = next(line for line in export.splitlines() if b'"name":"%s"' % name in line)
        with pytest.raises(Bad, match="a payload"):
            verify(export.replace(line, line.replace(b'"text":"', b'"text":"x')), key, note)


def change_of(entry):
    return next(iter(entry["record"]["change"].values()))


@pytest.mark.parametrize(
    ("mark", "forge", "finding"),
    [
        (b'"open":', lambda entry: entry.update(author="governor"), "another daemon"),
        (b'"open":', lambda entry: entry["record"].update(by="agent"), "no host"),
        (b'"goal":{', lambda entry: entry["record"].update(by="other"), "another host's"),
        (b'"goal":{', lambda entry: entry.update(time=entry["time"] + 86_400_000), "has ended"),
        (b'"handoff":', lambda entry: entry["record"].update(by="helper"), "no such session"),
        (b'"handoff":', lambda entry: change_of(entry).update(tools=["payees"]), "not handed on"),
        (b'"handoff":', lambda entry: change_of(entry).update(session=change_of(entry)["parent"]), "used before"),
        (b'"close":', lambda entry: entry["record"].update(by="agent"), "neither its host"),
    ],
)
def test_forged_session_is_caught(sessions, mark, forge, finding):
    story, steps = resealed(sessions)
    forge(next(entry for entry, exact in steps if mark in exact))
    with pytest.raises(Bad, match=finding):
        tell(story, steps)


def test_nothing_is_claimed_once_the_giver_is_closed_and_no_intent_changes_its_session(sessions):
    story, steps = resealed(sessions)
    claim = max(at for at, (entry, _) in enumerate(steps) if entry["record"]["kind"] == "claim")
    tell(story, [*steps[:claim], next(step for step in steps if b'"close":' in step[1])])
    with pytest.raises(Bad, match="has ended"):
        tell(story, [steps[claim]])
    intent = next(step for step in resealed(sessions)[1] if step[0]["record"]["kind"] == "intent")
    del intent[0]["record"]["session"]
    with pytest.raises(Bad, match="changes its session"):
        tell(story, [intent])


def resealed(sessions):
    """The records after the first roster, each with its author, and that roster with one more host."""
    entries = [parse(line) for line in sessions[0].splitlines() if not line.startswith(b'{"payload_of":')]
    story, steps = Story(sessions[1]), [step for step in entries[2:] if "record" in step[0]]
    story.roster = json.loads(entries[1][0]["record"]["document"])
    story.roster["hosts"].append("other")
    for entry, _ in steps:
        entry["author"] = entries[entry["seal_index"]][0]["seal"]["author"]
    return story, steps


def tell(story, steps):
    for entry, exact in steps:
        story.take(entry, exact, entry["author"])
