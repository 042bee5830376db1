"""The connection to a Redis or a Redis Cluster: limits, retries and one-line errors."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from hashlib import sha1
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ..blob_store import newer_layout
from ..protocol import StoreError
from .direct import Direct
from .keys import INDEX, LAYOUT

RETRY_SECONDS = 15.0
# Renewals have their own connections, and more, so that an overloaded process keeps its leases.
CONNECTIONS, RENEWAL_CONNECTIONS = 16, 64

PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
    OSError,
)
REFUSED = (exceptions.AuthenticationError, exceptions.AuthorizationError)

Command = Sequence[object]


class Link:
    def __init__(self, url: str) -> None:
        self._url, self.name = url, _describe(url)
        self._client: Any = None
        self._direct: Direct | None = None  # For scripts. A cluster's client has to route them.
        self._reached = False
        self._reset()

    def _reset(self) -> None:
        self._connecting = asyncio.Lock()
        self._lanes = {
            False: asyncio.Semaphore(CONNECTIONS),
            True: asyncio.Semaphore(RENEWAL_CONNECTIONS),
        }

    async def call(self, *command: object) -> Any:
        return await self._retry(lambda client: client.execute_command(*command))

    async def calls(self, commands: Sequence[Command]) -> list[Any]:
        """Many commands in one round trip, in no set order."""

        async def send(client: Any) -> Any:
            pipeline = client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            return await pipeline.execute()

        return list(await self._retry(send)) if commands else []

    async def script(self, file: str, keys: list[str], *args: object, urgent: bool = False) -> Any:
        source, digest = _lua(file)

        async def send(client: Any) -> Any:
            client = self._direct or client
            try:
                return await client.execute_command("EVALSHA", digest, len(keys), *keys, *args)
            except exceptions.NoScriptError:
                return await client.execute_command("EVAL", source, len(keys), *keys, *args)

        return await self._retry(send, urgent)

    async def settings(self, *names: str) -> list[dict[str, str]] | None:
        """These settings of each primary, or None where CONFIG is not allowed."""

        async def ask(client: Any) -> list[dict[str, str]] | None:
            cluster = isinstance(client, RedisCluster)
            nodes = [{"target_nodes": n} for n in client.get_primaries()] if cluster else [{}]
            try:
                return [
                    {k: v for n in names for k, v in (await client.config_get(n, **node)).items()}
                    for node in nodes
                ]
            except exceptions.ResponseError:
                return None

        found: list[dict[str, str]] | None = await self._retry(ask)
        return found

    async def aclose(self) -> None:
        opened, self._client, self._direct = (self._client, self._direct), None, None
        self._reset()
        for client in filter(None, opened):
            await client.aclose()

    async def _retry(self, send: Callable[[Any], Awaitable[Any]], urgent: bool = False) -> Any:
        pause, deadline = 0.02, None
        while True:
            try:
                async with self._lanes[urgent]:
                    return await send(self._client or await self._connect())
            except (*PASSING, exceptions.RedisError, UnicodeError) as error:
                deadline = deadline or time.monotonic() + RETRY_SECONDS
                if not self._may_pass(error) or time.monotonic() > deadline:
                    cause = " ".join(str(error).split())[:200]
                    raise StoreError(f"Cannot use {self.name}: {cause}") from error
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 0.5)

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, exceptions.BusyLoadingError):
            return True
        return self._reached and isinstance(error, PASSING) and not isinstance(error, REFUSED)

    async def _connect(self) -> Any:
        async with self._connecting:
            if self._client is None:
                self._client = await self._open()
                self._reached = True
                if isinstance(self._client, Redis):
                    self._direct = Direct(self._client.connection_pool)
        return self._client

    async def _open(self) -> Any:
        options: dict[str, Any] = {
            "decode_responses": True,
            "protocol": 2,
            "retry": Retry(NoBackoff(), 0),
            "socket_connect_timeout": 3,
        }
        try:
            client: Any = Redis.from_url(self._url, **options)
            client.connection_pool.make_connection()  # Checks the address's options; no I/O.
        except (TypeError, ValueError) as error:
            raise StoreError(f"Cannot use {self.name}: {error}") from error
        try:
            try:
                layout = await client.get(INDEX + "layout")
                cluster = (await client.info("cluster")).get("cluster_enabled")
            except (exceptions.MovedError, exceptions.ClusterDownError):
                cluster = True
            except exceptions.NoPermissionError:  # An ACL may withhold INFO.
                layout, cluster = await client.get(INDEX + "layout"), False
            if cluster:
                await client.aclose()
                client = RedisCluster.from_url(self._url, **options)
                layout = await client.get(INDEX + "layout")
            if layout not in (None, LAYOUT):
                raise newer_layout(self.name, layout)
        except BaseException:
            await client.aclose()
            raise
        return client


def _describe(url: str) -> str:
    try:
        parts, address = parse_url(url), urlsplit(url)
        # An unescaped / ? or # in a password would make part of it the host, which errors name.
        if "@" in address.path + address.query + address.fragment and address.scheme != "unix":
            raise ValueError
    except ValueError:
        raise StoreError(
            "The Redis address is malformed. Write redis://user:password@host:port/db,"
            " with any punctuation in the password percent-encoded."
        ) from None
    place = parts.get("path") or f"{parts.get('host', 'localhost')}:{parts.get('port', 6379)}"
    return f"Redis at {place}"


@cache
def _lua(file: str) -> tuple[bytes, str]:
    source = Path(__file__).with_name(file).read_bytes()
    return source, sha1(source, usedforsecurity=False).hexdigest()
