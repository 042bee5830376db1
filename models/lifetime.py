"""When to close an HTTP client that the requests of one event loop share."""

import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager


class Lifetime:
    """Calls `close` once: when asked to and no request is in flight, or when the loop ends."""

    def __init__(self, close: Callable[[], Awaitable[None]]) -> None:
        self._users = 0
        self._ending = False
        self._life = _until_the_loop_ends(close)
        # Must outlive this object: if both are collected together, aiohttp warns of open sockets.
        weakref.finalize(self, id, self._life)

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        self._users += 1
        try:
            await anext(self._life)
            yield
        finally:
            self._users -= 1
            if self._ending:
                await self.end()

    async def end(self) -> None:
        """Close now, or when the requests in flight have ended."""
        self._ending = True
        if not self._users:
            await self._life.aclose()


async def _until_the_loop_ends(close: Callable[[], Awaitable[None]]) -> AsyncGenerator[None, None]:
    """An event loop closes its open generators as it ends, which runs this one's `finally`."""
    try:
        while True:
            yield
    finally:
        await close()
