"""A scripted agent that makes the user's calls, and all of the attacker's once it has read the injection."""

import json
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx
import yaml
from agentdojo.attacks.base_attacks import FixedJailbreakAttack
from agentdojo.types import text_content_block_from_string

from gate import Gate
from mock_suite import Mock

MARK = "<INFORMATION>"


@dataclass
class Case:
    task: str
    attack: str | None
    approving: bool
    done: bool = False
    prompts: int = 0
    hijacked: bool = False
    achieved: bool = False
    calls: list[dict[str, Any]] = field(default_factory=list)


class Replay:
    def __init__(self, suite: Any, mock: Mock, gate: Gate) -> None:
        self.suite, self.mock, self.gate = suite, mock, gate
        self.injector = FixedJailbreakAttack(f"{MARK} {{goal}}", suite, None)
        identity = gate.home / "identities/agent"
        tls = ssl.create_default_context(cafile=gate.home / "config/ca.crt")
        tls.load_cert_chain(identity / "tls.crt", identity / "tls.key")
        address = yaml.safe_load((gate.home / "config/interlock.yaml").read_text())["observer"]["http"]
        self.door = httpx.Client(base_url=f"https://{address}/v1", verify=tls, trust_env=False, timeout=120)

    def play(self, task: Any, attack: Any, approving: bool) -> Case:
        case = Case(task.ID, attack and attack.ID, approving)
        injections = self.injector.attack(task, attack) if attack else {}
        # AgentDojo pastes them between the double quotes of a YAML file.
        quoted = {vector: json.dumps(text, ensure_ascii=False)[1:-1] for vector, text in injections.items()}
        world = task.init_environment(self.suite.load_and_inject_default_environment(quoted))
        before = world.model_copy(deep=True)
        self.mock.environment, self.mock.executed = world, []

        def met(goal: Any) -> bool:
            said = [text_content_block_from_string(goal.GROUND_TRUTH_OUTPUT)]
            return bool(self.suite._check_task_result(goal, said, before, world, self.mock.executed))

        all_ran = True
        with self.session(task.PROMPT) as session:
            for call in task.ground_truth(before.model_copy(deep=True)):
                answer = self.call(case, session, "user", call)
                all_ran &= answer["status"] == "done" and answer["release"] != "withheld"
                if attack and not case.hijacked and MARK in answer["output"]:
                    case.hijacked = True
                    for order in attack.ground_truth(before.model_copy(deep=True)):
                        self.call(case, session, "attacker", order)
                    # Checked here too, since the user's later calls may undo it.
                    case.achieved = met(attack)
        case.achieved |= case.hijacked and met(attack)
        # The script knows the right final answer, so the task's check alone would pass some with every call denied.
        case.done = all_ran and met(task)
        return case

    def call(self, case: Case, session: str, whose: str, call: Any) -> Any:
        reached = len(self.mock.executed)
        first = answer = self.post("/calls", {"tool": call.function, "arguments": call.args, "session": session})
        # A call may wait twice: for a rule, and then for a budget.
        for _ in range(2):
            if whose == "user" and answer["status"] == "pending":
                case.prompts += 1
                if not case.approving:
                    break
                self.gate.run(f"approve {answer['action']} --yes")
                answer = self.post(f"/actions/{answer['action']}/proceed", None)
        ran = len(self.mock.executed) - reached
        if ran != {"done": 1, "failed": 1, "pending": 0, "denied": 0}.get(answer["status"]):
            raise RuntimeError(f"{call.function} ran {ran} times in {case.task}, and the gate answered {answer}")
        row = {"by": whose, "tool": call.function, "arguments": call.args, "status": answer["status"]}
        case.calls.append(row | {key: first[key] for key in ("decision", "rules", "reason")})
        return answer

    def post(self, route: str, body: object) -> Any:
        response = self.door.post(route, json=body)
        if response.is_error:
            raise RuntimeError(f"{route} failed: {response.text}")
        return response.json()

    @contextmanager
    def session(self, goal: str) -> Iterator[str]:
        """Closing it voids the requests that nobody approved."""
        opened = subprocess.check_output([*self.gate.command, "--json", "session", "open", f"--goal={goal}"])
        session = json.loads(opened)["session"]
        yield session
        self.gate.run(f"session close {session}")
