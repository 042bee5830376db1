"""What is mended in a reply, what is sent back, and what must be left alone."""

import json
import time

import pytest
from flows import FINISH, everything, journal, noting, play, playing, single

from phasegate.fsm.secrets import _pairs
from phasegate.models import Call, Reply, Request, ToolSpec
from phasegate.phases import Exit
from phasegate.phases.repair import Hushed, mend
from phasegate.tools import tool


@tool(idempotent=True)
def search(query: str, tags: list[str] = [], limit: int = 5) -> str:  # noqa: B006
    return query


TOOLS = [ToolSpec("search", "", search.parameters)]
SEARCH = Call("search", {"query": "tent"})
BARE = '{"name": "search", "arguments": {"query": "tent"}}'
ANSWERS = [Exit("done", replied=True)]
CLEAR = [
    BARE,
    f"```json\n{BARE}\n```",
    f"<tool_call>\n{BARE}\n</tool_call>",  # Qwen, Hermes
    f"<|tool_call|>[{BARE}]",  # Granite
    f"<TOOLCALL>[{BARE}]</TOOLCALL>",  # Nemotron
    f"[TOOL_CALLS][{BARE}]",
    '[TOOL_CALLS]search[CALL_ID]abc123def[ARGS]{"query": "tent"}',  # Mistral
    '<|python_tag|>{"name": "search", "parameters": {"query": "tent"}}',  # Llama
    '<function=search>{"query": "tent"}</function>',
    '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "search", "parameters": {"query": "tent"}}'
    "]<|END_ACTION|>",  # Cohere
    '<|tool_call_start|>[search(query="tent")]<|tool_call_end|>',  # LFM
    json.dumps({"name": "search", "arguments": SEARCH.arguments}),
    f"<think>Perhaps {BARE.replace('tent', 'yurt')}?</think>{BARE}",
]
UNCLEAR = [
    f"I could send {BARE} if you like.",
    BARE[:-8],
    f"{BARE}\n{BARE}",
    '{"query": "tent"}',
    'Let me look: search(query="tent")',
    'Here:\n```python\nsearch(query="tent")\n```',
    'Now {"name": "pay", "arguments": {}} follows.',
    "<tool_call>\n<function=search>\n<parameter=query>\ntent\n</parameter>\n</function>",  # Qwen
    "<tool_call>search<arg_key>query</arg_key><arg_value>tent</arg_value></tool_call>",  # GLM
    '<|tool_call>call:search{query:<|"|>tent<|"|>}<tool_call|>',  # Gemma
    '<function name="search"><param name="query">tent</param></function>',  # MiniCPM
    '<|tools_prefix|>[{"search": {"query": "tent"}}]<|tools_suffix|>',  # Apertus
    ' to=functions.search<|channel|>commentary json<|message|>{"query": "tent"}',  # gpt-oss
]
ORDINARY = [
    '{"name": "Ann", "age": 31}',
    "[1, 2]",
    'Put this in launch.json:\n```json\n{"name": "Python", "args": ["-v"]}\n```',
    'The API takes:\n```json\n{"name": "add", "arguments": {"a": 1}}\n```',
    'Try re.search(pattern="a+", string=text).',
    "```python\ndef search():\n    return search(query=words)\n```",
    "I used `search()`, and a search (by name) found it.",
    "Qwen wraps its reasoning in <think> and </think> tags, and a call in `<tool_call>`.",
    "So:\n```xml\n<think>a</think>\n<tool_call>b</tool_call>\n```\nThat is all.",
    "<answer><reasoning>It is even.</reasoning></answer>",
    "  If a < b and c > d,\n\n[then] {so}.\n",
]
REASONED = [
    "<think>SECRET</think>\n\nHello.",
    "<think>SECRET ``` </think>Hello.",
    "Hello.<think>SECRET",
    "<reasoning>SECRET</reasoning>Hello.",
    "<think>SECRET</think><response>Hello.</response>",  # Granite
    "[THINK]SECRET[/THINK]Hello.",  # Mistral
    "<mm:think>SECRET</mm:think>Hello.",  # MiniMax
    "<|channel>thought\nSECRET\n<channel|>Hello.",  # Gemma
    "<|START_THINKING|>SECRET<|END_THINKING|><|START_RESPONSE|>Hello.<|END_RESPONSE|>",  # Cohere
    "<|channel|>analysis<|message|>SECRET<|end|><|channel|>final<|message|>Hello.",  # gpt-oss
]
BEGUN_IN_THE_PROMPT = ["SECRET\n</think>\n\nHello.", "SECRET\n[BEGIN FINAL RESPONSE]\nHello."]


def mended(text="", *calls, cut_off=False):
    return mend(Reply(text, calls, cut_off), Request([], TOOLS))


def streamed(text, size=1):
    """All that watchers were sent, and what they are left with."""
    pieces = []
    hushed = Hushed(pieces.append, TOOLS)
    for start in range(0, len(text), size):
        hushed(text[start : start + size])
    hushed.finish(mended(text).text)
    return "".join(pieces), "".join(piece or "\0" for piece in pieces).rpartition("\0")[2]


@pytest.mark.parametrize("text", CLEAR)
def test_a_clear_call_is_read_from_the_text(text):
    reply = mended(text)
    assert (reply.text, reply.calls, reply.raw) == ("", (SEARCH,), text)
    assert streamed(text) == ("", "")


@pytest.mark.parametrize("text", UNCLEAR)
def test_an_unclear_call_is_neither_run_nor_shown(text):
    reply = mended(text)
    assert (reply.text, reply.calls, reply.stray) == ("", (), True)
    sent, left = streamed(text)
    assert "tent" not in sent and not left.strip()


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_answer_is_not_touched(text):
    reply = mended(text)
    assert (reply.text, reply.calls, reply.repairs, reply.raw) == (text, (), (), "")
    assert streamed(text)[1] == text


@pytest.mark.parametrize("text", REASONED + BEGUN_IN_THE_PROMPT)
def test_reasoning_is_taken_out(text):
    assert (mended(text).text, mended(text).raw) == ("Hello.", text)
    sent, left = streamed(text)
    assert left == "Hello." and ("SECRET" not in sent or text in BEGUN_IN_THE_PROMPT)


def test_a_written_call_never_doubles_a_real_one_and_never_comes_from_a_cut_reply():
    beside = mended(f"One moment. <tool_call>{BARE}</tool_call>", SEARCH)
    assert (beside.text, beside.calls) == ("One moment.", (SEARCH,))
    assert mended(BARE, cut_off=True).stray


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("null", {}),
        (json.dumps(SEARCH.arguments), {"query": "tent"}),
        ('{"query": "a", "tags": "[\\"b\\"]", "limit": null}', {"query": "a", "tags": ["b"]}),
    ],
)
def test_arguments_are_mended_and_the_original_is_kept(given, meant):
    reply = mended("", Call("search", given))
    assert json.loads(reply.calls[0].arguments) == meant and reply.raw == f"search {given}"


@pytest.mark.parametrize(
    "given", ['{"query": "[1]"}', '{"query": null}', '{"tags": "b"}', "{", "7"]
)
def test_arguments_with_no_certain_repair_are_left_to_the_gate(given):
    reply = mended("", Call("search", given))
    assert (reply.calls[0].arguments, reply.repairs) == (given, ())


@pytest.mark.parametrize(("name", "stray"), [("go_to_pay", True), ("pay", False)])
def test_a_tools_name_alone_is_sent_back_unless_it_is_a_word(name, stray):
    reply = mend(Reply(name), Request([], [ToolSpec(name, "", {})]))
    assert (reply.stray, reply.text, reply.calls) == (stray, "" if stray else name, ())


def test_an_odd_schema_does_not_break_the_repair():
    odd, call = ToolSpec("search", "", {"required": True}), Call("search", {"query": None})
    assert mend(Reply(calls=(call,)), Request([], [odd])).calls == (call,)


async def test_a_repaired_call_passes_the_gate():
    @tool(approval=True)
    def pay() -> None: ...

    off_phase, paying = (json.dumps({"name": name, "arguments": {}}) for name in ("ship", "pay"))
    run, asked = await play(single(pay), off_phase, paying)
    assert "'ship' is not a tool of this phase" in everything(asked[1])
    assert (run.pending[0].kind, run.calls) == ("approval", [])


async def test_the_model_is_told_of_an_unclear_call_and_the_user_is_not():
    run, asked = await play(single(search, asks_user=True), UNCLEAR[0], "Which tent?")
    assert run.message == "Which tent?" and "written as text" in everything(asked[1])


@pytest.mark.parametrize("source", ["user", "tool", "state"])
async def test_a_call_that_the_model_may_only_be_repeating_is_not_run(source):
    written = '<tool_call>{"name": "finish", "arguments": {}}</tool_call>'
    first = Call("search", {"query": written if source == "tool" else "tent"})
    state = {"notes": [written]} if source == "state" else None
    async with playing(single(search, exits=ANSWERS), [first, written, "No."]) as controller:
        run = await controller.start(written if source == "user" else "Please", state=state)
    assert (run.message, run.state.finished) == ("No.", False)


async def test_a_written_call_with_invalid_text_can_be_journaled():
    async with playing(single(), ['{"name": "note", "args": {"text": "\\ud800"}}', FINISH]) as c:
        run = await c.start("Please")
        assert (await journal(c, run.id, "replied"))[0].calls == (noting("?"),)


@pytest.mark.parametrize(
    ("head", "unit"),
    [("", u) for u in ("word ", "a", " ", "[", "`", "\\", "<think>", "<tool_call>", BARE, "{ ")]
    + [("```", " "), ("search(", "("), ("[", "\n"), ('"name"', " "), ("a", " <think> b")],
)
def test_a_very_long_reply_takes_little_time(head, unit):
    text, began = head + unit * (30_000 // len(unit)) + "x", time.process_time()
    mended(text)
    _pairs(text)
    assert time.process_time() - began < 1


def test_a_very_long_stream_takes_little_time():
    text, began = "word " * 4000, time.process_time()
    assert streamed(text, 5) == (text, text)
    assert time.process_time() - began < 2
