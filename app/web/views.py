"""What a run's user may see of it: no prompt, state, tool traffic or error text."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from ...fsm import Workflow
from ...fsm.fold import FINAL, Fold, Status
from ...fsm.masking import Mask
from ...fsm.run import NOTICES, notice
from ...fsm.secrets import Secrets
from ..presenter import presenter_for


class Line(BaseModel):
    """One message of the conversation."""

    role: str = Field(description="'user' or 'assistant'.")
    text: str


class Wait(BaseModel):
    """Something that the run waits for."""

    id: str
    kind: str = Field(description="question, approval, review, outcome or signal.")


class RunView(BaseModel):
    """A run as its user may see it."""

    id: str
    status: Status
    phase: str = Field(description="The phase that it is in, or ended in.")
    label: str
    step: int = Field(description="The phase's place in the workflow, from 1.")
    steps: int
    path: list[str]
    message: str = Field(description="All that is for the user since they last wrote.")
    question: str | None
    notice: str = Field(description="Why it rests, where the conversation does not say.")
    conversation: list[Line] = Field(description="Empty for anyone but its owner.")
    pending: list[Wait]
    output: Any
    partial: Any = Field(description="What GiftGenius had found when it stopped short.")
    takes_messages: bool = Field(description="If not, go on with a new run `after` this one.")
    after: str | None
    position: int = Field(description="As `Last-Event-ID`, it asks for what happens next.")
    created: datetime
    updated: datetime


def view(fold: Fold, workflow: Workflow, labels: Mapping[str, str], own: bool) -> RunView:
    """Build the view. Unless the caller owns the run, hide the conversation and mask secrets."""
    mask = Mask(Secrets()) if own else fold.mask
    places = {name: place for place, name in enumerate(labels, 1)}
    phase = next((name for name in reversed(fold.path) if name in places), next(iter(places)))
    question = next((p.description for p in fold.pending if p.kind == "question"), None)
    note, stopped_short = notice(fold), fold.status in ("gave_up", "paused")
    return RunView(
        id=fold.id,
        status=fold.status,
        phase=phase,
        label=labels[phase],
        step=places[phase],
        steps=len(places),
        path=fold.path,
        message=mask.text("\n\n".join(filter(None, [*fold.progress.conversation.told, note]))),
        question=question and mask.text(question),
        notice=note,
        conversation=[
            Line(role=m.role, text=m.content) for m in fold.progress.conversation.messages if own
        ],
        pending=[Wait(id=p.id, kind=p.kind) for p in fold.pending],
        output=mask.data(fold.output),
        partial=presenter_for(workflow).partial_output(fold, workflow) if stopped_short else None,
        takes_messages=note != NOTICES["limit"] and fold.status not in FINAL,
        after=fold.after,
        position=fold.position - 1,
        created=datetime.fromtimestamp(fold.created, UTC),
        updated=datetime.fromtimestamp(fold.updated, UTC),
    )
