"""Searches stay right while release 0.1.0 writes to the same store, by its own scripts and SQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import redis
from store_steps import listing

from phasegate.store import Extras
from phasegate.store.contract.extras import found
from phasegate.store.contract.summaries import summarise
from phasegate.store.redis import index
from phasegate.store.redis.keys import INDEX, order, run_keys

FOLDER = Path(__file__).with_name("released")


class OldRedis:
    def __init__(self, client):
        self.run, self.index = (
            client.register_script((FOLDER / f"0.1.0-{name}.lua").read_text())
            for name in ("run", "index")
        )

    def marked(self, run, operation, *args):
        self.index([INDEX], ["mark", f"={run}", f"={run} old", "1"])
        _, snapshot = self.run(run_keys(run), [operation, 1e18, 60, *args])
        self.index([INDEX], ["sync", f"={run}", f"={run} old", 1, *snapshot])

    def create(self, run):
        self.marked(run, "create", "n", "=w", "", "=waiting", 1, 1, order(1), 0, 1, "0")

    def drive(self, run):
        self.run(run_keys(run), ["acquire", "", 60, "old", 0])
        self.marked(run, "append", "id", "old", 1, "=waiting", 0, "release", "", 0, 1, "1")

    def delete(self, run):
        self.marked(run, "delete", "")


class OldSQLite:
    def __init__(self, path):
        self.path = path

    def execute(self, statement, run):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (1,)
            db.execute("PRAGMA foreign_keys = 1")
            db.execute(statement, [run])

    def create(self, run):
        columns = "id, workflow, status, created, updated, length"
        self.execute(f"INSERT INTO runs ({columns}) VALUES (?, 'w', 'waiting', 1, 1, 1)", run)

    def drive(self, run):
        self.execute("UPDATE runs SET length = 2 WHERE id = ?", run)

    def delete(self, run):
        self.execute("DELETE FROM runs WHERE id = ?", run)


@pytest.fixture
def old(place, request, tmp_path):
    if request.node.callspec.params["place"] == "file":
        yield OldSQLite(tmp_path / "new/runs.db")
        return
    with redis.Redis.from_url(request.getfixturevalue("redis_url")) as client:
        yield OldRedis(client)


@pytest.mark.parametrize("place", ["file", "redis"], indirect=True)
async def test_what_it_creates_drives_and_deletes(place, store, old, monkeypatch):
    monkeypatch.setattr(index, "PAGE", 2)
    for run in "bcd":
        await store.create_with(listing(run, status="waiting"), ["0"], Extras({}, ["x"], "p"))
    assert await found(store, phase="q") == ""
    old.create("a")
    old.drive("b")
    old.delete("c")
    assert await found(store, phase="q") == "ba"
    assert await found(store, phase="p") == "dba"
    assert await found(store, tags=["x"]) == "db"
    await store.index_phase("a", 1, "p")
    await store.index_phase("b", 2, "q")
    assert [await found(store, phase=phase) for phase in "pq"] == ["da", "b"]

    old.drive("d")
    await store.post("d", "A write by this release must not hide the other's.")
    assert await found(store, phase="q") == "db"
    for run in "abd":
        old.delete(run)
    await store.purge(0)
    assert place.traces() == []


@pytest.mark.parametrize("place", ["file", "redis"], indirect=True)
async def test_its_writes_outdate_summaries_and_its_deletions_remove_them(
    place, store, old, monkeypatch
):
    monkeypatch.setattr(index, "PAGE", 1)  # So the last run's summary goes after all else.
    summaries = store.summaries()
    for run in "bc":
        await store.create(listing(run, status="waiting"), ["0"])
    assert await summarise(summaries, needy="bc") == "bc"
    old.create("a")
    old.drive("b")
    old.delete("c")
    assert await summarise(summaries, needy="a") == "ab"
    assert await summaries.needy("w", 9) == (["a"], 1)
    for run in "ab":
        old.delete(run)
    assert await summarise(summaries) == ""
    assert place.traces() == []
