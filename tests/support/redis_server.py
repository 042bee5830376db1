"""A real Redis on loopback, which a test may kill and start again."""

import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def cluster_port():
    """A free port whose cluster bus, 10,000 higher, is free too. Redis 6.2 cannot move the bus."""
    while True:
        with socket.socket() as probe, suppress(OSError, OverflowError):
            probe.bind(("127.0.0.1", (port := free_port()) + 10_000))
            return port


def wait_until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.02)


class RedisServer:
    """One server process, which runs inside a `with` block."""

    def __init__(self, folder, *settings, program="redis-server", password=None, port=None):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = [program, "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--dir", str(folder), "--save", "", *settings]
        if password:
            self.command += ["--requirepass", password, "--masterauth", password]
        once = Retry(NoBackoff(), 0)
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, decode_responses=True, protocol=2, retry=once
        )

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 30
        while not self._answers():
            assert self.process.poll() is None, "redis-server stopped"
            assert time.monotonic() < deadline, "redis-server did not start"
            time.sleep(0.02)

    def _answers(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port), 1) as link:
                link.sendall(b"PING\r\n")
                return link.recv(16).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
