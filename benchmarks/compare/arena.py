"""The processes of a comparison: Redis, the scripted server, and a player for each contender."""

import json
import secrets
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from redis import Redis

ROOT = Path(__file__).resolve().parents[2]
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
OURS, WHOLE, BASELINE = "phasegate", "phasegate, whole history", "Hand-written loop"
ANEW, DELTAS = "phasegate, new controller", "LangGraph, DeltaChannel"
LOCAL = {
    OURS: "phasegate",
    WHOLE: "phasegate:whole_history",
    BASELINE: "baseline",
    "Hand-written loop, aiohttp": "baseline:on_aiohttp",
}
PEERS = {
    "Burr": "burr",
    "LangGraph": "langgraph",
    DELTAS: "langgraph:with_deltas",
    "OpenAI Agents SDK": "agents_sdk",
    "Pydantic AI": "pydantic_ai",
}


class Arena(ExitStack):
    def __enter__(self):
        super().__enter__()
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
            redis = ["redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", self.folder]
            self.redis_url = f"redis://127.0.0.1:{self._serve(*redis, '--port')}"
            self.redis = self.enter_context(Redis.from_url(self.redis_url, socket_timeout=60))
            self.databases = count(1)  # For conversations. Runs share database 0.
            port = self._serve(sys.executable, "-m", f"{__package__}.server")
            self.model_url = f"http://127.0.0.1:{port}"
        except BaseException:
            self.close()
            raise
        return self

    def start(self, *command, **options):
        process = self.enter_context(subprocess.Popen(command, cwd=ROOT, text=True, **options))
        self.callback(process.kill)
        return process

    def _serve(self, *command):
        """Start a server whose last argument is a free port, and wait until it listens."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        process = self.start(*command, str(port), stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with socket.socket() as link:
                if link.connect_ex(("127.0.0.1", port)) == 0:
                    return port
            time.sleep(0.02)
        raise RuntimeError(f"{command} stopped before it listened.")

    def tally(self, path="tally"):
        with build_opener(ProxyHandler({})).open(f"{self.model_url}/{path}") as response:
            return json.load(response)


class Player:
    def __init__(self, arena, module, latency=0):
        self.arena, self.module = arena, module
        self.folder = Path(tempfile.mkdtemp(dir=arena.folder))
        self.own_url = f"{arena.redis_url}/{next(arena.databases)}"
        self.own_redis = arena.enter_context(Redis.from_url(self.own_url, socket_timeout=60))
        python = PEERS_PYTHON if module in PEERS.values() else sys.executable
        places = f"{arena.model_url}/{latency}", arena.redis_url, self.folder
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = arena.start(python, "-m", f"{__package__}.player", module, *places, **pipes)

    def play(self, steps, **order):
        """One sample, on an empty Redis. Raises unless every run made the script's calls."""
        self.arena.redis.flushall()
        before = self._meters()
        line, tally = self.ask(steps=steps, **order), self.arena.tally()
        assert line and not tally["faults"], f"{self.module} failed. {tally['faults'][:1]}"
        sample = json.loads(line)
        assert [*tally["asked"].values()] == [steps] * sample["runs"], f"{self.module}: {tally}"
        spent = {name: now - before[name] for name, now in self._meters().items()}
        stored = spent["disk"] + redis_bytes(self.arena.redis)
        return sample | spent | {"sent": tally["bytes"], "stored": stored}

    def ask(self, **order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def on_disk(self):
        return sum(map(sqlite_bytes, self.folder.glob("*.db")))

    def _meters(self):
        info = self.arena.redis.info("all")
        scripts = (info.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("eval", "evalsha"))
        return {
            "redis_cpu": info["used_cpu_sys"] + info["used_cpu_user"],
            "redis_commands": info["total_commands_processed"],
            "redis_scripts": sum(scripts),
            "disk": self.on_disk(),
        }


class Conversation:
    """One of a player's conversations. Unless `bounded`, every request must hold all of it."""

    def __init__(self, player, bounded=False):
        self.player, self.bounded, self.name = player, bounded, secrets.token_hex(8)
        self.turns = self.stored = self.sent = 0

    def go_on(self, turns):
        """The CPU seconds of each of these further turns. Raises unless they kept to the script."""
        player, arena, before = self.player, self.player.arena, self._in_store()
        first, self.turns = self.turns + 1, self.turns + turns
        places = {"model": f"{arena.model_url}/talk", "redis": player.own_url}
        line = player.ask(name=self.name, first=first, last=self.turns, **places)
        tally = arena.tally(f"talk/{self.name}")
        assert line and not tally["faults"], f"{player.module} failed. {tally['faults'][:1]}"
        assert tally["turns"] == self.turns, f"{player.module}: {tally}"
        assert self.bounded or not tally["dropped"], f"{player.module} dropped messages: {tally}"
        self.stored += self._in_store() - before  # The store also holds the player's others.
        self.sent = tally["sent"]
        return json.loads(line)

    def _in_store(self):
        return self.player.on_disk() + redis_bytes(self.player.own_redis)


def redis_bytes(redis):
    with redis.pipeline(transaction=False) as pipeline:
        for key in set(redis.scan_iter(count=1000)):
            pipeline.memory_usage(key, samples=0)
        return sum(size or 0 for size in pipeline.execute())


def sqlite_bytes(file):
    """The file's own size would leave out what is still in its write-ahead log."""
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()[0]
