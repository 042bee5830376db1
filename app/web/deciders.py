"""Who may take a decision. Every channel of the service asks here."""

from typing import TYPE_CHECKING

from ...fsm.fold import Fold
from ...fsm.runtime.deciding import awaiting

if TYPE_CHECKING:
    from .service import Caller


def why_forbidden(caller: "Caller", fold: Fold, pending_id: str, verdict: str) -> str:
    """Why this is not the caller's decision, or "" if it is.

    An id that is not pending raises `CommandError`, since it might come to name a consent before
    the command arrives. One that is pending keeps its approver for good.
    """
    if awaiting(fold, pending_id, verdict).approver == "owner":
        return "" if caller.owner == fold.owner else "Only the run's owner can give this consent."
    return "" if caller.operator else "This needs an operator's right."
