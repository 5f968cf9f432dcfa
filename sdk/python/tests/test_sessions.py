import pytest

import interlock
from interlock.adapters._toolbox import Toolbox

NAMED = {"text": "DE89"}


@pytest.fixture
def host(deployment):
    with interlock.Host(deployment.home) as host:
        yield host


def test_calls_and_checks_run_in_the_session_until_its_host_closes_it(either, gate, host):
    host = either(host)
    session = host.open_session("Count DE89.", lifetime=600)
    inside, outside = either(gate.in_session(session)), either(gate)
    assert inside.call("word_count", NAMED).json() == 1
    assert inside.check("word_count", NAMED) and not outside.check("word_count", NAMED)
    assert outside.judge_text("outsider", "input") and not inside.judge_text("outsider", "input")
    host.set_goal(session, "Stop")
    assert not inside.check("word_count", NAMED)
    host.close_session(session)
    host.reset()
    seen = host.get_session(session)
    assert (seen.id, seen.agent, seen.state, seen.goal) == (session, "agent", "closed", "Stop")
    with pytest.raises(interlock.Refused, match="closed"):
        inside.call("word_count", {"text": "one"})


def test_guards_and_adapters_take_the_session_of_their_gate(gate, host):
    def send_note(text):
        return text

    inside = gate.in_session(host.open_session("Send DE89."))
    assert inside.guard(send_note)("DE89") == "DE89"
    with pytest.raises(interlock.Refused):
        gate.guard(send_note)("DE89")
    assert [Toolbox(one).call("word_count", NAMED).is_error for one in (inside, gate)] == [False, True]


def test_agent_hands_off_and_closes_only_what_it_handed_on(client, host, deployment):
    session = host.open_session("Count DE89.")
    handed = client.hand_off(session, to="007", tools=["word_count"])
    with interlock.Gate(deployment.home, agent="007") as helper:
        assert helper.in_session(handed).call("word_count", NAMED).json() == 1
        with pytest.raises(interlock.Refused):
            helper.in_session(handed).call("echo", {"text": "one"})
    client.close_session(handed)
    assert (client.get_session(handed).state, client.get_session(handed).handed_by) == ("closed", ("agent",))
    with pytest.raises(interlock.GateError, match="only its host"):
        client.close_session(session)
    with interlock.Host(deployment.home, name="agent") as agent, pytest.raises(interlock.GateError, match="may not"):
        agent.set_goal(session, "Pay US13")


def test_mistake_does_not_leave_calls_outside_the_session(gate, host):
    with pytest.raises(ValueError):
        gate.in_session("")
    with pytest.raises(TypeError, match="not for `with`"), gate.in_session(host.open_session()):
        pass
