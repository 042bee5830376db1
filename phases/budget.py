"""Limits on a run or a visit."""

from dataclasses import dataclass, replace

from ..models import Usage
from ..tools import WorkflowError

NO_TIME = 0.002  # Seconds. A timer may fire a hair early, and nothing useful fits in the rest.


@dataclass(frozen=True, kw_only=True)
class Budget:
    """On a workflow it limits the run; on a phase, each visit. None sets no limit."""

    steps: int | None = None
    tokens: int | None = None
    cost: float | None = None  # In US dollars.
    seconds: float | None = None  # Of work: waiting and downtime are free.
    visits: int | None = None  # To this phase or, on a workflow, to any one phase.

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (isinstance(limit, int | float) and 0 <= limit < 1e18):
                raise WorkflowError(f"A budget's {name} must be 0 or more, not {limit!r}.")

    def __or__(self, other: "Budget | None") -> "Budget":
        """These limits, overridden by those that the other sets."""
        if other is None:
            return self
        return replace(self, **{k: v for k, v in vars(other).items() if v is not None})

    def spent(self, usage: Usage, *, new_turn: bool) -> str | None:
        """The limit that stops more work. A turn's step also pays for its calls."""
        if new_turn and self.steps is not None and usage.steps >= self.steps:
            return f"{usage.steps} of {self.steps} steps"
        if self.tokens is not None and usage.tokens >= self.tokens:
            return f"{usage.tokens} of {self.tokens} tokens"
        if self.cost is not None and usage.cost >= self.cost:
            return f"${usage.cost:.4f} of ${self.cost:g} in cost"
        if self.seconds is not None and usage.seconds >= self.seconds - NO_TIME:
            return f"{usage.seconds:.1f} of {self.seconds:g} seconds of working time"
        return None


@dataclass(frozen=True)
class Halt:
    """Why no more work may start. Only a phase's own halts can be routed by an exit."""

    cause: str  # "budget", "phase_budget", "loop", "stuck", "model" or "setup".
    reason: str
