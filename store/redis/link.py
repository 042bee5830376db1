"""The store's way to Redis: commands and scripts, with retries and one-line errors."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from hashlib import sha1
from pathlib import Path
from typing import Any, TypeVar

from redis import exceptions

from .address import Address
from .client import Client, Command
from .direct import Known
from .faults import ERRORS, may_pass, store_error
from .session import Sessions

RETRY_SECONDS = 15.0

T = TypeVar("T")


class Link:
    """Sends commands to the primary, and repeats them through a restart or a failover."""

    def __init__(self, url: str) -> None:
        address = Address(url)
        self.name, self._known = address.name, Known()
        self._sessions = Sessions(address, self._known)

    async def call(self, *command: object) -> Any:
        return (await self.calls([command]))[0]

    async def calls(self, commands: Sequence[Command]) -> list[Any]:
        """Many reads in one round trip. They may run in any order."""
        return await self._retry(lambda client: client.read(commands)) if commands else []

    async def script(
        self, file: str, keys: list[str], *args: object, urgent: bool = False, reads: bool = False
    ) -> Any:
        """Run a Lua file. Unless it only `reads`, it must try a write, so a replica refuses it."""
        source, digest = _lua(file)

        async def run(client: Client, *script: object) -> Any:
            command = (*script, len(keys), *keys, *args)
            return (await client.read([command]))[0] if reads else await client.write(command)

        async def send(client: Client) -> Any:
            try:
                return await run(client, "EVALSHA", digest)
            except exceptions.NoScriptError:
                return await run(client, "EVAL", source)

        return await self._retry(send, urgent)

    async def settings(self, *names: str) -> list[dict[str, str]] | None:
        """These settings of each primary, or None where CONFIG is not allowed."""

        async def ask(client: Client) -> list[dict[str, str]] | None:
            try:
                by_name = [await client.settings(name) for name in names]
            except exceptions.ResponseError as error:
                if may_pass(error, reached=True):
                    raise
                return None
            by_node = zip(*by_name, strict=False)
            return [{k: v for reply in node for k, v in reply.items()} for node in by_node]

        return await self._retry(ask)

    async def locate(self, key: str) -> str:
        """The URL of the server that holds a key. It tries only once, so a failover raises."""
        session = await self._sessions.current()
        client = session.client or await session.connect()
        await client.read([("GET", key)])
        return client.url_for(key)

    async def aclose(self) -> None:
        await self._sessions.aclose()

    async def _retry(self, send: Callable[[Client], Awaitable[T]], urgent: bool = False) -> T:
        pause, deadline = 0.02, None
        while True:
            session = await self._sessions.current()
            try:
                async with session.renewal_lanes if urgent else session.lanes:
                    return await send(session.client or await session.connect())
            except ERRORS as error:
                deadline = deadline or time.monotonic() + RETRY_SECONDS
                if not may_pass(error, self._known.reached) or time.monotonic() > deadline:
                    raise store_error(self.name, error) from None  # Its text may hold a password.
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 0.5)


@cache
def _lua(file: str) -> tuple[bytes, str]:
    source = b"".join(Path(__file__).with_name(f).read_bytes() for f in ("prelude.lua", file))
    return source, sha1(source, usedforsecurity=False).hexdigest()
