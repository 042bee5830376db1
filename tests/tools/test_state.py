import enum
import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pytest
from flows import play
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, Secret, SecretStr, computed_field

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool
from phasegate.tools.state.codec import Codec
from phasegate.tools.state.patch import apply, diff, overlap
from phasegate.tools.state.secrets import secret_names

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 2)
    | st.text("ab", max_size=3).map(lambda s: s * 300),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None)
@given(values, values)
def test_a_stored_patch_turns_the_old_value_into_the_new_and_leaves_the_old_alone(old, new):
    before = json.dumps(old)
    patch = json.loads(json.dumps(diff({"v": old}, {"v": new})))
    assert json.dumps(apply({"v": old}, patch)) == json.dumps({"v": new})
    assert json.dumps(old) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda v: {**v, "list": [*v["list"], 1]},
        lambda v: {**v, "list": v["list"][1:]},
        lambda v: {**v, "list": [-1, *v["list"][1:]]},
        lambda v: {**v, "text": v["text"] + "more"},
    ],
)
def test_a_small_change_to_a_big_state_is_a_small_patch(change):
    big = {"list": list(range(5000)), "text": "words " * 5000}
    assert len(json.dumps(diff(big, change(big)))) < 80


@pytest.mark.parametrize(
    ("a", "b", "clash"),
    [
        ({"l": [1, 2, 3]}, {"l": [1, 2, 4]}, False),
        ({"d": {"a": 1}}, {"d": {"b": 1}}, False),
        ({"n": 1}, {"l": []}, False),
        ({"n": 1}, {"n": 1}, True),
        ({"d": {"a": 1}}, {"d": {"a": 1}}, True),
        ({"l": [1, 2, 3]}, {"l": []}, True),
        ({"l": [9, 2]}, {"l": [1, 9]}, True),
        ({"d": None}, {"d": {"b": 1}}, True),
    ],
)
def test_only_appends_and_distinct_keys_combine(a, b, clash):
    base = {"n": 0, "l": [1, 2], "d": {}}
    assert overlap(diff(base, base | a), diff(base, base | b)) is clash


class Colour(enum.Enum):
    RED = 1


class Inner(BaseModel):
    pin: SecretStr | None = None
    tags: frozenset[str] = frozenset()


class Derived(Inner):
    more: int = 1


class Rich(BaseModel, extra="forbid"):
    colour: Colour | None = None
    price: Decimal = Decimal(0)
    when: datetime | None = None
    seen: set[int] = set()
    inner: Inner = Inner()
    by_number: dict[int, tuple[str, int]] = {}
    named: str = Field("", alias="Named")
    ratio: float = 0
    anything: Any = None

    @computed_field
    def double(self) -> Decimal:
        return self.price * 2


async def assign(field, value, **options):
    @tool
    def change(ctx: Context[Rich]):
        setattr(ctx.state, field, value)

    work = Phase("work", "Do it.", tools=[change], exits=[Exit("done")])
    return await play(Workflow("rich", state=Rich, phases=[work], **options), Call("change"))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("colour", Colour.RED),
        ("price", Decimal("19.990000000000000001")),
        ("when", datetime(2027, 1, 2, 3, 4, 5, 6, UTC)),
        ("seen", {3, 1, 2**70}),
        ("inner", Inner(pin=SecretStr("1234"), tags=frozenset("abc"))),
        ("by_number", {1: ("a", 2)}),
        ("named", "é😀\x00"),
    ],
)
async def test_the_state_comes_back_equal(field, value):
    run, _ = await assign(field, value)
    assert (run.status, getattr(run.state, field)) == ("completed", value)


async def test_a_value_that_the_field_accepts_is_coerced():
    run, _ = await assign("inner", {"tags": ["a"]})
    assert run.state.inner == Inner(tags=frozenset("a"))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("anything", Decimal("1.5")),
        ("anything", object()),
        ("inner", Derived()),
        ("price", "cheap"),
        ("ratio", float("nan")),
        ("ratio", float("inf")),
        ("anything", json.loads("[" * 190 + "]" * 190)),
        ("named", "\ud800"),
    ],
)
async def test_a_state_that_would_not_come_back_fails_loudly(field, value):
    run, _ = await assign(field, value)
    assert (run.status, run.state) == ("failed", Rich())
    assert "state" in run.reason


async def test_an_invariant_is_checked_on_every_change():
    run, _ = await assign("price", Decimal(-1), invariants=[lambda s: s.price >= 0])
    assert (run.status, run.state.price) == ("failed", 0)
    assert "price >= 0" in run.reason


async def test_an_invariant_may_assert():
    def never_negative(state):
        assert state.price >= 0

    assert (await assign("price", Decimal(1), invariants=[never_negative]))[0].status == "completed"
    assert "never negative" in (await assign("price", -1, invariants=[never_negative]))[0].reason


async def test_an_invariant_that_comes_to_none_does_not_hold():
    def priced_with_a_date(state):
        return not state.price or state.when

    assert (await assign("price", 1, invariants=[priced_with_a_date]))[0].status == "failed"


def test_secrets_of_every_kind_are_known_and_stored_whole():
    class Vault(BaseModel):
        pin: Secret[int] | None = None
        pair: tuple[SecretStr, int] | None = None
        inners: list[Inner] = []

    class Counter(BaseModel):
        code: Secret[int]

    assert Codec(Vault, []).secrets == ["pair", "pin"]
    assert Codec(Counter, []).store(Counter(code=12)) == {"code": 12}
    inline = {"properties": {"list": {"items": {"properties": {"key": {"writeOnly": True}}}}}}
    assert list(secret_names(inline)) == ["key"]
