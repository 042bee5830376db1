"""Whether a command applies. The caller asks before posting it, and the driver asks again."""

from ..models.base import without_keys
from ..phases.events import Event
from ..tools.state.codec import Codec
from ..tools.state.patch import apply
from ..tools.text import explain
from . import events as ev
from .fold import FINAL, Fold

LONGEST_MESSAGE = 100_000  # Characters.
MOST_UNREAD = 100  # Commands in a run's inbox, above which only a cancel is taken.
_SETTLES = {
    "approve": ("approval", "review"),
    "reject": ("approval", "review"),
    "happened": ("outcome",),
    "retry": ("outcome",),
}


def check_message(message: str) -> str:
    if not isinstance(message, str) or not message.strip():
        raise ValueError("The message is empty.")
    if len(message) > LONGEST_MESSAGE:
        raise ValueError(f"The message is longer than {LONGEST_MESSAGE:,} characters.")
    try:
        message.encode()
    except UnicodeError:
        raise ValueError("The message is not valid Unicode text.") from None
    return without_keys(message)


def admit(
    fold: Fold, command: ev.Command, driving: bool = False, codec: Codec | None = None
) -> Event:
    """The command itself, or the record of why it is dropped."""
    if fold.commands.is_repeat(command):
        return ev.Dropped(id=command.id, reason=fold.commands.taken.get(command.id, ""))
    reason = _objection(fold, command) or (_misfit(fold, command, codec) if driving else None)
    return ev.Dropped(id=command.id, reason=reason) if reason else command


def _misfit(fold: Fold, command: ev.Command, codec: Codec | None) -> str | None:
    """The state may have changed since `resolve` checked the fields that it was given."""
    try:
        if isinstance(command, ev.Decided) and command.patch:
            state = apply(fold.state, command.patch)
            if codec:
                codec.check(state)
    except Exception as error:
        return f"The run's state has changed, and no longer fits the one given. {explain(error)}."
    return None


def _objection(fold: Fold, command: ev.Command) -> str | None:
    if fold.status in FINAL:
        return f"Run {fold.id} has ended ({fold.status}), and takes no more commands."
    if fold.commands.cancel:
        return f"Run {fold.id} has been cancelled, and takes no more commands."
    if not isinstance(command, ev.Decided):
        return None
    open_ = {p.id: p for p in (*fold.awaited, *fold.progress.ledger.unknown.values())}
    if command.pending not in open_:
        now = ", ".join(open_) or "nothing"
        return f"{command.pending!r} is not pending in run {fold.id}. It waits for: {now}."
    kind = open_[command.pending].kind
    if kind not in _SETTLES[command.verdict]:
        return f"{command.pending!r} is a pending {kind}, which {command.verdict!r} cannot settle."
    if kind != "outcome" and fold.wait.is_late(command):
        return f"The wait for {command.pending!r} has expired."
    return None
