"""Keeping the indexes true, though they and a run lie in different hash slots.

A change that the indexes must know of takes three steps:

1. Mark the run in the index.
2. Change the run, which returns a stamped snapshot. The run refuses a mark that is older than
   `MARK_SECONDS`, so a frozen process cannot write after its mark has been cleared.
3. Bring the index into line with the snapshot, unless a later one is there, and remove the mark.

A crash leaves a mark behind. Whoever reads the indexes takes steps 2 and 3 for each stale mark,
changing nothing in the run, and removes the mark once no write can follow from it.

Release 0.1.0 may share the store, and does not index phases and tags. Two signs show its work:

- A run that it created is in the list of all runs but not in `tagged`, so their counts differ.
- A run in `tagged` counts one more in `marked` than it has marks. That release drops a run's stamp
  only at a count of 0, so it leaves the stamp behind whenever it changes or deletes such a run.
"""

import asyncio
from secrets import token_hex
from typing import Any

from ..blob_store import Full, newer_layout
from .keys import INDEX, LAYOUT, ORDER_WIDTH, name, run_keys, text
from .link import Link

PAGE = 200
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

    async def refresh_outdated(self) -> None:
        """Index again the runs that release 0.1.0 has changed or deleted."""
        await self._refresh(await self.ask("outdated"))

    async def add_untagged(self) -> None:
        """Index the runs that release 0.1.0 has created, newest first, until none is left."""
        start = "+"
        while found := await self.ask("untagged", start, PAGE, ORDER_WIDTH):
            start = f"({found[0]}"
            await self._refresh(found[1:])

    async def _refresh(self, runs: list[str]) -> None:
        for first in range(0, len(runs), PAGE):
            await asyncio.gather(
                *(self.marked(text(r), "look") for r in runs[first : first + PAGE])
            )

    async def _repair(self, mark: str, expired: bool) -> None:
        run = mark.partition(" ")[0]
        _, snapshot = await self._run(text(run), "look", 1e18)
        await self._change("sync", run, mark, int(expired), *snapshot)

    async def _run(self, run_id: str, operation: str, deadline: object, *args: object) -> Any:
        head = (operation, deadline, self._lease)
        urgent = operation == "renew"
        return await self._link.script("run.lua", run_keys(run_id), *head, *args, urgent=urgent)
