"""One bad run harms no other: not in a listing, and not in a sweep."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from phasegate.fsm import Controller, UnknownRun, Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.store import Listing, StoreError
from phasegate.tools import Context, tool

DAMAGE = {
    "a damaged line": "UPDATE events SET body = '{' WHERE run = ?",
    "a missing blob": "UPDATE events SET body = '@store:00' WHERE run = ?",
    "no first event": """UPDATE events SET body = '{"type":"dropped","id":"x"}' WHERE run = ?""",
    "no events": "DELETE FROM events WHERE run = ?",
    "a newer format": "UPDATE events SET body = json_set(body, '$.format', 99) WHERE run = ?",
}


def waiting_in(phase):
    return Workflow("w", phases=[Phase(phase, exits=[Exit("done", signal="go")])])


async def nobody(run_id):
    """A queue with no worker."""


@pytest.mark.parametrize("damage", DAMAGE)
async def test_unreadable_runs_are_passed_over_logged_once_and_deleted(damage, tmp_path, caplog):
    path = tmp_path / "runs.db"
    async with Controller(waiting_in("a"), store=path, wake=nobody) as c:
        for _ in range(8):
            await c.start("Hi", owner="ana", wait=False)
        ids = [run.id for run in await c.runs()]
        good, bad = [ids[0], ids[4], ids[5]], [*ids[1:4], *ids[6:]]
        with closing(sqlite3.connect(path)) as db, db:
            db.executemany(DAMAGE[damage], [[run_id] for run_id in bad])

        for _ in range(2):
            assert [run.id for run in await c.runs(limit=2)] == good[:2]
            assert [run.id for run in await c.runs(limit=2, after=good[1])] == good[2:]
            assert sorted(await c.sweep(limit=3)) == sorted(good)
        assert caplog.text.count("left out of listings") == len(bad)
        assert caplog.text.count("Cannot drive run") == len(bad)

        with pytest.raises(UnknownRun):
            await c.delete(bad[0], owner="ben")
        await c.delete(bad[0], owner="ana")
        await c.delete(bad[1])
        assert len(await c.store.listings()) == 6


async def test_a_store_that_is_down_is_not_an_empty_list(monkeypatch):
    async def down(*_):
        raise StoreError("down")

    async with Controller(waiting_in("a"), store=":memory:") as c:
        await c.start("Hi")
        monkeypatch.setattr(c.store, "read", down)
        with pytest.raises(StoreError, match="down"):
            await c.runs()


async def test_one_sweep_gets_past_any_number_of_refused_runs():
    async with Controller(waiting_in("old"), store=":memory:", wake=nobody) as old:
        for _ in range(20):
            await old.start("Hi", wait=False)
        run = await Controller(waiting_in("new"), store=old.store, wake=nobody).start(
            "Hi", wait=False
        )
        async with Controller(waiting_in("new"), store=old.store) as new:
            assert await new.sweep(limit=2) == [run.id]
            assert (await new.wait(run.id)).status == "waiting"


async def test_a_suspect_is_driven_with_no_other_run_at_work():
    log, go = [], asyncio.Event()

    @tool(idempotent=True)
    async def work(ctx: Context) -> str:
        """Work."""
        log.append(f"{ctx.user_messages[0]} begins")
        await go.wait()
        await asyncio.sleep(0.02)
        log.append(f"{ctx.user_messages[0]} ends")
        return "ok"

    phase = Phase("p", tools=[work], calls=lambda s: [Call("work")], exits=[Exit("done")])
    async with Controller(Workflow("w", phases=[phase]), store=":memory:") as c:
        early = await c.start("early", wait=False)
        while not log:
            await asyncio.sleep(0.01)
        journal = [line.replace("early", "suspect") for line in await c.store.read(early.id)]
        journal += ['{"type":"interrupted","cause":"crash"}'] * 2
        await c.store.create(Listing("suspect", "w", None, "running", 1, 1), journal)
        assert await c.sweep() == ["suspect"]
        late = await c.start("late", wait=False)
        go.set()
        runs = [await c.wait(run_id) for run_id in (early.id, "suspect", late.id)]
    assert {run.status for run in runs} == {"completed"}
    assert log == [f"{n} {v}" for n in ("early", "suspect", "late") for v in ("begins", "ends")]
