"""The part of the fold that remembers what became of each thing that a person was asked to decide.

A pending's id names one thing to decide, once. So a decision that names a closed id comes too
late, and `commands.why_closed` says why in words for the person who sent it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..phases.events import Event, LookedUp, Pending
from . import events as ev

DECIDABLE = ("approval", "review", "outcome")
GONE = "This no longer waits for a decision"
CHANGED = "The state has changed, or the customer has written, since this was shown"
EXPIRED = "The wait for this has expired"
_DONE = {
    "approve": "Already approved",
    "reject": "Already rejected",
    "happened": "Already resolved as having happened",
    "not_happened": "Already resolved as not having happened",
    "retry": "Already set to run again",
}


@dataclass(slots=True)
class Decisions:
    """Why each closed id was closed, with the id of the command if a decision closed it."""

    closed: dict[str, tuple[str, str]] = field(default_factory=dict)

    def close(self, pendings: Iterable[Pending], event: Event) -> None:
        """Record that this event has settled or voided these pendings."""
        for each in pendings:
            if isinstance(event, ev.Decided) and event.pending == each.id:
                by = f" by {event.by}" if event.by else ""
                self.closed[each.id] = _DONE[event.verdict] + by, event.id
            elif isinstance(event, ev.Said) and event.consents == each.id:
                # An earlier message may have voided it in a child that has yet to report.
                self.closed.setdefault(each.id, ("Already confirmed in a message", event.id))
            elif each.kind in DECIDABLE:
                self.closed.setdefault(each.id, (_cause(each, event), ""))

    def unused(self, pending: Pending, awaited: Iterable[Pending]) -> Pending:
        """The pending, with a suffix on its id if that id has been used for something else."""
        if pending.kind not in DECIDABLE:
            return pending
        waiting, fresh, count = {each.id: each for each in awaited}, pending, 1
        while waiting[fresh.id] != fresh if fresh.id in waiting else fresh.id in self.closed:
            count += 1
            fresh = pending.model_copy(update={"id": f"{pending.id}-n{count}"})
        return fresh


def _cause(pending: Pending, event: Event) -> str:
    match event:
        case ev.Said() if pending.approver == "owner":
            return "This changed because of your last message"
        case ev.Said():
            return "This changed because the customer wrote"
        case ev.Corrected() | ev.Decided():
            return f"This changed because {event.by or 'someone'} corrected the run"
        case ev.Cancelled():
            return "The run was cancelled" + f" by {event.by}" * bool(event.by)
        case ev.Moved():
            return EXPIRED if event.cause == "expiry" else "The run has moved on"
        case ev.Heard():
            return "This changed because news came from outside"
        case LookedUp(found="happened"):
            return "A look-up found that it happened"
        case LookedUp():
            return "A look-up found that it did not happen"
    return GONE
