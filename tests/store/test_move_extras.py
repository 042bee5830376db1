"""A move carries a run's files, key, labels and phase."""

from contextlib import aclosing
from dataclasses import replace

import pytest
from flows import FINISH, playing, single

from phasegate.app.commands.move import _standing, move_all
from phasegate.fsm import Hooks
from phasegate.fsm.events import Said
from phasegate.fsm.journal import encode
from phasegate.models import File
from phasegate.phases.files import references
from phasegate.store import Search, Store, open_store
from phasegate.store.memory import MemoryStore
from phasegate.store.move import move_run

ASKS = single(asks_user=True)
FIRST, UNREAD, LATE = (File(bytes([n]) * 9, "image/png") for n in range(3))
SAID = encode(Said(id="late", sent=1, text="", files=references([LATE])))


async def nobody(run_id): ...


async def send(store, run_id, file):
    async with playing(ASKS, store=store, wake=nobody) as c:
        await c.send(run_id, "", files=[file], wait=False)


async def fill(store):
    """A run with a file in its journal and one in its inbox, and an ended run with a file."""
    async with playing(ASKS, ["Which?", FINISH], store=store) as c:
        given = {"files": [FIRST], "owner": "ann", "labels": {"shop": "x"}}
        waiting, ended = [(await c.start("Hi", key=key, **given)).id for key in "ab"]
    await send(store, waiting, UNREAD)
    return waiting, ended


async def check(store, waiting, ended):
    for run_id, file in (waiting, FIRST), (waiting, UNREAD), (ended, FIRST):
        assert await store.file(run_id, file.digest) == file.data
    assert [r.id for r in await store.listings_by(Search(workflow="job", phase="done"))] == [ended]
    async with playing(ASKS, store=store) as c:
        assert [run.id for run in await c.runs(key="a", labels={"shop": "x"})] == [waiting]


async def test_through_every_store(tmp_path, redis_url, postgres_url):
    source = open_store(tmp_path / "a.db", blobs=f"file://{tmp_path}/a")
    runs = await fill(source)
    for url, blobs in (redis_url, None), (postgres_url, f"file://{tmp_path}/b"), (":memory:", None):
        target = open_store(url, blobs=blobs)
        async with aclosing(source):
            assert await move_all(source, target) == {True: 2}
        await check(source := target, *runs)
    assert not list(tmp_path.glob("[ab]/*/*"))


async def test_cut_short_at_any_write(tmp_path):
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
        source, target = MemoryStore(blobs=f"file://{tmp_path}/{steps}"), MemoryStore()
        runs, left = await fill(source), steps
        for store in source, target:
            for name in "_create", "_acquire", "_append", "_put_blob", "_delete":
                setattr(store, name, cutting(getattr(store, name)))
        try:
            for listing in await source.listings():
                await move_run(source, target, listing, _standing)
            break
        except Cut:
            left = 1000
        await source.attach(runs[0], {LATE.digest: LATE.data})
        sent = await source.post(runs[0], SAID)
        assert False not in await move_all(source, target) and not await source.listings()
        await check(target, *runs)
        assert await target.file(runs[0], LATE.digest) == (LATE.data if sent else None)
    assert 5 < steps < 99


async def test_a_file_that_is_sent_meanwhile_arrives():
    source, target = MemoryStore(), MemoryStore()
    waiting, _ = await fill(source)
    adopt = target.adopt

    async def slow(listing, *args):
        await adopt(listing, *args)
        if listing.id == waiting:
            await source.attach(waiting, {LATE.digest: LATE.data})
            await source.post(waiting, SAID)

    target.adopt = slow
    await move_all(source, target)
    assert await target.file(waiting, LATE.digest) == LATE.data


@pytest.mark.parametrize("fault", ["keeps no files", "missing or damaged"])
async def test_a_run_whose_files_cannot_go_stays_usable(fault, capsys):
    class NoFiles(MemoryStore):
        attach = Store.attach

    source = MemoryStore()
    waiting, _ = await fill(source)
    if "missing" in fault:
        del source._runs[waiting].journal.blobs[f"file-{UNREAD.digest}"]
    before = await source.read(waiting)
    assert (await move_all(source, MemoryStore() if "missing" in fault else NoFiles()))[False]
    assert fault in capsys.readouterr().out
    assert await source.read(waiting) == before and await source.acquire(waiting, "t", 0)


@pytest.mark.parametrize("reply", [FINISH, "Which?"])
@pytest.mark.parametrize("owed", [True, False])
async def test_a_rest_hook_that_is_owed_stays_due(reply, owed, tmp_path):
    class Mail(Hooks):
        async def on_rest(self, run, key):
            assert not owed

    source, target = MemoryStore(), open_store(tmp_path / "b.db")
    async with playing(replace(ASKS, hooks=Mail()), [reply], store=source, clock=lambda: 5) as c:
        run = await c.start("Hi")
    async with aclosing(target):
        await move_run(source, target, (await source.listings())[0], _standing)
        assert await target.due("job") == [run.id] * owed and not await source.listings()
