"""Reads a run's journal back as the turns of a case, so that no finished turn is played twice."""

from dataclasses import dataclass, replace

from ...fsm import events as ev
from ...fsm.fold import Fold
from ...fsm.journal import decode
from ...models import Usage
from ...phases.events import Event, Interrupted, Unanswered


@dataclass
class History:
    """A run as it stood at the end of one of its turns, or stands now if that is unfinished."""

    fold: Fold
    lost: Usage  # Spent on outages and interruptions, which say nothing about the model.
    obstacle: str  # Why the turn cannot be scored: "model", "setup", "outcome", "running" or "".

    @property
    def usage(self) -> Usage:
        return minus(self.fold.usage, self.lost)


def read_history(run_id: str, lines: list[str], turn: int) -> History | None:
    """The run after its turn of this number, from 0. None if that turn has not begun."""
    fold, lost, begun = Fold.of(run_id), Usage(), -1
    overflow = interrupted = False
    for event in map(decode, lines):
        if _begins_turn(event):
            if begun == turn:
                break
            begun, interrupted = begun + 1, False
        before = fold.usage
        fold.apply(event)
        if isinstance(event, Unanswered):
            overflow = event.overflow
        stopped = isinstance(event, Interrupted) and event.cause in ("crash", "stop")
        interrupted |= stopped
        if stopped or (isinstance(event, Unanswered) and not overflow):
            lost += minus(fold.usage, before)
    return History(fold, lost, _obstacle(fold, overflow, interrupted)) if begun == turn else None


def _begins_turn(event: Event) -> bool:
    decided = isinstance(event, ev.Decided) and event.verdict in ("approve", "reject")
    return decided or isinstance(event, ev.Started | ev.Said | ev.Signalled)


def _obstacle(fold: Fold, overflow: bool, interrupted: bool) -> str:
    if fold.status == "running":
        return "running"
    if interrupted and fold.progress.ledger.unknown:
        return "outcome"
    cause = fold.wait.cause if fold.status == "paused" else ""
    # A request that is too long for the model is the workflow's own failure, not an outage.
    return cause if cause == "setup" or (cause == "model" and not overflow) else ""


def minus(total: Usage, part: Usage) -> Usage:
    tokens = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    amounts = ("steps", *tokens, "cost", "seconds")
    return replace(total, **{name: getattr(total, name) - getattr(part, name) for name in amounts})
