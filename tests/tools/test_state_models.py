"""Pydantic's features on a state: a change is kept, or is refused with its path."""

import threading
from datetime import date
from typing import Annotated

import pytest
from flows import play
from pydantic import AfterValidator, Base64Str, BaseModel, Field, PlainSerializer, PrivateAttr

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool
from phasegate.tools.state.codec import Codec, StateError


class Line(BaseModel, extra="allow"):
    name: Annotated[str, AfterValidator(str.strip)] = Field("", validation_alias="Name")
    html: Annotated[str, AfterValidator(lambda text: text.replace("&", "&amp;"))] = ""
    hidden: int = Field(0, exclude=True)
    _tries: int = 0
    _token: str | None = None
    _upper: str | None = None
    _cache: dict = PrivateAttr(default_factory=dict)
    _lock: object = PrivateAttr(default_factory=threading.Lock)
    _length: int = 0

    def model_post_init(self, context):
        self._length = len(self.name)

    @property
    def upper(self):
        if self._upper is None:
            self._upper = self.name.upper()
        return self._upper

    def attempt(self):
        self._tries += 1
        return self._tries


class Order(Line):
    lines: list[Line] = Field(default_factory=lambda: [Line()])
    blob: Base64Str = "hi"
    cents: Annotated[
        int, AfterValidator(lambda n: n * 100), PlainSerializer(lambda n: n // 100)
    ] = 0


async def after(change, nested):
    @tool
    def work(ctx: Context[Order]):
        change(ctx.state.lines[0] if nested else ctx.state)

    phase = Phase("work", "Do it.", tools=[work], exits=[Exit("done")])
    run, _ = await play(Workflow("order", state=Order, phases=[phase]), Call("work"))
    return run, run.state.lines[0] if nested else run.state


@pytest.mark.parametrize("nested", [False, True])
async def test_normalisers_extras_and_caches_work(nested):
    def change(line):
        line.name, line.colour = " tea ", "red"
        line._cache["upper"] = line.upper

    run, line = await after(change, nested)
    assert (run.status, line.name, line.colour) == ("completed", "tea", "red")


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda line: setattr(line, "html", "a & b"), "html changes each time"),
        (lambda line: setattr(line, "hidden", 1), "hidden would not come back"),
        (lambda line: setattr(line, "day", date.min), "day would not come back"),
        (lambda line: setattr(line, "_token", "x"), "_token is a private attribute"),
        (Line.attempt, "_tries is a private attribute"),
    ],
)
async def test_a_change_that_would_be_lost_or_drift_is_refused(change, why, nested):
    run, _ = await after(change, nested)
    assert run.status == "failed"
    assert f"state.{'lines.0.' * nested}{why}" in run.reason


async def test_a_new_model_may_be_added_unless_it_carries_private_changes():
    def add(order, tries=0):
        order.lines.append(Line(Name="tea"))
        order.lines[-1]._tries = tries

    assert (await after(add, False))[0].status == "completed"
    assert "lines.1._tries" in (await after(lambda order: add(order, 1), False))[0].reason


def test_assigning_leaves_the_other_fields_alone():
    codec = Codec(Order, [])
    data = codec.store(codec.build({"cents": 3, "colour": "red"}))
    assert (data["cents"], data["colour"]) == (3, "red")
    assert codec.assign(data, {"name": " tea "}) == data | {"name": "tea"}
    assert codec.assign_json(data, {"name": " tea "}) == data | {"name": "tea"}


def test_a_strict_and_frozen_state_can_be_assigned_to_and_stays_strict():
    class Stay(BaseModel, strict=True, frozen=True):
        day: Annotated[date, PlainSerializer(str)] = date.min
        nights: int = 0

    codec = Codec(Stay, [])
    data = codec.store(Stay())
    assert codec.assign(data, {"nights": 2}) == {"day": "0001-01-01", "nights": 2}
    with pytest.raises(StateError, match="nights"):
        codec.assign(data, {"nights": "2"})
