"""Short ways to put a store into a state."""

import asyncio
from uuid import uuid4

from phasegate.store import Listing, Write

BIG = '"' + "é" * 40_000 + '"'  # Under the limit in characters, over it in bytes.


def listing(run="a", workflow="w", owner=None, status="running", created=1.0):
    return Listing(run, workflow, owner, status, created, created)


def write(position=1, events=("1",), status="running", token="t", **rest):
    return Write(uuid4().hex, token, position, events, status, **rest)


async def held(store, run="a", **fields):
    assert await store.create(listing(run, **fields), ["0"])
    assert await store.acquire(run, "t", 0)


async def ids(store, **filters):
    return [each.id for each in await store.listings(**filters)]


async def eventually(ask):
    async with asyncio.timeout(30):
        while not (answer := await ask()):
            await asyncio.sleep(0.02)
    return answer
