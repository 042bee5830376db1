"""The client for a Redis Cluster."""

from collections.abc import Sequence
from typing import Any

from redis.asyncio.cluster import ClusterNode, RedisCluster

from .address import Address
from .client import OPTIONS, Command
from .direct import Known


class Cluster:
    """A `Client` on `RedisCluster`, which routes commands and follows failovers.

    A demoted node redirects reads as well as writes, so neither needs a check.
    """

    def __init__(self, address: Address, known: Known) -> None:
        self._address, self._known = address, known
        # The node in the address may have died since the store first connected.
        others = [ClusterNode(host, port) for host, port in known.cluster]
        self._redis: Any = RedisCluster.from_url(address.url, startup_nodes=others, **OPTIONS)

    async def connect(self) -> None:
        await self._redis.initialize()
        self._known.cluster = [(node.host, node.port) for node in self._redis.get_nodes()]

    async def write(self, command: Command) -> Any:
        return await self._redis.execute_command(*command)

    async def read(self, commands: Sequence[Command]) -> list[Any]:
        if len(commands) == 1:
            return [await self._redis.execute_command(*commands[0])]
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return list(await pipeline.execute())

    async def settings(self, name: str) -> list[dict[str, str]]:
        nodes = self._redis.get_primaries()
        return [await self._redis.config_get(name, target_nodes=node) for node in nodes]

    def url_for(self, key: str) -> str:
        node = self._redis.get_node_from_key(key)
        return self._address.at((node.host, node.port)).replace("://", "+cluster://", 1)

    async def aclose(self) -> None:
        await self._redis.aclose()
