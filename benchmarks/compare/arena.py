"""The processes of a comparison: Redis, the scripted server, and a player for each contender."""

import json
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from redis import Redis

ROOT = Path(__file__).resolve().parents[2]
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
OURS, WHOLE, BASELINE = "phasegate", "phasegate, whole history", "Hand-written loop"
DELTAS = "LangGraph, DeltaChannel"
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

    def tally(self):
        with build_opener(ProxyHandler({})).open(f"{self.model_url}/tally") as response:
            return json.load(response)


class Player:
    def __init__(self, arena, module, latency=0):
        self.arena, self.module = arena, module
        self.folder = Path(tempfile.mkdtemp(dir=arena.folder))
        python = PEERS_PYTHON if module in PEERS.values() else sys.executable
        places = f"{arena.model_url}/{latency}", arena.redis_url, self.folder
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = arena.start(python, "-m", f"{__package__}.player", module, *places, **pipes)

    def play(self, steps, **order):
        """One sample, on an empty Redis. Raises unless every run made the script's calls."""
        self.arena.redis.flushall()
        before = self._meters()
        print(json.dumps({"steps": steps, **order}), file=self.process.stdin, flush=True)
        line, tally = self.process.stdout.readline(), self.arena.tally()
        assert line and not tally["faults"], f"{self.module} failed. {tally['faults'][:1]}"
        sample = json.loads(line)
        assert [*tally["asked"].values()] == [steps] * sample["runs"], f"{self.module}: {tally}"
        spent = {name: now - before[name] for name, now in self._meters().items()}
        return sample | spent | {"sent": tally["bytes"], "stored": spent["disk"] + self._in_redis()}

    def _meters(self):
        info = self.arena.redis.info("all")
        scripts = (info.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("eval", "evalsha"))
        return {
            "redis_cpu": info["used_cpu_sys"] + info["used_cpu_user"],
            "redis_commands": info["total_commands_processed"],
            "redis_scripts": sum(scripts),
            "disk": sum(map(sqlite_bytes, self.folder.glob("*.db"))),
        }

    def _in_redis(self):
        with self.arena.redis.pipeline(transaction=False) as pipeline:
            for key in set(self.arena.redis.scan_iter(count=1000)):
                pipeline.memory_usage(key, samples=0)
            return sum(size or 0 for size in pipeline.execute())


def sqlite_bytes(file):
    """The file's own size would leave out what is still in its write-ahead log."""
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()[0]
