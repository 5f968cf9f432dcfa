def test_verdict_says_what_the_host_may_go_on_with(either, gate, deployment):
    gate = either(gate)
    plain = gate.verdict("output", {"output": "hello"})
    assert plain and (plain.decision, plain.snapshot) == ("allow", {"output": "hello"}) and plain.answer.receipt
    rude = gate.verdict("output", {"output": "hello"}, annotations={"toxicity": 0.9})
    assert not rude and (rude.decision, rude.answer.rules) == ("deny", ("rude",))
    masked = gate.verdict("pre_model_call", {"messages": ["ann@example.com"]})
    assert masked and (masked.decision, masked.snapshot) == ("transform", {"messages": ["[redacted]"]})
    call = {"tool_call": {"name": "save", "args": {"text": "a lawsuit"}}}
    waiting = gate.verdict("pre_tool_call", call)
    assert not waiting and waiting.decision == "escalate"
    deployment.approve()
    assert gate.verdict("pre_tool_call", call)


def test_report_is_about_the_tool_call_and_not_a_later_verdict(gate):
    call = {"tool_call": {"name": "send_mail", "args": {}}}
    granted = gate.verdict("pre_tool_call", call, call_id="7")
    assert gate.verdict("post_tool_call", {**call, "tool_result": "sent"}, call_id="7")
    reported = gate.report("7", "sent")
    assert (reported.action, reported.status) == (granted.answer.action, "done")
