"""What a phase does next. `gate.py` decides within a turn, and `next_turn.py` between turns."""

from dataclasses import dataclass

from ..budget import Halt
from ..events import Event, Pending


@dataclass(frozen=True)
class Await:
    """A decision to wait: for what is `pending` or, with none, for a timer or an outcome."""

    pending: tuple[Pending, ...] = ()
    arguments: str = ""  # These two are as in `Rested`.
    exit: str = ""


Next = Event | Await | Halt  # Record this event, wait, or stop for this reason.
