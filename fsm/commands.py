"""Whether a command applies. The caller asks before posting it, and the driver asks again."""

from dataclasses import replace

from ..phases.events import Event
from ..phases.files import why_no_room
from ..tools.state.codec import Codec
from ..tools.state.patch import apply
from ..tools.text import cut, explain
from . import events as ev
from .decisions import CHANGED, EXPIRED, GONE
from .fold import FINAL, Fold
from .tree.routing import addressed

MOST_UNREAD = 100  # Commands in a run's inbox, above which only a cancel is taken.
_SETTLES = {
    "approve": ("approval", "review"),
    "reject": ("approval", "review"),
    "happened": ("outcome",),
    "not_happened": ("outcome",),
    "retry": ("outcome",),
}
_NOUNS = {"approve": "approval", "reject": "rejection"}


def admit(
    fold: Fold, command: ev.Command, driving: bool = False, codec: Codec | None = None
) -> Event:
    """The command as the journal keeps it, or the record of why it is dropped."""
    if fold.commands.is_repeat(command):
        return ev.Dropped(id=command.id, reason=fold.commands.taken.get(command.id, ""))
    if isinstance(command, ev.Said) and command.consents and not _is_open(fold, command):
        command = replace(command, consents="")  # A late yes is a message like any other.
    elif isinstance(command, ev.Decided) and fold.status in FINAL:
        command = replace(command, after_end=True)
    reason = _objection(fold, command)
    event = addressed(fold, command) if fold.children.all and not reason else command
    if driving and not (reason or vars(event).get("to")):
        reason = _misfit(fold, command, codec)
    return ev.Dropped(id=command.id, reason=reason) if reason else event


def _misfit(fold: Fold, command: ev.Command, codec: Codec | None) -> str | None:
    """The state may have changed since the command's fields were checked against it."""
    try:
        if isinstance(command, ev.Decided | ev.Corrected) and command.patch:
            state = apply(fold.state, command.patch)
            if codec:
                codec.check(state)
    except Exception as error:
        return f"The run's state has changed, and no longer fits the one given. {explain(error)}."
    return None


def has_ended(fold: Fold) -> str:
    return f"Run {fold.id} has ended ({fold.status}), and takes no more commands."


def _objection(fold: Fold, command: ev.Command) -> str | None:
    if isinstance(command, ev.Decided):
        return _against_decision(fold, command)
    if fold.status in FINAL:
        return has_ended(fold)
    if isinstance(command, ev.ChildRested):
        return None if command.call in fold.children.all else "The run has no such child."
    if fold.commands.cancel:
        return f"Run {fold.id} has been cancelled, and takes no more commands."
    if command.to and command.to.partition("-")[0] not in fold.children.live:
        return f"Run {fold.id}-{command.to} has ended, and takes no more commands."
    if isinstance(command, ev.Said):
        return why_no_room(command.files, fold.progress.files)
    if isinstance(command, ev.Corrected) and not command.to and command.seen != fold.strides:
        return f"Run {fold.id} went on before it could be corrected. Look at it again."
    return None


def _is_open(fold: Fold, yes: ev.Said) -> bool:
    pending = fold.find(yes.consents)
    return bool(pending and pending.approver == "owner" and not fold.wait.is_late(yes))


def _against_decision(fold: Fold, command: ev.Decided) -> str | None:
    pending = fold.find(command.pending)
    if why := why_closed(fold, command.pending):
        return too_late(why, command.verdict)
    if pending is None:
        return not_pending(fold, command.pending)
    if (kind := pending.kind) not in _SETTLES[command.verdict]:
        return f"{command.pending!r} is a pending {kind}, which {command.verdict!r} cannot settle."
    if kind != "outcome" and fold.wait.is_late(command):
        return too_late(EXPIRED, command.verdict)
    own = not fold.children.find(command.pending)
    child_ended = not (own or fold.children.gets_legs(command.pending.partition("-")[0]))
    if command.verdict == "retry" and (fold.status in FINAL or fold.commands.cancel or child_ended):
        return "The run has ended, so the call cannot run again. Say whether it happened."
    # An outcome keeps its id when the state changes, and a retry would run on the new state.
    if own and command.seen not in (None, fold.progress.revision):  # A child checks its own.
        return too_late(CHANGED, command.verdict)
    return None


def why_closed(fold: Fold, pending_id: str) -> str:
    """Why this can no longer be decided, with no id and no full stop.

    "" if it can, or if the run has never waited for it.
    """
    pending, over = fold.find(pending_id), fold.status in FINAL or fold.commands.cancel
    if pending and (pending.kind == "outcome" or not over):
        return ""
    if known := fold.decisions.closed.get(pending_id):
        why, command = known
        return GONE if fold.commands.taken.get(command) else why  # A child may have dropped it.
    if fold.progress.ledger.unknown_call(pending_id):
        return "The outside system is being asked what happened"
    return (
        f"The run has ended ({fold.status if fold.status in FINAL else 'cancelled'})"
        if over
        else ""
    )


def too_late(why: str, verdict: str) -> str:
    return f"{why}; your {_NOUNS.get(verdict, 'answer')} was not recorded."


def is_too_late(reason: str) -> bool:
    return reason.endswith(" was not recorded.")


def not_pending(fold: Fold, pending_id: str) -> str:
    waits = (*fold.awaited, *fold.outcomes, *fold.children.pending(True))
    now = cut(", ".join(each.id for each in waits), 300) or "nothing"
    return f"{cut(pending_id, 100)!r} is not pending in run {fold.id}. It waits for: {now}."
