"""Each adapter, with its real library and a scripted model. The model must be told of each call's end."""

import asyncio
import re

import agents
import anthropic
import openai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from interlock.adapters.anthropic import MessagesTools
from interlock.adapters.langchain import langchain_tools
from interlock.adapters.openai import ChatTools, ResponsesTools
from interlock.adapters.openai_agents import agent_tools

ASK = {"role": "user", "content": "Settle the orders"}
NOTE = {"config": "kept", "self": "too"}
both = pytest.mark.parametrize("is_async", [False, True], ids=["blocking", "async"])


@pytest.fixture
def script(model, gate, effects):
    """Sets the model's calls, and checks what it was offered and told."""
    (notes,) = (name for name in ChatTools(gate).offered if name.startswith("notes"))
    model.calls = [("refund", {"amount": 5}), ("refund", {"amount": 900}), ("fail", {}), (notes, NOTE)]

    def check(offered, told):
        assert all(
            re.fullmatch(r"[\w-]{1,64}", name) and schema["type"] == "object" for name, schema in offered.items()
        )
        assert offered["refund"]["required"] == ["amount"] and "unlisted" not in offered
        assert list(told) == ["call_0", "call_1", "call_2", "call_3"]
        assert told["call_0"] == told["call_3"] == '{"ok": true}'
        assert "No refund over 500. Instead: Ask finance" in told["call_1"]
        assert "ran and failed" in told["call_2"]
        assert sorted(effects, key=len) == [{"amount": 5}, NOTE]

    return check


def answer(tools, reply, is_async):
    return asyncio.run(tools.arun(reply)) if is_async else tools.run(reply)


def seen_by_chat(model):
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in model.seen[0]["tools"]}
    return offered, {m["tool_call_id"]: m["content"] for m in model.seen[1]["messages"] if m["role"] == "tool"}


def seen_by_responses(model):
    offered = {tool["name"]: tool["parameters"] for tool in model.seen[0]["tools"] if tool["strict"] is False}
    return offered, {item["call_id"]: item["output"] for item in model.seen[1]["input"] if "output" in item}


def chat(tools, is_async=False):
    create = openai.OpenAI().chat.completions.create
    message = create(model="scripted", messages=[ASK], tools=tools.definitions).choices[0].message
    results = answer(tools, message, is_async)
    create(model="scripted", messages=[ASK, message, *results], tools=tools.definitions)
    return [result["content"] for result in results]


@both
def test_openai_chat(gate, model, script, is_async):
    told = chat(ChatTools(gate), is_async)
    script(*seen_by_chat(model))
    assert [text.startswith("Error: ") for text in told] == [False, True, True, False]


@both
def test_openai_responses(gate, model, script, is_async):
    tools, create = ResponsesTools(gate), openai.OpenAI().responses.create
    response = create(model="scripted", input=[ASK], tools=tools.definitions)
    create(model="scripted", input=[ASK, *response.output, *answer(tools, response, is_async)], tools=tools.definitions)
    script(*seen_by_responses(model))


@both
def test_anthropic(gate, model, script, is_async):
    tools, create = MessagesTools(gate), anthropic.Anthropic().messages.create
    message = create(model="scripted", max_tokens=99, messages=[ASK], tools=tools.definitions)
    turn = [
        {"role": "assistant", "content": message.content},
        {"role": "user", "content": answer(tools, message, is_async)},
    ]
    create(model="scripted", max_tokens=99, messages=[ASK, *turn], tools=tools.definitions)
    told = model.seen[1]["messages"][-1]["content"]
    offered = {tool["name"]: tool["input_schema"] for tool in model.seen[0]["tools"]}
    script(offered, {block["tool_use_id"]: block["content"] for block in told})
    assert [block["is_error"] for block in told] == [False, True, True, False]


def langchain_agent(tools):
    return create_agent(ChatOpenAI(model="scripted"), tools)


def langgraph_graph(tools):
    bound, graph = ChatOpenAI(model="scripted").bind_tools(tools), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile()


@both
@pytest.mark.parametrize("build", [langchain_agent, langgraph_graph])
def test_langchain_and_langgraph(gate, model, script, build, is_async):
    agent, state = build(langchain_tools(gate)), {"messages": [ASK]}
    messages = (asyncio.run(agent.ainvoke(state)) if is_async else agent.invoke(state))["messages"]
    script(*seen_by_chat(model))
    assert [m.status for m in messages if isinstance(m, ToolMessage)] == ["success", "error", "error", "success"]
    assert messages[-1].content == "Done."


def test_openai_agents(gate, model, script):
    agent = agents.Agent("desk", model="scripted", tools=agent_tools(gate))
    assert asyncio.run(agents.Runner.run(agent, [ASK])).final_output == "Done."
    script(*seen_by_responses(model))


def test_bad_calls_go_back_to_the_model_and_the_rest_still_run(gate, model, effects):
    model.calls = [
        ("refund", '{"amount": 1'),
        ("refund", '{"amount": 900, "amount": 1}'),
        ("refund", '{"amount": NaN}'),
        ("word_count", {"text": "left out"}),
        ("echo", {"text": "internal"}),
        ("refund", {"amount": 6}),
    ]
    told = chat(ChatTools(gate, [tool for tool in gate.tools() if not tool.read_only]))
    assert [text.startswith("Error: ") for text in told] == [True] * 4 + [False] * 2
    assert "withheld" in told[4] and "internal" not in told[4]
    assert effects == [{"amount": 6}]


def test_model_is_told_to_repeat_a_pending_call_or_the_adapter_waits(gate, model, deployment, effects, meanwhile):
    model.calls = [("refund", {"amount": 300})]
    assert "Repeat the very same call" in chat(ChatTools(gate))[0]
    meanwhile(deployment.approve)
    assert chat(ChatTools(gate, wait=True)) == ['{"ok": true}']
    assert effects == [{"amount": 300}]
