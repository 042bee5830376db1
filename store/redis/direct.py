"""The client for a single Redis, by the shortest path that `redis` offers: its bare connections.

Its client's pool, metrics and argument checks cost more CPU than the round trip itself, and a run
makes two round trips a step.

After a failover the address leads to the new primary, but open connections still lead to the old
one. So at the first sign of a failover all of them are closed. A replica refuses writes but answers
reads, so reads are sent together with HELLO, whose reply gives the server's role under any ACL.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hiredis import pack_command
from redis import exceptions
from redis.asyncio import ConnectionPool

from .address import Address, Node
from .client import OPTIONS, Command
from .faults import ERRORS, may_pass


@dataclass
class Known:
    """What a store has learnt about its Redis. It outlasts connections, event loops and forks."""

    reached: bool = False
    primary: bool = False  # Until one is seen, the user may have named a replica in order to read.
    cluster: list[Node] = field(default_factory=list)


class Direct:
    """A `Client` for whichever server the address leads to."""

    def __init__(self, address: Address, known: Known) -> None:
        self._url, self._known = address.url, known
        self._pool = ConnectionPool.from_url(address.url, **OPTIONS)  # Only makes connections.
        self._seconds = self._pool.make_connection().socket_timeout  # type: ignore[no-untyped-call]
        self._current: set[Any] = set()  # The connections made since the last sign of a failover.
        self._idle: list[Any] = []

    async def write(self, command: Command) -> Any:
        return (await self._send([command]))[0]

    async def read(self, commands: Sequence[Command]) -> list[Any]:
        hello, *replies = await self._send([("HELLO",), *commands])
        if _pairs(hello).get("role") != "replica":
            self._known.primary = True
            return replies
        await self._disconnect()
        if self._known.primary:
            raise exceptions.ReadOnlyError("READONLY The server is now a replica.")
        return replies

    async def is_cluster(self) -> bool:
        return _pairs(await self.write(("HELLO",))).get("mode") == "cluster"

    async def settings(self, name: str) -> list[dict[str, str]]:
        return [_pairs(reply) for reply in await self.read([("CONFIG", "GET", name)])]

    def url_for(self, key: str) -> str:
        return self._url

    async def aclose(self) -> None:
        opened, self._current, self._idle = self._current, set(), []
        for connection in opened:
            await connection.disconnect(nowait=True)

    async def _send(self, commands: Sequence[Command]) -> list[Any]:
        packed = b"".join(map(pack_command, commands))
        connection = self._idle.pop() if self._idle else self._another()
        try:
            return await self._exchange(connection, packed, commands)
        except ERRORS as error:
            if connection in self._current and may_pass(error, reached=True):
                await self._disconnect()
            raise
        finally:
            if connection in self._current:
                self._idle.append(connection)
            else:
                await connection.disconnect(nowait=True)

    async def _exchange(self, connection: Any, packed: bytes, sent: Sequence[Command]) -> list[Any]:
        """A connection closes itself on a fault or a cancellation, so no reply is left unread."""
        replies: list[Any] = []
        refusal = None
        try:
            async with asyncio.timeout(self._seconds):
                await connection.send_packed_command(packed)
                for command in sent:
                    try:
                        replies.append(await connection.read_response())
                    except exceptions.ResponseError as error:
                        replies.append(())
                        if command[0] != "HELLO":  # A proxy may not know it.
                            refusal = refusal or error
        except TimeoutError:
            raise exceptions.TimeoutError(f"Timeout after {self._seconds:g} s") from None
        if refusal:
            raise refusal
        return replies

    def _another(self) -> Any:
        connection = self._pool.make_connection()  # type: ignore[no-untyped-call]
        connection.socket_timeout = None  # Its own time-outs cost a task for each write.
        self._current.add(connection)
        return connection

    async def _disconnect(self) -> None:
        """Close the idle connections now, and each busy one when it has its reply."""
        idle, self._current, self._idle = self._idle, set(), []
        for connection in idle:
            await connection.disconnect(nowait=True)


def _pairs(reply: Any) -> dict[str, Any]:
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
