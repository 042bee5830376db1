"""The connections to a PostgreSQL: a small pool, time limits, retries and one-line errors.

Every statement stands alone, with no transaction, session setting or prepared statement around it,
so it may be repeated on any connection, and may pass through a transaction-pooling PgBouncer.

psycopg's own pool is not used: it belongs to one event loop, does not survive a fork, and reports
a wrong password only as a time-out.
"""

import asyncio
import random
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from psycopg import AsyncConnection

from ..forks import reset_after_fork
from ..protocol import StoreError
from .address import Address
from .layout import prepare

RETRY_SECONDS = 15.0
ANSWER_SECONDS = 5.0  # For a first attempt. Later ones get RETRY_SECONDS, in case it is just slow.
RENEWAL_CONNECTIONS = 2  # Beside the others, so that an overloaded process keeps its leases.

# SQLSTATEs worth a retry: connection lost, conflict, shutdown or cancel, too many connections,
# lock time-out, and a former primary that is now read-only.
TRANSIENT = ("08", "40", "57", "53300", "55P03", "25006")

Connection = AsyncConnection[Any]

_inherited: list[Connection] = []  # From before a fork. Closing one would end the parent's session.


class Link:
    """Runs statements on one server, from whichever event loop is running."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[Connection] = []
        self._limits: tuple[object, dict[bool, asyncio.Semaphore]] = (None, {})
        self._reached = self._prepared = False
        self._outage: Exception | None = None  # The last failure, until a statement succeeds.
        reset_after_fork(self, Link._disown)

    async def fetch(self, query: str, *values: object, urgent: bool = False) -> list[Any]:
        """The rows of a statement that is safe to repeat. `{schema}` in it names our schema."""
        query = query.format(schema=f'"{self._address.schema}"')
        pause, patience, deadline = 0.02, ANSWER_SECONDS, None
        latest = time.monotonic() + ANSWER_SECONDS + RETRY_SECONDS
        while True:
            async with self._limit(urgent):
                if self._outage and time.monotonic() > latest:  # It queued through an outage.
                    raise self._error(self._outage) from self._outage
                try:
                    return await self._attempt(query, values, patience)
                except (psycopg.Error, OSError, UnicodeError) as error:
                    deadline = deadline or time.monotonic() + RETRY_SECONDS
                    if not self._is_transient(error) or time.monotonic() > deadline:
                        raise self._error(error) from error
                    self._outage = error
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause, patience = min(pause * 2, 0.5), RETRY_SECONDS

    async def aclose(self) -> None:
        self._prepared = False
        await self._close_idle()

    async def _attempt(self, query: str, values: Sequence[object], seconds: float) -> list[Any]:
        connection = self._idle.pop() if self._idle else await self._connect()
        try:
            if not self._prepared:
                await prepare(self._address, partial(_fetch_within, seconds, connection))
                self._prepared = True
            rows = await _fetch_within(seconds, connection, query, values)
        except BaseException as error:
            if isinstance(error, Exception) and connection.closed:
                await self._close_idle()  # They have probably died with it.
            await connection.close()
            raise
        self._idle.append(connection)
        self._outage = None
        return rows

    async def _connect(self) -> Connection:
        parameters: dict[str, Any] = self._address.parameters | {"client_encoding": "utf8"}
        connection = await AsyncConnection.connect(
            autocommit=True, prepare_threshold=None, **parameters
        )
        self._reached = True
        return connection

    def _limit(self, urgent: bool) -> asyncio.Semaphore:
        loop, limits = self._limits
        if loop is not asyncio.get_running_loop():  # A semaphore serves only one loop.
            limits = {
                False: asyncio.Semaphore(self._address.connections),
                True: asyncio.Semaphore(RENEWAL_CONNECTIONS),
            }
            self._limits = asyncio.get_running_loop(), limits
        return limits[urgent]

    def _is_transient(self, error: Exception) -> bool:
        if state := getattr(error, "sqlstate", None):
            return bool(state.startswith(TRANSIENT))
        # A failure to connect has no SQLSTATE, only the server's words.
        if "the database system is" in str(error) or "too many clients" in str(error):
            return True
        return self._reached and isinstance(error, psycopg.OperationalError | OSError)

    def _error(self, error: Exception) -> StoreError:
        cause = str(error).partition("\n")[0]
        if password := self._address.parameters.get("password"):
            cause = cause.replace(f'"{password}"', '"***"')  # It may be the user's name as well.
        return StoreError(f"Cannot use {self._address.name}: {' '.join(cause.split())[:300]}")

    async def _close_idle(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            await connection.close()

    def _disown(self) -> None:
        _inherited.extend(self._idle)
        self._idle, self._limits = [], (None, {})


async def _fetch_within(
    seconds: float, connection: Connection, query: str, values: Sequence[object] = ()
) -> list[Any]:
    """Run a statement. On a time-out or a cancellation, close the connection at once.

    The statement has its own task because psycopg, when cancelled, spends up to 10 s asking the
    server to stop, and the server may be gone.
    """
    reply = asyncio.create_task(_fetch(connection, query, values))
    try:
        await asyncio.wait([reply], timeout=seconds)
    except asyncio.CancelledError:
        await _hang_up(connection, reply)
        raise
    if not reply.done():
        await _hang_up(connection, reply)
        raise TimeoutError(f"no answer in {seconds:g} s")
    return reply.result()


async def _fetch(connection: Connection, query: str, values: Sequence[object]) -> list[Any]:
    cursor = await connection.execute(query, values or None, binary=bool(values))
    return await cursor.fetchall() if cursor.rownumber is not None else []


async def _hang_up(connection: Connection, reply: asyncio.Task[Any]) -> None:
    # A shutdown, unlike a close, wakes the task that waits on the socket.
    with (
        suppress(psycopg.Error, OSError),
        socket.socket(fileno=socket.dup(connection.fileno())) as s,
    ):
        s.shutdown(socket.SHUT_RDWR)
    await asyncio.gather(reply, return_exceptions=True)
    await connection.close()
