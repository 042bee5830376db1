"""Keeping the indexes true, though they and a run lie in different hash slots.

A change that the indexes must know of takes three steps:

1. Mark the run in the index.
2. Change the run, which returns a stamped snapshot. The run refuses a mark that is older than
   `MARK_SECONDS`, so a frozen process cannot write after its mark has been cleared.
3. Bring the index into line with the snapshot, unless a later one is there, and remove the mark.

A crash leaves a mark behind. Whoever reads the indexes takes steps 2 and 3 for each stale mark,
changing nothing in the run, and removes the mark once no write can follow from it.
"""

import asyncio
from secrets import token_hex
from typing import Any

from ..blob_store import newer_layout
from .faults import Full
from .keys import INDEX, LAYOUT, name, run_keys, text
from .link import Link

STALE_SECONDS = 1.0
MARK_SECONDS = 10.0  # Marks are kept twice as long, which allows for clocks that differ by node.


class Index:
    """Runs operations on a run, and keeps the indexes in step with them."""

    def __init__(self, link: Link, lease: float) -> None:
        self._link, self._lease = link, lease

    async def ask(self, *args: object) -> Any:
        """Read from the indexes."""
        return await self._link.script("index.lua", [INDEX], *args, reads=True)

    async def _change(self, *args: object) -> Any:
        return await self._link.script("index.lua", [INDEX], *args)

    async def unmarked(self, run_id: str, operation: str, *args: object) -> Any:
        """An operation on a run, in one round trip unless the run asks for a mark."""
        outcome, _ = await self._run(run_id, operation, "", *args)
        return await self.marked(run_id, operation, *args) if outcome == "mark" else outcome

    async def marked(self, run_id: str, operation: str, *args: object) -> Any:
        """An operation on a run, in the three steps above."""
        run = name(run_id)
        while True:
            mark = f"{run} {token_hex(8)}"
            now, layout = await self._change("mark", run, mark, LAYOUT, operation)
            if layout != LAYOUT:
                raise newer_layout(self._link.name, layout)
            deadline = float(now) + MARK_SECONDS
            try:
                outcome, snapshot = await self._run(run_id, operation, deadline, *args)
            except Full:
                await self._repair(mark, expired=True)  # Or each refusal would use more memory.
                raise
            if outcome == "mark":
                # The mark expired. It is left for `repair`, as an earlier attempt may have written.
                continue
            await self._change("sync", run, mark, 1, *snapshot)
            return outcome

    async def repair(self) -> None:
        """Finish the changes of processes that died after marking a run."""
        marks, expired = await self.ask("stale", STALE_SECONDS, 2 * MARK_SECONDS)
        await asyncio.gather(*(self._repair(m, i < expired) for i, m in enumerate(marks)))

    async def _repair(self, mark: str, expired: bool) -> None:
        run = mark.partition(" ")[0]
        _, snapshot = await self._run(text(run), "look", 1e18)
        await self._change("sync", run, mark, int(expired), *snapshot)

    async def _run(self, run_id: str, operation: str, deadline: object, *args: object) -> Any:
        head = (operation, deadline, self._lease)
        urgent = operation == "renew"
        return await self._link.script("run.lua", run_keys(run_id), *head, *args, urgent=urgent)
