"""Finding runs by key, phase and labels. The store names candidates, and their folds decide."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from pydantic_core import to_json

from ...store import Listing, Search, Store, StoreError
from ...store.blob_store import no_such_page
from ..errors import UnknownRun
from ..fold import Fold
from .listing import Unreadable
from .new_run import new_id

MOST_AT_ONCE = 100  # Corrections to the index.


def tags(labels: Mapping[str, str], key: str | None = None) -> list[str]:
    """What the store indexes a run by. They are digests, so no index holds a user's text."""
    terms = [*labels.items(), *([] if key is None else [(key,)])]
    return [sha256(to_json(term)).hexdigest()[:32] for term in terms]


@dataclass
class Finder:
    """One search. `read` gives a run's fold, or raises `UnknownRun` or `Unreadable`."""

    store: Store
    read: Callable[[str], Awaitable[Fold]]
    key: str | None
    phase: str | None
    labels: Mapping[str, str]
    _misplaced: list[tuple[str, int, str]] = field(default_factory=list)

    async def candidates(self, **filters: Any) -> list[Listing]:
        """As `Store.listings`, with every run that matches and perhaps others."""
        search = Search(**filters, tags=tags(self.labels, self.key), phase=self.phase)
        if self.key is None or search.workflow is None:
            return await self.store.listings_by(search)
        # This one needs no index, so it is found whichever release stored it.
        found = await self._listed(new_id(search.workflow, search.owner, self.key), search)
        if search.owner is None:
            found |= {run.id: run for run in await self.store.listings_by(search)}
        runs = sorted(found.values(), key=lambda run: (run.created, run.id), reverse=True)
        return runs[: max(search.limit, 0)]

    async def match(self, listing: Listing) -> Fold | None:
        """The run's fold, if it has the key, the phase and the labels."""
        if self.key is not None and listing.id != new_id(listing.workflow, listing.owner, self.key):
            return None
        fold = await self.read(listing.id)
        if self.phase not in (None, fold.visit.phase):
            self._misplaced.append((fold.id, fold.position, fold.visit.phase))
            if len(self._misplaced) >= MOST_AT_ONCE:
                await self.correct_index()
            return None
        return fold if self.labels.items() <= fold.labels.items() else None

    async def correct_index(self) -> None:
        """Tell the store the phases that it did not know, so that no search reads them again."""
        misplaced, self._misplaced = self._misplaced, []
        with suppress(StoreError):
            await asyncio.gather(*(self.store.index_phase(*run) for run in misplaced))

    async def _listed(self, run_id: str, search: Search) -> dict[str, Listing]:
        """The run by its id, if `Store.listings` would list it for this search."""
        try:
            fold = await self.read(run_id)
        except (UnknownRun, Unreadable):
            return {}
        fits = (
            search.status in (None, fold.status)
            and (search.since is None or fold.created >= search.since)
            and (search.until is None or fold.created < search.until)
            and (search.after is None or (fold.created, run_id) < await self._place(search.after))
        )
        run = Listing(run_id, fold.workflow, fold.owner, fold.status, fold.created, fold.updated)
        return {run_id: run} if fits else {}

    async def _place(self, run_id: str) -> tuple[float, str]:
        try:
            return (await self.read(run_id)).created, run_id
        except UnknownRun:
            raise no_such_page(run_id) from None
