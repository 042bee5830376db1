"""A call that a server sends more than once is one call. Two calls that look alike stay two."""

import json

import pytest
from exchanges import chat, chunks, part, reading

from phasegate.models import Call

WHOLE = '{"n":1}'
FIRST = part("f", WHOLE, index=0, id="a")
OPENING = part("f", "", index=0, id="a")


def more(*pieces):
    return [part(None, piece, index=0) for piece in pieces]


async def streamed_calls(parts):
    return (await reading(chunks(*({"tool_calls": [part]} for part in parts)))).calls


REPEATS = {
    "whole": [FIRST, FIRST, FIRST],
    "at the next index": [FIRST, FIRST | {"index": 1}],
    "at the next index without the name": [FIRST, part(None, WHOLE, index=1, id="a")],
    "without the id": [FIRST, part("f", WHOLE, index=0)],
    "with no id at all": [part("f", WHOLE, index=0)] * 2,
    "arguments alone": [FIRST, *more(WHOLE)],
    "spaced otherwise": [FIRST, *more('{"n": 1}')],
    "fragments, then whole": [OPENING, *more('{"n"', ":1}", WHOLE)],
    "fragments, then the call": [OPENING, *more('{"n"', ":1}"), FIRST],
    "whole, then fragments": [FIRST, *more('{"n"', ":1}")],
    "everything so far": [OPENING, *more("{", '{"n":', WHOLE)],
    "after a placeholder": [part("f", "{}", index=0, id="a"), FIRST],
    "before a placeholder": [FIRST, *more("{}")],
}


@pytest.mark.parametrize("how", REPEATS)
async def test_a_repeat_in_a_stream(how):
    calls = await streamed_calls(REPEATS[how])
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [("f", {"n": 1})]


@pytest.mark.parametrize(
    "parts",
    [
        [FIRST, FIRST | {"id": "b"}],
        [part("f", WHOLE, index=0), part("f", WHOLE, index=1)],
        [part("f", WHOLE)] * 2,
        [FIRST, part("f", '{"n":2}', index=0, id="a")],
    ],
)
async def test_calls_that_only_look_alike(parts):
    assert len(await streamed_calls(parts)) == 2


@pytest.mark.parametrize(
    "pieces", [('{"n":', '{"n":1}}'), ('{"n":"', "{}", "{}", '"}'), (WHOLE, '{"n":2}')]
)
async def test_other_arguments_are_kept_as_written(pieces):
    assert await streamed_calls([OPENING, *more(*pieces)]) == (Call("f", "".join(pieces), "a"),)


async def test_a_repeat_in_a_whole_reply():
    second = part("g", WHOLE * 2, id="b", thought_signature="s")
    reply = await reading(chat(tool_calls=[FIRST, FIRST, second]))
    assert reply.calls == (Call("f", WHOLE, "a"), Call("g", WHOLE, "b"))
    assert reply.echo["calls"] == [{}, {"thought_signature": "s"}]


async def test_a_repeat_on_responses():
    item = {"type": "function_call", "name": "f", "arguments": WHOLE, "call_id": "a"}
    done = {"type": "response.output_item.done", "item": item}
    for body in (
        {"output": [item, item]},
        [done, done, {"type": "response.completed", "response": {}}],
    ):
        assert (await reading(body, "responses")).calls == (Call("f", WHOLE, "a"),)
