"""`Run`: where a run stands, as its callers see it."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Generic

from pydantic import BaseModel, ConfigDict, Field, field_serializer
from pydantic_core import to_jsonable_python

from ..models import File, Message, Usage
from ..phases import Pending
from .errors import CommandError
from .fold import Fold, Status
from .masking import Mask
from .migrate import fit
from .secrets import Secrets
from .tree.children import OUT_OF_BUDGET
from .workflow import Output, State, Workflow

# What the user is told of a rest. The cause can quote an error or a call, so it goes to `reason`.
NOTICES = {
    "approval": "This is waiting for a person's approval.",
    "review": "This is waiting for a person to check it.",
    "outcome": "A person must check whether the last step went through.",
    "waiting": "This is waiting for news from elsewhere.",
    "limit": "I reached my limit of time or steps before I could finish.",
    "paused": "I had to stop before I could finish. Please try again.",
    "gave_up": "I could not finish this.",
    "failed": "Something went wrong on our side, and I could not finish.",
    "cancelled": "This was cancelled.",
}


@dataclass(frozen=True, slots=True)
class CallRecord:
    """A call whose tool was started."""

    name: str
    arguments: str  # JSON.
    phase: str
    outcome: str  # "ok", "empty", a kind of failure, "unknown", or "" while it runs.
    child: str = ""  # The id of its child run, if its tool is a workflow.


class Run(BaseModel, Generic[State, Output]):
    """One run of a workflow, as it stood when a controller returned it.

    Attributes:
        status: "running", "waiting" (for a person or a signal), "paused" (it can be resumed), or
            the final "completed", "gave_up", "failed" or "cancelled".
        reason: Why it has that status, for developers and operators. It may quote an error.
        path: The phases that it has entered, the end included.
        message: What to show the user: all that they have been told since they last wrote.
        state: The workflow's model, or plain JSON if it was read with no workflow that fits.
        output: What the workflow's `output` gave, once the run has completed.
        pending: What it waits for.
        calls: The calls whose tools were started, each with its `name`, `arguments` and `outcome`,
            and the id of its `child` run if it has one.
        command: The id of the command that was just sent, if the run has yet to take it. The
            event with this `id` will say whether it applied or was `dropped`.
        labels: Those that it was started with.
        pause: Why it needs a `resume`, or "". A run that waits has one if a child is paused.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    workflow: str
    status: Status
    reason: str
    phase: str
    path: list[str]
    message: str
    if TYPE_CHECKING:
        state: State
        output: Output | Any  # With Any, not None, so that a completed run needs no assertion.
    else:  # Neither is validated, since an old run's may no longer fit its type.
        state: Any
        output: Any
    pending: list[Pending]
    usage: Usage
    owner: str | None
    created: datetime
    updated: datetime
    options: dict[str, Any] = Field(default={}, exclude=True, repr=False)
    calls: list[CallRecord] = Field(default=[], exclude=True, repr=False)
    command: str | None = Field(default=None, exclude=True, repr=False)
    labels: dict[str, str] = Field(default={}, exclude=True, repr=False)
    pause: str = Field(default="", exclude=True, repr=False)
    _messages: tuple[Message, ...] = ()

    @property
    def conversation(self) -> list[dict[str, str]]:
        """All that the user and the run have said, in the shape that `history=` takes."""
        return [{"role": message.role, "content": _words(message)} for message in self._messages]

    @property
    def files(self) -> list[File]:
        """The files that the user has sent, less their bytes, which `Controller.file` gives."""
        return [file for message in self._messages for file in message.files]

    @field_serializer("usage")
    def _with_tokens(self, usage: Usage) -> dict[str, Any]:
        return {**asdict(usage), "tokens": usage.tokens}


def _words(message: Message) -> str:
    return message.content if message.content.strip() else " ".join(map(str, message.files))


def to_run(fold: Fold, workflow: Workflow | None = None) -> Run:
    """A fold as callers see it. With no workflow it is for an onlooker, so all is masked."""
    state, output = _typed(fold, workflow)
    mask = Mask(Secrets()) if workflow else fold.mask
    run: Run = Run(
        id=fold.id,
        workflow=fold.workflow,
        status=fold.status,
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
        options=deepcopy(fold.options),
        calls=[
            CallRecord(s.call.name, mask.arguments(s.call.arguments), s.phase, s.outcome, s.child)
            for s in fold.progress.ledger.history()
        ],
        labels=fold.labels,
        pause=fold.mask.text(fold.pause),
    )
    messages = fold.progress.conversation.messages
    run._messages = tuple(map(mask.message, messages) if mask.values else messages)  # noqa: SLF001
    return run


def _masked(pending: Pending, mask: Mask) -> Pending:
    if not mask.values:
        return pending
    call = pending.call and replace(pending.call, arguments=mask.arguments(pending.call.arguments))
    texts = {name: mask.text(getattr(pending, name)) for name in ("description", "error")}
    return pending.model_copy(update={**texts, "call": call})


def notice(fold: Fold) -> str:
    """Why the run rests, in words for the user. "" if it runs, or if they have been told."""
    kinds = [pending.kind for pending in fold.pending if fold.status == "waiting"]
    if "question" in kinds or (fold.status == "gave_up" and fold.progress.conversation.told):
        return ""
    if fold.consent:
        return fold.consent_question(fold.consent)
    if fold.status == "paused" and fold.wait.cause in OUT_OF_BUDGET:
        return NOTICES["limit"]
    return next((NOTICES[key] for key in (*kinds, fold.status) if key in NOTICES), "")


def _message(fold: Fold) -> str:
    turn = fold.visit.turn
    explained = fold.status == "waiting" and turn and turn.told  # As in "Please pay."
    explained = explained and not fold.consent
    parts = [*fold.progress.conversation.told, "" if explained else notice(fold)]
    return "\n\n".join(filter(None, parts))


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
    return state, deepcopy(fold.output)


def _plain(fold: Fold) -> tuple[Any, Any]:
    if not fold.mask.values:
        return deepcopy((fold.state, fold.output))
    return fold.mask.data(fold.state), fold.mask.data(fold.output)
