"""Waiting, with a limit that only a hang reaches."""

import asyncio

PATIENCE = 180


async def until(condition, pause=0.05):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(pause)
