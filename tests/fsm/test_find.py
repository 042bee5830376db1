"""`runs(key=, phase=, labels=)`."""

import asyncio
from contextlib import aclosing
from datetime import UTC, datetime

import pytest
from flows import FINISH, Clock, flow, noting, phase, playing

from phasegate.fsm.runtime.new_run import new_id
from phasegate.phases import Exit
from phasegate.store import Listing, Search, Store, StoreError, open_store
from phasegate.store.memory import MemoryStore

TWO = flow(
    phase("ask", asks_user=True, exits=[Exit("pay", when=lambda s: bool(s.notes))]),
    phase("pay", asks_user=True),
)
ODD = {"a b:{c}\x00'é": '=*"\n😀'}


def answer(request):
    said = [message.content for message in request.messages if message.role == "user"][-1]
    return {("ask", "on"): noting(1), ("pay", "end"): FINISH}.get((request.phase, said), "And?")


class Released(MemoryStore):
    """A store with only the methods that the first release knew."""

    create_with, tags_of, index_phase = Store.create_with, Store.tags_of, Store.index_phase

    async def listings(self, **filters):
        return await MemoryStore.listings_by(self, Search(**filters))

    listings_by = Store.listings_by


@pytest.fixture(params=["memory", "own", "sqlite", "redis_url", "postgres_url"])
async def store(request, tmp_path):
    kind = request.param
    url = request.getfixturevalue(kind) if "url" in kind else tmp_path / "runs.db"
    made = {"memory": MemoryStore, "own": Released}.get(kind, lambda: open_store(url))()
    async with aclosing(made):
        yield made


async def ids(controller, **filters):
    return [run.id for run in await controller.runs(**filters)]


async def test_by_key_phase_and_labels_with_the_other_filters(store):
    clock = Clock()

    async def start(message, **given):
        clock.now += 1
        return (await c.start(message, **given)).id

    async with playing(TWO, answer, store, clock=clock) as c:
        a = await start("Hi", key="k", owner="ann", labels={"shop": "x", **ODD})
        b = await start("on", key="k", labels={"shop": "x"})
        moment = datetime.fromtimestamp(clock.now, UTC)
        d = await start("on", key="k", owner="bob", labels={"shop": "y"})
        e = await start("Hi", key="shop", labels={"k": "k"})
        await c.send(d, "end")
        for filters, expected in [
            ({"key": "k"}, [d, b, a]),
            ({"key": "k", "owner": "ann"}, [a]),
            ({"key": "k", "owner": "eve"}, []),
            ({"key": "k", "owner": "ann", "phase": "pay"}, []),
            ({"key": "k", "status": "completed"}, [d]),
            ({"key": "k", "until": moment}, [a]),
            ({"key": "k", "after": d, "limit": 1}, [b]),
            ({"key": "k", "after": b}, [a]),
            ({"key": "k", "labels": {"shop": "y"}}, [d]),
            ({"key": ""}, []),
            ({"phase": "ask"}, [e, a]),
            ({"phase": "pay"}, [b]),
            ({"phase": "done"}, [d]),
            ({"phase": "ask", "after": e}, [a]),
            ({"labels": {"shop": "x"}}, [b, a]),
            ({"labels": {"shop": "x"}, "phase": "ask", "limit": 1}, [a]),
            ({"labels": {"shop": "x"}, "since": moment}, [b]),
            ({"labels": {"shop": "x", **ODD}}, [a]),
            ({"labels": {"shop": "x"}, "owner": "bob"}, []),
            ({"labels": {"shop": "x"}, "workflow": "other"}, []),
        ]:
            assert await ids(c, **filters) == expected, filters
        with pytest.raises(StoreError, match="no such run"):
            await c.runs(key="k", after="nobody")
        follow_up = await start("Hi", after=d)
        clock.now += 1
        fork = (await c.fork(d, 0)).id
        await c.delete(d)
        assert await ids(c, labels={"shop": "y"}) == [fork, follow_up]
        assert await ids(c, key="k") == [b, a]


async def test_only_the_journals_of_matches_are_read_even_of_running_runs(store, monkeypatch):
    if isinstance(store, Released):
        store = MemoryStore()
    paying, read, original = asyncio.Event(), set(), store.read

    async def slow(request):
        if request.phase == "pay":
            paying.set()
            await asyncio.Event().wait()
        return answer(request)

    def reading(run_id, *args, **options):
        read.add(run_id)
        return original(run_id, *args, **options)

    async with playing(TWO, slow, store) as c:
        for number in range(3):
            await c.start("Hi", labels={"n": str(number)})
        run = await c.start("on", labels={"n": "9"}, wait=False)
        await paying.wait()
        monkeypatch.setattr(store, "read", reading)
        assert await ids(c, phase="pay") == await ids(c, labels={"n": "9"}) == [run.id]
        assert read == {run.id}
        assert len(await ids(c, phase="ask")) == 3
        await c.cancel(run.id)
        assert await ids(c, phase="pay", status="cancelled") == [run.id]


async def test_a_run_with_no_index_entries_is_found_and_a_wrong_entry_misleads_nobody():
    async with playing(TWO, answer) as c, playing(TWO, answer) as old:
        for owner in None, "ann":
            run = await old.start("on", key="k", owner=owner)
            listing = Listing(run.id, "job", owner, "waiting", 1, 1)
            await c.store.create(listing, await old.store.read(run.id))
        assert await ids(c, key="k") == [new_id("job", None, "k")]
        assert await ids(c, key="k", owner="ann") == [run.id]
        assert len(await ids(c, phase="pay")) == 2
        await c.store.index_phase(run.id, len(await c.store.read(run.id)), "ask")
        assert await ids(c, phase="ask") == []
        assert len(await ids(c, phase="pay")) == 2
        assert await c.store.listings_by(Search(phase="ask")) == []


@pytest.mark.parametrize("given", [{"key": 7}, {"phase": TWO.phases[0]}, {"labels": {"n": 7}}])
async def test_a_filter_that_is_not_text_is_refused(given):
    async with playing(TWO) as c:
        with pytest.raises(ValueError, match="text"):
            await c.runs(**given)
