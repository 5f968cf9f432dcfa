import asyncio
import functools
import inspect
import json

import pytest
from deployment import eventually

import interlock
from interlock._flows import Request, fetch


@pytest.fixture(params=["blocking", "async"])
def guarded(request):
    """Gates a plain function as it is, or as a coroutine function."""

    def guard(gate, function, **options):
        if request.param == "blocking":
            return gate.guard(**options)(function)

        @functools.wraps(function)
        async def twin(*args, **kwargs):
            return function(*args, **kwargs)

        gated = gate.guard(**options)(twin)
        assert inspect.iscoroutinefunction(gated)
        return lambda *args, **kwargs: runner.run(gated(*args, **kwargs))

    with asyncio.Runner() as runner:
        yield guard


@pytest.fixture
def ran():
    return []


@pytest.fixture
def send_mail(ran):
    def send_mail(to, subject="Hello", **headers):
        ran.append((to, subject, headers))
        if subject == "break":
            raise KeyError("no such folder")
        return {"sent": True}

    return send_mail


def latest(gate):
    """The status and payloads of the agent's newest action."""
    (summary, *_) = gate._transport.run(fetch(Request("/v1/actions")))["actions"]
    trail = gate._transport.run(fetch(Request(f"/v1/actions/{summary['action']}")))["trail"]
    return summary["status"], {name: text for step in trail for name, text in step["payloads"].items()}


def test_granted_function_runs_and_its_arguments_and_result_are_on_record(guarded, gate, send_mail, ran):
    assert guarded(gate, send_mail)(("ann",), cc="bo") == {"sent": True}
    assert ran == [(("ann",), "Hello", {"cc": "bo"})]
    status, payloads = latest(gate)
    assert (status, payloads["output"]) == ("done", '{"sent": true}')
    assert json.loads(payloads["arguments"]) == {"to": ["ann"], "subject": "Hello", "cc": "bo"}


def test_exception_reaches_the_caller_and_is_on_record(guarded, gate, send_mail):
    with pytest.raises(KeyError):
        guarded(gate, send_mail)("ann", "break")
    status, payloads = latest(gate)
    assert (status, payloads["output"]) == ("failed", "KeyError: 'no such folder'")


@pytest.mark.parametrize(
    ("options", "subject", "kind"),
    [
        ({}, "Falcon", interlock.GoalDenied),
        ({}, "4111 1111 1111 1111", interlock.HardDenied),
        ({}, object(), TypeError),
        ({}, type("Text", (str,), {})("Hello"), TypeError),
        ({}, {1: "a"}, TypeError),
        ({"name": "word_count"}, "Hello", interlock.HardDenied),
        ({"name": "other"}, "Hello", interlock.GoalDenied),
    ],
)
def test_function_does_not_run_without_a_grant(guarded, gate, send_mail, ran, options, subject, kind):
    with pytest.raises(kind):
        guarded(gate, send_mail, **options)("ann", subject)
    assert ran == []


def test_keyword_cannot_hide_a_positional_argument(gate):
    with pytest.raises(TypeError, match="two arguments named 'to'"):
        gate.guard(name="send_note")(lambda to, /, **more: None)("falcon", to="ann")


def test_approval_serves_one_run(guarded, gate, deployment, send_mail, ran):
    gated = guarded(gate, send_mail)
    with pytest.raises(interlock.Pending):
        gated("ann", "lawsuit")
    deployment.approve()
    assert ran == []
    gated("ann", "lawsuit")
    with pytest.raises(interlock.Pending):
        gated("ann", "lawsuit")
    deployment.reject()
    assert (len(ran), latest(gate)[0]) == (1, "denied")


def test_argument_changed_during_the_wait_runs_as_it_was_judged(guarded, gate, deployment, send_mail, ran, meanwhile):
    to = [{"name": "ann"}]

    def change_and_approve():
        action = deployment.request()
        to[0]["name"] = "eve"
        deployment.approve(action)

    meanwhile(change_and_approve)
    guarded(gate, send_mail, wait=True)(to, "lawsuit")
    assert ran == [([{"name": "ann"}], "lawsuit", {})]
    assert latest(gate)[0] == "done"


def test_lost_grant_runs_nothing(guarded, deployment, relay, send_mail, ran):
    gated = guarded(interlock.Gate(deployment.home, url=relay.url, patience=3), send_mail)
    gated("ann")
    relay.lose = True
    with pytest.raises(interlock.Spent):
        gated("bo")
    relay.lose = relay.then_close = True
    with pytest.raises(interlock.Unavailable, match="did not run"):
        gated("cy")
    assert [to for to, *_ in ran] == ["ann"]


def test_result_reaches_the_caller_when_the_report_is_lost(guarded, deployment, relay, caplog):
    def send_last():
        relay.lose = relay.then_close = True
        return 7

    assert guarded(interlock.Gate(deployment.home, url=relay.url), send_last)() == 7
    assert "may not be on record" in caplog.text


@pytest.mark.parametrize("result", ["\0" * (9 << 20), "\ud800", {(1, 2): 3}], ids=["huge", "surrogate", "no JSON"])
def test_any_result_is_returned_and_reported(gate, result):
    assert gate.guard(name="send_odd")(lambda: result)() is result
    assert latest(gate)[0] == "done"


def test_path_is_judged_from_the_working_directory_and_through_links(gate, tmp_path, monkeypatch):
    (tmp_path / "private").mkdir()
    (tmp_path / "link").symlink_to("private")
    monkeypatch.chdir(tmp_path)
    save = gate.guard(name="save")(lambda path: path)
    assert save("open/a") == "open/a"
    for path in "private/a", "link/a", "./link//a", f"{tmp_path}/link/a", "open/../link/a":
        with pytest.raises(interlock.GoalDenied):
            save(path)


def test_link_made_during_the_wait_stops_the_run(gate, deployment, tmp_path, ran, meanwhile):
    def link_and_approve():
        action = deployment.request()
        (tmp_path / "lawsuit").symlink_to("private")
        deployment.approve(action)

    meanwhile(link_and_approve)
    with pytest.raises(interlock.NotDone, match="symbolic link"):
        gate.guard(name="save", wait=True)(lambda path: ran.append(path))(f"{tmp_path}/lawsuit/a")
    assert ran == []


def test_method_is_gated_without_its_object(gate):
    class Mailer:
        @gate.guard(unjudged=["self"])
        def send_note(self, to):
            return self

    mailer = Mailer()
    assert mailer.send_note("ann") is mailer
    assert latest(gate)[1]["arguments"] == '{"to":"ann"}'


def test_generator_is_refused_when_it_is_decorated(gate):
    with pytest.raises(TypeError, match="generator"):
        gate.guard(lambda: (yield))


def test_halt_stops_functions_and_texts(own_deployment, send_mail, ran):
    gate = interlock.Gate(own_deployment.home)
    own_deployment.cli("halt")
    with pytest.raises(interlock.HardDenied, match="halted"):
        gate.guard(send_mail)("ann")
    eventually(lambda: "halted" in gate.judge_text("hello", "input").reason)
    assert ran == []
