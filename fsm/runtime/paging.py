"""Going through any number of listings, a page at a time, while runs come and go."""

import math
from collections.abc import AsyncIterator
from typing import Any

from ...store import Listing, Store

PAGE = 100


async def newest_first(
    store: Store, until: float | None = None, **filters: Any
) -> AsyncIterator[Listing]:
    """It pages by time, since `after=` fails once that run has been deleted."""
    seen: set[str] = set()  # The runs created at the moment where the last page ended.
    while True:
        limit = PAGE + 2 * len(seen)
        page = await store.listings(until=until, limit=limit, **filters)
        for listing in page:
            if listing.id not in seen:
                yield listing
        if len(page) < limit:
            return
        last = page[-1].created
        seen = {listing.id for listing in page if listing.created == last}
        until = math.nextafter(last, math.inf)


async def oldest_first(
    store: Store, since: float = 0, until: float | None = None, **filters: Any
) -> AsyncIterator[Listing]:
    """A store lists the newest first, so this halves the span of time until a page holds it."""
    page = await store.listings(since=since, until=until, limit=PAGE, **filters)
    if len(page) < PAGE:
        for listing in reversed(page):
            yield listing
    elif since < (middle := (since + page[0].created) / 2):
        for span in (since, middle), (middle, until):
            async for listing in oldest_first(store, *span, **filters):
                yield listing
    else:  # They were all created at the same moment.
        async for listing in newest_first(store, until, since=since, **filters):
            yield listing
