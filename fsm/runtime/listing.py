"""Listings that one unreadable run cannot break."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from ...store import Listing, Store, StoreError
from ..errors import UnknownRun
from ..fold import Fold
from .scheduler import report

PROBE_SECONDS = 2.0
T = TypeVar("T")


class Unreadable(StoreError):
    """The store works, but this run is damaged, or from a newer phasegate."""


class Lister:
    """Lists runs past those that cannot be read, each of which it logs once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._logged: set[str] = set()

    async def page(
        self, show: Callable[[Listing], Awaitable[T]], limit: int, **filters: Any
    ) -> list[T]:
        """What `show` makes of `limit` runs. A page is short only if it is the last."""
        return await self.page_from(self.store.listings, show, limit, **filters)

    async def page_from(
        self,
        source: Callable[..., Awaitable[list[Listing]]],
        show: Callable[[Listing], Awaitable[T | None]],
        limit: int,
        **filters: Any,
    ) -> list[T]:
        """As `page`, of the runs that `source` lists, less those for which `show` gives None."""
        shown, seen, size = list[T](), set[str](), limit
        while True:
            # From the same place each time, since the last run listed may have been deleted.
            listings = await source(**filters, limit=size)
            for listing in listings:
                if len(shown) < limit and listing.id not in seen:
                    seen.add(listing.id)
                    try:
                        if (each := await show(listing)) is not None:
                            shown.append(each)
                    except Exception as error:
                        if isinstance(error, StoreError) and not isinstance(error, Unreadable):
                            raise
                        self._log(listing.id, error)
            if len(shown) >= limit or len(listings) < size:
                return shown
            size *= 2

    async def read(self, run_id: str, load: Callable[[], Awaitable[Fold]]) -> Fold:
        """What `load` gives. If the fault is the run's and not the store's, raise `Unreadable`."""
        retry = run_id not in self._logged  # The store may have come back just before the probe.
        while True:
            try:
                fold = await load()
                if fold.position and not fold.workflow:
                    raise StoreError("Its first event is missing.")
            except UnknownRun:
                raise
            except Exception as error:
                if not await self._store_answers():
                    raise
                if not retry:
                    self._log(run_id, error)
                    raise Unreadable(f"Run {run_id!r} cannot be read.") from error
                retry = False
            else:
                return fold

    async def has(self, run_id: str, **filters: Any) -> bool:
        """Whether the run is listed under these filters. It reads no journal."""
        after = None
        while page := await self.store.listings(**filters, after=after, limit=500):
            if any(listing.id == run_id for listing in page):
                return True
            after = page[-1].id
        return False

    async def _store_answers(self) -> bool:
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                await self.store.read("probe")
                return True
        return False

    def _log(self, run_id: str, error: Exception) -> None:
        if run_id not in self._logged:
            self._logged.add(run_id)
            report(error, f"Run {run_id} cannot be read, and is left out of listings")
