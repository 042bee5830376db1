"""Stores that a release wrote open whole. released/make.py says what is in them."""

import asyncio
import json
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import redis

from phasegate.fsm import Controller
from phasegate.phases import Budget
from phasegate.store import Search

FOLDER = Path(__file__).with_name("released")
MAKE = runpy.run_path(str(FOLDER / "make.py"))
STATUSES = {
    **{name: name for name in ["running", "paused", "completed", "gave_up", "failed", "cancelled"]},
    **dict.fromkeys(["waiting", "timer", "large", "unread"], "waiting"),
}


def restore_sqlite(text, path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(text)


def restore_redis(text, url):
    with redis.Redis.from_url(url) as client:
        write = {
            "string": client.set,
            "hash": lambda key, fields: client.hset(key, mapping=fields),
            "list": lambda key, items: client.rpush(key, *items),
            "zset": client.zadd,
        }
        for key, kind, value in json.loads(text):
            write[kind](key, value)


@pytest.mark.parametrize("place", ["file", "redis"], indirect=True)
async def test_its_runs_are_listed_read_swept_continued_and_deleted(place, request, tmp_path):
    on_file = request.node.callspec.params["place"] == "file"
    text = (FOLDER / f"0.1.0.{'sql' if on_file else 'json'}").read_text()
    text = text.replace(MAKE["PLACEHOLDER"], MAKE["LARGE"])
    if on_file:
        (tmp_path / "new").mkdir()
        restore_sqlite(text, tmp_path / "new/runs.db")
    else:
        restore_redis(text, request.getfixturevalue("redis_url"))

    async with Controller(MAKE["orders"], store=(store := place.open())) as c:
        listings = await store.listings()
        ids = {run.owner: run.id for run in listings}
        assert {run.owner: run.status for run in listings} == STATUSES
        for name, status in STATUSES.items():
            assert (await c.get(ids[name])).status == status
            assert [run.id for run in await c.runs(status=status, owner=name)] == [ids[name]]
        for phase in "ask", "done", "ask":
            expected = [run.id for run in await c.runs() if run.phase == phase]
            assert [run.id for run in await c.runs(phase=phase)] == expected != []
        assert len(await store.listings_by(Search(workflow="orders", phase="other"))) == 0
        assert json.loads((await store.read(ids["large"]))[0])["message"] == MAKE["LARGE"]

        assert [each.id for each in (await c.worklist.waiting()).entries] == [ids["paused"]]
        assert [each.id for each in (await c.worklist.search("timer")).entries] == [ids["timer"]]

        swept = {"timer": "gave_up", "unread": "completed", "running": "completed"}
        assert set(await c.sweep()) == {ids[name] for name in swept}
        async with asyncio.timeout(30):  # The sweep drives them in the background.
            while await store.backlog("orders"):
                await asyncio.sleep(0.01)
        assert {name: (await c.get(ids[name])).status for name in swept} == swept

        for name in "waiting", "large":
            assert (await c.send(ids[name], "pay")).status == "completed"
        assert (await c.resume(ids["paused"], budget=Budget(steps=9))).status == "waiting"

        assert await store.purge(float("inf")) == 9
        await c.delete(ids["paused"])
        assert place.traces() == []
