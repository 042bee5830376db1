"""One store in several processes and event loops."""

import asyncio
import gc
import subprocess
import sys
from pathlib import Path

import pytest
import redis
from redis_checks import use_every_operation
from redis_server import wait_until
from store_steps import held

from phasegate.store.redis import RedisStore

# The parent's loop stays open, at the last forks with a reader waiting in it. The children
# leave by sys.exit, as gunicorn's do, so everything that they inherited is finalized.
FORKS = """
import asyncio, gc, os, sys
from phasegate.store.redis import RedisStore
from store_steps import held, write

store, loop = RedisStore(sys.argv[1], lease=600), asyncio.new_event_loop()
def connection(): return store._link.call("CLIENT", "ID")

async def work(run):
    await held(store, run)
    for n in range(1, 50):
        await store.append(run, write(n, [run]))
        assert await store.read(run, n) == [run]

async def child(run):
    assert await connection() != first
    await work(run)
    other = RedisStore(sys.argv[1])
    waiting = asyncio.create_task(store.read(run, 50, wait=600))
    await asyncio.sleep(0.01)
    await other.append(run, write(50, ["polled"]))
    assert await waiting == ["polled"]
    await store.aclose()

def fork(then):
    if pid := os.fork():
        return pid
    then()
    gc.collect()
    sys.exit()

def succeeded(pid): return os.waitpid(pid, 0)[1] == 0

first = loop.run_until_complete(connection())
assert succeeded(fork(lambda: None))
assert succeeded(fork(lambda: asyncio.run(child("a"))))
assert loop.run_until_complete(connection()) == first, "the parent lost its connection"

reader = loop.create_task(store.read("parent", 49, wait=600))
loop.run_until_complete(asyncio.sleep(0.01))
children = [fork(lambda: asyncio.run(child(run))) for run in "bc"]
loop.run_until_complete(work("parent"))
assert loop.run_until_complete(reader) == ["parent"]
assert all(map(succeeded, children))
loop.run_until_complete(store.aclose())
"""


def test_a_store_works_on_both_sides_of_a_fork(redis_url):
    support = f"import sys; sys.path.append({str(Path(__file__).parents[1] / 'support')!r})"
    command = [sys.executable, "-c", support + FORKS, redis_url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("clustered", [False, True])
def test_a_store_works_in_one_event_loop_after_another(request, clustered, caplog):
    url = (
        request.getfixturevalue("cluster")[0][1]
        if clustered
        else request.getfixturevalue("redis_url")
    )
    store = RedisStore(f"{url}?client_name=looping")

    async def crowd():  # More callers than connections, so that they wait on the loop's own locks.
        await asyncio.gather(*(store.read("a") for _ in range(40)))
        await use_every_operation(store)

    with redis.Redis.from_url(url) as client:
        for _ in range(3):
            asyncio.run(crowd())
            wait_until(lambda: "looping" not in str(client.client_list()), "the loop has let go")
    asyncio.run(store.aclose())
    gc.collect()
    assert caplog.messages == []


def test_two_open_event_loops_take_turns(redis_url):
    store = RedisStore(redis_url)
    with asyncio.Runner() as one, asyncio.Runner() as other:
        one.run(held(store))
        assert other.run(store.post("a", "c"))
        assert one.run(store.renew("a", "t")) == ["c"]
