"""Three small parts of a run's `Fold`: its wait, its commands and its notices."""

from dataclasses import dataclass, field

from ..phases.events import Pending
from . import events as ev


@dataclass(frozen=True, slots=True)
class Wait:
    """What the run last rested for. A move or a person's answer replaces it with a blank one."""

    pending: tuple[Pending, ...] = ()
    revision: int = 0  # `pending` is void once the run has another.
    exit: str = ""  # The trigger of the exit under review.
    cause: str = ""  # Of a pause.
    since: float | None = None  # Resting again for the same wait does not restart its timer.
    wake_at: float | None = None
    expired: bool = False  # A command was sent after `wake_at`, so the timer comes first.
    pause: str = ""  # Why it is paused or, if it waits, why a child is.

    def renewed(self, rest: ev.Rested, revision: int) -> "Wait":
        """The wait after this rest."""
        since = self.since or (rest.at if rest.status == "waiting" else None)
        pause = rest.reason if rest.status == "paused" else rest.pause
        return Wait(
            rest.pending, revision, rest.exit, rest.cause, since, rest.wake_at, self.expired, pause
        )

    def is_late(self, command: ev.Command) -> bool:
        """Whether it was sent after the wait expired, however soon a driver noticed that."""
        return bool(self.wake_at and command.sent >= self.wake_at)


@dataclass(slots=True)
class Commands:
    """The commands that the run has taken from its inbox. None takes effect twice."""

    taken: dict[str, str] = field(default_factory=dict)  # By id: why it was dropped, or "".
    keys: set[tuple[str, str]] = field(default_factory=set)
    signals: list[ev.Signalled] = field(default_factory=list)  # Kept until a phase wants them.
    cancel: ev.Cancelled | None = None
    last: tuple[int, str] = (0, "")  # The position and the id of the latest.

    def take(self, command: ev.Command) -> None:
        self.taken[command.id], self.last = "", (command.position, command.id)
        self.keys.update([_repeat_key(command)] if command.key else [])

    def is_repeat(self, command: ev.Command) -> bool:
        return command.id in self.taken or _repeat_key(command) in self.keys


@dataclass(slots=True)
class Notices:
    """What the workflow's `on_rest` hook has been told."""

    wanted: bool = False  # The workflow has had the hook, at the run's start or since.
    last: str = ""  # The key of the last call that succeeded.
    position: int = 0  # The journal's length after that call.
    failures: int = 0  # Calls that have failed since.
    crashes: int = 0  # Calls in a row during which the process died.


def _repeat_key(command: ev.Command) -> tuple[str, str]:
    kind = f"signal {command.name}" if isinstance(command, ev.Signalled) else command.type
    return kind + command.to * isinstance(command, ev.Signalled), command.key or ""
