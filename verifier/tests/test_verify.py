"""The verifier accepts the fixtures and what today's binary writes, and nothing that was tampered with."""

import json
import os
import random
import runpy
import subprocess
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


def test_what_the_binary_writes_today_verifies_with_its_payloads(tmp_path):
    command = [os.path.abspath(os.environ["INTERLOCK_BINARY"]), "--home", tmp_path / "home"]

    def run(*arguments):
        return subprocess.run([*command, *arguments], capture_output=True, cwd=tmp_path).stdout

    (tmp_path / "rules").write_text("interlock: 1\nrules: [{id: all, effect: allow, tools: noop}]")
    schema = "{type: object, properties: {text: {type: string}}}"
    (tmp_path / "tools").write_text(
        f"interlock: 1\ntools: {{noop: {{description: x, schema: {schema}, builtin: noop}}}}"
    )
    run("init", "--no-passphrase", "--constitution", "rules", "--tools", "tools")
    with subprocess.Popen([*command, "up"], stdout=subprocess.PIPE) as up:
        try:
            assert any(b"ready" in line for line in up.stdout)
            refused = json.loads(run("--json", "call", "absent"))["action"]
            assert run("bench", "--existing", "--clients", "16", "--seconds", "1")
            run("ledger", "show", refused, "--receipt", "receipt")
            assert run("ledger", "erase", "--yes", refused)
            key, note = run("ledger", "key").decode(), run("ledger", "checkpoint").decode()
            export = run("ledger", "export", "--payloads")
        finally:
            up.terminate()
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
