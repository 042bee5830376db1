import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest
from store_steps import held, listing, write

from phasegate.store import StoreError, open_store

COUNTER = """
import asyncio, sys, uuid
from phasegate.store import Fenced, Listing, Write
from phasegate.store.sqlite import SQLiteStore

async def count(store):
    await store.create(Listing("a", "w", None, "running", 1, 1), [])
    while True:
        if claim := await store.acquire("a", token := uuid.uuid4().hex, 0):
            n = len(claim.events)
            try:
                await store.append("a", Write(token, token, n, [str(n)], "running", 0, "release"))
                print(n, flush=True)
            except Fenced:
                pass
        await asyncio.sleep(0.002)

asyncio.run(count(SQLiteStore(sys.argv[1], lease=0.2)))
"""


async def test_processes_share_a_file_and_are_killed(tmp_path):
    command = (sys.executable, "-c", COUNTER, tmp_path / "runs.db")
    workers = [await asyncio.create_subprocess_exec(*command, stdout=-1) for _ in range(3)]
    acknowledged = []
    try:
        for worker in workers:
            for _ in range(10):
                acknowledged.append(int(await asyncio.wait_for(worker.stdout.readline(), 60)))
            worker.kill()
            acknowledged += map(int, (await worker.communicate())[0].split())
    finally:
        for worker in workers:
            if worker.returncode is None:
                worker.kill()
    events = await open_store(tmp_path / "runs.db").read("a")
    assert events == [str(n) for n in range(len(events))]
    assert len(set(acknowledged)) == len(acknowledged)
    assert max(acknowledged) < len(events)


async def test_a_held_lock_stops_neither_the_loop_nor_readers(tmp_path):
    store = open_store(f"sqlite://{tmp_path}/runs.db")
    await held(store)
    with closing(sqlite3.connect(tmp_path / "runs.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        append = asyncio.create_task(store.append("a", write()))
        await asyncio.sleep(0.1)
        assert await store.read("a") == ["0"]
        assert not append.done()
    assert await append == []
    await store.aclose()


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 2", "newer phasegate"), ("application_id = 0", "another program")],
)
async def test_a_file_that_is_not_ours_is_refused(tmp_path, change, message):
    store = open_store(tmp_path / "runs.db")
    await held(store)
    await store.aclose()
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        db.execute(f"PRAGMA {change}")
    with pytest.raises(StoreError, match=message):
        await store.read("a")


async def test_a_text_file_is_left_whole(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(StoreError, match="not a database"):
        await open_store(notes).create(listing(), [])
    assert notes.read_text() == "notes"


@pytest.mark.parametrize(
    "url", ["", "localhost:6379", "mysql://u:hunter2@db/x", "redis:/x", "host=db password=hunter2"]
)
def test_other_addresses_are_refused(url):
    with pytest.raises(StoreError, match="Name a SQLite file") as caught:
        open_store(url)
    assert "hunter2" not in str(caught.value)
