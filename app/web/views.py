"""What a run's user may see of it: no prompt, state, tool traffic or error text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from ...fsm import Workflow
from ...fsm.fold import FINAL, Fold, Status
from ...fsm.masking import Mask
from ...fsm.run import NOTICES, notice, to_run
from ...fsm.secrets import Secrets
from ...models import File, Message
from ...phases.exit import ENDS
from ..presenter import presenter_for


class Attachment(BaseModel):
    """A file that came with a message."""

    name: str
    media_type: str
    size: int = Field(description="In bytes.")
    digest: str = Field(description="Its bytes are at /runs/{id}/files/{digest}.")

    @classmethod
    def of(cls, file: File) -> "Attachment":
        return cls(name=file.name, media_type=file.media_type, size=file.size, digest=file.digest)


class Line(BaseModel):
    """One message of the conversation."""

    role: str = Field(description="'user' or 'assistant'.")
    text: str
    files: list[Attachment] = Field(
        default=[], exclude_if=lambda files: not files, description="Left out if there are none."
    )

    @classmethod
    def of(cls, message: Message) -> "Line":
        files = [*map(Attachment.of, message.files)]
        return cls(role=message.role, text=message.content, files=files)


class Wait(BaseModel):
    """Something that the run waits for."""

    id: str
    kind: str = Field(description="question, approval, review, outcome or signal.")
    approver: str = Field(
        default="operator",
        exclude_if=lambda who: who == "operator",
        description="'owner' for the owner's consent, and otherwise left out.",
    )


class Consent(BaseModel):
    """What the run's owner is asked to confirm or decline."""

    id: str = Field(description="Pass it as `pending` to approve or reject.")
    text: str = Field(description="What will be done, in plain words.")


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
    consent: Consent | None = Field(
        default=None,
        exclude_if=lambda consent: consent is None,
        description="Left out if there is none, and for anyone but its owner.",
    )
    output: Any
    partial: Any = Field(description="What GiftGenius had found when it stopped short.")
    profile: dict[str, Any] | None = Field(
        default=None,
        exclude_if=lambda profile: profile is None,
        description="What GiftGenius has understood. Left out for anyone but its owner.",
    )
    takes_messages: bool = Field(description="If not, go on with a new run `after` this one.")
    after: str | None
    position: int = Field(description="As `Last-Event-ID`, it asks for what happens next.")
    created: datetime
    updated: datetime
    conversation_from: int = Field(
        default=0, description="How many messages `conversation` leaves out."
    )
    command: str | None = Field(
        default=None, description="In answer to a command: its id, to ask after."
    )


@dataclass(frozen=True)
class Frame:
    """A run at one moment. It is cheap to hold, as its conversation is copied only to be sent."""

    view: RunView  # With no conversation.
    messages: Sequence[Message]  # The fold's own list, which only grows.
    length: int  # Of that list, at this moment.

    def changed(self, **fields: Any) -> "Frame":
        return replace(self, view=self.view.model_copy(update=fields))

    def as_running(self, command: str | None) -> "Frame":
        """The run with a command that it has yet to take, and so without what it rested for."""
        stale: dict[str, Any] = {"question": None, "notice": "", "message": "", "partial": None}
        return self.changed(status="running", command=command, pending=[], consent=None, **stale)

    def index(self, start: int) -> int:
        """A place in the conversation. A negative `start` counts from the end."""
        return slice(start, None).indices(self.length)[0]

    def size(self, start: int) -> int:
        """About how many bytes it takes to send."""
        talk = self.messages[self.index(start) : self.length]
        return len(self.view.model_dump_json()) + sum(len(m.content) + 32 for m in talk)

    def render(self, start: int = 0) -> RunView:
        start = self.index(start)
        talk = [*map(Line.of, self.messages[start : self.length])]
        return self.view.model_copy(update={"conversation": talk, "conversation_from": start})


def plain_label(phase: str) -> str:
    return phase.replace("_", " ").capitalize()


def frame(fold: Fold, workflow: Workflow, labels: Mapping[str, str], own: bool) -> Frame:
    """Build the view. Unless the caller owns the run, hide the conversation and mask secrets."""
    mask = Mask(Secrets()) if own else fold.mask
    if fold.link:  # The labels are those of its root's phases.
        labels = {name: plain_label(name) for name in fold.path if name not in ENDS}
    places = {name: place for place, name in enumerate(labels, 1)}
    phase = next((name for name in reversed(fold.path) if name in places), next(iter(places)))
    question = next((p.description for p in fold.pending if p.kind == "question"), None)
    note, stopped_short = notice(fold), fold.status in ("gave_up", "paused") and not fold.link
    presenter, asked = presenter_for(workflow), fold.consent if own else None
    has_cards = stopped_short and presenter.shows_cards
    view = RunView(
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
        conversation=[],
        pending=[Wait(id=p.id, kind=p.kind, approver=p.approver) for p in fold.pending],
        consent=Consent(id=asked.id, text=fold.mask.text(asked.description)) if asked else None,
        output=mask.data(fold.output),
        partial=presenter.partial_output(to_run(fold, workflow)) if has_cards else None,
        profile=fold.state.get("profile") if own and presenter.shows_cards else None,
        takes_messages=note != NOTICES["limit"] and fold.status not in FINAL,
        after=fold.after,
        position=fold.position - 1,
        created=datetime.fromtimestamp(fold.created, UTC),
        updated=datetime.fromtimestamp(fold.updated, UTC),
    )
    messages = fold.progress.conversation.messages if own else []
    return Frame(view, messages, len(messages))
