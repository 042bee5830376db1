"""A fold that is saved and restored goes on exactly as one that was not."""

import dataclasses
from pathlib import Path

import pytest
import trips
from flows import DONE, flow, noting, phase
from hypothesis import settings
from pydantic import SecretStr

from phasegate.fsm import Event
from phasegate.fsm.fold import Fold
from phasegate.fsm.journal import decode, restore, save
from phasegate.models import ScriptedModel
from phasegate.phases import Budget, Exit
from phasegate.store.memory import MemoryStore
from phasegate.testing import check
from phasegate.tools import tool

STORED = sorted(Path(__file__).parents[1].glob("*/journals/*.jsonl"))


@tool(approval=True)
def pay(card: SecretStr, currency: str = "USD"):
    return "A long receipt. " * 300


EVERY_WAIT = flow(
    phase(
        "pay",
        pay,
        asks_user=True,
        summariser=ScriptedModel([]),
        budget=Budget(steps=4),
        exits=[
            Exit("done", lambda s: s.finished, verify=lambda s: not s.notes, rounds=1),
            Exit("later", after=60),
            Exit("later", signal="payment"),
        ],
    ),
    phase("later", calls=lambda s: [noting("late")], sees_earlier=True, exits=[DONE]),
)


def plain(value):
    """Every field at every depth, with its type. An event's position is not part of the fold."""
    if dataclasses.is_dataclass(value):
        names = {field.name for field in dataclasses.fields(value)}
        names -= {"position"} if isinstance(value, Event) else set()
        return type(value), {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    return (type(value), [*map(plain, value)]) if isinstance(value, list | tuple) else value


def assert_restores(lines):
    """Restoring after every event covers every place at which a snapshot could be taken."""
    whole, resumed = Fold.of("r", map(decode, lines)), Fold.of("r")
    for line in lines:
        resumed.apply(decode(line))
        resumed = restore(save(resumed))
    assert plain(resumed) == plain(whole)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_on_stored_runs(path):
    assert_restores(path.read_text().splitlines())


@pytest.mark.parametrize("workflow", [EVERY_WAIT, trips.workflow], ids=["waits", "forms"])
@pytest.mark.slow
def test_on_runs_with_hostile_models_faults_and_crashes(workflow, monkeypatch):
    journals, create = [], MemoryStore._create

    async def keep(store, listing, packed, *rest):
        journals.append(packed)
        return await create(store, listing, packed, *rest)

    monkeypatch.setattr(MemoryStore, "_create", keep)
    check(workflow, settings=settings(max_examples=30, database=None), seed=0)
    assert len(journals) > 30
    for packed in journals[-100:]:
        assert_restores([packed.blobs.get(line[7:], line) for line in packed.entries])
