"""The client for a primary that Sentinel watches."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis import exceptions
from redis.asyncio.sentinel import MasterNotFoundError, Sentinel

from .address import Address, Node
from .client import OPTIONS, Command
from .direct import Direct, Known

ASK_SECONDS = 1.0  # How often the sentinels are asked, and how long each has to answer.
SILENT_SECONDS = 10.0  # How long to go without asking, after none of them named a primary.


class Watched(Direct):
    """A `Client` for the server that the sentinels name.

    It asks them after each fault, and also every second while it is in use, because a primary that
    has been replaced goes on taking writes until a sentinel tells it so.
    """

    def __init__(self, address: Address, known: Known) -> None:
        super().__init__(address, known)
        self._address, self._sentinels = address, _Sentinels(address, known)
        self._primary: Node = ("", 0)
        self._asking = asyncio.Lock()  # `discover_master` reorders its list, unsafely for two.
        self._ask_at = 0.0
        self._failure: Exception | None = None
        known.primary = True

    def url_for(self, key: str) -> str:
        return self._address.at(self._primary)

    async def aclose(self) -> None:
        await super().aclose()
        await self._sentinels.aclose()

    async def _send(self, commands: Sequence[Command]) -> list[Any]:
        if not self._current:
            await self._ask()
        elif time.monotonic() > self._ask_at and not self._asking.locked():
            with suppress(exceptions.ConnectionError):  # The primary may outlive its sentinels.
                await self._ask()
        return await super()._send(commands)

    async def _ask(self) -> None:
        """Point new connections at the primary. Callers that come meanwhile share the answer."""
        shared = self._asking.locked()
        async with self._asking:
            if not shared or not (self._failure or self._primary[1]):
                self._failure = await self._discover()
                pause = SILENT_SECONDS if self._failure else ASK_SECONDS
                self._ask_at = time.monotonic() + pause
        if self._failure:
            raise exceptions.ConnectionError(str(self._failure))

    async def _discover(self) -> Exception | None:
        try:
            found = await self._sentinels.discover_master(self._address.service)
        except MasterNotFoundError as error:
            # Its text has each client's repr, which is long and lists the credentials.
            reasons = re.findall(r">\)>\)> - \S+: (.*?)(?=, <redis|$)", str(error))
            why = "; ".join(dict.fromkeys(reasons)) or "the name is unknown, or its primary is down"
            if re.search("(?i)auth|password", why):
                why = f"check sentinel_username and sentinel_password: {why}"
            return MasterNotFoundError(f"No sentinel names a primary: {why}")
        if found != self._primary:
            self._primary = found
            self._pool.connection_kwargs.update(host=found[0], port=found[1])
            await self._disconnect()
        return None


class _Sentinels(Sentinel):
    """The sentinels' client. It notes that they know the service, even if its primary is down."""

    def __init__(self, address: Address, known: Known) -> None:
        limits = {"socket_timeout": ASK_SECONDS, "socket_connect_timeout": ASK_SECONDS}
        options = OPTIONS | limits | address.sentinel_options
        super().__init__(address.sentinels, sentinel_kwargs=options)
        self._known = known

    def check_master_state(self, state: dict[str, Any], service_name: str) -> bool:
        self._known.reached = True
        return super().check_master_state(state, service_name)
