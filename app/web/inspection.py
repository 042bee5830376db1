"""What operators see: every run, with its reasons, state and journal."""

import asyncio
import json
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from ...diagrams.page import run_style
from ...fsm import Event
from ...fsm.audit.export import export
from ...fsm.fold import Fold, Status
from ...fsm.journal import decode, encode
from ...fsm.run import to_run
from ...fsm.runtime.entries import Entry, entry
from ...fsm.runtime.family import read_below
from ...fsm.runtime.worklist import Found
from ...store import Listing
from ...store.summaries import EVERY_RUN
from .access import Operator, Served, as_operator
from .filters import Filters
from .service import Service
from .views import Attachment

router = APIRouter(prefix="/operator", dependencies=[Depends(as_operator)], tags=["operator"])

PATIENCE_SECONDS = 1.0  # For the summaries to catch up, before a list is given as incomplete.
SHOWN_MESSAGES = 6
Row = dict[str, Any]


def version(fold: Fold) -> str:
    """A text that changes when the run enters a phase or applies a command, and only then."""
    return f"{len(fold.path)}.{[*fold.commands.taken.values()].count('')}"


async def details(service: Service, run_id: str, calls: bool = True) -> dict[str, Any]:
    fold = await service.reader.read(run_id)
    run = to_run(fold)
    files = [replace(file, name=fold.mask.text(file.name)) for file in run.files]
    talk = fold.progress.conversation.messages
    task = talk[0] if fold.link else None  # A child's first message is not the customer's.
    more = {
        "request": fold.mask.text(fold.request),
        "files": [Attachment.of(file).model_dump() for file in files],
        "labels": fold.mask.data(fold.labels),
        "last_messages": [
            {"role": "parent" if each is task else each.role, "text": fold.mask.text(each.content)}
            for each in talk[-SHOWN_MESSAGES:]
        ],
        "version": version(fold),
        "pause": run.pause,
        "children_at_work": len(fold.children.working),
        "calls": [asdict(call) for call in run.calls if calls],
    }
    return {**run.model_dump(mode="json"), **more, "position": fold.position - 1}


def _row(run: Entry) -> Row:
    return {**asdict(run), "created": datetime.fromtimestamp(run.created, UTC)}


class Rows:
    """A cache of the page of all runs that was last asked for.

    The operator's page polls for it, so a run's journal is read only when its listing has changed.
    """

    def __init__(self, service: Service) -> None:
        self.service = service
        self._known: dict[Listing, Row] = {}

    async def of(
        self, status: str | None, after: str | None, limit: int, filters: Filters
    ) -> list[Row]:
        known, rows = self._known, {}

        async def show(listing: Listing) -> Row:
            read = self.service.reader.read
            rows[listing] = known.get(listing) or _row(entry(await read(listing.id)))
            return rows[listing]

        page = await self.service.page(show, None, status, after, limit, filters)
        self._known = rows
        return page


def _listed(found: Found, operator: str) -> dict[str, Any]:
    runs = [*map(_row, found.entries)]
    return {"operator": operator, "runs": runs, "more": found.more, "complete": found.complete}


@router.get("/runs")
async def overview(
    request: Request,
    service: Served,
    operator: Operator,
    filters: Filters,
    status: Status | None = None,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
    q: Annotated[
        str, Query(max_length=500, description="An id or its start, a key, a label, or words.")
    ] = "",
) -> dict[str, Any]:
    """Newest first. A search has no next page: if it says `more`, raise the limit or narrow it."""
    if q.strip():
        if filters or after:
            raise ValueError("Of the other filters, q goes only with status.")
        search, name = service.controller.worklist.search, service.workflow.name
        found = await search(q, name, status, limit, PATIENCE_SECONDS)
        return {**_listed(found, operator), "next": None}
    runs = await request.app.state.rows.of(status, after, limit, filters)
    following = runs[-1]["id"] if len(runs) == limit else None
    return {"operator": operator, "runs": runs, "next": following}


@router.get("/inbox")
async def inbox(
    service: Served, operator: Operator, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> dict[str, Any]:
    """The runs that need an operator, oldest first. Until `complete`, some may be missing."""
    worklist = service.controller.worklist
    found = await worklist.waiting(service.workflow.name, limit, PATIENCE_SECONDS)
    return {**_listed(found, operator), "total": found.total}


@router.get("/waiting")
async def waiting(service: Served) -> list[Row]:
    """All of the inbox, less the runs that are only paused."""
    found = await service.controller.worklist.waiting(service.workflow.name, EVERY_RUN)
    return [_row(run) for run in found.entries if run.kinds != ("paused",)]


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
