"""Partials, decorators, methods and callable objects, as tools and as invariants."""

from __future__ import annotations

import functools
from functools import partial
from typing import Annotated, Optional

import pytest
from flows import FINISH, Job, play, results, single
from pydantic import AliasChoices, Field
from typing_extensions import TypeAliasType

from phasegate.models import Call
from phasegate.testing.invariants import breach
from phasegate.tools import ArgumentError, BusinessError, Context, WorkflowError, tool
from phasegate.tools.rules import objection, wording
from phasegate.tools.state.codec import Codec, StateError

Ctx = Context[Job]
Named = TypeAliasType("Named", Ctx)
Maybe = Optional["Ctx"]


class Narrow(Context[Job]):
    deps: dict


class Wide(Context[Job]):
    def shop(self): ...


def logged(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


def orders(db, words: str, shop: str, key) -> str:
    """Find orders."""
    return f"{db} {words} {shop} {key}"


@pytest.mark.parametrize("dress", [lambda p: p, functools.wraps(orders)])
def test_what_a_partial_fixes_is_out_of_the_models_reach(dress):
    made = tool(partial(dress(partial(logged(orders), "db", shop="north")), key=1))
    assert (made.name, made.description) == ("orders", "Find orders.")
    assert made(**made.parse('{"words": "tea"}')) == "db tea north 1"
    with pytest.raises(ArgumentError, match="shop: no such argument"):
        made.parse('{"words": "tea", "shop": "south"}')


@pytest.mark.parametrize(
    "hint",
    ["Ctx", "Named", "Maybe", "Narrow", "Ctx | None", "Annotated[Context[Local], 1]", "x.Context"],
)
def test_the_context_is_found_under_any_name(hint):
    def add(c, count: int): ...

    add.__annotations__["c"] = hint
    assert (tool(add).context, [*tool(add).parameters["properties"]]) == ("c", ["count"])


def test_a_definition_that_cannot_work_says_how_to_mend_it():
    Local = Context[Job]

    def local(c: Local): ...
    def wide(c: Wide): ...
    def twice(a: Ctx, b: Ctx): ...
    def positional(ctx, /): ...
    def pay(): ...
    async def later(state, args): ...

    for fn, options, why in [
        (local, {}, "at module level"),
        (wide, {}, "adds 'shop'"),
        (twice, {}, "Keep one"),
        (positional, {}, "called with keywords"),
        (pay, {"describe": later}, "not async"),
        (pay, {"describe": lambda state: ""}, r"\(state, args\)"),
        (pay, {"shorten": lambda: ""}, r"\(result\)"),
        (FINISH.name.upper, {"approval": lambda args: True}, "approval="),
    ]:
        with pytest.raises(WorkflowError, match=why):
            tool(fn, **options)


def test_aliases_and_default_factories_work_on_parameters():
    def trains(
        to: Annotated[str, Field(validation_alias=AliasChoices("into", "dest"))],
        origin: str = Field(alias="from"),
        stops: list[str] = Field(default_factory=lambda data: [data["to"]]),  # noqa: B008
    ):
        """Find trains.

        Args:
            origin: The first station.
        """

    made = tool(trains)
    assert made.parameters["required"] == ["into", "from"]
    assert made.parameters["properties"]["from"]["description"] == "The first station."
    assert made.parse('{"dest": "B", "from": "A"}') == {"to": "B", "origin": "A", "stops": ["B"]}


class Counter:
    """Count."""

    Step = int

    def int(self): ...  # A member must not hide a builtin from the annotations.

    async def __call__(self, c: Ctx, step: Step):
        c.state.count += step
        return "ab"

    @logged
    def steps(self, c: Ctx, step: int):
        """Count."""
        yield "ab"
        c.state.count += step

    @logged
    async def stream(self, c: Ctx, step: Step):
        """Count."""
        yield "ab"
        c.state.count += step


@pytest.mark.parametrize("fn", [Counter(), Counter().steps, Counter().stream])
async def test_objects_methods_and_decorated_generators_run_to_their_end(fn):
    made = tool(fn)
    run, asked = await play(single(made), Call(made.name, {"step": 2}), FINISH)
    assert (made.description, run.state.count) == ("Count.", 2)
    assert "ab" in results(asked[1])[0]


async def test_a_decorated_generator_that_raises_has_failed():
    @tool
    @logged
    def export(c: Ctx):
        c.state.count = 1
        yield "half"
        raise BusinessError("Full.")

    run, _ = await play(single(export), Call("export"), FINISH)
    assert (run.calls[0].outcome, run.state.count) == ("business", 0)


def asserts(s):
    assert s.count >= 0


def answers(s):
    return not s.count or s.payment


class Asserts:
    def __call__(self, s):
        assert s.count >= 0


class Answers:
    def __call__(self, s):
        return not s.count or s.payment


@pytest.mark.parametrize("dress", [lambda f: f, logged, partial, lambda f: partial(logged(f))])
def test_wrapping_an_invariant_does_not_change_its_verdict(dress):
    for rule in map(dress, [asserts, Asserts(), Asserts().__call__]):
        assert objection(rule, Job(count=1)) is None and not breach(rule, Job(count=1))
        assert objection(rule, Job(count=-1)) is not None and breach(rule, Job(count=-1))
    for rule in map(dress, [answers, Answers(), Answers().__call__]):
        assert objection(rule, Job()) is None and not breach(rule, Job())
        assert objection(rule, Job(count=1)) is not None and breach(rule, Job(count=1))
    assert wording(dress(answers)) == "answers"


def test_an_invariant_whose_verdict_is_unclear_fails_and_says_why():
    def delegates(s):
        return asserts(s)

    def lazy(s):
        yield False

    for rule, why in [(delegates, "return True"), (lazy, "never ran")]:
        with pytest.raises(StateError, match=why):
            Codec(Job, [rule]).store(Job())
    assert breach(delegates, Job()) is None
