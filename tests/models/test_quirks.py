"""A server's complaint about the form of a request is met at once, and only asked about once."""

import json
from itertools import pairwise, product

import pytest
from exchanges import FIND, HELLO, ask, chat, chunks, part, turn
from model_server import ModelServer, Raw, error

from phasegate.models import Call, Message, ModelError, OpenAIModel, Reply, Request

USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
USER, ANSWER = Message("user", "And?"), Message("assistant", "So.")


def calling(id):
    return turn(Reply(calls=(Call("find", id=id),)))


@pytest.mark.parametrize(
    "complaint",
    [
        "Your organization must be verified to stream this model.",
        "Unsupported value: 'stream' does not support true with this model.",
        "This model doesn't support tool use in streaming mode.",
        "Streaming is not supported with tools",
    ],
)
async def test_a_refused_stream_is_asked_for_whole(api, complaint):
    with ModelServer([error(400, complaint), "one", "two"]) as server:
        model = OpenAIModel("m", server.url, api=api)
        assert [(await ask(model, streamed=True)).text for _ in range(2)] == ["one", "two"]
    assert [body.get("stream") for body in server.requests] == [True, None, None]


async def test_a_server_that_only_streams(api):
    with ModelServer([error(400, "Stream must be set to true"), "one"]) as server:
        reply = await ask(OpenAIModel("m", server.url, api=api))
    assert reply.text == "one" and reply.usage and server.requests[1]["stream"]


async def test_refused_stream_options_do_not_end_streaming():
    with ModelServer([error(400, "m does not support stream_options"), "ok"]) as server:
        await ask(OpenAIModel("m", server.url), streamed=True)
    assert server.requests[1]["stream"] and "stream_options" not in server.requests[1]


async def test_a_mend_that_changes_nothing_is_not_sent(api):
    with ModelServer([error(400, "Roles must alternate")]) as server:
        with pytest.raises(ModelError, match="must alternate"):
            await ask(OpenAIModel("m", server.url, api=api))
        assert len(server.requests) == 1


async def test_text_before_a_complaint_is_taken_back():
    broken = [chunks({"content": "Hm"})[0], {"error": {"message": "Streaming is not supported"}}]
    pieces = []
    with ModelServer([Raw(200, broken), "ok"]) as server:
        await OpenAIModel("m", server.url).complete(Request(HELLO, on_text=pieces.append))
    assert pieces == ["Hm", "", "ok"]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, USE_RESPONSES),
        error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        error(400, 'model "m" is not accessible via the /chat/completions endpoint'),
    ],
)
async def test_a_model_that_needs_the_responses_api(refusal, streamed):
    with ModelServer([refusal, Call("find"), "ok"], reasoning=True) as server:
        model = OpenAIModel("m", server.url)
        reply = await ask(model, HELLO, streamed)
        assert (await ask(model, HELLO + turn(reply), streamed)).text == "ok"
    assert ["input" in body for body in server.requests] == [False, True, True]


async def test_settings_follow_to_the_responses_api():
    settings = {
        "max_completion_tokens": 50,
        "reasoning_effort": "low",
        "verbosity": "low",
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}},
        "tool_choice": {"type": "function", "function": {"name": "find"}},
        "top_p": 1,
    }
    with ModelServer([error(400, USE_RESPONSES), "ok"]) as server:
        await ask(OpenAIModel("m", server.url, settings=settings))
    own = {"model", "input", "tools", "store", "include"}
    assert {name: value for name, value in server.requests[1].items() if name not in own} == {
        "max_output_tokens": 50,
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "low", "format": {"type": "json_schema", "name": "a", "schema": {}}},
        "tool_choice": {"type": "function", "name": "find"},
        "top_p": 1,
    }


async def test_a_gateway_without_the_api_that_it_advises():
    with ModelServer([error(400, USE_RESPONSES), Raw(404, "Not found"), "ok"]) as server:
        model = OpenAIModel("m", server.url)
        with pytest.raises(ModelError, match="set reasoning_effort to 'none'"):
            await ask(model)
        await ask(model, tools=())
    assert "messages" in server.requests[2]


@pytest.mark.parametrize(
    "refusal",
    [
        Raw(400, {"object": "error", "message": "Unexpected role 'user' after role 'tool'"}),
        error(500, "After the optional system message, conversation roles must alternate user"),
    ],
)
async def test_a_user_message_after_a_result(api, refusal):
    with ModelServer([refusal, "ok"]) as server:
        await ask(OpenAIModel("m", server.url, api=api), [*HELLO, *calling("a"), USER])
    roles = [message.role for message in server.model.requests[1].messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


async def test_any_history_is_put_in_turns():
    with ModelServer([error(400, "Roles must alternate"), *["ok"] * 28]) as server:
        model = OpenAIModel("m", server.url)
        await ask(model, [USER, USER])
        for kinds in product(range(3), repeat=3):
            steps = [([USER], [ANSWER], calling(f"c{n}"))[kind] for n, kind in enumerate(kinds)]
            history = [HELLO[0], *(message for step in steps for message in step), USER]
            await ask(model, history)
            sent = server.model.requests[-1].messages
            spoken = [m.role for m in sent[1:] if m.role != "tool" and not m.calls]
            assert spoken == ["user", "assistant"] * (len(spoken) // 2) + ["user"]
            assert ("tool", "user") not in pairwise(m.role for m in sent)
            assert sum(m.content.count("And?") for m in sent) == history.count(USER)


def thinking(id):
    """A call with signed reasoning, which reads the same on both APIs."""
    thought = {"type": "reasoning", "id": "rs", "encrypted_content": f"sealed-{id}"}
    call = {"type": "function_call", "name": FIND.name, "arguments": "{}", "call_id": id}
    body = chat(tool_calls=[part(FIND.name, id=id)], reasoning_details=[thought])
    return Raw(200, body | {"output": [thought, call]})


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "messages.1.content.0: Invalid `signature` in `thinking` block."),
        error(400, "`thinking` blocks in the latest assistant message cannot be modified."),
        error(400, "Corrupted thought signature."),
        error(400, "The encrypted content g could not be verified.", "invalid_encrypted_content"),
    ],
)
async def test_refused_reasoning_is_left_out_of_that_conversation_only(api, refusal):
    replies = [thinking("old"), refusal, thinking("new"), "other run", "restarted"]
    with ModelServer(replies, reasoning="reasoning_details") as server:
        model = OpenAIModel("m", server.url, api=api)
        before = HELLO + turn(await ask(model))
        after = before + turn(await ask(model, before))
        await ask(model, before)
        await ask(OpenAIModel("m", server.url, api=api), after)
    sent = [json.dumps(body) for body in server.requests]
    sealed = [[id for id in ("old", "new") if f"sealed-{id}" in body] for body in sent]
    assert sealed == [[], ["old"], [], ["old"], ["new"]]
