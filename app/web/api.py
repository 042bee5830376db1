"""The /runs routes. No body takes options or a first state, so a caller cannot set them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse

from ...fsm import UnknownRun
from ...fsm.events import Text
from ...fsm.fold import FINAL, Status
from ...phases import Budget
from ...store import StoreError
from ...tools.text import as_json
from .access import Anyone, Served, as_operator
from .views import RunView

router = APIRouter(prefix="/runs")

Key = Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, max_length=255)]
Note = Annotated[str, Field(max_length=10_000)]
Name = Annotated[str, Field(min_length=1, max_length=255)]
Command = Callable[..., Awaitable[RunView]]


class Body(BaseModel, extra="forbid"):
    """A request body. Unknown fields are refused."""


class Said(Body):
    """A message from the user."""

    message: str


class Start(Said):
    """The first message of a new run."""

    after: Name | None = Field(None, description="The run that this one follows up.")


class Signal(Body):
    """A signal for the run, and its data."""

    name: Name
    data: Any = None


class Approval(Body):
    """An approval of the pending item with this id."""

    pending: Name


class Rejection(Approval):
    """A rejection of the pending item with this id."""

    reason: Note = ""


class Resolution(Approval):
    """The decision on a call whose outcome is unknown: it happened, or it is retried."""

    outcome: Literal["happened", "retry"]
    result: Note = ""
    state: dict[str, Any] | None = None


class Resumption(Body):
    """A request to continue a paused run."""

    budget: Budget | None = Field(None, description="New totals. For operators only.")


class Cancellation(Body):
    """A request to end a run now."""

    reason: Note = ""


class Page(BaseModel):
    """One page of a list of runs."""

    runs: list[RunView]
    next: str | None = Field(description="Pass it as `after` for the next page.")


async def _answerer(
    service: Served,
    caller: Anyone,
    response: Response,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for a rest.")] = 0,
) -> Callable[[RunView], Awaitable[RunView]]:
    async def answer(run: RunView) -> RunView:
        run = await service.settle(caller, run, wait)
        response.status_code = 200 if wait and run.status != "running" else 202
        return run

    return answer


Answer = Annotated[Callable[[RunView], Awaitable[RunView]], Depends(_answerer)]
COMMAND: dict[str, Any] = {
    "status_code": 202,
    "responses": {
        200: {"model": RunView, "description": "With `wait`: the run has come to rest."},
        409: {"description": "The run cannot take this as it stands, or the key is in use."},
        413: {"description": "The message or the body is past its limit."},
        429: {"description": "The queue is full."},
    },
}


@router.post("", **COMMAND)
async def start(
    body: Start,
    service: Served,
    caller: Anyone,
    answer: Answer,
    request: Request,
    response: Response,
    key: Key = None,
) -> RunView:
    run = await service.start(caller, body.message, key, body.after)
    response.headers["Location"] = f"{request.url.path}/{run.id}"
    return await answer(run)


@router.get("")
async def list_runs(
    service: Served,
    caller: Anyone,
    status: Status | None = None,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> Page:
    """Newest first."""
    page = await service.page(caller.scope, status, after, limit)
    runs = []
    for listing in page:
        with suppress(UnknownRun):  # Deleted meanwhile.
            runs.append(await service.get(caller, listing.id))
    return Page(runs=runs, next=page[-1].id if len(page) == limit else None)


@router.get("/{id}")
async def get(id: str, service: Served, caller: Anyone) -> RunView:
    return await service.get(caller, id)


@router.get("/{id}/events", response_class=EventSourceResponse, status_code=200)
async def events(
    id: str, service: Served, caller: Anyone, last_event_id: Annotated[int, Header()] = -1
) -> Response:
    """A `run` event at each visible change and `text` as a question streams, until the run ends."""
    run = await service.get(caller, id)
    if run.status in FINAL and last_event_id >= run.position:
        return Response(status_code=204)  # Tells an EventSource not to connect again.

    async def stream() -> AsyncIterator[dict[str, str]]:
        with suppress(UnknownRun, StoreError):  # The client connects again, and is told then.
            async with aclosing(service.follow(caller, id, last_event_id)) as news:
                async for each in news:
                    yield _frame(each)

    return EventSourceResponse(stream(), sep="\n")


def _frame(news: RunView | Text) -> dict[str, str]:
    if isinstance(news, Text):
        return {"event": "text", "data": as_json({"text": news.text, "restart": news.restart})}
    return {"event": "run", "id": str(news.position), "data": news.model_dump_json()}


@router.post("/{id}/send", **COMMAND)
async def send(
    id: str, body: Said, service: Served, caller: Anyone, answer: Answer, key: Key = None
) -> RunView:
    return await answer(await service.send(caller, id, body.message, key))


async def _commander(id: str, service: Served, caller: Anyone, answer: Answer) -> Command:
    async def command(verb: str, *args: Any, **named: Any) -> RunView:
        give = getattr(service.controller, verb)
        run = await service.command(caller, id, give, *args, **named, by=caller.operator)
        return await answer(run)

    return command


Give = Annotated[Command, Depends(_commander)]
DECISION = {**COMMAND, "dependencies": [Depends(as_operator)], "tags": ["operator"]}


@router.post("/{id}/cancel", **COMMAND)
async def cancel(give: Give, body: Cancellation | None = None) -> RunView:
    return await give("cancel", body.reason if body else "")


@router.post("/{id}/resume", **COMMAND)
async def resume(give: Give, caller: Anyone, body: Resumption | None = None) -> RunView:
    if budget := body and body.budget:
        await as_operator(caller)
    return await give("resume", budget)


@router.post("/{id}/signal", **DECISION)
async def signal(give: Give, body: Signal, key: Key = None) -> RunView:
    return await give("signal", body.name, body.data, key=key)


@router.post("/{id}/approve", **DECISION)
async def approve(give: Give, body: Approval) -> RunView:
    return await give("approve", body.pending)


@router.post("/{id}/reject", **DECISION)
async def reject(give: Give, body: Rejection) -> RunView:
    return await give("reject", body.pending, body.reason)


@router.post("/{id}/resolve", **DECISION)
async def resolve(give: Give, body: Resolution) -> RunView:
    return await give("resolve", body.pending, body.outcome, result=body.result, state=body.state)
