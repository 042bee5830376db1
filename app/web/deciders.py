"""Who may take a decision. The service's channels and the command line all ask here."""

from typing import Protocol

from ...fsm.commands import is_too_late
from ...fsm.fold import Fold
from ...fsm.runtime.deciding import awaiting

TOO_LATE = "This no longer waits for your answer, so that was not recorded."


class Decider(Protocol):
    """A person, as the service's `Caller` describes one."""

    @property
    def owner(self) -> str | None: ...
    @property
    def operator(self) -> str | None: ...


def why_forbidden(caller: Decider, fold: Fold, pending_id: str, verdict: str) -> str:
    """Why this is not the caller's decision, or "" if it is.

    An id that is not pending raises `CommandError`, since it might come to name a consent before
    the command arrives. One that is pending keeps its approver for good.
    """
    if awaiting(fold, pending_id, verdict).approver == "owner":
        return "" if caller.owner == fold.owner else "Only the run's owner can give this consent."
    return "" if caller.operator else "This needs an operator's right."


def refusal_for(caller: Decider, reason: str) -> str:
    """Why a command was refused. Only an operator is told whose decision came first."""
    return TOO_LATE if is_too_late(reason) and not caller.operator else reason
