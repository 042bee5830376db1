"""Listing, finding and waking with 100 waiting runs and with 100,000.

python benchmarks/waiting.py [RUNS]
"""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from operator import methodcaller
from pathlib import Path

from phasegate.store import Extras, Listing, Search, Write, open_store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from postgres_server import PostgresServer
from redis_server import RedisServer

FILTERS = {"workflow": "w", "status": "waiting", "owner": "o"}


async def fill(store, stop):
    """Past the oldest 100, each run misses one filter, so a listing that scans meets them all."""
    misses = [("x", "o", "waiting"), ("w", "p", "waiting"), ("w", "o", "paused")]
    for first in range(0, stop, 500):
        runs = [
            Listing(f"r{n}", *(misses[n % 3] if n >= 100 else ("w", "o", "waiting")), n, n)
            for n in range(first, min(first + 500, stop))
        ]
        await asyncio.gather(*(store.create_with(run, ["{}"], extras(run)) for run in runs))


def extras(run):
    """Only the oldest 100 are in the phase "p" and have the tag "few"."""
    old = run.created < 100
    return Extras(tags=["all", run.id, *["few"] * old], phase="p" if old else "q")


SEARCHES = {
    "by a tag of one run": {"tags": ["r7"]},
    "by a tag of 100 runs": {"tags": ["few"]},
    "by a common and a rare tag": {"tags": ["all", "r7"]},
    "by phase": {"phase": "p"},
    "by phase, status, common tag": {"phase": "p", "status": "waiting", "tags": ["all"]},
}


async def wake(store):
    await store.post("r0", "{}")
    assert await store.due("w") == ["r0"]
    await store.acquire("r0", "t", 1)
    await store.append("r0", Write(str(time.time_ns()), "t", 1, [], "waiting", 1, "release"))


async def medians_ms(job, stores):
    """The stores take turns, so that other load on the machine slows both alike."""
    times = {store: [] for store in stores}
    for store in stores * 101:
        start = time.perf_counter()
        await job(store)
        times[store].append(time.perf_counter() - start)
    return [statistics.median(each) * 1000 for each in times.values()]


async def compare(urls, runs, settle=lambda: None):
    few, many = stores = [open_store(url) for url in urls]
    await fill(few, 100)
    await fill(many, runs)
    settle()
    jobs = {
        f"listings({', '.join(names)})": methodcaller("listings", **{n: FILTERS[n] for n in names})
        for size in range(4)
        for names in itertools.combinations(FILTERS, size)
    }
    jobs["listings(after)"] = methodcaller("listings", after="r60")
    for name, filters in SEARCHES.items():
        jobs[name] = methodcaller("listings_by", Search(workflow="w", **filters))
    jobs |= {"due": methodcaller("due", "w"), "post, due, acquire, release": wake}
    print(f"{type(few).__name__ + ', median ms':36}{100:>9}{runs:>9}")
    for name, job in jobs.items():
        print(f"{name:36}" + "".join(f"{ms:9.2f}" for ms in await medians_ms(job, stores)))
    for store in stores:
        await store.aclose()


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(compare([Path(folder, "few.db"), Path(folder, "many.db")], runs))
        with RedisServer(folder) as one, RedisServer(folder) as other:
            asyncio.run(compare([one.url, other.url], runs))
        with PostgresServer("fsync=off") as server:
            urls = [f"{server.url}?schema={name}" for name in ("few", "many")]
            # Autovacuum would gather these statistics within a minute.
            asyncio.run(compare(urls, runs, lambda: server.sql("ANALYZE")))
