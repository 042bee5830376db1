"""Faults of models and servers, from real HTTP through to the run, on both APIs."""

import asyncio
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from model_server import ModelServer, Raw, error
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, OpenAIModel, Reply
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, tool

WIRE = Path(__file__).parent / "wire"
SEARCH, PAY = Call("search", {"words": "tea"}), Call("pay")
AT_ONCE = {"retry-after": 0}


class Order(BaseModel):
    ran: list[str] = []


@tool
async def search(ctx: Context[Order], words: str) -> str:
    """Search the shop."""
    ctx.state.ran.append(words)
    return "found"


@tool
async def browse(page: int) -> str:
    """Read a page of the shop."""
    return f"page {page} " + "word " * 300


@tool
async def pay(ctx: Context[Order]) -> str:
    """Pay."""
    ctx.state.ran.append("pay")
    return "paid"


def shopping(budget=None):
    found, paid = Exit("buy", when=lambda s: s.ran), Exit("done", when=lambda s: "pay" in s.ran)
    examples = [("Find soap", Call("search", {"words": "soap"}), "found")]
    phases = [
        Phase("find", "Find it.", tools=[search, browse], exits=[found], examples=examples),
        Phase("buy", "Pay.", tools=[pay], exits=[paid]),
    ]
    return Workflow("shopping", state=Order, phases=phases, budget=budget or Budget(steps=12))


@pytest.fixture
def serving(api):
    @asynccontextmanager
    async def serving(replies, budget=None):
        with ModelServer(replies) as server:
            model = OpenAIModel("m", server.url, "the-secret-key", api)
            async with Controller(shopping(budget), model=model, store=":memory:") as controller:
                yield controller, server
        assert not server.rejected

    return serving


@pytest.fixture
def play(serving):
    async def play(*replies, budget=None):
        async with serving(replies, budget) as (controller, server):
            return await controller.start("Buy tea"), server.model.requests

    return play


def raw_calls(*calls, finish="tool_calls"):
    """A reply without usage, which reads the same on both APIs."""
    wrapped = [{"function": call, "id": call.get("id")} for call in calls]
    items = [{"type": "function_call", "call_id": call.get("id"), **call} for call in calls]
    choice = {"message": {"tool_calls": wrapped}, "finish_reason": finish}
    return Raw(200, {"choices": [choice], "output": items})


def done(run, *ran):
    return (run.status, run.state.ran) == ("completed", [*ran, "pay"])


@pytest.mark.parametrize("name", ["pay", "serch", "functions.search", ""])
async def test_a_tool_outside_the_phase_never_runs(play, name):
    run, requests = await play(Call(name), SEARCH, PAY)
    assert done(run, "tea")
    assert [t.name for t in requests[0].tools] == ["search", "browse"]
    refusal = requests[1].messages[-1]
    assert refusal.role == "tool" and "search" in refusal.content and "browse" in refusal.content


async def test_words_end_no_phase_where_tool_choice_is_ignored(serving):
    async with serving(["All done!", SEARCH, PAY]) as (controller, server):
        assert done(await controller.start("Buy tea"), "tea")
    assert server.model.requests[1].tools == server.model.requests[0].tools
    assert server.requests[0]["tool_choice"] == "required"


async def test_both_calls_settle_before_the_one_move(play):
    run, _ = await play([SEARCH, Call("search", {"words": "cups"})], PAY)
    assert done(run, "tea", "cups")
    assert list(run.path)[:2] == ["find", "buy"] and run.path.count("buy") == 1


@pytest.mark.parametrize("id", [{}, {"id": ""}, {"id": "same"}])
async def test_missing_and_repeated_ids_and_arguments_as_objects(play, id):
    def page(number):
        return {"name": "browse", "arguments": {"page": number}, **id}

    run, requests = await play(raw_calls(page(1), page(2)), raw_calls(page(3)), SEARCH, PAY)
    assert done(run, "tea")
    messages = requests[2].messages
    results = {m.call_id: m.content[:6] for m in messages if m.role == "tool"}
    pairs = [(c.arguments, results[c.id]) for m in messages for c in m.calls if c.name == "browse"]
    assert pairs == [(f'{{"page": {n}}}', f"page {n}") for n in (1, 2, 3)]


async def test_half_a_call_is_not_run(play):
    half = Reply(calls=(Call("search", '{"words": "co'),), cut_off=True)
    run, requests = await play(half, SEARCH, PAY)
    assert done(run, "tea")
    assert "cut off" in requests[1].messages[-1].content


async def test_a_call_cut_off_before_its_arguments_is_not_run(play):
    run, requests = await play(SEARCH, Reply(calls=(Call("pay", ""),), cut_off=True), PAY)
    assert done(run, "tea") and len(requests) == 3


@pytest.mark.parametrize("arguments", ["[1]", "null", '"tea"', "words=tea"])
async def test_arguments_that_are_no_object_leave_the_history_valid(play, arguments):
    run, _ = await play(Call("search", arguments), SEARCH, PAY)
    assert done(run, "tea")


async def test_calls_decide_beside_stop(play):
    run, _ = await play(
        raw_calls({"name": "search", "arguments": SEARCH.arguments}, finish="stop"), PAY
    )
    assert done(run, "tea")


async def test_missing_usage_is_estimated_and_budgets_bind(play):
    pages = [raw_calls({"name": "browse", "arguments": {"page": n}}) for n in range(9)]
    run, requests = await play(*pages, budget=Budget(tokens=1500))
    assert run.status == "paused" and "token" in run.reason
    assert run.usage.estimated and run.usage.tokens > 0 and len(requests) < 6


@pytest.mark.parametrize("reasoning", ["reasoning_content", "extra_content"])
async def test_reasoning_is_echoed_after_a_restart(api, reasoning, tmp_path):
    def controller():
        model = OpenAIModel("m", server.url, api=api)
        return Controller(shopping(), model=model, store=str(tmp_path / "runs.db"))

    replies = [Call("browse", {"page": 1}), error(401, "Bad key"), SEARCH, PAY]
    with ModelServer(replies, reasoning=reasoning) as server:
        async with controller() as first:
            run = await first.start("Buy tea")
        assert run.status == "paused"
        async with controller() as second:
            assert done(await second.resume(run.id), "tea")
    assert server.model.requests[2].messages[-2].calls[0].name == "browse"
    assert not any("not echoed" in why for why in server.rejected)


async def test_a_full_context_is_shrunk(play):
    full = Raw(400, (WIRE / "context_overflow.json").read_bytes())
    run, requests = await play(*(Call("browse", {"page": n}) for n in range(4)), full, SEARCH, PAY)
    assert done(run, "tea")
    refused, again = (sum(len(m.content) for m in r.messages) for r in requests[4:6])
    assert again < refused * 0.8


async def test_a_context_that_never_fits_pauses_the_run(serving):
    async with serving(lambda _: error(400, "No", "context_length_exceeded")) as (controller, _):
        run = await controller.start("Buy tea")
    assert run.status == "paused" and "context" in run.reason


async def test_passing_failures_are_retried(play):
    started = time.monotonic()
    limited = error(429, "Slow down", headers={"retry-after": 0.2})
    run, _ = await play(limited, Raw(502, "", AT_ONCE), SEARCH, Raw(0), PAY)
    assert done(run, "tea") and run.usage.steps == 2
    assert time.monotonic() - started >= 0.2


async def test_a_call_that_the_server_could_not_parse_is_asked_for_again(play):
    run, _ = await play(error(400, "Failed to call a function.", "tool_use_failed"), SEARCH, PAY)
    assert done(run, "tea")


async def test_a_repeated_call_runs_once(play):
    call = {"name": "search", "arguments": SEARCH.arguments, "id": "a"}
    run, _ = await play(raw_calls(call, call), PAY)
    assert done(run, "tea")


async def test_an_outage_pauses_the_run_until_it_is_resumed(serving):
    working = []
    async with serving(lambda _: working.pop() if working else Raw(503, "", AT_ONCE)) as (c, _):
        run = await c.start("Buy tea")
        assert run.status == "paused" and "503" in run.reason
        working += [PAY, SEARCH]
        assert done(await c.resume(run.id), "tea")


async def test_a_wait_beyond_the_time_budget_is_not_sat_out(play):
    limited = error(429, "Slow down", headers={"retry-after": 3600})
    run, requests = await play(limited, budget=Budget(seconds=60))
    assert (run.status, len(requests)) == ("paused", 1)


async def test_the_time_budget_interrupts_a_silent_server(play):
    run, _ = await play(lambda _: asyncio.sleep(600), budget=Budget(seconds=0.2))
    assert run.status == "paused" and "second" in run.reason


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(401, "Incorrect: the-secret-key"), "API key"),
        (error(429, "Pay up", "insufficient_quota"), "quota"),
    ],
)
async def test_lasting_failures_are_not_retried(play, reply, cause):
    run, requests = await play(reply)
    assert (run.status, len(requests)) == ("paused", 1)
    assert cause in run.reason and "the-secret-key" not in repr(run)


async def test_text_is_streamed_to_a_watcher(serving):
    words = "Let me look for that tea."
    async with serving([error(401, "No"), Reply(words, (SEARCH,)), PAY]) as (controller, server):
        run = await controller.start("Buy tea")
        pieces = []
        async for event in controller.events(run.id, follow=True):
            if event.type == "rested":  # The watcher is in place.
                await controller.resume(run.id, wait=False)
            pieces += [event.text] if event.type == "text" else []
    assert len(pieces) > 1 and "".join(pieces) == words
    assert [body.get("stream") for body in server.requests] == [None, True, True]
