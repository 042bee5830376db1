"""A summary of each run, by which an operator's inbox and search need read no journal.

1. Drivers never write summaries. Any write to a journal, by any release, outdates the run's.
2. Whoever wants to list asks for the `outdated` runs, reads them, and `put`s new summaries.
3. A summary is deleted with its run, and none is stored for a run that is gone.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from .records import Listing

EVERY_RUN = 2**31 - 1  # As a limit.
SETTLE_SECONDS = 2.0  # Two writes this close together may leave a listing with the same time.


@dataclass(frozen=True, slots=True)
class Summary:
    """What is kept of one run for listing it, as given to `Summaries.put`.

    Attributes:
        run: Its id.
        version: What `Summaries.outdated` gave for it before its journal was read.
        needy: Whether it needs a person.
        words: The text that a search looks through.
        row: The text that a search returns.
    """

    run: str
    version: str
    needy: bool = False
    words: str = ""
    row: str = ""


class Summaries(ABC):
    """The summaries of a store's runs. Get them from `Store.summaries`."""

    @abstractmethod
    async def outdated(self, limit: int) -> dict[str, str]:
        """Return runs that have no summary, or have grown since it: each one's version, by id."""

    @abstractmethod
    async def put(self, summaries: Sequence[Summary]) -> None:
        """Store these. A run that has grown since its `version` stays outdated."""

    @abstractmethod
    async def needy(self, workflow: str | None, limit: int) -> tuple[list[str], int]:
        """Return the rows of the oldest runs that need a person, and how many do in all."""

    @abstractmethod
    async def find(
        self, workflow: str | None, status: str | None, terms: Sequence[str], limit: int
    ) -> list[str]:
        """Return the rows of the newest runs in whose words each of these terms occurs."""


class ListedSummaries(Summaries):
    """Summaries in this object's memory. It lists every run to see which have changed."""

    def __init__(self, listings: Callable[..., Awaitable[list[Listing]]]) -> None:
        self._listings = listings
        self._runs: dict[str, Listing] = {}  # Newest first.
        self._kept: dict[str, Summary] = {}
        self._todo: dict[str, str] = {}
        self._relist = True  # False while the caller is still working through `_todo`.

    async def outdated(self, limit: int) -> dict[str, str]:
        if self._relist:
            await self._list()
        self._relist = len(self._todo) < limit
        return dict(islice(self._todo.items(), limit))

    async def _list(self) -> None:
        now = time.time()
        self._runs = runs = {run.id: run for run in await self._listings(limit=EVERY_RUN)}
        self._kept = kept = {run: each for run, each in self._kept.items() if run in runs}
        self._todo = {}
        for run in runs.values():
            version = f"{run.created} {run.updated} {run.status}"
            if abs(now - run.updated) < SETTLE_SECONDS:
                version += f" {now}"
            if run.id not in kept or kept[run.id].version != version:
                self._todo[run.id] = version

    async def put(self, summaries: Sequence[Summary]) -> None:
        for each in summaries:
            if self._todo.pop(each.run, None):
                self._kept[each.run] = each

    async def needy(self, workflow: str | None, limit: int) -> tuple[list[str], int]:
        rows = [each.row for each in self._of(workflow, None) if each.needy]
        return rows[::-1][:limit], len(rows)

    async def find(
        self, workflow: str | None, status: str | None, terms: Sequence[str], limit: int
    ) -> list[str]:
        found = self._of(workflow, status)
        for term in terms:
            found = [each for each in found if term in each.words]
        return [each.row for each in found[:limit]]

    def _of(self, workflow: str | None, status: str | None) -> list[Summary]:
        return [
            self._kept[run.id]
            for run in self._runs.values()
            if run.id in self._kept and workflow in (None, run.workflow)
            if status in (None, run.status)
        ]
