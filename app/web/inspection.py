"""What operators see: every run, with its reasons, state and journal."""

import asyncio
import json
from dataclasses import asdict, replace
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from ...diagrams.page import run_style
from ...fsm import Event
from ...fsm.audit.export import export
from ...fsm.fold import Fold, Status
from ...fsm.journal import decode, encode
from ...fsm.run import to_run
from ...fsm.runtime.family import read_below
from ...store import Listing
from .access import Operator, Served, as_operator
from .filters import Filters
from .service import Service
from .views import Attachment

router = APIRouter(prefix="/operator", dependencies=[Depends(as_operator)], tags=["operator"])

FOR_A_PERSON = ("approval", "review", "outcome")
EVERY_RUN = 2**31 - 1  # As a limit.
Row = dict[str, Any]


async def details(service: Service, run_id: str, calls: bool = True) -> dict[str, Any]:
    fold = await service.reader.read(run_id)
    run = to_run(fold)
    files = [replace(file, name=fold.mask.text(file.name)) for file in run.files]
    more = {
        "request": fold.mask.text(fold.request),
        "files": [Attachment.of(file).model_dump() for file in files],
        "labels": fold.mask.data(fold.labels),
        "children_at_work": len(fold.children.working),
        "calls": [asdict(call) for call in run.calls if calls],
    }
    return {**run.model_dump(mode="json"), **more, "position": fold.position - 1}


class Rows:
    """A cache of the rows in the operator's tables.

    The page polls for them, so a run's journal is read only when its listing has changed.
    """

    def __init__(self, service: Service) -> None:
        self.service = service
        self._known: dict[str, dict[Listing, Row]] = {}

    async def of(
        self, table: str, status: str | None, after: str | None, limit: int, filters: Filters = None
    ) -> list[Row]:
        """The rows of a page. They are cached under `table` until the next call for it."""
        known, rows = self._known.get(table, {}), {}

        async def show(listing: Listing) -> Row:
            rows[listing] = known.get(listing) or await self._row(listing.id)
            return rows[listing]

        page = await self.service.page(show, None, status, after, limit, filters)
        self._known[table] = rows
        return page

    async def _row(self, run_id: str) -> Row:
        run = await details(self.service, run_id, calls=False)
        needs = " ".join(p["description"] for p in run["pending"] if p["kind"] in FOR_A_PERSON)
        row = {name: run[name] for name in ("id", "status", "phase", "owner", "created")}
        request = run["request"].strip() or " ".join(f["name"] or "file" for f in run["files"])
        return {**row, "request": request[:200], "needs": needs[:200]}


@router.get("/runs")
async def overview(
    request: Request,
    operator: Operator,
    filters: Filters,
    status: Status | None = None,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
) -> dict[str, Any]:
    runs = await request.app.state.rows.of("page", status, after, limit, filters)
    following = runs[-1]["id"] if len(runs) == limit else None
    return {"operator": operator, "runs": runs, "next": following}


@router.get("/waiting")
async def waiting(request: Request) -> list[Row]:
    """The runs with an approval, a review or an unknown outcome to settle, oldest first."""
    rows: list[Row] = []
    # A child may wait for a person while the rest of its tree is at work.
    trees = request.app.state.rows.service.workflow.plan.depth > 0
    for status in ("waiting", "paused", *["running"] * trees):
        rows += await request.app.state.rows.of(status, status, None, EVERY_RUN)
    needy = [row for row in rows if row["needs"]]
    return sorted(needy, key=lambda row: datetime.fromisoformat(row["created"]))


@router.get("/runs/{id}")
async def inspect(id: str, service: Served, calls: bool = True) -> dict[str, Any]:
    """The whole `Run`, with secrets masked. With `calls=false`, its list of calls is empty."""
    return await details(service, id, calls)


@router.get("/runs/{id}/journal")
async def journal(
    id: str, service: Served, start: Annotated[int, Query(ge=0, lt=2**31)] = 0
) -> dict[str, Any]:
    """What `phasegate show --json` prints, with the events from position `start`."""
    fold, store = await service.reader.read(id), service.controller.store
    # Masking an event takes all those before it.
    if fold.secrets.names or fold.secrets.values or fold.children.all:
        events = await asyncio.to_thread(_decoded, id, await store.read(id))
        whole = await asyncio.to_thread(export, id, events, await read_below(store, events))
        return {**whole, "events": whole["events"][start:]}
    run, count = to_run(fold).model_dump(mode="json"), max(fold.position - start, 0)
    lines = (await store.read(id, start))[:count]
    return {**run, "events": [json.loads(encode(decode(line))) for line in lines]}


def _decoded(run_id: str, lines: list[str]) -> list[Event]:
    return Fold.of(run_id).extend(map(decode, lines))


@router.get("/runs/{id}/trace", include_in_schema=False)
async def trace(
    id: str, request: Request, service: Served, last: Annotated[int | None, Query(ge=1)] = None
) -> dict[str, Any]:
    await service.reader.read(id)
    html, earlier = await request.app.state.traces.draw(id, last)
    return {"html": html, "style": run_style(), "earlier": earlier}
