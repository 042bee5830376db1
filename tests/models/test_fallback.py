"""`FallbackModel`."""

import asyncio

import pytest
from model_server import ModelServer, Raw, error
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import (
    Call,
    ContextOverflow,
    FallbackModel,
    Message,
    ModelError,
    ModelUnavailable,
    OpenAIModel,
    Reply,
    Request,
    ScriptedModel,
    Usage,
)
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

HELLO = Request([Message("user", "Hello")])
DOWN = ModelUnavailable("down")


def named(name, replies, price=None):
    model = ScriptedModel(replies, price=price)
    model.name = name
    return model


async def who(model, request=HELLO):
    return (await model.complete(request)).model


async def test_a_run_goes_on_in_an_outage():
    class Count(BaseModel):
        n: int = 0

    @tool
    async def add(ctx: Context[Count], note: str) -> str:
        """Add one."""
        ctx.state.n += 1
        return note

    phase = Phase("count", "Count.", tools=[add], exits=[Exit("done", when=lambda s: s.n == 3)])
    turns = [Reply(calls=(Call("add", {"note": n}),), usage=Usage(0, 1000, 0)) for n in "abc"]
    with (
        ModelServer([turns[0], error(503, "down")], reasoning="reasoning_content") as first,
        ModelServer(turns[1:]) as second,  # It refuses the first one's reasoning.
    ):
        model = FallbackModel(
            OpenAIModel("dear", first.url, price=(100, 0)),
            OpenAIModel("cheap", second.url, price=(1, 0)),
        )
        flow = Workflow("counting", state=Count, phases=[phase])
        async with Controller(flow, model=model, store=":memory:") as controller:
            run = await controller.start("Count")
    assert (run.status, len(first.requests), second.rejected) == ("completed", 2, [])
    assert run.usage.cost == pytest.approx(0.102)


async def test_a_hanging_model_is_waited_for_once_and_then_probed_by_one_request():
    first = named("a", [lambda r: asyncio.sleep(9), lambda r: asyncio.sleep(0.01, "Hi"), "Hi"])
    model = FallbackModel(first, named("b", lambda r: "Hi"), timeout=0.1, cooldown=0.3)
    assert [await who(model), await who(model), len(first.requests)] == ["b", "b", 1]
    await asyncio.sleep(0.3)
    assert await asyncio.gather(who(model), who(model)) == ["a", "b"]
    assert await who(model) == "a"


async def test_the_servers_own_wait_replaces_the_cooldown():
    model = FallbackModel(named("a", [ModelUnavailable("busy", 0), "Hi"]), named("b", ["Hi"]))
    assert [await who(model), await who(model)] == ["b", "a"]


async def test_a_model_that_was_down_is_still_tried_last():
    model = FallbackModel(named("a", [DOWN, "Hi"]), named("b", ["Hi", DOWN]))
    assert [await who(model), await who(model)] == ["b", "a"]


async def test_streaming_and_the_last_model_are_not_cut_short():
    async def slow(request):
        for _ in range(8):
            await asyncio.sleep(0.05)
            if request.on_text:
                request.on_text(".")
        return "Hi"

    model = FallbackModel(named("a", slow), named("b", slow), timeout=0.3)
    assert await who(model, Request(HELLO.messages, on_text=lambda piece: None)) == "a"
    assert await who(model) == "b"


async def test_streamed_text_starts_again():
    broken, pieces = Raw(200, [{"choices": [{"delta": {"content": "Hel"}}]}]), []
    with ModelServer([broken]) as server:
        model = FallbackModel(OpenAIModel("a", server.url), named("b", ["Hi"]))
        await model.complete(Request(HELLO.messages, on_text=pieces.append))
    assert pieces == ["Hel", "", "Hi"]


@pytest.mark.parametrize("fault", [ModelError("wrong key"), ContextOverflow("too long")])
async def test_other_errors_of_the_first_model_are_raised(fault):
    second = named("b", ["Hi"])
    with pytest.raises(ModelError) as caught:
        await who(FallbackModel(named("a", [fault]), second))
    assert caught.value is fault and not second.requests


async def test_when_all_fail():
    errors = [ModelUnavailable("busy", 9), ModelError("wrong key"), ModelUnavailable("full", 4)]
    model = FallbackModel(*(named(n, [e]) for n, e in zip("abc", errors, strict=True)))
    with pytest.raises(ModelUnavailable, match="a: busy; b: wrong key; c: full") as caught:
        await who(model)
    assert caught.value.retry_after == 4
    with pytest.raises(ContextOverflow):
        await who(FallbackModel(named("a", [DOWN]), named("b", [ContextOverflow("too long")])))


async def test_each_model_gets_only_its_own_echo():
    first, second = named("a", [Reply("Hi", echo={"n": 1}), DOWN]), named("b", ["Hi"])
    model = FallbackModel(first, second)
    echo = (await model.complete(HELLO)).echo
    await model.complete(Request([Message("assistant", "Hi", echo=echo)]))
    assert [m.requests[-1].messages[0].echo for m in (first, second)] == [{"n": 1}, None]


@pytest.mark.parametrize("usage", [None, Usage(0, 100, 10)])
@pytest.mark.parametrize("price", [None, (0, 0)])
async def test_a_free_fallback_costs_nothing(usage, price):
    inner = FallbackModel(named("b", [DOWN], (5, 5)), named("c", [Reply("Hi", usage=usage)], price))
    reply = await FallbackModel(named("a", [DOWN], (9, 9)), inner).complete(HELLO)
    assert (reply.model, reply.usage.cost, reply.usage.estimated) == ("c", 0, usage is None)
    assert reply.usage.tokens > 0


def test_a_cost_limit_needs_every_price():
    dear, cheap, usage = named("a", [], (9, 9)), named("b", [], (1, 1)), Usage(0, 10**6)
    assert FallbackModel(cheap, dear).cost(usage) == 9
    assert FallbackModel(dear, named("c", [])).cost(usage) is None


def test_wrong_arguments():
    with pytest.raises(ValueError, match="two or more"):
        FallbackModel(named("a", []))
    with pytest.raises(TypeError, match=r"must be a Model, such as OpenAIModel\('gpt-5'\)"):
        FallbackModel(named("a", []), "gpt-5")
    with pytest.raises(ValueError, match="cooldown"):
        FallbackModel(named("a", []), named("b", []), cooldown=-1)
