import asyncio
import itertools
import time

import pytest
import redis
from redis_server import RedisServer, free_port
from store_steps import held, ids, listing, write

from phasegate.store import StoreError, open_store
from phasegate.store.redis import RedisStore, index

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


@pytest.fixture
async def store(redis_url):
    store = RedisStore(redis_url, lease=60)
    yield store
    await store.aclose()


class Crash(Exception):
    pass


def intercept(patch, store, around):
    send, trips = store._link.script, itertools.count(1)
    patch.setattr(store._link, "script", lambda *a, **k: around(next(trips), lambda: send(*a, **k)))


async def life(store):
    await held(store)
    await store.append("a", write(status="waiting", then="release"))
    assert await store.post("a", "c")
    assert await store.acquire("a", "t", 0)
    await store.append("a", write(2, ["2"], consume=9))
    await store.append("a", write(3, ["3"], "completed", then="end"))
    assert await store.read("a") == list("0123")
    await store.delete("a")


@pytest.mark.parametrize("last", range(1, 21))
async def test_a_crash_after_any_round_trip_loses_nothing(store, redis_url, monkeypatch, last):
    async def crash(trip, send):
        reply = await send()
        if trip == last:
            raise Crash
        return reply

    with monkeypatch.context() as patch, pytest.raises(Crash):
        intercept(patch, store, crash)
        await life(store)
    monkeypatch.setattr(index, "STALE_SECONDS", 0)
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        status, token = client.hmget("phasegate:{=a}:run", "status", "token")
        assert await ids(store, status=status and status[1:]) == ["a"] * bool(status)
        needed = status == "=running" or client.exists("phasegate:{=a}:inbox")
        assert await store.backlog("w") == needed
        assert await store.due("w") == ["a"] * (needed and not token)
        await store.delete("a")
        monkeypatch.setattr(index, "MARK_SECONDS", 0)
        await store.purge(0)
        assert client.keys() == []


async def test_every_reply_may_be_lost_once(store, monkeypatch):
    async def twice(_, send):
        await send()
        return await send()

    intercept(monkeypatch, store, twice)
    await life(store)
    assert await ids(store) == []


async def test_a_late_index_update_does_not_hide_a_post(store, monkeypatch):
    async def delay(trip, send):
        if trip == 3:
            await store.post("a", "c")
        return await send()

    await held(store)
    intercept(monkeypatch, store, delay)
    assert await store.append("a", write(status="waiting", then="release")) == []
    assert await store.due("w") == ["a"]


async def test_a_writer_that_froze_until_its_mark_was_cleared_marks_again(store, monkeypatch):
    async def freeze(trip, send):
        if trip == 2:
            await asyncio.sleep(0.1)
            await store.due("w")
            monkeypatch.setattr(index, "MARK_SECONDS", 10)
        return await send()

    monkeypatch.setattr(index, "STALE_SECONDS", 0)
    monkeypatch.setattr(index, "MARK_SECONDS", 0.02)
    intercept(monkeypatch, store, freeze)
    await store.create(listing(), [])
    assert await store.due("w") == ["a"]


async def test_an_ordinary_append_is_one_command(store, redis_url):
    await held(store)
    with redis.Redis.from_url(redis_url) as client:
        client.config_resetstat()
        await store.append("a", write())
        assert client.info("commandstats")["cmdstat_evalsha"]["calls"] == 1


async def test_a_thousand_runs_at_once(store):
    async def drive(run):
        await held(store, run)
        reader = asyncio.create_task(store.read(run, 1, wait=60))
        await store.renew(run, "t")
        await store.append(run, write(status="completed", then="end"))
        return await reader

    assert await asyncio.gather(*(drive(f"r{n}") for n in range(1000))) == [["1"]] * 1000
    assert len(await ids(store, status="completed", limit=2000)) == 1000


async def test_appends_go_on_through_a_kill_and_restart(tmp_path):
    async def drive(run):
        position = 1
        while not restarted.is_set():
            await store.append(run, write(position, [str(position)]))
            position += 1
        await store.append(run, write(position, [], "completed", then="end"))
        assert await store.read(run) == [str(n) for n in range(position)]

    with RedisServer(tmp_path, *DURABLE) as server:
        store, restarted = open_store(server.url), asyncio.Event()
        assert await store.warnings() == []
        for run in "abcde":
            await held(store, run)
        drivers = asyncio.gather(*map(drive, "abcde"))
        await store.read("a", 5, wait=30)
        server.kill()
        await asyncio.sleep(1)
        await asyncio.to_thread(server.start)
        restarted.set()
        await drivers
        assert await ids(store, status="completed") == list("edcba")
        await store.aclose()


@pytest.mark.parametrize("password", ["hunter2", "hunter2/x", "1/hunter2", "hunter2#"])
async def test_an_absent_redis_fails_at_once_and_keeps_the_password(password):
    started = time.monotonic()
    with pytest.raises(StoreError, match=r"^.*Redis.*$") as caught:
        await open_store(f"redis://:{password}@127.0.0.1:{free_port()}").read("a")
    assert "hunter2" not in str(caught.value)
    assert time.monotonic() - started < 10


async def test_a_socket_with_a_password_and_no_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    settings = ["--unixsocket", f"{folder}/s", "--requirepass", "right"]
    with RedisServer(folder, *settings, "--rename-command", "CONFIG", ""):
        with pytest.raises(StoreError, match="password"):
            await open_store(f"unix://:wrong@{folder}/s").read("a")
        store = open_store(f"unix://:right@{folder}/s")
        assert "does not show its settings" in (await store.warnings())[0]
        await store.aclose()


@pytest.mark.parametrize("place", ["redis", "cluster"], indirect=True)
async def test_weak_settings_and_a_newer_layout(place):
    store = place.open()
    assert [w.split()[2] for w in await store.warnings()] == ["appendonly", "appendfsync"]
    await store._link.call("SET", "phasegate:{index}:layout", 2)
    for attempt in store.post("a", "c"), place.open().read("a"):
        with pytest.raises(StoreError, match="newer phasegate"):
            await attempt
    await store._link.call("DEL", "phasegate:{index}:layout")  # Other tests share the cluster.


async def test_a_reply_that_comes_too_late_is_not_taken_for_the_next(redis_url):
    store = open_store(f"{redis_url}?socket_timeout=0.2")
    await store.create(listing("r"), ["{}"])
    await store._link.call("CLIENT", "PAUSE", 700)
    cancelled = asyncio.create_task(store.backlog("w"))
    await asyncio.sleep(0.05)
    cancelled.cancel()
    assert (await store.acquire("r", "t", 0)).events == ["{}"]  # After some time-outs.
    assert await store.backlog("other") == 0
    await store.aclose()
