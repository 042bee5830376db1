"""`Run`: where a run stands, as its callers see it."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, cast

from pydantic import BaseModel, ConfigDict, Field, field_serializer
from pydantic_core import to_jsonable_python

from ..models import Usage
from ..phases import Pending
from .errors import CommandError
from .fold import Fold
from .masking import Mask
from .migrate import fit
from .workflow import Workflow

Status = Literal["running", "waiting", "paused", "completed", "gave_up", "failed", "cancelled"]


@dataclass(frozen=True, slots=True)
class CallRecord:
    """A call whose tool was started."""

    name: str
    arguments: str  # JSON.
    phase: str
    outcome: str  # "ok", "empty", a kind of failure, "unknown", or "" while it runs.


class Run(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    workflow: str
    status: Status
    reason: str  # Why it has this status, in a sentence.
    phase: str
    path: list[str]
    message: str  # For the user.
    state: Any  # The workflow's model; plain JSON if it is read with no workflow that fits.
    output: Any
    pending: list[Pending]
    usage: Usage
    owner: str | None
    created: datetime
    updated: datetime
    options: dict[str, Any] = Field(default={}, exclude=True, repr=False)
    calls: list[CallRecord] = Field(default=[], exclude=True, repr=False)

    @field_serializer("usage")
    def _with_tokens(self, usage: Usage) -> dict[str, Any]:
        return {**asdict(usage), "tokens": usage.tokens}


def snapshot(fold: Fold, workflow: Workflow | None = None) -> Run:
    """With no workflow it is for an onlooker, so the secrets are masked in all of it."""
    state, output = _typed(fold, workflow)
    mask = Mask(set()) if workflow else fold.mask
    return Run(
        id=fold.id,
        workflow=fold.started.workflow,
        status=cast(Status, fold.status),
        reason=fold.mask.text(fold.reason),
        phase=fold.visit.phase,
        path=list(fold.path),
        message=mask.text(_message(fold)),
        state=state,
        output=output,
        pending=[_masked(pending, fold.mask) for pending in fold.pending],
        usage=fold.usage,
        owner=fold.owner,
        created=datetime.fromtimestamp(fold.created, UTC),
        updated=datetime.fromtimestamp(fold.updated, UTC),
        options=dict(fold.options),
        calls=[
            CallRecord(s.call.name, mask.arguments(s.call.arguments), s.phase, s.outcome)
            for s in fold.calls
        ],
    )


def _masked(pending: Pending, mask: Mask) -> Pending:
    call = pending.call and replace(pending.call, arguments=mask.arguments(pending.call.arguments))
    return pending.model_copy(update={"description": mask.text(pending.description), "call": call})


def _message(fold: Fold) -> str:
    """What the user has been told since they last wrote and, if that is not all, why it rests."""
    turn = fold.visit.turn
    asked = fold.status == "waiting" and turn is not None and turn.told
    enough = asked or fold.status == "completed" or (fold.status == "gave_up" and fold.told)
    return "\n\n".join(filter(None, [*fold.told, "" if enough else fold.mask.text(fold.reason)]))


def _typed(fold: Fold, workflow: Workflow | None) -> tuple[Any, Any]:
    """The state and the output as the workflow's own types, where those still fit."""
    if workflow is None:
        return _plain(fold)
    try:
        state, _ = fit(workflow, fold)
    except CommandError:
        return _plain(fold)
    if workflow.output and fold.output is not None:
        with suppress(Exception):  # The journal has the last word over new code.
            output = workflow.output(state)
            if to_jsonable_python(output) == fold.output:
                return state, output
    return state, fold.output


def _plain(fold: Fold) -> tuple[Any, Any]:
    if not fold.mask.values:
        return fold.state, fold.output
    return fold.mask.data(fold.state), fold.mask.data(fold.output)
