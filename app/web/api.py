"""The /runs routes. No body takes options, a first state, history or labels, which are trusted."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse

from ...fsm import UnknownRun
from ...fsm.events import Live, Text
from ...fsm.fold import Status
from ...store import Listing, StoreError
from ...tools.text import as_json
from .access import Anyone, Served
from .actions import act
from .deciders import refusal_for
from .downloads import download
from .filters import Filters
from .following import has_seen_the_end, settle, stream
from .receipts import Receipt
from .uploads import FormRoute, Upload, form_schema
from .views import Frame, RunView

router = APIRouter(prefix="/runs")
forms = APIRouter(prefix="/runs", route_class=FormRoute, include_in_schema=False)

Key = Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, max_length=255)]
Name = Annotated[str, Field(min_length=1, max_length=255)]
From = Annotated[
    int | None,
    Query(
        description="Leave out this many messages of the conversation. With -N, keep the last N."
    ),
]


class Body(BaseModel, extra="forbid"):
    """A request body. Unknown fields are refused."""


class Said(Body):
    """A message from the user."""

    message: str
    seen: str | None = Field(
        None,
        max_length=255,
        description="The id of the consent on the user's screen, the only one it can be a yes to.",
    )


class Start(Body):
    """The first message of a new run."""

    message: str
    after: Name | None = Field(None, description="The run that this one follows up.")


class Act(Body):
    """What a form or a button of the widget asks for. The workflow's presenter defines it."""

    action: dict[str, Any]
    after: Name | None = Field(None, description="The run that this one follows up.")


class Page(BaseModel):
    """One page of a list of runs."""

    runs: list[RunView]
    next: str | None = Field(description="Pass it as `after` for the next page.")


async def _answerer(
    service: Served,
    caller: Anyone,
    response: Response,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for a rest.")] = 0,
    conversation_from: From = None,
) -> Callable[[Frame], Awaitable[RunView]]:
    async def answer(run: Frame) -> RunView:
        run = await settle(service, caller, run, wait)
        response.status_code = 200 if wait and run.view.status != "running" else 202
        return await service.render(run, conversation_from or 0)

    return answer


Answer = Annotated[Callable[[Frame], Awaitable[RunView]], Depends(_answerer)]
COMMAND: dict[str, Any] = {
    "status_code": 202,
    "responses": {
        200: {"model": RunView, "description": "With `wait`: the run has come to rest."},
        409: {"description": "The run cannot take this as it stands, or the key is in use."},
        413: {"description": "The message, a file or the body is past its limit."},
        429: {"description": "The queue, or the run's inbox, is full."},
        503: {"description": "The store failed. The detail says whether it may have this."},
    },
}


@router.post("", **COMMAND, openapi_extra=form_schema("message", "after"))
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
    response.headers["Location"] = f"{request.url.path}/{run.view.id}"
    return await answer(run)


@forms.post("")
async def start_with_files(
    form: Upload,
    service: Served,
    caller: Anyone,
    answer: Answer,
    request: Request,
    response: Response,
    key: Key = None,
) -> RunView:
    body = form.body(Start)
    run = await service.start(caller, body.message, key, body.after, form.files)
    response.headers["Location"] = f"{request.url.path}/{run.view.id}"
    return await answer(run)


@router.post("/actions", **COMMAND)
async def start_from_action(
    body: Act, service: Served, caller: Anyone, answer: Answer, key: Key = None
) -> RunView:
    return await answer(await act(service, caller, body.action, key, body.after))


@router.get("")
async def list_runs(
    service: Served,
    caller: Anyone,
    filters: Filters,
    status: Status | None = None,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    conversation_from: From = None,
) -> Page:
    """Newest first."""

    async def show(listing: Listing) -> RunView:
        return (await service.get(caller, listing.id)).render(conversation_from or 0)

    runs = await service.page(show, caller.scope, status, after, limit, filters)
    return Page(runs=runs, next=runs[-1].id if len(runs) == limit else None)


@router.get("/{id}")
async def get(id: str, service: Served, caller: Anyone, conversation_from: From = None) -> RunView:
    return await service.render(await service.get(caller, id), conversation_from or 0)


@router.get("/{id}/commands/{command}")
async def receipt(id: str, command: str, service: Served, caller: Anyone) -> Receipt:
    """What became of a command. Its id is the `command` of the answer to it."""
    found = await service.receipts.of(id, command, caller.scope)
    return found.model_copy(update={"reason": refusal_for(caller, found.reason)})


@router.get("/{id}/files/{digest}", response_class=Response)
async def file(id: str, digest: str, service: Served, caller: Anyone) -> Response:
    """The bytes of a file, as a download."""
    return await download(service, caller, id, digest)


@router.get("/{id}/events", response_class=EventSourceResponse, status_code=200)
async def events(
    id: str,
    service: Served,
    caller: Anyone,
    last_event_id: Annotated[int, Header()] = -1,
    conversation_from: From = None,
) -> Response:
    """A `run` event at each visible change, with `text` and `progress`, until the run ends.

    With `conversation_from`, each `run` event has only the messages that none before it had.
    """
    run = await service.get(caller, id)
    if await has_seen_the_end(service, run.view, last_event_id):
        return Response(status_code=204)  # Tells an EventSource not to connect again.

    async def send_all() -> AsyncIterator[dict[str, str]]:
        with suppress(UnknownRun, StoreError):  # The client connects again, and is told then.
            news = stream(service, caller, run, last_event_id, conversation_from)
            async with aclosing(news):
                async for each in news:
                    yield _event(each)

    return EventSourceResponse(send_all(), sep="\n")


def _event(news: RunView | Live) -> dict[str, str]:
    if isinstance(news, Text):
        return {"event": "text", "data": as_json({"text": news.text, "restart": news.restart})}
    if isinstance(news, Live):  # The tool's name is not for the user.
        return {"event": "progress", "data": as_json({"text": news.text})}
    return {"event": "run", "id": str(news.position), "data": news.model_dump_json()}


@router.post("/{id}/send", **COMMAND, openapi_extra=form_schema("message"))
async def send(
    id: str, body: Said, service: Served, caller: Anyone, answer: Answer, key: Key = None
) -> RunView:
    return await answer(await service.send(caller, id, body.message, key, seen=body.seen))


@forms.post("/{id}/send")
async def send_with_files(
    id: str, form: Upload, service: Served, caller: Anyone, answer: Answer, key: Key = None
) -> RunView:
    body = form.body(Said)
    return await answer(await service.send(caller, id, body.message, key, form.files, body.seen))
