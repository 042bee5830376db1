"""Whether a command applies. The caller asks before posting it, and the driver asks again."""

from ..phases.events import Event
from ..phases.files import why_no_room
from ..tools.state.codec import Codec
from ..tools.state.patch import apply
from ..tools.text import cut, explain
from . import events as ev
from .fold import FINAL, Fold
from .tree.routing import addressed

MOST_UNREAD = 100  # Commands in a run's inbox, above which only a cancel is taken.
_SETTLES = {
    "approve": ("approval", "review"),
    "reject": ("approval", "review"),
    "happened": ("outcome",),
    "retry": ("outcome",),
}


def admit(
    fold: Fold, command: ev.Command, driving: bool = False, codec: Codec | None = None
) -> Event:
    """The command as the journal keeps it, or the record of why it is dropped."""
    if fold.commands.is_repeat(command):
        return ev.Dropped(id=command.id, reason=fold.commands.taken.get(command.id, ""))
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
    if not isinstance(command, ev.Decided):
        return None
    open_ = {p.id: p for p in (*fold.awaited, *fold.progress.ledger.unknown.values())}
    if not (pending := open_.get(command.pending) or fold.children.find(command.pending)):
        now = cut(", ".join([*open_, *(p.id for p in fold.children.pending(True))]), 300)
        now = now or "nothing"
        return f"{command.pending!r} is not pending in run {fold.id}. It waits for: {now}."
    kind = pending.kind
    if kind not in _SETTLES[command.verdict]:
        return f"{command.pending!r} is a pending {kind}, which {command.verdict!r} cannot settle."
    if kind != "outcome" and fold.wait.is_late(command):
        return f"The wait for {command.pending!r} has expired."
    return None
