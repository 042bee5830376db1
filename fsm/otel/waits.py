"""Finding the oldest wait for a person, which only the journals can tell from other waits."""

import math
import time
from collections.abc import AsyncIterator

from ...store import Listing, Store
from ..runtime.folds import Folds
from ..runtime.paging import oldest_first

EFFORT = 5_000  # The most that one look does. A listing counts 1.
JOURNAL_EFFORT = 5
CLOCK_SLACK = 60.0  # Events are stamped by their driver's clock, and listings by the store's.


class OldestWait:
    """A search through the waiting runs, oldest first, that can be spread over several looks.

    A wait begins after its run does, so the search stops at the first run that is newer than the
    oldest wait found. That is soon, unless the older runs wait for signals or timers. The next
    search does not read their journals again unless they have changed.
    """

    def __init__(self, store: Store, workflow: str) -> None:
        self._store, self._workflow, self._folds = store, workflow, Folds(store)
        self._search: AsyncIterator[Listing] | None = None
        self._began = 0.0
        self._best: tuple[float, str] = (math.inf, "")  # When the wait began, and whose it is.
        self._answer: float | None = None  # Of the last whole search, while it still holds.
        self._cleared = 0.0  # No run that was last written to before this waits for a person.

    async def look(self) -> float | None:
        """When the oldest wait began: infinity if there is none, None if it is not yet known."""
        if run_id := self._best[1]:
            since = await self._since(run_id)
            if since != self._best[0]:  # It was answered, so the runs passed over matter again.
                self._best, self._search, self._answer = (math.inf, ""), None, None
        search, self._search = self._search, None  # After an error, the next look starts anew.
        if search is None:
            self._began = time.time()
            search = oldest_first(self._store, workflow=self._workflow, status="waiting")
        effort = 0
        async for listing in search:
            if listing.created >= self._best[0]:
                break
            effort += 1
            if listing.updated >= self._cleared:
                effort += JOURNAL_EFFORT
                self._best = min(self._best, (await self._since(listing.id), listing.id))
            if effort >= EFFORT:
                self._search = search
                return self._best[0] if self._best[1] else self._answer
        self._cleared = min(self._best[0], self._began) - CLOCK_SLACK
        self._answer = self._best[0]
        return self._answer

    async def _since(self, run_id: str) -> float:
        try:
            fold = await self._folds.take(run_id)
        except Exception:
            await self._store.backlog(self._workflow)  # An outage raises; a bad run is passed over.
            return math.inf
        if fold.status == "waiting" and any(each.kind != "signal" for each in fold.pending):
            return fold.wait.since or fold.updated
        return math.inf
