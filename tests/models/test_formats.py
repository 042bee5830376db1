"""Requests as a strict server wants them, and replies as real and careless servers give them."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from exchanges import FIND, HELLO, ask, chat, chunks, part, reading, turn
from model_server import ModelServer, Raw, error

from phasegate.models import Call, Message, ModelError, OpenAIModel, Reply, Request, ToolSpec, Usage

WIRE = Path(__file__).parent / "wire"


async def test_a_conversation_there_and_back(api, streamed):
    usage = Usage(input_tokens=30, output_tokens=7, cached_tokens=20, cache_write_tokens=6)
    calls = (Call("find", {"q": "thé 🍵"}, "a"), Call("find", {"q": "two"}, "b"))
    replies = [Reply("Looking, café…", calls, usage=usage), Reply("Hal", cut_off=True, usage=usage)]
    with ModelServer(replies) as server:
        model = OpenAIModel("m", server.url, api=api)
        assert await ask(model, HELLO, streamed) == replies[0]
        assert await ask(model, HELLO + turn(replies[0]), streamed) == replies[1]
    assert server.model.requests[1] == Request(HELLO + turn(replies[0]), [FIND])
    body = server.requests[1]
    assert body.get("stream", False) == streamed and "tool_choice" not in body
    assert api == "chat" or (body["store"], body["tools"][0]["strict"]) == (False, False)


async def test_settings_go_into_the_body(api):
    with ModelServer(["a", "b"]) as server:
        settings = {"temperature": 0, "parallel_tool_calls": False}
        model = OpenAIModel("m", server.url, api=api, settings=settings)
        await ask(model)
        await ask(model, tools=())
    assert server.requests[0].items() >= settings.items()
    assert server.requests[1]["temperature"] == 0


@pytest.mark.parametrize(
    ("sample", "text", "names", "cut_off", "tokens"),
    [
        ("plain", "The capital of France is Paris.", [], False, (27, 8, 4)),
        ("named_tool_choice", "Hello! How can I help you today?", [], False, (249, 10, 9)),
        ("tool_call", "", ["save_profile"], False, (630, 66, 601)),
        (
            "parallel_calls",
            "",
            ["search_amazon", "search_etsy", "search_ebay"],
            False,
            (561, 80, 256),
        ),
        ("parallel_zero_shot", "<tool_search>", [], True, (253, 70, 3)),
        ("truncated_text", "I'm afraid I'm", [], True, (26, 5, 14)),
        ("truncated_tool_call", "", ["save_profile"], True, (630, 30, 629)),
    ],
)
async def test_replies_of_llama_cpp(sample, text, names, cut_off, tokens):
    reply = await reading((WIRE / f"{sample}.json").read_bytes())
    assert reply.text.partition("\n")[0] == text
    assert [call.name for call in reply.calls] == names
    assert (reply.cut_off, reply.usage) == (cut_off, Usage(0, *tokens))


async def test_a_stream_of_llama_cpp_says_what_its_whole_reply_does():
    stream = (WIRE / "tool_call_stream.sse").read_bytes()
    streamed = await reading(Raw(200, stream, {"content-type": "text/event-stream"}))
    whole = await reading((WIRE / "tool_call.json").read_bytes())
    assert [c.arguments for c in streamed.calls] == [c.arguments for c in whole.calls]
    assert streamed.usage == Usage(0, 630, 66, 629)


async def test_careless_calls():
    calls = [
        part("a", {"q": "é"}),
        part("b", "", id=None),
        part("c", id=7),
        part(None, "{", id="x"),
    ]
    assert await reading(chat("stop", tool_calls=calls)) == Reply(
        calls=(Call("a", '{"q": "é"}'), Call("b"), Call("c", id="7"), Call("", "{", "x"))
    )
    item = {"type": "function_call", "name": "a", "arguments": {"q": 1}}
    assert await reading({"output": [item]}, "responses") == Reply(calls=(Call("a", {"q": 1}),))


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ({"content": [{"type": "text", "text": "a"}, {"type": "thinking"}, {"text": "b"}]}, "ab"),
        ({"content": None, "refusal": "I cannot."}, "I cannot."),
        ({"content": [{"type": "refusal", "refusal": "No."}], "tool_calls": None}, "No."),
    ],
)
async def test_content_in_other_shapes(message, text):
    assert (await reading(chat(**message))).text == text
    assert (await reading(chunks(message))).text == text


async def test_a_refusal_on_responses():
    item = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    assert (await reading({"output": [item]}, "responses")).text == "No."


async def test_a_filtered_reply():
    assert (await reading(chat("content_filter", content="Well"))).cut_off
    stopped = {"output": [], "incomplete_details": {"reason": "content_filter"}}
    for body, api in (chat("content_filter"), "chat"), (stopped, "responses"):
        with pytest.raises(ModelError, match=r"refused.*content_filter"):
            await reading(body, api)


async def test_a_response_that_used_every_token_was_cut_off():
    body = {"status": "completed", "output": [], "usage": {"input_tokens": 9, "output_tokens": 5}}
    assert (await reading(body, "responses", settings={"max_output_tokens": 5})).cut_off
    assert not (await reading(body, "responses", settings={"max_output_tokens": 6})).cut_off


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ("lots", None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": float("nan")}, None),
        ({"prompt_tokens": 5, "completion_tokens": -1, "prompt_tokens_details": None}, Usage(0, 5)),
        ({"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 50}, Usage(0, 5, 45)),
    ],
)
async def test_odd_usage(usage, expected):
    assert (await reading(chat(content="a", usage=usage))).usage == expected


@pytest.mark.parametrize(
    ("counts", "read", "written"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 2, "cache_creation_tokens": 3}}, 2, 3),
        ({"cache_read_input_tokens": 2, "cache_creation_input_tokens": 3}, 2, 3),
        ({"prompt_cache_hit_tokens": 4}, 4, 0),
        ({"prompt_tokens_details": {"cached_tokens": 8, "cache_write_tokens": 8}}, 8, 2),
    ],
)
async def test_cache_counts_under_other_names(counts, read, written):
    usage = (await reading(chat(content="a", usage={"prompt_tokens": 10, **counts}))).usage
    assert (usage.cached_tokens, usage.cache_write_tokens) == (read, written)


async def test_lone_surrogates_from_the_server():
    bad = "a\ud83d"
    reply = await reading(chat(content=bad, reasoning=bad, tool_calls=[part(bad, bad, id=bad)]))
    assert json.dumps(asdict(reply), ensure_ascii=False).encode().count("a\ufffd".encode()) == 5


async def test_a_surrogate_pair_split_between_chunks():
    with ModelServer([Raw(200, chunks({"content": "\ud83c"}, {"content": "\udf75"}))]) as server:
        reply = await OpenAIModel("m", server.url).complete(Request(HELLO, on_text=str.encode))
    assert reply.text == "🍵"


@pytest.mark.parametrize(
    "parts",
    [
        [
            part("f", '{"n":', id="a"),
            part(None, "1}"),
            part("f", "", id="b"),
            part(None, '{"n":2}'),
        ],
        [part("f", '{"n":1}', index=0, id="a"), part("f", '{"n":2}', index=0, id="b")],
        [part("f", '{"n":1}'), part("f", '{"n":2}')],
        [part("f", {"n": 1}, index=3), part("f", {"n": 2}, index=4)],
        [
            part("f", id="a"),
            part("f", id="b"),
            part("", '{"n":1}', id="a"),
            part("", '{"n":2}', id="b"),
        ],
        [
            part("f", index=0),
            part("f", index=1),
            part("", '{"n":2}', index=1),
            part("", '{"n":1}', index=0),
        ],
        [
            part("f", '{"n":', id="a"),
            part("f", "1}", id="a"),
            part("f", "", id="a"),
            part("f", '{"n":2}', id="b"),
        ],
    ],
    ids=[
        "no index",
        "one index",
        "no id",
        "objects",
        "mixed by id",
        "mixed by index",
        "repeated name",
    ],
)
async def test_calls_in_a_stream(parts):
    reply = await reading(chunks(*({"tool_calls": [part]} for part in parts)))
    assert [(c.name, json.loads(c.arguments)) for c in reply.calls] == [
        ("f", {"n": 1}),
        ("f", {"n": 2}),
    ]


async def test_a_server_that_will_not_stream(api):
    body = chat(content="Hi") | {"output": [{"type": "message", "content": "Hi"}]}
    with ModelServer([Raw(200, body)]) as server:
        assert (await ask(OpenAIModel("m", server.url, api=api), streamed=True)).text == "Hi"


async def test_a_last_event_without_the_output():
    item = {"type": "function_call", "name": "a", "arguments": "{}", "call_id": "c"}
    events = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"output": []}},
    ]
    assert (await reading(events, "responses")).calls == (Call("a", id="c"),)


THINKERS = [
    ("chat", "reasoning_content"),
    ("chat", "reasoning"),
    ("chat", "reasoning_details"),
    ("chat", "extra_content"),
    ("responses", True),
]


@pytest.mark.parametrize(("api", "reasoning"), THINKERS)
async def test_reasoning_goes_back_from_a_new_model_object(api, reasoning, streamed):
    first = Reply("Let me see", (Call("find"), Call("find")))
    with ModelServer([first, "ok"], reasoning=reasoning) as server:
        reply = await ask(OpenAIModel("m", server.url, api=api), HELLO, streamed)
        model = OpenAIModel("m", server.url, api=api)
        assert (await ask(model, HELLO + turn(reply), streamed)).text == "ok"
        with pytest.raises(ModelError, match="not echoed"):
            await ask(model, HELLO + turn(Reply(reply.text, reply.calls)))


@pytest.mark.parametrize(("api", "reasoning"), THINKERS)
async def test_calls_that_code_wrote_reach_a_server_that_wants_reasoning(api, reasoning):
    history = HELLO + turn(Reply(calls=(Call("find", id="example"),)))
    with ModelServer(["one", "two"], reasoning=reasoning) as server:
        model = OpenAIModel("m", server.url, api=api)
        assert [(await ask(model, history)).text for _ in range(2)] == ["one", "two"]
    assert len(server.rejected) == (reasoning in ("reasoning_content", "extra_content"))


@pytest.mark.parametrize(("api", "reasoning"), THINKERS)
async def test_another_models_reasoning_is_left_out(api, reasoning):
    with ModelServer([Call("find", id="a")], reasoning=reasoning) as server:
        reply = await ask(OpenAIModel("m", server.url, api=api))
    assert reply.echo
    with ModelServer(lambda _: "ok") as server:
        for name, other in ("n", api), ("m", "chat" if api == "responses" else "responses"):
            model = OpenAIModel(name, server.url, api=other)
            await ask(model, HELLO + turn(reply))
            await ask(model, HELLO + turn(Reply(calls=reply.calls)))
            assert server.requests[-1] == server.requests[-2]


async def test_reasoning_in_fragments_is_joined():
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "x", "index": 0}
    blocks = [block | {"text": "a"}, block | {"text": "b"}, block | {"signature": "s"}, sealed]
    reply = await reading(chunks(*({"reasoning": "r", "reasoning_details": [b]} for b in blocks)))
    assert reply.echo["message"] == {
        "reasoning": "rrrr",
        "reasoning_details": [block | {"text": "ab", "signature": "s"}, sealed],
    }


async def test_response_items_go_back_in_order_with_the_mended_call():
    thought = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "e"}
    content = [{"type": "output_text", "text": "Hm"}]
    said = {"type": "message", "role": "assistant", "content": content, "phase": "commentary"}
    call = {"type": "function_call", "id": "fc", "name": "find", "arguments": "{"}
    with ModelServer(
        [Raw(200, {"output": [thought, said, thought, call, thought]}), "ok"]
    ) as server:
        model = OpenAIModel("m", server.url, api="responses")
        reply = await ask(model)
        await ask(
            model, HELLO + turn(Reply(reply.text, (Call("find", id="new"),), echo=reply.echo))
        )
    mended = call | {"arguments": "{}", "call_id": "new"}
    assert server.requests[1]["input"][2:-1] == [thought, said, thought, mended]


async def test_a_history_that_a_bad_model_wrote_is_still_valid(api):
    calls = (Call("multi_tool.parallel", id="a"), Call("", id="b"), Call("é" * 99, id="c" * 99))
    history = [*HELLO, *turn(Reply()), Message("user", "caf\udce9"), *turn(Reply(calls=calls))]
    with ModelServer(["ok"]) as server:
        assert (await ask(OpenAIModel("m", server.url, api=api), history)).text == "ok"


@pytest.mark.parametrize(
    ("api", "field", "complaint"),
    [
        ("chat", "stream_options", "Unrecognized request argument supplied: stream_options"),
        ("responses", "include", "Encrypted content is not supported with this model."),
    ],
)
async def test_a_refused_field_is_dropped_and_asked_about_only_once(api, field, complaint):
    with ModelServer([error(400, complaint), "ok", error(400, complaint)]) as server:
        model = OpenAIModel("m", server.url, api=api)
        assert (await ask(model, streamed=True)).text == "ok"
        with pytest.raises(ModelError):
            await ask(model, streamed=True)
    assert [field in body for body in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("more", "tool", "why"),
    [
        ([Message("assistant", calls=(Call("find", id="a"),))], FIND, "no result"),
        ([Message("tool", "x", call_id="a")], FIND, "no call"),
        (turn(Reply(calls=(Call("find"),))), FIND, "empty or repeated"),
        (turn(Reply(calls=(Call("find", id="a"),))) * 2, FIND, "empty or repeated"),
        (turn(Reply(calls=(Call("find", "{", "a"),))), FIND, "JSONDecodeError"),
        ([], ToolSpec("a b", "", {"type": "object"}), "tool name"),
        ([], ToolSpec("a", "", {"type": "object", "required": "q"}), "SchemaError"),
    ],
)
async def test_the_test_server_is_strict(api, more, tool, why):
    with ModelServer(["ok"]) as server, pytest.raises(ModelError, match=why):
        await ask(OpenAIModel("m", server.url, api=api), HELLO + more, tools=[tool])
    assert len(server.rejected) == 1
