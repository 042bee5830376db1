"""Whether a command applies. The caller asks before posting it, and the driver asks again."""

from ..phases.events import Event
from . import events as ev
from .fold import FINAL, Fold, repeat_key

LONGEST_MESSAGE = 100_000  # Characters.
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
    return message


def admit(fold: Fold, command: ev.Command) -> Event:
    """The command itself, or the record of why it is dropped."""
    if command.id in fold.commands or repeat_key(command) in fold.keys:
        return ev.Dropped(id=command.id)
    reason = _objection(fold, command)
    return ev.Dropped(id=command.id, reason=reason) if reason else command


def _objection(fold: Fold, command: ev.Command) -> str | None:
    if fold.status in FINAL:
        return f"Run {fold.id} has ended ({fold.status}), and takes no more commands."
    if not isinstance(command, ev.Decided):
        return None
    open_ = {p.id: p for p in (*fold.visit.pending, *(p for _, p in fold.unknown.values()))}
    if command.pending not in open_:
        now = ", ".join(open_) or "nothing"
        return f"{command.pending!r} is not pending in run {fold.id}. It waits for: {now}."
    kind = open_[command.pending].kind
    if kind not in _SETTLES[command.verdict]:
        return f"{command.pending!r} is a pending {kind}, which {command.verdict!r} cannot settle."
    if kind != "outcome" and fold.is_late(command):
        return f"The wait for {command.pending!r} has expired."
    return None
