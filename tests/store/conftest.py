import asyncio
import sqlite3
import time
from contextlib import ExitStack, closing
from functools import partial

import pytest
import redis
from postgres_server import PgBouncer
from redis_server import RedisServer, free_port

from phasegate.store.memory import MemoryStore
from phasegate.store.redis import RedisStore
from phasegate.store.sqlite import SQLiteStore


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        nodes = []
        for number in range(3):
            bus = free_port()
            settings = ["--cluster-enabled", "yes", "--cluster-port", str(bus)]
            server = stack.enter_context(RedisServer(tmp_path_factory.mktemp("node"), *settings))
            client = stack.enter_context(redis.Redis.from_url(server.url))
            client.execute_command("CLUSTER ADDSLOTS", *range(16384)[number * 5462 :][:5462])
            for other, _ in nodes:
                other.execute_command("CLUSTER MEET", "127.0.0.1", server.port, bus)
            nodes.append((client, server.url))
        deadline = time.monotonic() + 60
        while any(client.cluster("info")["cluster_state"] != "ok" for client, _ in nodes):
            assert time.monotonic() < deadline, "the cluster did not form"
            time.sleep(0.1)
        yield nodes


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with PgBouncer(postgres) as bouncer:
        yield bouncer


class Place:
    """Somewhere to keep runs, which a test may open several times.

    `traces()` gives every key or row that is stored there.
    """

    def __init__(self, make, traces):
        self.make, self.traces, self.opened = make, traces, []

    def open(self, **options):
        self.opened.append(self.make(**options))
        return self.opened[-1]


def in_memory():
    runs, index = {}, {}

    def make(**options):
        store = MemoryStore(**options)
        store._runs, store._index = runs, index
        return store

    return Place(make, lambda: [*runs, *index])


def on_sqlite(path):
    def traces():
        with closing(sqlite3.connect(path)) as db:
            tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return [row for (table,) in tables for row in db.execute(f"SELECT * FROM {table}")]

    return Place(partial(SQLiteStore, path), traces)


def on_redis(url, clients):
    return Place(partial(RedisStore, url), lambda: [k for c in clients for k in c.keys("*")])


def on_postgres(url, server):
    from phasegate.store.postgres import PostgresStore

    tables = ["runs", "events", "inbox", "blobs", "receipts", "tags", "news", "summaries"]
    rows = " UNION ALL ".join(f"SELECT '{table}' FROM phasegate.{table}" for table in tables)
    return Place(partial(PostgresStore, url), partial(server.sql, rows))


@pytest.fixture(params=["memory", "file", "redis", "cluster", "postgres", "pgbouncer"])
async def place(request, tmp_path):
    fixture = request.getfixturevalue
    if request.param == "cluster":
        nodes = fixture("cluster")
        for client, _ in nodes:
            client.flushall()
        place = on_redis(nodes[0][1], [client for client, _ in nodes])
    elif request.param == "redis":
        place = on_redis(fixture("redis_url"), [redis.Redis.from_url(fixture("redis_url"))])
    elif request.param in ("postgres", "pgbouncer"):
        fixture("postgres_url")
        place = on_postgres(fixture(request.param).url, fixture("postgres"))
    else:
        place = in_memory() if request.param == "memory" else on_sqlite(tmp_path / "new/runs.db")
    yield place
    await asyncio.gather(*(store.aclose() for store in place.opened))


@pytest.fixture
def store(place):
    return place.open(lease=60)
