import asyncio
import time
from contextlib import ExitStack
from functools import partial

import pytest
import redis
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


class Place:
    """Somewhere to keep runs, which a test may open several times."""

    def __init__(self, address, clients=()):
        self.address, self.clients, self.opened = address, clients, []

    def open(self, **options):
        kind = partial(RedisStore if self.clients else SQLiteStore, self.address)
        self.opened.append((MemoryStore if self.address == ":memory:" else kind)(**options))
        return self.opened[-1]

    async def traces(self, store):
        if self.clients:
            return [key for client in self.clients for key in client.keys("*")]
        if self.address == ":memory:":
            return list(store._runs)
        tables = await store._select("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [row for table in tables for row in await store._select(f"SELECT * FROM {table}")]


@pytest.fixture(params=["memory", "file", "redis", "cluster"])
async def place(request, tmp_path):
    if request.param == "cluster":
        nodes = request.getfixturevalue("cluster")
        for client, _ in nodes:
            client.flushall()
        place = Place(nodes[0][1], [client for client, _ in nodes])
    elif request.param == "redis":
        url = request.getfixturevalue("redis_url")
        place = Place(url, [redis.Redis.from_url(url)])
    else:
        place = Place(":memory:" if request.param == "memory" else tmp_path / "new" / "runs.db")
    yield place
    await asyncio.gather(*(store.aclose() for store in place.opened))


@pytest.fixture
def store(place):
    return place.open(lease=60)
