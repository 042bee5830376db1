"""A real PostgreSQL and a real PgBouncer on loopback, which a test may kill and start again."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from redis_server import free_port

# Both refuse to run as root.
AS_USER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.getuid() == 0 else {}


def program(name):
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return path or pytest.skip(f"{name} is not installed")


class Server:
    """It has a folder of its own, since the postgres user cannot enter pytest's."""

    def __init__(self):
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.folder = Path(tempfile.mkdtemp(prefix="phasegate-postgres-"))
        if AS_USER:
            shutil.chown(self.folder, "postgres")

    def sql(self, query, *values):
        """Run a statement as the superuser, and return its rows."""
        import psycopg

        with psycopg.connect(self.url, autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else []

    def start(self):
        import psycopg

        log = self.folder / "log"
        with log.open("a") as out:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=out, stderr=out, **AS_USER
            )
        deadline = time.monotonic() + 60
        while True:
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


class PostgresServer(Server):
    """Settings are written "fsync=off". The user postgres needs no password; others do."""

    def __init__(self, *settings):
        pytest.importorskip("psycopg")
        initdb, postgres = program("initdb"), program("postgres")
        super().__init__()
        options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([initdb, *options], cwd=self.folder, check=True, stdout=-1, **AS_USER)
        (self.folder / "data/pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.command += [f"--{setting}" for setting in settings]

    def kill(self):
        """Stop every process at once with no checkpoint, so the next start is a crash recovery."""
        self.process.send_signal(signal.SIGQUIT)  # SIGKILL would leave the backends running.
        self.process.wait()


class PgBouncer(Server):
    """Transaction pooling, over so few connections that every client shares them."""

    def __init__(self, server, connections=3):
        self.command = [program("pgbouncer"), "pgbouncer.ini"]
        super().__init__()
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            f"default_pool_size = {connections}\nserver_round_robin = 1\nserver_login_retry = 1\n"
        )
