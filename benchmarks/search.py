"""The operator's inbox and search, over HTTP, with 100,000 runs.

python benchmarks/search.py [RUNS] [sqlite] [redis] [postgres] [own]

The runs are copies of real journals, each with its own id, key, label and words. Of every 100, one
waits for an approval, 49 wait for their customer, and 50 have ended. "own" is SQLite without its
summaries, as a store of one's own is.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from phasegate.app import create_app
from phasegate.fsm import Controller
from phasegate.fsm.journal import decode, encode
from phasegate.fsm.runtime.finding import tags
from phasegate.fsm.runtime.new_run import new_id
from phasegate.store import Extras, Listing, Remainder, Store, open_store
from phasegate.store.sqlite import SQLiteStore

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from postgres_server import PostgresServer
from redis_server import RedisServer
from web_service import client, listening, refunds

WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprstv" for b in "aeiou" for c in ("ck", "mp", "ssel", "x")]


class OwnStore(SQLiteStore):
    summaries, tags_of = Store.summaries, Store.tags_of


async def journals():
    """The status and the journal of 100 runs."""
    async with Controller(refunds, store=":memory:") as c:
        approval, question, ended = [await c.start(text) for text in ("#1", "It broke", "#2")]
        await c.approve(ended.id, ended.pending[0].id)
        ended = await c.signal(ended.id, "receipt", "R-1")
        runs = [approval, *[question] * 49, *[ended] * 50]
        return [(run.status, await c.store.read(run.id)) for run in runs]


async def fill(store, count):
    kinds, choose = await journals(), random.Random(0).choices

    async def add(n):
        status, (first, *rest) = kinds[n % 100]
        owner, key, labels, at = f"user{n}", f"ticket/{n}", {"order": f"A-{n}"}, 1.7e9 + n
        message = f"My {' '.join(choose(WORDS, k=20))} arrived broken, serial zx{n}q"
        started = replace(decode(first), message=message, owner=owner, labels=labels, at=at)
        listing = Listing(new_id("refunds", owner, key), "refunds", owner, status, at, at)
        remainder = Remainder(ended=at if status == "completed" else None)
        remainder = replace(remainder, extras=Extras(tags=tags(labels, key)))
        await store.adopt(listing, [encode(started), *rest], remainder)

    for first in range(0, count, 200):
        await asyncio.gather(*map(add, range(first, min(first + 200, count))))


async def measure(name, store, count, settle=lambda: None):
    await fill(store, count)
    oldest = new_id("refunds", "user7", "ticket/7")  # The worst case for a search, newest first.
    searches = {
        "an id": oldest,
        "an id's start": oldest[:8],
        "a key": "ticket/7",
        "a label": "order=A-7",
        "a word of one run": "zx7q",
        "two words of all runs": "arrived broken",
        "a word of none": "zebra",
    }
    async with Controller(refunds, store=store) as controller:
        began, cpu = time.perf_counter(), time.process_time()
        await controller.worklist.update()
        cpu = time.process_time() - cpu
        print(f"{name}: first read of {count:,} runs {time.perf_counter() - began:.0f} s", end="")
        print(f" ({cpu:.0f} s of this process's CPU). Median ms:")
        settle()
        async with listening(create_app(controller)) as url, client(url) as http:
            for title, text in {"the inbox": None, **searches}.items():
                times = []
                for _ in range(7):
                    began = time.perf_counter()
                    path, query = ("runs", {"q": text}) if text else ("inbox", {})
                    page = (await http.get(f"/operator/{path}", params=query)).json()
                    times.append(time.perf_counter() - began)
                if text and title not in ("two words of all runs", "a word of none"):
                    assert page["runs"][0]["id"] == oldest
                print(f"  {title:24}{statistics.median(times) * 1000:8.0f}", flush=True)
    await store.aclose()


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 100_000
    for name in sys.argv[2:] or ["sqlite", "redis", "postgres", "own"]:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            if name == "postgres":
                server = stack.enter_context(PostgresServer("fsync=off"))
                # Autovacuum would do this within a minute.
                settle = partial(server.sql, "VACUUM ANALYZE")
                asyncio.run(measure(name, open_store(server.url), runs, settle))
            elif name == "redis":
                server = stack.enter_context(RedisServer(folder))
                asyncio.run(measure(name, open_store(server.url), runs))
            else:
                kind = OwnStore if name == "own" else SQLiteStore
                asyncio.run(measure(name, kind(Path(folder, "runs.db")), runs))
