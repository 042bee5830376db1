"""Limits on a run or a visit."""

from dataclasses import dataclass, replace

from ..models import Model, Usage
from ..tools import WorkflowError

NO_TIME = 0.002  # Seconds. A timer may fire a hair early, and nothing useful fits in the rest.


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on what a run may spend or, on a phase, each visit. None sets no limit.

    Attributes:
        steps: Turns, by the model or by code.
        tokens: Those of every request, reviewers and summarisers included.
        cost: In US dollars.
        seconds: Of work. Waiting and downtime are free.
        visits: To this phase or, on a workflow, to any one phase.
    """

    steps: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    visits: int | None = None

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
    """Why no more work may start. The run pauses, unless an `exhausted` exit takes it on."""

    # "budget", "phase_budget", "loop", "stuck" or "model". In a tree of runs, also "allowance",
    # "child" or "child_budget".
    cause: str
    reason: str


def priced(model: Model, usage: Usage) -> Usage:
    cost = usage.cost or model.cost(usage)
    return replace(usage, cost=cost) if cost else usage


def estimate(model: Model, characters: int) -> Usage:
    """What a request of this size is taken to cost when its real usage is never learnt."""
    return priced(model, Usage(input_tokens=characters // 4 + 1, estimated=True))
