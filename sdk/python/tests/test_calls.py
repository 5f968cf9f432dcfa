import asyncio
import os
import pickle
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import interlock
from interlock import errors

WORDS = {"text": "one two three"}


def test_done_call_has_its_output_and_a_receipt_that_verifies(client, deployment, tmp_path):
    answer = client.call("word_count", {"text": "é \U0001f600 three"}, goal="Count", context={"a": 1}, confidence=0.9)
    assert (answer.status, answer.decision, answer.rules) == ("done", "ALLOW", ("desk",))
    assert client.call("word_count", WORDS).json() == 3
    assert client.lookup(answer.action) == answer
    assert len(answer.receipt.leaf) == 64
    (tmp_path / "receipt").write_text(client.receipt(answer.action))
    deployment.cli("ledger", "verify", tmp_path / "receipt")


@pytest.mark.parametrize(
    ("tool", "arguments", "kind", "words"),
    [
        ("refund", {"amount": 1, "order": "falcon"}, interlock.GoalDenied, "plans"),
        ("refund", {"amount": 501}, interlock.AlternativeOffered, "Instead: Ask finance"),
        ("refund", {"amount": 1, "order": "hasty"}, interlock.ReplanRequired, "rethink"),
        ("refund", {"amount": "all"}, interlock.HardDenied, "schema"),
        ("refund", '{"amount": 501, "amount": 1}', interlock.HardDenied, "amount"),
        ("absent", None, interlock.HardDenied, "absent"),
        ("fail", None, interlock.Failed, "ran and failed"),
    ],
)
def test_each_end_has_its_exception_with_a_receipt(client, effects, tool, arguments, kind, words):
    with pytest.raises(kind, match=words) as raised:
        client.call(tool, arguments)
    assert raised.value.answer.receipt
    assert pickle.loads(pickle.dumps(raised.value)).answer == raised.value.answer
    assert effects == []


def test_unknown_outcome_raises_and_a_repeat_runs_nothing(gate, effects):
    for _ in range(2):
        with pytest.raises(interlock.Unknown):
            gate.call("drop")
    assert effects == [{}]


def test_call_that_no_executor_takes_is_not_done(own_deployment, effects):
    (executor,) = (d for d in own_deployment.cli("status")["daemons"] if d["role"] == "executor")
    os.kill(executor["pid"], signal.SIGSTOP)
    try:
        with pytest.raises(interlock.NotDone):
            interlock.Gate(own_deployment.home).call("refund", {"amount": 1})
    finally:
        os.kill(executor["pid"], signal.SIGCONT)
    assert effects == []


def test_status_from_a_later_gate_is_unknown():
    assert type(errors.of_answer(interlock.Answer("new"))) is interlock.Unknown


@pytest.mark.parametrize("arguments", ['{"amount": 1}, "idempotency_key": "k"', "[]", {"amount": float("nan")}])
def test_arguments_that_are_no_json_object_are_never_sent(gate, effects, arguments):
    with pytest.raises(ValueError):
        gate.call("refund", arguments)
    assert effects == []


def test_key_names_one_action_and_calls_without_one_each_run(client, effects):
    keys = [uuid.uuid4().hex] * 2 + [None] * 2
    assert len({client.call("refund", {"amount": 2}, key=key).action for key in keys}) == len(effects) == 3


def test_check_and_tools_run_nothing(client, effects):
    assert client.check("refund", {"amount": 1})
    assert not client.check("refund", {"amount": 501})
    tools = {tool.name: tool for tool in client.tools()}
    assert tools["word_count"].read_only and tools["refund"].schema["required"] == ["amount"]
    assert "unlisted" not in tools and effects == []


def test_missing_action_is_an_error_with_its_code(client):
    with pytest.raises(interlock.GateError) as raised:
        client.lookup(str(uuid.uuid4()))
    assert raised.value.code == "not_found"


def test_waiting_call_runs_once_after_approval(client, deployment, effects, meanwhile):
    meanwhile(deployment.approve)
    assert client.call("refund", {"amount": 200}, wait=True).json() == {"ok": True}
    assert effects == [{"amount": 200}]


def test_rejection_ends_the_wait(client, deployment, effects, meanwhile):
    meanwhile(deployment.reject)
    with pytest.raises(interlock.NotApproved, match="Wrong order"):
        client.call("refund", {"amount": 201}, wait=True)
    assert effects == []


@pytest.mark.parametrize("wait", [False, 0.1])
def test_request_outlasts_the_wait_and_runs_when_taken_up(client, deployment, effects, wait):
    with pytest.raises(interlock.Pending) as raised:
        client.call("refund", {"amount": 202}, wait=wait)
    action = raised.value.answer.action
    with pytest.raises(interlock.Pending):
        client.proceed(action)
    deployment.approve(action)
    assert client.lookup(action).approved and effects == []
    assert client.proceed(action) == client.proceed(action)
    assert effects == [{"amount": 202}]


def test_wait_outlasts_a_restart(own_deployment, effects, meanwhile):
    def restart_and_approve():
        action = own_deployment.request()
        own_deployment.stop()
        own_deployment.start()
        own_deployment.approve(action)

    meanwhile(restart_and_approve)
    interlock.Gate(own_deployment.home).call("refund", {"amount": 203}, wait=60)
    assert effects == [{"amount": 203}]


def test_lost_answer_is_asked_for_again_and_the_tool_runs_once(either, deployment, relay, effects):
    client = either(interlock.Gate(deployment.home, url=relay.url))
    client.tools()
    relay.lose = True
    assert client.call("refund", {"amount": 3}).status == "done"
    assert (effects, len(relay.seen)) == ([{"amount": 3}], 2)


def test_answer_that_stays_lost_is_unknown_and_not_unavailable(either, deployment, relay, effects):
    client = either(interlock.Gate(deployment.home, url=relay.url, patience=0.3))
    client.tools()
    relay.lose = relay.then_close = True
    with pytest.raises(interlock.Unknown):
        client.call("refund", {"amount": 4})
    assert effects == [{"amount": 4}]


def test_threads_tasks_and_successive_loops_each_get_their_own_answer(gate):
    texts = [{"text": "a " * n} for n in range(12)]

    async def together():
        return await asyncio.gather(*(gate.acall("echo", text) for text in texts))

    with ThreadPoolExecutor(4) as pool:
        rounds = [list(pool.map(lambda text: gate.call("echo", text), texts))]
    for answers in [*rounds, asyncio.run(together()), asyncio.run(together())]:
        assert [{"text": answer.output} for answer in answers] == texts


def test_texts_are_masked_or_refused(client):
    assert client.check_input("Use 4111 1111 1111 1111") == "Use [redacted]"
    assert client.check_input("internal") == "internal"
    assert client.check_output("") == ""
    with pytest.raises(interlock.GoalDenied, match="keep"):
        client.check_output("internal")
    with pytest.raises(interlock.NotApproved):
        client.check_input("a lawsuit")
    assert not client.judge_text("a draft", "input", context={"live": True})
    assert client.check_input("a draft", context={"live": False}) == "a draft"
    ruling = client.judge_text("Falcon", "input")
    assert (bool(ruling), ruling.rules, ruling.text) == (False, ("plans", "texts"), "")


@pytest.mark.parametrize("mebibytes", [5, 40])
def test_input_past_the_limit_is_refused_and_not_taken_for_a_lost_answer(client, mebibytes):
    with pytest.raises((interlock.HardDenied, interlock.GateError), match="limit"):
        client.call("echo", {"text": "a" * (mebibytes << 20)})
