"""Make a counterexample as short and as plain as it can be while it breaks the same rule."""

from collections.abc import Iterator, Sequence

from ..sim.simulation import Simulation
from ..sim.steps import Step
from ..subject import Subject
from .failure import CheckFailed

MOST_TRIES = 400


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
    improved = True
    while improved:
        improved = False
        for steps in _candidates(failure.steps):
            if repr(steps) in tried or len(tried) >= MOST_TRIES:
                continue
            tried.add(repr(steps))
            found = replay(subject, steps)
            if found and found.rule == failure.rule:
                failure, improved = found, True
                break
    return failure


def _candidates(steps: list[Step]) -> Iterator[list[Step]]:
    sizes = {len(steps) // 2, len(steps) // 4, *range(1, 5)} - {0}
    for size in sorted(sizes, reverse=True):
        for start in reversed(range(0, len(steps) - size + 1, 1 if size < 5 else size // 2)):
            yield steps[:start] + steps[start + size :]
    for place, step in enumerate(steps):
        for simpler in step.simpler():
            yield [*steps[:place], simpler, *steps[place + 1 :]]
