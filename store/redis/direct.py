"""Commands to a single Redis by the shortest path that `redis` offers: its bare connections.

Its client's pool, metrics and argument checks cost more CPU than the round trip itself, and a run
makes two round trips a step. A connection closes itself on any fault, and reconnects when used.
"""

import asyncio
from typing import Any

from hiredis import pack_command
from redis import exceptions
from redis.asyncio import ConnectionPool


class Direct:
    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool  # Only makes the connections, with the address's options.
        self._seconds = pool.make_connection().socket_timeout  # type: ignore[no-untyped-call]
        self._all: list[Any] = []
        self._idle: list[Any] = []

    async def execute_command(self, *command: Any) -> Any:
        connection = self._idle.pop() if self._idle else self._another()
        try:
            async with asyncio.timeout(self._seconds):
                await connection.send_packed_command(pack_command(command))
                return await connection.read_response()
        except TimeoutError:
            raise exceptions.TimeoutError(f"Timeout after {self._seconds:g} s") from None
        finally:
            self._idle.append(connection)

    def _another(self) -> Any:
        connection = self._pool.make_connection()  # type: ignore[no-untyped-call]
        connection.socket_timeout = None  # Its own time-outs cost a task for each write.
        self._all.append(connection)
        return connection

    async def aclose(self) -> None:
        for connection in self._all:
            await connection.disconnect(nowait=True)
