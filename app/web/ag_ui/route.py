"""POST /ag-ui. It acts before it answers, so that a refusal has the same status as on /runs."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from ag_ui.core import (
    PROTOCOL_VERSION,
    BaseEvent,
    Interrupt,
    RunAgentInput,
    RunFinishedEvent,
    RunStartedEvent,
)
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter, Response
from sse_starlette import EventSourceResponse

from ....fsm import CommandError, UnknownRun
from ....store import StoreError
from ..access import Anyone, Served
from ..errors import for_caller
from ..following import until_rest
from ..service import Caller, Service
from ..views import Frame
from .events import Translator
from .inputs import Decision, Input, unanswered
from .threads import Thread
from .transcript import last_run, seen_consent

router = APIRouter()

DECIDABLE = ("approval", "review")


@router.post("/ag-ui", response_class=EventSourceResponse, status_code=200)
async def ag_ui(given: Input, service: Served, caller: Anyone) -> Response:
    """Takes AG-UI's `RunAgentInput`, and streams its events until the thread's run rests."""
    thread, message = Thread(service, caller, given.thread_id), unanswered(given.messages)
    before, heard = await thread.find(last_run(given.messages), message)
    run, decisions = before, _decisions(given, before)
    if message and not heard:
        if decisions:
            raise ValueError("Send a decision or a new message, not both: a message voids it.")
        run = await thread.say(before, message, seen_consent(given.messages, before))
    elif before:
        for pending, decision in decisions.items():
            run = await _decide(service, caller, before.view.id, pending, decision)
    new = bool(run and not (before and before.view.id == run.view.id))

    async def encoded() -> AsyncIterator[bytes]:
        encoder = EventEncoder()
        async with aclosing(_events(service, caller, given, run, new)) as events:
            async for event in events:
                yield encoder.encode(event).encode()

    return EventSourceResponse(encoded(), sep="\n")


def _decisions(given: RunAgentInput, run: Frame | None) -> dict[str, Decision]:
    """The pending items that the request settles, and how. Child runs may wait side by side.

    An answer to what is no longer pending is passed over. A client must answer every interrupt
    before it may go on, so an error would block a thread that somebody else has decided for.
    """
    open_ids = {wait.id for wait in run.view.pending if wait.kind in DECIDABLE} if run else set()
    decisions: dict[str, Decision] = {}
    for entry in given.resume or ():
        run_id, _, pending = entry.interrupt_id.partition(":")
        if entry.status == "resolved" and run and run_id == run.view.id and pending in open_ids:
            decisions.setdefault(pending, Decision.of(entry))
    return decisions


async def _decide(
    service: Service, caller: Caller, run_id: str, pending: str, decision: Decision
) -> Frame:
    if decision.approved:
        return await service.decide(caller, run_id, "approve", pending)
    return await service.decide(caller, run_id, "reject", pending, decision.reason)


async def _interrupts(service: Service, caller: Caller, run: Frame) -> list[Interrupt]:
    """Only what this caller may decide, since an interrupt blocks the chat until it is answered."""
    view = run.view
    theirs = (w for w in view.pending if w.kind in DECIDABLE and w.approver == "operator")
    waits = {wait.id for wait in theirs if caller.operator}
    waits |= {view.consent.id} if view.consent else set()
    if not waits:
        return []
    fold = await service.reader.read(run.view.id, caller.owner)
    return [
        Interrupt(
            id=f"{fold.id}:{pending.id}",  # The pending id alone can recur in a follow-up.
            reason="consent" if pending.approver == "owner" else pending.kind,
            message=fold.mask.text(pending.description),
            response_schema=Decision.model_json_schema(),
        )
        for pending in fold.pending
        if pending.id in waits
    ]


async def _events(
    service: Service, caller: Caller, given: RunAgentInput, run: Frame | None, new: bool
) -> AsyncGenerator[BaseEvent, None]:
    thread_id, run_id = given.thread_id, given.run_id
    yield RunStartedEvent(thread_id=thread_id, run_id=run_id, protocol_version=PROTOCOL_VERSION)
    if run is None:  # The thread is new, and nothing has been said.
        yield RunFinishedEvent(thread_id=thread_id, run_id=run_id)
        return
    translator = Translator(given, run, await service.labels())
    for event in translator.begin(new):
        yield event
    try:
        async with aclosing(until_rest(service, caller, run)) as news:
            async for each in news:
                for event in translator.add(each):
                    yield event
        last = translator.end(await _interrupts(service, caller, translator.run))
    except UnknownRun as error:
        last = translator.fail(str(error), 404)
    except CommandError as error:
        last = translator.fail(str(error), 409)
    except StoreError as error:
        last = translator.fail(for_caller(error), 503)
    for event in last:
        yield event
