"""The ways out of a phase."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal

from ..models import Model
from ..tools import WorkflowError
from ..tools.rules import misfit, takes, wording

Cause = Literal["turn", "offer", "reply", "signal", "expiry", "exhaustion"]
# The ends, with the status that each gives a run.
ENDS: dict[str, Literal["completed", "gave_up"]] = {"done": "completed", "gave_up": "gave_up"}
ModelSource = Model | Callable[[Any], Model | None] | None


@dataclass(frozen=True)
class Reviewer:
    """A model as a verifier. It sees the user's words and the state, and has no tools.

    Args:
        prompt: What it is to look for.
        model: By default the phase's, in a fresh context.
        view: From the state to the part that it is to judge.
    """

    prompt: str
    _: KW_ONLY
    model: ModelSource = None
    view: Callable[[Any], object] | None = None


@dataclass(frozen=True, eq=False)
class Exit:
    """A move to a phase, or to `done` or `gave_up`. It fires only while `when` holds.

    A plain exit is tried after a turn in which a tool succeeded. At most one of `offer`,
    `replied`, `signal`, `after` and `exhausted` gives it another occasion.

    Args:
        to: The name of a phase, "done" or "gave_up".
        when: The guard, a function of the state.
        offer: Shown to the model, which may choose this exit.
        replied: Tried when the model replies in text, with no call. The user gets that text.
        signal: Tried when this signal comes. Its data goes to the state's field of that name.
        after: Tried when a wait in the phase has lasted this long, in seconds.
        exhausted: Tried when the phase has spent its budget, loops, or is stuck.
        verify: A `Reviewer`, or a function of the state or the `Context` that returns its
            reasons to reject the work.
        rounds: How many rejections it takes before a person is asked.
        reason: Why it fires, for `Run.reason`, traces and diagrams.
        message: For the user: a text or a function of the state.
    """

    to: str
    when: Callable[[Any], object] | None = None
    _: KW_ONLY
    offer: str | None = None
    replied: bool = False
    signal: str | None = None
    after: float | timedelta | None = None
    exhausted: bool = False
    verify: Reviewer | Callable[[Any], Any] | None = None
    rounds: int = 3
    reason: str | None = None
    message: str | Callable[[Any], str] | None = None

    def __post_init__(self) -> None:
        for wrong, mend in [
            (not isinstance(self.to, str), "name its destination with a string"),
            (len(self._causes) > 1, "give only one of offer, replied, signal, after and exhausted"),
            (self.when is not None and not callable(self.when), "make when= a function"),
            misfit("when", self.when),
            misfit("message", self.message),
            misfit("view", getattr(self.verify, "view", None)),
            (callable(self.verify) and not takes(self.verify, 1), "give verify= one parameter"),
            (self.verify and (self.exhausted or self.after is not None), "remove verify="),
            (self.rounds < 1, "give rounds= at least 1"),
            (not 0 <= self.seconds < 1e10, "give after= a time of 0 or more"),
        ]:
            if wrong:
                raise WorkflowError(f"The exit to {self.to!r} cannot work: {mend}.")

    @property
    def _causes(self) -> list[Cause]:
        given: dict[Cause, object] = {
            "offer": self.offer,
            "reply": self.replied,
            "signal": self.signal,
            "expiry": self.after is not None,
            "exhaustion": self.exhausted,
        }
        return [cause for cause, value in given.items() if value]

    @cached_property
    def cause(self) -> Cause:
        return (self._causes or ["turn"])[0]

    @property
    def seconds(self) -> float:
        """`after` in seconds, or 0."""
        return self.after.total_seconds() if isinstance(self.after, timedelta) else self.after or 0

    @cached_property
    def label(self) -> str:
        """When it fires, in words."""
        occasion = {
            "turn": "",
            "offer": f"chosen: {(self.offer or '').rstrip('.')}",
            "reply": "replied",
            "signal": f"signal {self.signal}",
            "expiry": f"after {_span(self.seconds)}",
            "exhaustion": "exhausted",
        }[self.cause]
        if self.reason:
            return self.reason
        return ", if ".join(filter(None, [occasion, self.when and wording(self.when)])) or "always"


@dataclass(frozen=True, eq=False)
class Route:
    """An exit as it leaves one phase: a row of the machine's table."""

    trigger: str
    source: str
    exit: Exit
    tool: str  # The name under which an offer is shown to the model.


def _span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s"
