"""Real Redis servers that fail over: a replicated pair, a proxy, sentinels and a cluster.

Their methods block, so an async test calls them through `asyncio.to_thread`.
"""

import asyncio
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkdtemp

from redis_server import RedisServer, cluster_port, free_port, wait_until

SYNC_AT_ONCE = ("--repl-diskless-sync-delay", "0")


def catch_up(primary, replica):
    """Wait until the replica has all that the primary has now."""

    def online():  # Until then the primary holds back new writes.
        return primary.client.info("replication").get("slave0", {}).get("state") == "online"

    def reached():
        info = replica.client.info("replication")
        return info.get("master_link_status") == "up" and info["slave_repl_offset"] >= offset

    wait_until(online, "the replica is online")
    offset = primary.client.info("replication")["master_repl_offset"]
    wait_until(reached, "the replica has caught up")


class Servers(ExitStack):
    """Servers that `start` begins on entering a `with` block, and that are killed at its end."""

    def __init__(self, folder, *settings, **options):
        super().__init__()
        self.folder, self.settings, self.options = folder, settings, options

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def server(self, *settings, port=None):
        settings = (*SYNC_AT_ONCE, *self.settings, *settings)
        folder = mkdtemp(dir=self.folder)
        return self.enter_context(RedisServer(folder, *settings, port=port, **self.options))


class Pair(Servers):
    """A `primary` and its `replica`."""

    def start(self):
        self.primary = self.server()
        self.replica = self.server("--replicaof", "127.0.0.1", str(self.primary.port))
        catch_up(self.primary, self.replica)

    def stop_primary(self, how):
        """Let the replica catch up with no write lost, then "kill", "freeze" or "keep" it."""
        self.primary.client.execute_command("CLIENT PAUSE", 60_000, "WRITE")
        catch_up(self.primary, self.replica)
        if how == "kill":
            self.primary.kill()
        elif how == "freeze":
            self.primary.process.send_signal(signal.SIGSTOP)

    def fail_over(self, how="demote"):
        """Promote the replica. The old primary is demoted, killed or frozen."""
        self.stop_primary("keep" if how == "demote" else how)
        self.replica.client.replicaof("NO", "ONE")
        if how == "demote":
            self.primary.client.replicaof("127.0.0.1", free_port())  # It hears of no new write.
            self.primary.client.execute_command("CLIENT UNPAUSE")
        self.primary, self.replica = self.replica, self.primary


class SentinelSet(Pair):
    """A pair that sentinels watch. `url` is its address for a store."""

    def __init__(self, folder, *settings, sentinels=1, sentinel_password=None, down_ms=500, **rest):
        super().__init__(folder, *settings, **rest)
        self.count, self.sentinel_password, self.down_ms = sentinels, sentinel_password, down_ms

    def start(self):
        super().start()
        self.sentinels = [self._sentinel() for _ in range(self.count)]
        password = self.options.get("password")
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in self.sentinels)
        self.url = f"redis+sentinel://{f':{password}@' if password else ''}{hosts}/main"
        if self.sentinel_password:
            self.url += f"?sentinel_password={self.sentinel_password}"
        self._settle()

    def _sentinel(self):
        folder = Path(mkdtemp(dir=self.folder))
        program = self.options.get("program", "redis-server")
        sentinel = RedisServer(folder, program=program, password=self.sentinel_password)
        lines = [
            f"bind 127.0.0.1\nport {sentinel.port}\ndir {folder}",
            f"sentinel monitor main 127.0.0.1 {self.primary.port} {self.count // 2 + 1}",
            f"sentinel down-after-milliseconds main {self.down_ms}",
            "sentinel failover-timeout main 3000",
        ]
        if password := self.options.get("password"):
            lines.append(f"sentinel auth-pass main {password}")
        if self.sentinel_password:
            lines.append(f"requirepass {self.sentinel_password}")
        (folder / "sentinel.conf").write_text("\n".join(lines) + "\n")
        sentinel.command = [program, str(folder / "sentinel.conf"), "--sentinel"]
        return self.enter_context(sentinel)

    def _living(self):
        return [each.client for each in self.sentinels if each.process.poll() is None]

    def _settle(self):
        def ready(sentinel):
            return sentinel.sentinel_master("main")[
                "num-other-sentinels"
            ] == self.count - 1 and any(
                (each["flags"], each["master-link-status"]) == ("slave", "ok")
                for each in sentinel.sentinel_slaves("main")
            )

        wait_until(lambda: all(map(ready, self._living())), "the sentinels know the replica")

    def fail_over(self, how="kill"):
        """Have the sentinels promote the replica, and wait until all of them name it.

        The primary is killed or frozen with no write lost. With "keep" it is left running, and
        takes writes, which will be lost, until a sentinel demotes it some seconds later.
        """
        self._settle()
        if how == "keep":
            catch_up(self.primary, self.replica)
            self._living()[0].sentinel_failover("main")
        else:
            self.stop_primary(how)
        self.primary, self.replica = self.replica, self.primary

        def named():
            return {s.sentinel_master("main")["port"] for s in self._living()} == {
                self.primary.port
            }

        wait_until(named, "the sentinels name the new primary")

    def rejoin(self):
        """Start the killed primary again as the replica, ready for another failover."""
        command = self.replica.command
        if "--replicaof" in command:
            at = command.index("--replicaof")
            del command[at : at + 3]
        command += ["--replicaof", "127.0.0.1", str(self.primary.port)]
        self.replica.start()
        catch_up(self.primary, self.replica)


class ClusterSet(Servers):
    """A cluster of `primaries` that share the slots evenly."""

    def __init__(self, folder, *settings, primaries=2, **options):
        super().__init__(folder, "--cluster-enabled", "yes", *settings, **options)
        self.count, self.nodes = primaries, []

    def _node(self):
        node = self.server("--cluster-announce-ip", "127.0.0.1", port=cluster_port())
        for other in self.nodes:
            other.client.execute_command("CLUSTER MEET", "127.0.0.1", node.port)
        self.nodes.append(node)
        return node

    def start(self):
        share = -(-16384 // self.count)
        for first in range(0, 16384, share):
            self._node().client.execute_command("CLUSTER ADDSLOTS", *range(16384)[first:][:share])
        self.url = self.nodes[0].url
        self._settle()

    def _settle(self):
        def formed(node):
            info = node.client.cluster("info")
            return (info["cluster_state"], int(info["cluster_known_nodes"])) == (
                "ok",
                len(self.nodes),
            )

        wait_until(lambda: all(map(formed, self.nodes)), "the cluster has formed")

    def add_replica(self, primary):
        replica, primary_id = self._node(), primary.client.execute_command("CLUSTER MYID")
        self._settle()
        wait_until(lambda: primary_id in str(replica.client.cluster("nodes")), "they have met")
        replica.client.execute_command("CLUSTER REPLICATE", primary_id)
        # Clients are not told of a replica until something has been replicated to it.
        primary.client.config_set("repl-ping-replica-period", 1)
        catch_up(primary, replica)

        def listed(node):
            return str(replica.port) in str(node.client.execute_command("CLUSTER SLOTS"))

        wait_until(lambda: all(map(listed, self.nodes)), "all nodes list the replica")
        return replica


class Proxy:
    """One address for a pair, like a DNS name: only new connections go to its present primary."""

    def __init__(self, pair):
        self.pair, self._tasks = pair, set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"redis://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        async def pipe(source, sink):
            try:
                while data := await source.read(1 << 16):
                    sink.write(data)
            finally:
                sink.close()

        self._tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            replies, requests = await asyncio.open_connection("127.0.0.1", self.pair.primary.port)
            await asyncio.gather(pipe(reader, requests), pipe(replies, writer))
        writer.close()
