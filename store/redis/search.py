"""Listing runs by the index that has the fewest of them."""

from itertools import chain

from ..blob_store import no_such_page
from ..records import Listing, Search
from .index import PAGE, Index
from .keys import FAR, INDEX, ORDER_WIDTH, key, name, order, text
from .link import Link

LISTED = ("workflow", "owner", "status", "created", "updated")
TERMS = ("tags", "phase", "phase_for", "last_write")


async def listings(link: Link, index: Index, search: Search) -> list[Listing]:
    await index.repair()
    sets, fields = (
        [f"list:{name(search.workflow)}:{name(search.status)}:{name(search.owner)}"],
        [*LISTED],
    )
    if by_terms := bool(search.tags or search.phase is not None):
        await index.refresh_outdated()
        await index.add_untagged()
        sets, fields = await _smallest(link, search, sets), [*LISTED, *TERMS]
    start, end = order(search.since or 0), order(FAR if search.until is None else search.until)
    if search.after is not None:
        if not (last := await link.call("HGET", key(search.after, "run"), "order")):
            raise no_such_page(search.after)
        end = min(end, last + name(search.after))
    found: list[Listing] = []
    count = min(search.limit, PAGE)
    while len(found) < search.limit:
        pages = await index.ask("pages", f"({end}", f"[{start}", count, *sets)
        members = sorted(chain(*pages), reverse=True)[:count]
        run_ids = [text(member[ORDER_WIDTH:]) for member in members]
        rows = await link.calls([("HMGET", key(each, "run"), *fields) for each in run_ids])
        # The index may lag behind, so each run is checked against all the filters.
        for run_id, (flow, by, status, created, updated, *terms) in zip(run_ids, rows, strict=True):
            if status and (not by_terms or _has_terms(search, *terms)):
                names = (run_id, text(flow), text(by) if by else None, text(status))
                run = Listing(*names, float(created), float(updated))
                found += [run] if _fits(search, run) else []
        if len(members) < count:
            break
        end, count = members[-1], min(2 * count, PAGE)
    return found[: search.limit]


async def _smallest(link: Link, search: Search, plain: list[str]) -> list[str]:
    """The sets to go through. For a phase there are two: its own, and that of unknown phases."""
    choices = [plain, *([f"tag:{name(tag)}"] for tag in search.tags)]
    if search.phase is not None and search.workflow is not None:
        choices.append([f"phase:{name(search.workflow)}:{name(p)}" for p in (search.phase, None)])
    sets = [*chain(*choices)]
    counts = await link.calls([("ZCOUNT", INDEX + each, "-inf", "+inf") for each in sets])
    sizes = dict(zip(sets, counts, strict=True))
    return min(choices, key=lambda choice: sum(sizes[each] for each in choice))


def _fits(search: Search, run: Listing) -> bool:
    return (
        search.status in (None, run.status)
        and search.owner in (None, run.owner)
        and search.workflow in (None, run.workflow)
    )


def _has_terms(
    search: Search, tags: str | None, phase: str | None, phase_for: str | None, last: str | None
) -> bool:
    known = phase and phase_for == (last or "")  # As `known_phase` in run.lua.
    if known and search.phase is not None and phase != name(search.phase):
        return False
    return {*map(name, search.tags)} <= {*(tags or "").split()}
