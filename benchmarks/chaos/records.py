"""The callers' own records: what each asked for, and what it was told."""

from dataclasses import dataclass, field
from typing import Any

YES = "yes"  # It applied.
NO = "no"  # It was refused, or dropped when its turn came.
UNKNOWN = "unknown"  # An error said that it may have been stored.
FAILED = "failed"  # An error did not say so, which means that it was not.
LOST = "lost"  # It was accepted, and the run ended with no word of it.


@dataclass
class Ask:
    verb: str  # start, approve, reject, cancel, happened or retry.
    waits: bool
    began: float
    ended: float = float("inf")
    told: str = ""
    run_id: str = ""  # Of the run that came back, if one did.
    status: str = ""
    error: str = ""


@dataclass
class Order:
    number: int
    asks: list[Ask] = field(default_factory=list)
    run_id: str = ""
    shown: Any = None  # The state, as it was shown for approval.
    held: bool = False  # It waited for approval all through a rollback.

    @property
    def name(self):
        return f"order-{self.number}"

    @property
    def verbs(self):
        """What the operators will try, all at once."""
        if self.number % 2 == 0:
            return ["approve"]
        return ["approve", "reject", "cancel"] if self.number % 8 == 1 else ["approve", "reject"]

    @property
    def is_raced(self):
        return len(self.verbs) > 1

    def count(self, verbs, *told):
        """How many asks with one of these verbs got one of these answers."""
        return sum(ask.verb in verbs.split() and ask.told in told for ask in self.asks)
