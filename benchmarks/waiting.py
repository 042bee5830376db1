"""Listing and waking with 100 waiting runs and with 100,000: python benchmarks/waiting.py [RUNS]"""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from phasegate.store import Listing, Write, open_store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from redis_server import RedisServer

FILTERS = {"workflow": "w", "status": "waiting", "owner": "o"}


async def fill(store, start, stop):
    """Past the oldest 100, each run misses one filter, so a listing that scans meets them all."""
    misses = [("x", "o", "waiting"), ("w", "p", "waiting"), ("w", "o", "paused")]
    for first in range(start, stop, 500):
        runs = [
            Listing(f"r{n}", *(misses[n % 3] if n >= 100 else ("w", "o", "waiting")), n, n)
            for n in range(first, min(first + 500, stop))
        ]
        await asyncio.gather(*(store.create(run, ["{}"]) for run in runs))


async def wake(store):
    await store.post("r0", "{}")
    assert await store.due("w") == ["r0"]
    await store.acquire("r0", "t", 1)
    await store.append("r0", Write(str(time.time_ns()), "t", 1, [], "waiting", 1, "release"))


async def median_ms(job):
    times = []
    for _ in range(51):
        start = time.perf_counter()
        await job()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


async def compare(url, runs):
    store = open_store(url)
    jobs = {
        f"listings({', '.join(names)})": partial(store.listings, **{n: FILTERS[n] for n in names})
        for size in range(4)
        for names in itertools.combinations(FILTERS, size)
    }
    jobs["listings(after)"] = partial(store.listings, after="r60")
    jobs |= {"due": partial(store.due, "w"), "post, due, acquire, release": partial(wake, store)}
    columns = []
    for start, stop in (0, 100), (100, runs):
        await fill(store, start, stop)
        columns.append([await median_ms(job) for job in jobs.values()])
    await store.aclose()
    print(f"{type(store).__name__ + ', median ms':36}{100:>9}{runs:>9}")
    for name, few, many in zip(jobs, *columns, strict=True):
        print(f"{name:36}{few:9.2f}{many:9.2f}", flush=True)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        for url in Path(folder, "runs.db"), server.url:
            asyncio.run(compare(url, runs))
