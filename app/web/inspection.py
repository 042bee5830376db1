"""What operators see: every run, with its reasons, state and journal."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from ...diagrams.page import run_section, run_style
from ...fsm import Event, UnknownRun
from ...fsm.audit.export import export
from ...fsm.fold import Fold, Status
from ...fsm.journal import decode
from ...fsm.run import to_run
from ...store import Listing
from .access import Operator, Served, as_operator
from .service import Service

router = APIRouter(prefix="/operator", dependencies=[Depends(as_operator)], tags=["operator"])

FOR_A_PERSON = ("approval", "review", "outcome")
Row = dict[str, Any]
_DRAWING_THREAD = ThreadPoolExecutor(1)  # Drawing is slow, and Graphviz is not thread-safe.


async def details(service: Service, run_id: str) -> dict[str, Any]:
    fold = await service.load(run_id, None)
    run = to_run(fold)
    more = {
        "request": fold.mask.text(fold.request),
        "calls": [asdict(call) for call in run.calls],
    }
    return {**run.model_dump(mode="json"), **more, "position": fold.position - 1}


class Rows:
    """A cache of the rows in the operator's tables.

    The page polls for them, so a run's journal is read only when its listing has changed.
    """

    def __init__(self, service: Service) -> None:
        self.service = service
        self._known: dict[str, dict[Listing, Row]] = {}

    async def of(self, table: str, listings: list[Listing]) -> list[Row]:
        """A row for each listing. They are cached under `table` until the next call for it."""
        known, rows = self._known.get(table, {}), {}
        for listing in listings:
            with suppress(UnknownRun):  # Deleted meanwhile.
                rows[listing] = known.get(listing) or await self._row(listing.id)
        self._known[table] = rows
        return list(rows.values())

    async def _row(self, run_id: str) -> Row:
        run = await details(self.service, run_id)
        needs = " ".join(p["description"] for p in run["pending"] if p["kind"] in FOR_A_PERSON)
        row = {name: run[name] for name in ("id", "status", "phase", "owner", "created")}
        return {**row, "request": run["request"][:200], "needs": needs[:200]}


@router.get("/runs")
async def overview(
    request: Request,
    service: Served,
    operator: Operator,
    status: Status | None = None,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
) -> dict[str, Any]:
    page = await service.page(None, status, after, limit)
    runs = await request.app.state.rows.of("page", page)
    return {"operator": operator, "runs": runs, "next": page[-1].id if len(page) == limit else None}


@router.get("/waiting")
async def waiting(request: Request, service: Served) -> list[Row]:
    """The runs with an approval, a review or an unknown outcome to settle, oldest first."""
    found: list[Listing] = []
    for status in ("waiting", "paused"):
        after = None
        while page := await service.page(None, status, after, 500):
            found, after = found + page, page[-1].id
    rows = await request.app.state.rows.of("waiting", sorted(found, key=lambda run: run.created))
    return [row for row in rows if row["needs"]]


@router.get("/runs/{id}")
async def inspect(id: str, service: Served) -> dict[str, Any]:
    """The whole `Run`, with secrets masked."""
    return await details(service, id)


async def _events(id: str, service: Served) -> list[Event]:
    await service.load(id, None)
    return Fold.of(id).extend(map(decode, await service.controller.store.read(id)))


Events = Annotated[list[Event], Depends(_events)]


@router.get("/runs/{id}/journal")
async def journal(id: str, events: Events) -> dict[str, Any]:
    """What `phasegate show --json` prints."""
    return export(id, events)


@router.get("/runs/{id}/trace", include_in_schema=False)
async def trace(id: str, events: Events, service: Served) -> dict[str, str]:
    drawing = _DRAWING_THREAD.submit(run_section, id, events, service.workflow)
    return {"html": await asyncio.wrap_future(drawing), "style": run_style()}
