"""The client finds a way to hold a model to its legal turns, and remembers it."""

import json

import jsonschema
import pytest
from exchanges import FIND, HELLO, chat, turn
from model_server import ModelServer, Raw, error

from phasegate.models import Call, Message, OpenAIModel, Reply, Request, ToolSpec

LEAVE = ToolSpec("go_to_done", "Finished.", {"type": "object", "properties": {}})
FOUND = Call("find", {"q": "x"})
AS_JSON = json.dumps({"tool": "find", "arguments": {"q": "x"}})
MARKS = {"llama.cpp": {"timings": {"prompt_n": 1}}, "ollama": {"system_fingerprint": "fp_ollama"}}


def forced(messages=HELLO, tools=(FIND, LEAVE)):
    return Request(messages, tools, must_call=True)


def made(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.calls]


def ways(server):
    def way(body):
        return "schema" if "response_format" in body or "text" in body else body.get("tool_choice")

    return [way(body) for body in server.requests]


def accepts(body, value):
    schema = body["response_format"]["json_schema"]["schema"]
    return jsonschema.Draft202012Validator(schema).is_valid(value)


async def test_a_call_is_required_only_where_text_is_of_no_use(api):
    with ModelServer([FOUND, "Hello"]) as server:
        model = OpenAIModel("m", server.url, api=api)
        await model.complete(forced())
        assert (await model.complete(Request(HELLO, [FIND]))).text == "Hello"
    assert ways(server) == ["required", None]


async def test_a_refused_tool_choice_is_dropped_for_good(api):
    with ModelServer([error(400, "tool_choice is not supported"), FOUND, FOUND]) as server:
        model = OpenAIModel("m", server.url, api=api)
        assert all([(await model.complete(forced())).calls for _ in range(2)])
    assert ways(server) == ["required", None, None]


@pytest.mark.parametrize("mark", MARKS.values(), ids=MARKS)
@pytest.mark.parametrize("text", ["", "Sure!", AS_JSON])
async def test_a_local_server_that_ignores_tool_choice_gets_a_schema(mark, text):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    with ModelServer(
        [Raw(200, chat(content=text, usage=usage) | mark), AS_JSON, AS_JSON]
    ) as server:
        model = OpenAIModel("m", server.url)
        first, second = await model.complete(forced()), await model.complete(forced())
    assert ways(server) == ["required", "schema", "schema"] and not server.rejected
    assert made(first) == made(second) == [("find", {"q": "x"})] and not first.text
    assert first.usage.input_tokens == second.usage.input_tokens + 1000


async def test_a_server_with_no_tools_gets_a_schema(api):
    refusal = error(400, "m does not support tools")
    with ModelServer([refusal, refusal, AS_JSON, AS_JSON]) as server:
        model = OpenAIModel("m", server.url, api=api)
        assert all([(await model.complete(forced())).calls for _ in range(2)])
    assert ways(server) == ["required", None, "schema", "schema"]


@pytest.mark.parametrize("failure", [error(400, "response_format is not supported"), "Sure!"])
async def test_a_server_with_neither_is_tried_once(failure):
    with ModelServer(["Hm.", "Well.", failure, "Yes."]) as server:
        model = OpenAIModel("m", server.url)
        texts = [(await model.complete(forced())).text for _ in range(3)]
    assert texts == ["Hm.", "Well.", "Yes."]
    assert ways(server) == ["required", "required", "schema", "required"]


@pytest.mark.parametrize(
    ("way", "sent"), [("none", None), ("tool_choice", "required"), ("schema", "schema")]
)
async def test_the_users_choice_stands(way, sent):
    with ModelServer([Raw(200, chat(content="Sure!") | MARKS["ollama"])] * 2) as server:
        model = OpenAIModel("m", server.url, constrain=way)
        for _ in range(2):
            await model.complete(forced())
    assert ways(server) == [sent, sent]


def test_an_unknown_way_is_refused():
    with pytest.raises(ValueError, match="constrain must be one of auto, tool_choice"):
        OpenAIModel("m", "http://127.0.0.1:1/v1", constrain="grammar")


@pytest.mark.parametrize("must_call", [True, False])
async def test_the_schema_allows_the_legal_turns_alone(must_call):
    with ModelServer([AS_JSON]) as server:
        model = OpenAIModel("m", server.url, constrain="schema")
        await model.complete(Request(HELLO, [FIND, LEAVE], must_call=must_call))
    (body,) = server.requests
    assert "tools" not in body and "go_to_done: Finished." in body["messages"][0]["content"]
    assert accepts(body, json.loads(AS_JSON))
    assert accepts(body, {"tool": "go_to_done", "arguments": {}})
    assert not accepts(body, {"tool": "pay", "arguments": {}})
    assert not accepts(body, {"tool": "find", "arguments": {"q": 1}})
    assert accepts(body, {"say": "Hello"}) != must_call


async def test_the_only_legal_call_is_its_bare_arguments():
    with ModelServer(['{"q": "x"}', '{"q": "y"}']) as server:
        model = OpenAIModel("m", server.url, constrain="schema", settings={"temperature": 0.5})
        reply = await model.complete(forced(tools=[FIND]))
        await model.complete(forced([*HELLO, *turn(reply), Message("user", "And?")], [FIND]))
    assert made(reply) == [("find", {"q": "x"})] and not server.rejected
    body = server.requests[1]
    assert [m["role"] for m in body["messages"]] == ["system", "user", "assistant", "user"]
    assert body["messages"][-1]["content"] == "Result of find: found\n\nAnd?"
    assert body["temperature"] == 0.5


@pytest.mark.parametrize(
    ("text", "shown"), [('{"say": "Caf\\u00e9 is \\"open\\""}', 'Café is "open"'), (AS_JSON, "")]
)
async def test_a_watcher_gets_the_words_and_no_json(text, shown):
    pieces = []
    with ModelServer([text]) as server:
        model = OpenAIModel("m", server.url, constrain="schema")
        reply = await model.complete(Request(HELLO, [FIND], on_text=pieces.append))
    assert "".join(pieces) == reply.text == shown


@pytest.mark.parametrize(
    ("text", "calls"),
    [(AS_JSON, [("find", {"q": "x"})]), ('{"error": "no"}', []), ('{"say": "Hi"}', [])],
)
async def test_other_json_is_not_taken_for_the_only_calls_arguments(text, calls):
    with ModelServer([text]) as server:
        model = OpenAIModel("m", server.url, constrain="schema")
        assert made(await model.complete(forced(tools=[FIND]))) == calls


async def test_two_tools_may_define_the_same_name():
    def tree(name, leaf):
        node = {"$ref": "#/$defs/Node"}
        nodes = {"Node": {"type": "object", "properties": {"leaf": {"type": leaf}, "next": node}}}
        return ToolSpec(name, "", {"type": "object", "properties": {"root": node}, "$defs": nodes})

    with ModelServer([AS_JSON]) as server:
        model = OpenAIModel("m", server.url, constrain="schema")
        await model.complete(forced(tools=[tree("a", "string"), tree("b", "integer")]))
    words = {"root": {"next": {"leaf": "word"}}}
    assert accepts(server.requests[0], {"tool": "a", "arguments": words})
    assert not accepts(server.requests[0], {"tool": "b", "arguments": words})


async def test_json_that_is_cut_off_is_not_shown():
    with ModelServer([Reply('{"tool": "find", "argum', cut_off=True)]) as server:
        reply = await OpenAIModel("m", server.url, constrain="schema").complete(forced())
    assert (reply.text, reply.calls, reply.cut_off) == ("", (), True)
