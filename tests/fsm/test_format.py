"""The journals here were written by a release. They must always open: never rewrite one."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
import trips
from flows import assert_well_formed, journal, playing, single
from pydantic import BaseModel

from phasegate.fsm import Event, Workflow
from phasegate.fsm.audit.replay import replayed
from phasegate.fsm.fold import Fold
from phasegate.fsm.journal import decode, encode
from phasegate.fsm.run import notice
from phasegate.fsm.runtime.stored import StoredRuns
from phasegate.models import Reply, Request
from phasegate.phases import Exit, Phase
from phasegate.store import Listing, StoreError, open_store
from phasegate.tools import Context, tool

JOURNALS = sorted((Path(__file__).parent / "journals").glob("*.jsonl"))


class Order(BaseModel):
    total: Decimal = Decimal(0)
    tags: set[str] = set()
    log: list[str] = []
    paid: bool = False
    shipped: dict[str, str] | None = None


@tool(approval=True)
def pay(ctx: Context[Order]):
    ctx.state.paid = True


async def stored(lines):
    store, name = open_store(":memory:"), json.loads(lines[0]).get("workflow", "")
    await store.create(Listing("old", name, None, "running", 0, 0), lines)
    return store


@pytest.mark.parametrize("path", JOURNALS, ids=lambda path: path.stem)
async def test_a_stored_run_opens_as_it_was(path):
    runs = StoredRuns(await stored(path.read_text().splitlines()))
    run, fold = await runs.get("old"), await runs.dispatcher.load("old")
    then = json.loads(path.with_suffix(".json").read_text())
    now = run.model_dump(mode="json", include=set(then))
    now["usage"] = {name: now["usage"][name] for name in then["usage"]}  # It may gain fields.
    now["pending"] = [
        {k: p[k] for k in q} for p, q in zip(now["pending"], then["pending"], strict=True)
    ]
    if then["message"].endswith(then["reason"]):  # A cause is no longer shown to the user.
        then["message"] = then["message"].removesuffix(then["reason"]) + notice(fold)
    assert now == then


def test_they_hold_every_type_of_event_and_no_field_is_lost():
    lines = [line for path in JOURNALS for line in path.read_text().splitlines()]
    assert all(json.loads(encode(decode(line))) == json.loads(line) for line in lines)
    kinds = [Event]
    for kind in kinds:
        kinds += kind.__subclasses__()
    types = {kind.type for kind in kinds if hasattr(kind, "type")}
    assert {decode(line).type for line in lines} == types - {"text", "progress"}


async def test_a_stored_run_that_waits_goes_on():
    lines = (JOURNALS[0].parent / "1-waiting.jsonl").read_text().splitlines()
    paying = Phase("pay", "Pay.", tools=[pay], exits=[Exit("done", when=lambda s: s.paid)])
    async with playing(
        Workflow("orders", state=Order, phases=[paying]), store=await stored(lines)
    ) as c:
        run = await c.approve("old", (await c.get("old")).pending[0].id)
    assert (run.status, run.state.total, run.state.tags) == (
        "completed",
        Decimal("19.90"),
        {"a", "b"},
    )


async def test_a_stored_run_of_format_2_replays():
    lines = (JOURNALS[0].parent / "2-completed.jsonl").read_text().splitlines()
    replay = await replayed(trips.workflow, "old", [*map(decode, lines)])
    assert replay.difference is None and replay.steps == len(trips.SCRIPT)


@pytest.mark.parametrize(
    ("options", "format"),
    [
        ({"fills": ["count"]}, 1),
        ({"question": lambda s: None}, 2),
        ({"sees_earlier": True}, 2),
        ({"exits": [Exit("done", replied=True)]}, 2),
    ],
)
async def test_a_run_has_the_oldest_format_that_suits_it(options, format):
    async with playing(single(**options)) as controller:
        run = await controller.start("Please")
        assert (await journal(controller, run.id, "started"))[0].format == format


@pytest.mark.parametrize("path", JOURNALS, ids=lambda path: path.stem)
def test_its_requests_can_be_rebuilt(path):
    fold, requests = Fold.of("old"), 0
    for line in path.read_text().splitlines():
        if fold.extend([decode(line)])[0].type == "asked":
            assert_well_formed(Request(fold.visit.transcript.messages()))
            requests += 1
    assert requests


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('{"type":"started","format":4,"workflow":"w","phase":"p","message":"m"}', "format 4"),
        ('{"type":"teleported"}', "newer phasegate"),
    ],
)
async def test_a_newer_journal_is_refused(line, told):
    with pytest.raises(StoreError, match=told):
        await StoredRuns(await stored([line])).get("old")


async def test_a_value_of_the_wrong_type_never_reaches_the_journal():
    replies = ["Which?", Reply("Hmm.", cut_off=None, echo=["no", "object"])]
    async with playing(single(asks_user=True), replies) as controller:
        with pytest.raises(ValueError, match="owner"):
            await controller.start("Please", owner=17)
        run = await controller.start("Please")
        with pytest.raises(ValueError, match="key"):
            await controller.send(run.id, "This one", key=17)
        with pytest.raises(ValueError, match="reason"):
            await controller.cancel(run.id, ["no", "text"])
        run = await controller.send(run.id, "This one")
        assert run.status == "failed" and "echo" in run.reason
        assert await controller.runs() == [run]
