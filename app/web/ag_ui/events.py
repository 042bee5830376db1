"""Turns a run's news into the events of one AG-UI response."""

import secrets
from collections.abc import Mapping, Sequence

from ag_ui.core import (
    ActivitySnapshotEvent,
    CustomEvent,
    Interrupt,
    RunAgentInput,
    RunErrorEvent,
    RunFinishedCancelledOutcome,
    RunFinishedEvent,
    RunFinishedInterruptOutcome,
    StepFinishedEvent,
    StepStartedEvent,
)

from ....fsm.events import Reported, Text
from ..feeds import News
from ..views import Frame
from .transcript import Events, Transcript

# The fields of the view that the chat does not show.
FACTS = {"id", "status", "phase", "label", "step", "steps", "pending", "partial", "takes_messages"}


class Translator:
    """One response, after RUN_STARTED. Call `begin`, `add` for each news, then `end` or `fail`."""

    def __init__(self, given: RunAgentInput, run: Frame, labels: Mapping[str, str]) -> None:
        self.given, self.run, self.labels = given, run, labels
        self.transcript = Transcript(given.messages, run.view.id)
        self._entered = 0  # How many phases of the run's path need no more step.
        self._step: str | None = None
        self._activity = f"progress-{secrets.token_hex(8)}"

    def begin(self, new: bool) -> Events:
        """`new` says that this request has started the run, so all its phases are steps."""
        view = self.run.view
        self._entered = 0 if new else len(view.path) - (view.status == "running")
        yield from self.transcript.begin(self.run)
        yield from self.add(self.run)

    def add(self, news: News) -> Events:
        if isinstance(news, Text):
            yield from self.transcript.stream(news)
        elif isinstance(news, Reported):
            content = {"text": news.text}  # The tool's name is not for the user.
            yield ActivitySnapshotEvent(
                message_id=self._activity, activity_type="progress", content=content
            )
        else:
            self.run = news
            yield from self.transcript.tell(news)
            for phase in news.view.path[self._entered :]:
                self._entered += 1
                yield from self._leave()
                if phase in self.labels:  # An end is no step.
                    self._step = phase
                    yield StepStartedEvent(step_name=phase, metadata={"label": self.labels[phase]})

    def end(self, interrupts: Sequence[Interrupt]) -> Events:
        """The run rests. Most waits end as a success, so that the user can simply write again."""
        view = self.run.view
        yield from self._leave()
        yield CustomEvent(name="phasegate.run", value=view.model_dump(mode="json", include=FACTS))
        if view.status == "failed":
            yield RunErrorEvent(message=view.notice, code="failed")
            return
        yield from self.transcript.notice(self.run)
        last = RunFinishedEvent(
            thread_id=self.given.thread_id, run_id=self.given.run_id, result=view.output
        )
        if view.status == "cancelled":
            last.outcome = RunFinishedCancelledOutcome()
        elif interrupts:
            last.outcome = RunFinishedInterruptOutcome(interrupts=list(interrupts))
        yield last

    def fail(self, message: str, status: int) -> Events:
        """An error that came too late for an HTTP status, which becomes its code."""
        yield from self._leave()
        yield RunErrorEvent(message=message, code=str(status))

    def _leave(self) -> Events:
        """End the step. A draft that has not been told by now never will be."""
        yield from self.transcript.take_back()
        if step := self._step:
            self._step = None
            yield StepFinishedEvent(step_name=step)
