"""`Phase(fills=…)` and `Phase(question=…)`."""

import json
from datetime import date
from decimal import Decimal
from enum import Enum

import pytest
from flows import Clock, everything, journal, play, playing, results
from pydantic import BaseModel, Field, SecretStr, field_validator

from phasegate.fsm import Workflow
from phasegate.fsm.audit.export import export
from phasegate.models import Call, Reply
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, WorkflowError, tool


class Cabin(Enum):
    LOW = "low"
    HIGH = "high"


class Stay(BaseModel):
    city: str = Field(default="", alias="cityName", description="Where they go.")
    nights: int | None = Field(default=None, ge=1)
    cabin: Cabin = Cabin.LOW
    day: date | None = None
    price: Decimal | None = None
    guests: "list[Guest]" = []  # Defined below.
    pets: bool = True
    token: SecretStr | None = None
    pin: int = Field(default=0, json_schema_extra={"writeOnly": True})
    paid: bool = False

    @field_validator("city")
    @classmethod
    def _real(cls, city):
        if city == "Atlantis":
            raise ValueError("there is no such city")
        return city.title()


class Guest(BaseModel):
    full_name: str = Field(alias="fullName")


FIELDS = [name for name in Stay.model_fields if name != "paid"]
READY = Exit("done", lambda s: s.city and s.nights)


def missing(stay):
    return "Where to?" if not stay.city else None if stay.nights else "How long?"


def stays(exits=(READY,), invariants=(), budget=None, **options):
    ask = Phase("ask", "Note it.", fills=FIELDS, exits=exits, **options)
    return Workflow("stays", Stay, [ask], invariants=invariants, budget=budget)


def fill(**values):
    return Call("fill_in", values)


FULL = fill(city="Oslo", nights=2)


async def test_the_tool_has_the_fields_with_their_types_and_descriptions():
    guests = [{"fullName": "Ann"}]
    call = fill(city="oslo", nights=2, cabin="high", day="2040-01-31", price="9.90", guests=guests)
    run, [request] = await play(stays(), call)
    [form] = request.tools
    assert [*form.parameters["properties"]] == FIELDS and "required" not in form.parameters
    assert form.parameters["properties"]["city"]["description"] == "Where they go."
    assert request.must_call and run.status == "completed"
    state = run.state
    assert (state.city, state.cabin, state.day) == ("Oslo", Cabin.HIGH, date(2040, 1, 31))
    assert (state.price, state.guests[0].full_name) == (Decimal("9.90"), "Ann")


async def test_null_keeps_a_value_and_false_or_an_empty_list_replaces_it():
    first = fill(city="Oslo", guests=[{"fullName": "Ann"}])
    run, _ = await play(stays(), first, fill(city=None, nights=2, pets=False, guests=[]))
    assert (run.state.city, run.state.pets, run.state.guests) == ("Oslo", False, [])


async def test_the_calls_of_one_turn_take_effect_in_order():
    @tool(idempotent=True)
    async def count(ctx: Context[Stay]) -> str:
        return f"{len(ctx.state.guests)} guest"

    ann, bob = (fill(guests=[{"fullName": name}]) for name in ("Ann", "Bob"))
    run, asked = await play(stays(tools=[count]), [ann, bob, Call("count")], FULL)
    assert [guest.full_name for guest in run.state.guests] == ["Bob"]
    assert results(asked[1])[2].startswith("1 guest")


@pytest.mark.parametrize(
    ("values", "told"),
    [
        ({"nights": 0}, "greater than or equal to 1"),
        ({"cabin": "roof"}, "'low' or 'high'"),
        ({"city": "Atlantis"}, "no such city"),
        ({"nights": 99}, "invariant"),
        ({"paid": True}, "no such argument"),
    ],
)
async def test_a_wrong_value_goes_back_to_the_model_and_changes_nothing(values, told):
    workflow = stays(invariants=[lambda s: (s.nights or 0) < 30])
    run, asked = await play(workflow, fill(pets=False, **values), FULL)
    assert told in results(asked[1])[0]
    assert run.status == "completed" and run.state.pets and not run.state.paid


async def test_the_name_is_reserved_only_where_there_is_a_form():
    def fill_in() -> str:
        return "mine"

    with pytest.raises(WorkflowError, match="reserved"):
        stays(tools=[fill_in])
    own = Phase("own", "Go.", tools=[fill_in], exits=[Exit("done")])
    assert (await play(Workflow("w", Stay, [own]), fill()))[0].status == "completed"
    with pytest.raises(WorkflowError, match="Did you mean 'city'"):
        Workflow("w", Stay, [Phase("ask", fills=["sity"], exits=[READY])])


@pytest.mark.parametrize(
    "reply",
    [
        fill(token="hunter2-hunter2", pin=739140286153),
        Call("fill_in", json.dumps(fill(token="hunter2-hunter2", pin=739140286153).arguments)),
        'So: {"name": "fill_in", "arguments": "{\\"token\\": \\"hunter2-hunter2\\"}"} it is',
        "<function=fill_in>\n<parameter=token>\nhunter2-hunter2\n</parameter>\n</function>",
        "<tool_call>fill_in<arg_key>pin</arg_key><arg_value>739140286153</arg_value></tool_call>",
    ],
)
async def test_an_export_masks_secret_fields_however_they_were_written(reply):
    async with playing(stays(), [reply, FULL]) as controller:
        run = await controller.start("Please")
        text = json.dumps(export(run.id, await journal(controller, run.id))["events"])
    assert run.status == "completed" and "****" in text
    assert "hunter2" not in text and "739140286153" not in text


async def test_code_asks_after_one_turn_for_each_message():
    async with playing(stays(question=missing), [fill(), fill(city="Oslo"), FULL]) as c:
        run = await c.start("Hello")
        assert (run.message, run.pending[0].description) == ("Where to?", "Where to?")
        assert (await c.resume(run.id)).message == "Where to?" and len(c.asked) == 1
        assert (await c.send(run.id, "Oslo")).message == "How long?"
        assert (await c.send(run.id, "Two")).status == "completed"
    assert [m.content for m in c.asked[2].messages[-2:]] == ["How long?", "Two"]


@pytest.mark.parametrize(
    "reply",
    ["Nice!", Reply("Nice", cut_off=True), "", "<tool_call>Nice", Reply("Nice!", (fill(),))],
)
async def test_text_in_place_of_the_call_is_not_shown(reply):
    async with playing(stays(question=missing, asks_user=True), [reply, FULL]) as c:
        run = await c.start("Hello")
        assert run.message == "Where to?"
        assert (await c.send(run.id, "Oslo, two")).message == ""
    assert [m.content for m in c.asked[1].messages if m.role == "assistant" and not m.calls] == [
        "Where to?"
    ]


async def test_with_nothing_missing_the_model_goes_on():
    workflow = stays([Exit("done", lambda s: s.day)], question=missing)
    run, asked = await play(workflow, FULL, fill(day="2040-01-31"))
    assert run.status == "completed" and len(asked) == 2


async def test_a_message_that_comes_during_the_turn_is_read_before_code_asks():
    async def interrupted(request):
        await c.send((await c.runs())[0].id, "To Oslo", wait=False)
        return "Nice!"

    async with playing(stays(question=missing), [interrupted, fill(city="Oslo")]) as c:
        run = await c.start("Hello")
    assert run.message == "How long?"
    assert "To Oslo" in everything(c.asked[1]) and "Nice!" not in everything(c.asked[1])


async def test_a_signal_or_a_timer_ends_the_wait_for_an_answer():
    exits = [READY, Exit("done", signal="paid"), Exit("gave_up", after=60, message="Too late.")]
    clock = Clock()
    async with playing(stays(exits, question=missing), lambda _: "Nice!", clock=clock) as c:
        paid, late = await c.start("Hello"), await c.start("Hello")
        assert [pending.kind for pending in paid.pending] == ["question", "signal"]
        paid = await c.signal(paid.id, "paid", True)
        clock.now += 61
        late = await c.send(late.id, "Oslo")
    assert (paid.status, late.status, late.message) == ("completed", "gave_up", "Too late.")
    assert "Nice!" not in paid.message and len(c.asked) == 2


async def test_a_question_costs_no_step():
    run, _ = await play(stays(question=missing, budget=Budget(steps=1)), fill())
    assert (run.status, run.message, run.usage.steps) == ("waiting", "Where to?", 1)


async def test_a_question_that_raises_fails_the_run():
    run, _ = await play(stays(question=lambda s: 1 / 0), fill())
    assert run.status == "failed" and "ZeroDivisionError" in run.reason
