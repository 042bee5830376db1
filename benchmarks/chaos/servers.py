"""The stores, and how each one fails.

Each is a context manager with a `url`. Its `fail(seconds, struck)` blocks: it takes the store
away, calls `struck`, and returns once the store is back, after about that many seconds.
"""

import sqlite3
import sys
import time
from contextlib import closing, nullcontext, suppress
from itertools import cycle
from pathlib import Path

from .waiting import PATIENCE

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from postgres_server import PostgresServer
from redis_failover import SentinelSet
from redis_server import RedisServer

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


class Server:
    has_queue = False

    def is_writable(self):
        """False if a frozen worker holds up all the others."""
        return True

    def fail(self, seconds, struck):
        self.kill()
        struck()
        time.sleep(seconds)
        self.start()


class Postgres(Server, PostgresServer):
    def __init__(self, folder):
        super().__init__()


class Redis(Server, RedisServer):
    has_queue = True

    def __init__(self, folder):
        super().__init__(folder, *DURABLE)


class Sentinel(Server, SentinelSet):
    """The primary is killed and frozen by turns.

    The sentinels are patient until it is down. Otherwise a busy machine could start a failover of
    its own, to a replica that has not caught up.
    """

    has_queue = True

    def __init__(self, folder):
        super().__init__(folder, *DURABLE, sentinels=3, down_ms=PATIENCE * 1000)
        self.ways = cycle(["kill", "freeze"])

    def fail(self, seconds, struck):
        self.seconds, self.struck = seconds, struck
        self.fail_over(next(self.ways))
        self.suspect_after(PATIENCE)
        self.replica.kill()  # The old primary, which may be only frozen.
        self.rejoin()

    def stop_primary(self, how):
        super().stop_primary(how)
        self.struck()
        self.suspect_after(self.seconds)

    def suspect_after(self, seconds):
        for sentinel in self.sentinels:
            sentinel.client.sentinel_set("main", "down-after-milliseconds", seconds * 1000)


class SQLite(Server, nullcontext):
    """Its write lock is held, as by a frozen writer."""

    def __init__(self, folder):
        super().__init__(self)
        self.url = str(folder / "runs.db")

    def is_writable(self):
        with suppress(sqlite3.OperationalError):
            self.fail(0, lambda: None, patience=0.3)
            return True
        return False

    def fail(self, seconds, struck, patience=PATIENCE):
        with closing(sqlite3.connect(self.url, timeout=patience)) as db:
            db.execute("BEGIN IMMEDIATE")
            struck()
            time.sleep(seconds)


SERVERS = {"sentinel": Sentinel, "postgres": Postgres, "redis": Redis, "sqlite": SQLite}
