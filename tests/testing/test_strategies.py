"""The public strategies, and the reset of fakes."""

from collections import Counter, deque
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import Annotated, Literal
from uuid import UUID

from hypothesis import HealthCheck, find, given, settings
from pydantic import BaseModel, Field

from phasegate.testing import strategies
from phasegate.testing.sim.restore import RestorePoint
from phasegate.tools import ArgumentError, tool

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


class Box(BaseModel):
    size: Size
    inside: list["Box"] = []


@tool
def ship(
    code: Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3}$")],
    note: Annotated[str, Field(min_length=20, max_length=30)],
    count: Annotated[int, Field(gt=7, lt=10)],
    share: Annotated[float, Field(gt=0, lt=1)],
    dozens: Annotated[int, Field(multiple_of=12)],
    boxes: Annotated[list[Box], Field(min_length=1, max_length=2)],
    place: tuple[float, float],
    labels: dict[str, int],
    speed: Literal["slow", "fast"] | None,
    price: Decimal,
    day: date,
    hour: datetime,
    id: UUID,
    fragile: bool = False,
) -> None: ...


@tool
def other(text: str) -> None: ...


def parses(call):
    try:
        return call.name == "ship" and bool(ship.parse(call.arguments))
    except ArgumentError:
        return False


@settings(SEEDED, max_examples=50)
@given(strategies.calls([ship]))
def test_calls_fit_their_schema(call):
    assert ship.parse(call.arguments)["count"] in (8, 9)


def test_replies_are_of_every_kind():
    kinds = [
        lambda r: len(r.calls) == 1 and parses(r.calls[0]),
        lambda r: len(r.calls) == 1 and r.calls[0].name == "ship" and not parses(r.calls[0]),
        lambda r: [call.name for call in r.calls] == ["other"],
        lambda r: len(r.calls) == 2 and r.calls[0] == r.calls[1],
        lambda r: len(r.calls) > 2,
        lambda r: "Done" in r.text,
        lambda r: not r.text and not r.calls,
        lambda r: r.cut_off and r.calls,
    ]
    quick = settings(SEEDED, max_examples=500, phases=["generate"])
    for kind in kinds:
        assert kind(find(strategies.replies([ship], strays=[other]), kind, settings=quick))


@dataclass(slots=True)
class Slotted:
    count: int = 0


def test_fakes_are_put_back_in_place():
    log, calls = [], 0

    def remember():
        nonlocal calls
        calls += 1
        log.append(calls)

    box = Box(size=Size.SMALL)
    parts = {"box": box, "tally": Counter("aab"), "queue": deque([1]), "seen": {1}}
    fake = SimpleNamespace(parts=parts, slotted=Slotted(), remember=remember)
    fake.me, before = fake, repr(parts)
    point = RestorePoint(fake)
    fake.remember()
    box.size, fake.slotted.count, fake.new = Size.LARGE, 5, True
    parts["tally"]["a"] += 1
    parts["queue"].pop()
    parts.pop("seen").add(2)
    point.restore()
    assert (log, calls, fake.slotted.count, repr(parts)) == ([], 0, 0, before)
    assert fake.parts["box"] is box and not hasattr(fake, "new")
