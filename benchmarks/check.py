"""How fast the check is: `python benchmarks/check.py [speed] [bugs]`. All times are CPU time."""

import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from phasegate.testing import CheckFailed, Simulation, WorkflowMachine, check, strategies
from phasegate.testing.explore.moves import Moves
from phasegate.testing.explore.seeds import Seeds
from phasegate.testing.runner import seldom_collecting
from phasegate.testing.subject import Subject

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
ROUNDS = 5


def timed(turns: Callable[..., int], *arguments: Any) -> tuple[int, float]:
    gc.collect()  # So that the last measurement's garbage is not charged to this one.
    started = time.process_time()
    return turns(*arguments), time.process_time() - started


def whole_check(name: str, number: int) -> int:
    workflow, options = BUGS[name][0](mended=True)
    return check(workflow, settings=SETTINGS, seed=number, **options).turns


@seldom_collecting()  # As in the check.
def machine_alone(name: str, number: int) -> int:
    """The same rules draw their steps, but the steps are never played."""
    workflow, options = BUGS[name][0](mended=True)
    seeds, drawn = Seeds(Subject(workflow, **options)), []
    with Simulation(seeds.subject) as still:
        still.start("Hello")
        still.play = lambda steps: drawn.extend(step for step in steps if step.name == "reply")

        class Alone(WorkflowMachine):
            def __init__(self) -> None:
                RuleBasedStateMachine.__init__(self)
                self.seeds, self.simulation, self.moves = seeds, still, Moves(seeds, still)

            def teardown(self) -> None:
                pass

        twelve = settings(SETTINGS, stateful_step_count=12)
        run_state_machine_as_test(seed(number)(Alone), settings=twelve)
    return len(drawn)


@seldom_collecting()
def replies_alone(name: str, number: int) -> int:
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
    # The machine's speed drifts, so each baseline is timed before and after each check.
    order = replies_alone, machine_alone, whole_check, machine_alone, replies_alone
    rows = [
        (name, kind, *timed(kind, name, number))
        for number in range(ROUNDS)
        for name in WORKFLOWS
        for kind in order
    ]
    for name in (*WORKFLOWS, None):
        mine = [row for row in rows if name in (row[0], None)]
        replies, machine, whole = (
            sum(turns for _, k, turns, _ in mine if k is kind)
            / sum(seconds for _, k, _, seconds in mine if k is kind)
            for kind in order[:3]
        )
        print(
            f"{name or 'all'}: {whole:.0f} turns/s; rules alone {machine:.0f} "
            f"({whole / machine:.2f}); replies alone {replies:.0f} ({whole / replies:.2f})"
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
