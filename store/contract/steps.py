"""Short ways to put a store into a state. By default the run is "a" and the token is "t"."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar
from uuid import uuid4

from ..protocol import Store
from ..records import Listing, Write

T = TypeVar("T")

BIG = '"' + "é" * 40_000 + '"'  # Under 64 KB in characters, over it in bytes.


def listing(
    run: str = "a",
    workflow: str = "w",
    owner: str | None = None,
    status: str = "running",
    created: float = 1.0,
) -> Listing:
    return Listing(run, workflow, owner, status, created, created)


def write(
    position: int = 1,
    events: Sequence[str] = ("1",),
    status: str = "running",
    token: str = "t",
    **rest: Any,
) -> Write:
    return Write(uuid4().hex, token, position, events, status, **rest)


async def held(store: Store, run: str = "a", **fields: Any) -> None:
    """Create a run with one event, and take its lease."""
    assert await store.create(listing(run, **fields), ["0"])
    assert await store.acquire(run, "t", 0)


async def ids(store: Store, **filters: Any) -> list[str]:
    return [each.id for each in await store.listings(**filters)]


async def eventually(ask: Callable[[], Awaitable[T]]) -> T:
    """Ask until the answer is true or not empty, and return it."""
    async with asyncio.timeout(30):
        while not (answer := await ask()):
            await asyncio.sleep(0.02)
    return answer
