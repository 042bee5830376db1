"""The /runs routes by which people decide on a run, or steer it."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends
from pydantic import Field

from ...fsm import CommandError
from ...phases import Budget
from .access import Anyone, Served, as_operator
from .api import COMMAND, Answer, Body, Key, Name
from .inspection import version
from .views import RunView

router = APIRouter(prefix="/runs")

Note = Annotated[str, Field(max_length=10_000)]
Command = Callable[..., Awaitable[RunView]]
CHANGED = "The run has changed since you looked at it, so this was not recorded."
UNSETTLED = (
    "A call may have taken effect, and cancelling does not undo it. "
    "The run stays in the operators' inbox until its outcome is resolved."
)


class Steering(Body):
    """A command with no pending id. Its `seen` says which version of the run its sender saw."""

    seen: Name | None = Field(
        None, description="The `version` of `/operator/runs/{id}`. If it has changed, 409."
    )


class Signal(Steering):
    """A signal for the run, and its data."""

    name: Name
    data: Any = None


class Decision(Body):
    """A decision on the pending item with this id."""

    pending: Name


class Approval(Decision):
    """An operator's approval, or the owner's consent."""

    arguments: dict[str, Any] | None = Field(
        None, description="Those to correct, by name. Not for a consent."
    )


class Rejection(Decision):
    """A rejection of the pending item with this id."""

    reason: Note = ""


class Resolution(Decision):
    """The decision on a call whose outcome is unknown. Only "retry" runs it again."""

    outcome: Literal["happened", "not_happened", "retry"]
    result: Note = ""
    state: dict[str, Any] | None = None
    seen: int | None = Field(
        None, ge=0, lt=2**31, description="The pending item's `revision`. If it has changed, 409."
    )


class Correction(Steering):
    """New values for fields of a waiting or paused run's state."""

    state: dict[str, Any]
    reason: Note = ""


class Resumption(Steering):
    """A request to continue a paused run."""

    budget: Budget | None = Field(None, description="New totals. For operators only.")


class Cancellation(Body):
    """A request to end a run now."""

    reason: Note = ""


class CancelledRun(RunView):
    """The answer to a cancel."""

    warning: str = Field(description="Not empty if the outcome of a call is unknown.")


async def _commander(id: str, service: Served, caller: Anyone, answer: Answer) -> Command:
    async def command(verb: str, *args: Any, seen: str | None = None, **named: Any) -> RunView:
        if seen and seen != version(await service.reader.read(id, caller.scope)):
            raise CommandError(CHANGED)
        give = getattr(service.controller, verb)
        run = await service.command(caller, id, give, *args, **named, by=caller.operator)
        return await answer(run)

    return command


async def _decider(id: str, service: Served, caller: Anyone, answer: Answer) -> Command:
    async def decide(verb: str, *args: Any, **named: Any) -> RunView:
        return await answer(await service.decide(caller, id, verb, *args, **named))

    return decide


Give = Annotated[Command, Depends(_commander)]
Decide = Annotated[Command, Depends(_decider)]
FOR_OPERATORS = {**COMMAND, "dependencies": [Depends(as_operator)], "tags": ["operator"]}


@router.post("/{id}/cancel", **COMMAND)
async def cancel(
    id: str, give: Give, service: Served, body: Cancellation | None = None
) -> CancelledRun:
    run = await give("cancel", body.reason if body else "")
    unsettled = (await service.reader.read(id)).unsettled
    return CancelledRun(**dict(run), warning=UNSETTLED if unsettled else "")


@router.post("/{id}/resume", **COMMAND)
async def resume(give: Give, caller: Anyone, body: Resumption | None = None) -> RunView:
    if budget := body and body.budget:
        await as_operator(caller)
    return await give("resume", budget, seen=body and body.seen)


@router.post("/{id}/signal", **FOR_OPERATORS)
async def signal(give: Give, body: Signal, key: Key = None) -> RunView:
    return await give("signal", body.name, body.data, key=key, seen=body.seen)


@router.post("/{id}/approve", **COMMAND)
async def approve(decide: Decide, body: Approval) -> RunView:
    """For an operator or, if the pending item's `approver` is "owner", for the run's owner."""
    return await decide("approve", body.pending, arguments=body.arguments)


@router.post("/{id}/reject", **COMMAND)
async def reject(decide: Decide, body: Rejection) -> RunView:
    """For whoever may approve it."""
    return await decide("reject", body.pending, body.reason)


@router.post("/{id}/resolve", **FOR_OPERATORS)
async def resolve(decide: Decide, body: Resolution) -> RunView:
    """Also after the run has ended."""
    given = {"result": body.result, "state": body.state, "seen": body.seen}
    return await decide("resolve", body.pending, body.outcome, **given)


@router.post("/{id}/correct", **FOR_OPERATORS)
async def correct(give: Give, body: Correction) -> RunView:
    return await give("correct", body.state, body.reason, seen=body.seen)
