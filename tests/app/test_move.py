import asyncio
import signal
import subprocess
import sys
from contextlib import aclosing
from dataclasses import replace

import pytest
from flows import DONE, FINISH, playing, single

from phasegate.app.commands.move import move_all
from phasegate.fsm import events as ev
from phasegate.fsm.journal import encode
from phasegate.phases import Exit
from phasegate.store import Listing, Store, StoreError, open_store
from phasegate.store.memory import MemoryStore

ASKS = single(asks_user=True, exits=[DONE, Exit("gave_up", after=3600)])
LARGE = "é" * 70_000
SAID = encode(ev.Said(id="c1", sent=1, text="Go on"))
KILLED = """
import os, signal
from phasegate.app.cli import main
from phasegate.store.blob_store import Backend
adopt = Backend.adopt
async def adopt_and_die(*args):
    await adopt(*args)
    os.kill(os.getpid(), signal.SIGKILL)
Backend.adopt = adopt_and_die
main()
"""


class OwnStore(MemoryStore):
    adopt, census = Store.adopt, Store.census


async def fill(store):
    """A run that waits with a timer, one with an unread command, and one that has ended."""
    async with playing(ASKS, ["Which?", "Which?", FINISH], store=store) as c:
        runs = [await c.start(LARGE, key=key, owner="ann") for key in "abc"]
    await store.post(runs[1].id, SAID)
    return [run.id for run in runs]


async def contents(store):
    return [(each, await store.read(each.id)) for each in await store.listings()]


async def inbox(store, run_id):
    return (await store.acquire(run_id, "test", 0)).inbox


async def test_runs_arrive_whole_in_every_store(tmp_path, redis_url, postgres_url):
    source = open_store(tmp_path / "a.db", blobs=f"file://{tmp_path}/a")
    timed, unread, _ = await fill(source)
    before = await contents(source)
    for url, blobs in (
        (redis_url, None),
        (postgres_url, f"file://{tmp_path}/b"),
        (tmp_path / "b.db", None),
    ):
        target = open_store(url, blobs=blobs)
        async with aclosing(source):
            assert await move_all(source, target) == {True: 3}
            assert await contents(target) == before and not await contents(source)
        assert await target.due("job") == [unread] and not await target.post(before[0][0].id, SAID)
        census = await target.census("job", ["waiting", "completed", "paused"])
        assert census.runs == {"waiting": 2, "completed": 1, "paused": 0}
        assert census.due == 1 and 0 <= census.overdue < 600
        source = target
    async with aclosing(source), playing(ASKS, [FINISH], store=source) as c:
        assert (await c.start(LARGE, key="a", owner="ann")).id == timed
        ended = before[0][0].updated
        assert [await source.purge(ended), await source.purge(ended + 1e-4)] == [0, 1]
        assert await inbox(source, unread) == [SAID]
        source._clock = lambda: ended + 3700
        assert timed in await source.due("job")


async def test_a_store_with_only_the_defaults_takes_runs():
    source, target = MemoryStore(), OwnStore()
    timed, unread, ended = await fill(source)
    assert await move_all(source, target) == {True: 3}
    assert await target.due("job") == [unread] and not await target.post(ended, SAID)
    assert (await target.census("job", ["waiting"])).runs == {"waiting": 2}
    assert await inbox(target, unread) == [SAID] and target._runs[timed].due < float("inf")


async def test_after_a_kill_only_the_target_can_drive_and_a_repeat_finishes(tmp_path, redis_url):
    path = str(tmp_path / "a.db")
    async with aclosing(open_store(path)) as source, aclosing(open_store(redis_url)) as target:
        async with playing(ASKS, ["Which?"], store=source) as c:
            run = await c.start("Please")
        command = [sys.executable, "-c", KILLED, "move", "--from", path, "--to", redis_url]
        assert (await asyncio.to_thread(subprocess.run, command)).returncode == -signal.SIGKILL
        async with playing(ASKS, store=source) as c:
            with pytest.raises(StoreError, match="moving_to_another_store"):
                await c.drive(run.id)
        async with playing(ASKS, [FINISH], store=target) as c:
            await c.send(run.id, "That one")
            assert await move_all(source, target) == {True: 1} and not await contents(source)
            assert (await c.get(run.id)).status == "completed"


@pytest.mark.parametrize("kind", [MemoryStore, OwnStore])
async def test_a_move_cut_short_at_any_write_is_finished_by_the_next(kind, tmp_path):
    class Cut(BaseException):
        pass

    def cutting(method):
        async def call(*args):
            nonlocal left
            if (left := left - 1) < 0:
                raise Cut
            return await method(*args)

        return call

    for steps in range(100):
        source, target, left = MemoryStore(), kind(), steps
        _, unread, ended = await fill(source)
        before = [(replace(run, updated=0), events) for run, events in await contents(source)]
        for store in source, target:
            for name in "_create", "_acquire", "_append", "_post", "_delete", "release":
                setattr(store, name, cutting(getattr(store, name)))
        try:
            await move_all(source, target)
            break
        except Cut:
            left = 1000
        assert False not in await move_all(source, target) and not await contents(source)
        assert [(replace(r, updated=0), events) for r, events in await contents(target)] == before
        assert await inbox(target, unread) == [SAID] and not await target.post(ended, SAID)
    assert 10 < steps < 99


async def test_a_command_posted_meanwhile_arrives():
    source, target = MemoryStore(), MemoryStore()
    timed, *_ = await fill(source)
    adopt = target.adopt

    async def slow(listing, *args):
        await adopt(listing, *args)
        if listing.id == timed:
            assert await source.post(timed, SAID)

    target.adopt = slow
    await move_all(source, target)
    assert await inbox(target, timed) == [SAID]


async def test_held_clashing_and_unreadable_runs_are_reported_and_left(capsys):
    source, target = MemoryStore(), MemoryStore()
    held, clashing, _ = await fill(source)
    await source.acquire(held, "a driver", 0)
    await target.create(Listing(clashing, "job", None, "waiting", 1, 1), ["{}"])
    await source.create(Listing("bad", "job", None, "waiting", 1, 1), ["{"])
    before = await contents(source)
    assert await move_all(source, target) == {True: 1, False: 3}
    assert await contents(source) == before[1:] and await target.read(clashing) == ["{}"]
    told = capsys.readouterr().out
    assert all(why in told for why in ("A driver is at work", "another journal", "damaged"))


async def test_a_copy_leaves_the_source_usable():
    source, target = MemoryStore(), MemoryStore()
    _, unread, _ = await fill(source)
    assert await move_all(source, target, "other", copy=True) == {}
    assert await move_all(source, target, copy=True) == {True: 3}
    assert [e for _, e in await contents(source)] == [e for _, e in await contents(target)]
    for store in source, target:
        assert await store.due("job") == [unread] and await inbox(store, unread) == [SAID]


@pytest.mark.parametrize("shared", ["store", "blobs"])
async def test_one_place_under_two_names_is_refused(shared, tmp_path):
    blobs = f"file://{tmp_path}/blobs" if shared == "blobs" else None
    other = f"sqlite://{tmp_path}/{'b' if blobs else 'a'}.db"
    source, target = open_store(tmp_path / "a.db", blobs=blobs), open_store(other, blobs=blobs)
    async with aclosing(source), aclosing(target):
        await fill(source)
        before = await contents(source)
        with pytest.raises(StoreError, match="the same store"):
            await move_all(source, target)
        assert await contents(source) == before
