"""How fast the check is: `python benchmarks/check.py [speed] [bugs]`. All times are CPU time."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from phasegate.testing import CheckFailed, check, strategies

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from planted_bugs import BUGS

SETTINGS = settings(
    max_examples=100, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
WORKFLOWS = (
    "stale_data_after_a_way_back",
    "a_bug_lies_five_right_calls_deep",
    "an_exit_skips_approval",
)
ROUNDS = 3


def rate(turns: Callable[..., int], *arguments: Any) -> float:
    started = time.process_time()
    return turns(*arguments) / (time.process_time() - started)


def whole_check(name: str, number: int) -> int:
    workflow, options = BUGS[name][0](mended=True)
    return check(workflow, settings=SETTINGS, seed=number, **options).turns


def strategies_alone(name: str, number: int) -> int:
    """Twelve replies an example, drawn for the same tools, and given to nobody."""
    phases = BUGS[name][0](mended=True)[0].phases
    boxes = [list(phase.toolbox(None).values()) for phase in phases]
    replies = [
        strategies.replies(box, [t for b in boxes if b is not box for t in b]) for box in boxes
    ]
    drawn = []

    @seed(number)
    @SETTINGS
    @given(st.data())
    def draw(data: st.DataObject) -> None:
        drawn.extend(data.draw(replies[turn % len(replies)]) for turn in range(12))

    draw()
    return len(drawn)


def speed() -> None:
    whole_check(WORKFLOWS[-1], 0)  # Imports and caches are not what is measured.
    for name in WORKFLOWS:
        pairs = [
            (rate(whole_check, name, n), rate(strategies_alone, name, n)) for n in range(ROUNDS)
        ]
        whole, alone = (median(column) for column in zip(*pairs, strict=True))
        print(
            f"{name}: {whole:.0f} turns/s, strategies alone {alone:.0f}, ratio {whole / alone:.2f}"
        )


def bugs() -> None:
    for name, (make, _) in BUGS.items():
        workflow, options = make(mended=False)
        started = time.process_time()
        try:
            check(workflow, settings=settings(database=None), **options)
            found = "MISSED"
        except CheckFailed as failure:
            found = f"{len(failure.steps)} steps"
        print(f"{time.process_time() - started:5.2f} s  {found:8} {name}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "bugs"):
        {"speed": speed, "bugs": bugs}[part]()
