"""Drives gove-zone. It runs under the peers' Python, and prints its figures as JSON.

Usage: gove.py action CALLERS PRIOR CALLS ROUNDS | gove.py hook SECONDS
"""

import dataclasses
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gove_zone as gz
from gove_zone.decision import sha256_json
from gove_zone.gateway import UniversalGateway
from gove_zone.policy import BoundaryPolicy

import timing
import workload
from gate import scratch
from timing import Figures


def policy() -> Any:
    return BoundaryPolicy(forbidden_keywords=workload.keywords())


def used(home: Path) -> Any:
    return gz.ReceiptConsumptionLedger(home / "used.jsonl", checkpoint=True)


def governed(home: Path) -> Callable[[str], bool]:
    """Its strict production profile: a signed receipt, a flushed audit record and single use."""
    signer = gz.Ed25519Signer.generate()
    verifier = gz.Ed25519Signer.from_public_bytes(signer.public_bytes())
    gateway = UniversalGateway(
        tenant_id="tenant",
        execution_boundary="bench",
        policy=policy(),
        profile=gz.GovernanceProfile.production_strict(signer=signer, verifier=verifier, consumption_ledger=used(home)),
        validator=gz.Validator("governor"),
        authority="bench",
        audit_path=home / "audit.jsonl",
        receipt_ttl_seconds=300,
    )
    gateway.register_tool("noop", lambda text: None)
    return lambda text: bool(gateway.invoke("agent", "noop", {"text": text}).executed)


def seed(home: Path, sample: Path, count: int) -> None:
    """Acting `count` times takes quadratic time, so a real action's lines are repeated and chained anew."""
    kernel = gz.Kernel(policy=policy(), audit=gz.ChainHashAuditStore(sample / "audit.jsonl"), actor="agent")
    record, _ = kernel.evaluate_and_record(gz.ToolCall("noop", {"text": workload.text()}, actor="agent"))
    records = (dataclasses.replace(record, event_id=f"ev_{n:016x}") for n in range(count))
    events = gz.ChainHashAuditStore(home / "audit.jsonl").append_many(records)
    template, previous = json.loads((sample / "used.jsonl").read_text()), "0" * 64
    del template["entry_hash"]
    with (home / "used.jsonl").open("w") as file:
        for event in events:
            line = {**template, "consumed_key": event["event_hash"], "previous_hash": previous}
            line["entry_hash"] = previous = sha256_json(line)
            file.write(json.dumps(line, sort_keys=True, separators=(",", ":")) + "\n")
        file.flush()
        os.fsync(file.fileno())
    if not used(home).verify_ledger()["valid"]:
        raise RuntimeError("gove-zone rejected the seeded ledger")


def one_round(callers: int, prior: int, calls: int) -> Figures:
    with scratch() as work:
        home = work / "state"
        workload.probe(governed(work / "sample"))
        if prior:
            seed(home, work / "sample", prior)
        figures = timing.many(lambda: partial(governed(home), workload.text()), callers, 30, calls)
        disk = sum(path.stat().st_size for path in home.glob("*.jsonl"))
        return {**figures, "Disk, B/action": disk / (prior + callers * calls)}


def action(callers: int, prior: int, calls: int, rounds: int) -> Figures:
    """Its cost grows with its log, so this is the middle one of several short rounds."""
    return sorted((one_round(callers, prior, calls) for _ in range(rounds)), key=lambda f: f["Calls/s"])[rounds // 2]


def hook(seconds: int) -> Figures:
    """Its bundles cannot match text, so the rules are path prefixes. Its hook takes no signer, so it does not sign."""
    words = workload.keywords()
    rules = [{"id": f"r{n}", "effect": "deny", "path_prefix": word} for n, word in enumerate(words)]
    with scratch() as work:
        bundle = work / "bundle.json"
        bundle.write_text(json.dumps({"id": "bench", "rules": rules}))
        argv = [str(Path(sys.executable).with_name("gove-zone")), "gate", "--actor", "agent"]
        env = {**os.environ, "GOVE_ZONE_PROFILE": "dev", "GOVE_ZONE_GATE_MODE": "enforce"}
        env["GOVE_ZONE_AUDIT_PATH"] = str(work / "audit.jsonl")

        def allows(folder: str) -> bool:
            event = workload.hook_event(workload.text(), f"{folder}/a.txt")
            return timing.succeeds([*argv, "--policy-bundle", bundle], event, env)

        if allows(words[-1]):
            raise RuntimeError("it allowed a forbidden path")
        return timing.one(lambda: allows("notes"), seconds)


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[2:]]
    print(json.dumps(action(*numbers) if sys.argv[1] == "action" else hook(*numbers)))
