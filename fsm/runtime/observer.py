"""`Observer`: the one way to look on as a run is driven."""

import logging
from collections.abc import Callable, Sequence

from ...phases.decide.scope import Scope
from ...phases.events import (
    Called,
    Event,
    Intent,
    Interrupted,
    Refused,
    Replied,
    Result,
    Returned,
    Spawned,
)
from ...phases.exit import ENDS
from ...phases.perform.performers import perform
from ...tools.state.codec import Json
from ..events import Command, Decided, Moved, Notified, Rested
from ..fold import Fold

log = logging.getLogger("phasegate.runs")
log.addHandler(logging.NullHandler())  # The `Run` says as much, so print nothing unasked.


class Observer:
    """Sees each piece of work and each write of one drive. This one logs them."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold

    async def perform(
        self, scope: Scope, intent: Intent, state: Json, on_text: Callable[[str], None] | None
    ) -> Result:
        return await perform(scope, intent, state, on_text)

    def created(self) -> None:
        """The run has just been stored."""
        self._log(logging.INFO, f"of {self.fold.workflow} has started.", "started")

    def written(self, events: Sequence[Event]) -> None:
        """These events are now durable. The fold has passed them all."""
        chatty = log.isEnabledFor(logging.INFO)
        for event in events:
            if not chatty and isinstance(event, Intent):
                continue
            if traceback := vars(event).get("traceback"):
                self._log(logging.ERROR, f"met an error.\n{traceback}", event.type)
            if trouble := self._trouble(event):
                self._log(logging.WARNING, trouble, event.type)
            elif chatty and (news := _news(event)):
                self._log(
                    logging.DEBUG if isinstance(event, Intent | Result) else logging.INFO,
                    news,
                    event.type,
                )

    def not_closed(self, traceback: str) -> None:
        """The deps raised on closing, which no event records."""
        self._log(logging.ERROR, f"could not close its deps.\n{traceback}", "deps")

    def _trouble(self, event: Event) -> str:
        match event:
            case Rested(cause="allowance"):
                return ""
            case Rested() if (
                event.status in ("paused", "failed") or self.fold.progress.ledger.unknown
            ):
                return f"is {event.status}: {event.reason}"
            case Result() if event.retries:
                return f"tried {event.key} again after: {'; '.join(event.retries)}"
            case Returned(kind="transient"):
                return f"could not make call {event.key}: {event.text}"
            case Interrupted(cause="crash"):
                return "was taken over after a crash."
            case Notified() if event.error:
                return f"will call on_rest again, after {event.error}"
        return ""

    def _log(self, level: int, text: str, kind: str) -> None:
        fold = self.fold
        extra = {"run_id": fold.id, "workflow": fold.workflow, "event": kind}
        # Text from a model or a user must not pass for a line of the log.
        text = fold.mask.text(text).replace("\r", " ").replace("\n", "\n  ")
        log.log(level, "Run %s %s", fold.id, text, extra=extra)

    def close(self) -> None:
        """The drive is over, or never began here."""


def _news(event: Event) -> str:
    """An ordinary event in words. They hold no message, argument or result."""
    match event:
        case Moved():
            return f"is {ENDS[event.to]}." if event.to in ENDS else f"moved to {event.to}."
        case Rested():
            awaited = ", ".join(pending.id for pending in event.pending)
            return f"is {event.status}{f' for {awaited}' * bool(awaited)}."
        case Decided():
            return f"took the verdict {event.verdict} on {event.pending}, by {event.by!r}."
        case Command():
            return f"took a command: {event.type}."
        case Refused():
            return f"refused call {event.key} ({event.why})."
        case Spawned():
            return f"calls {event.tool} as the run {event.child}."
        case Called():
            return f"calls {event.tool} as {event.key}."
        case Returned():
            return f"has the outcome of {event.key}: {event.kind}."
        case Intent() if event.model:
            return f"asks {event.model}."
        case Replied():
            return f"has a reply with {len(event.calls)} calls, for {event.usage.tokens} tokens."
    return ""
