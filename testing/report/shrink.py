"""Make a counterexample as short and as plain as it can be while it breaks the same rule."""

from collections.abc import Sequence

from ..sim.simulation import Simulation
from ..sim.steps import Step
from ..subject import Subject
from .failure import CheckFailed

MOST_TRIES = 1000


def replay(subject: Subject, steps: Sequence[Step]) -> CheckFailed | None:
    try:
        with Simulation(subject) as simulation:
            simulation.play(steps)
    except CheckFailed as failure:
        return failure
    return None


def shrink(subject: Subject, failure: CheckFailed) -> CheckFailed:
    """Drop and simplify steps. This needs far fewer runs than Hypothesis's own shrinker."""
    tried: set[str] = set()

    def attempt(steps: list[Step]) -> None:
        nonlocal failure
        if repr(steps) not in tried and len(tried) < MOST_TRIES:
            tried.add(repr(steps))
            if (found := replay(subject, steps)) and found.rule == failure.rule:
                failure = found

    while True:
        before, count = failure, len(failure.steps)
        for size in sorted({count // 2, count // 4, *range(1, 9)} - {0}, reverse=True):
            for start in reversed(range(1, count)):  # The first step starts the run.
                if start + size <= len(steps := failure.steps):
                    attempt(steps[:start] + steps[start + size :])
        for place in reversed(range(len(failure.steps))):
            steps = failure.steps
            for simpler in steps[place].simpler() if place < len(steps) else ():
                if failure.steps is steps:
                    attempt([*steps[:place], simpler, *steps[place + 1 :]])
        if failure is before:
            return failure
