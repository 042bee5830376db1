"""Bugs found against time, by `check` and by plain Hypothesis.

    python benchmarks/check.py [small] [deep] [retail] [--seeds N] [--limit SECONDS] [--only NAME]

Plain Hypothesis is the kit's own state machine with no corpus: the same rules, examples, faults and
oracle, at Hypothesis's default of 50 steps an example. Neither shrinks. Times are CPU time.
"""

import argparse
import runpy
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from math import inf
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hypothesis import Phase, Verbosity, seed, settings
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from phasegate.fsm import Workflow
from phasegate.testing import CheckFailed, WorkflowMachine, check
from phasegate.testing.explore.seeds import Seeds
from phasegate.testing.stateful import without_deadline
from phasegate.testing.subject import Subject

ROOT = Path(__file__).resolve().parents[1]
TAU = ROOT.parent / "shared" / "tau"
sys.path[:0] = [str(ROOT / "tests" / "support"), str(TAU)]
SETTINGS = settings(database=None, phases=[Phase.generate], verbosity=Verbosity.quiet)
MARKS = (1, 3, 10, 30, 60, 120)
Case = Callable[[], tuple[Workflow, dict[str, Any]]]


class TimeIsUp(BaseException):
    pass


def small() -> Iterator[tuple[str, Case]]:
    from planted_bugs import BUGS

    for name, (make, symptom) in BUGS.items():
        if ">" not in symptom.pattern:  # No one run shows that an exit is never taken.
            yield name, partial(make, mended=False)


def deep() -> Iterator[tuple[str, Case]]:
    from deep_bugs import BUGS

    return ((name, partial(agent.make, name)) for name, agent in BUGS.items())


def retail() -> Iterator[tuple[str, Case]]:
    """The arguments that tau's props.py would give to `check`."""

    def case(mutant: str) -> tuple[Workflow, dict[str, Any]]:
        sys.modules.pop("retail", None)
        with (
            patch("phasegate.testing.check") as spy,
            patch("sys.argv", ["", f"mutant={mutant}"]),
            redirect_stdout(StringIO()),
        ):
            runpy.run_path(str(TAU / "props.py"))
        given = spy.call_args.kwargs
        return spy.call_args.args[0], {k: given[k] for k in given.keys() - {"seed", "settings"}}

    for mutant in ("no-owner-check-on-writes", "stale-confirmation") if TAU.is_dir() else ():
        yield mutant, partial(case, mutant)


def with_check(workflow: Workflow, number: int, options: dict[str, Any]) -> None:
    check(workflow, seed=number, settings=SETTINGS, **options | {"unreached": True})


def with_hypothesis(workflow: Workflow, number: int, options: dict[str, Any]) -> None:
    options.pop("unreached", None)

    class Plain(WorkflowMachine):
        seeds = Seeds(Subject(workflow, **options))

    endless = settings(without_deadline(SETTINGS), max_examples=10**9)
    run_state_machine_as_test(seed(number)(Plain), settings=endless)


def seconds_to_find(search: Callable[..., None], case: Case, number: int, limit: float) -> float:
    workflow, options = case()
    began, reset = time.process_time(), options.get("reset") or (lambda: None)

    def before_each_run() -> None:
        if time.process_time() > began + limit:
            raise TimeIsUp
        reset()

    try:
        with redirect_stderr(StringIO()), warnings.catch_warnings(action="ignore"):
            search(workflow, number, options | {"reset": before_each_run})
    except CheckFailed:
        return time.process_time() - began
    except (TimeIsUp, Flaky):  # Hypothesis calls a test that is stopped midway flaky.
        pass
    return inf


def main() -> None:
    sets, searches = (
        {"small": small, "deep": deep, "retail": retail},
        {"check": with_check, "hypothesis": with_hypothesis},
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*sets])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--limit", type=float, default=60)
    parser.add_argument("--only", choices=[*searches])
    given = parser.parse_args()
    marks = [mark for mark in MARKS if mark <= given.limit]
    rows = [f"| Bugs | Search | {' | '.join(f'{mark} s' for mark in marks)} |"]
    for name in given.sets:
        for by in [given.only] if given.only else searches:
            times = []
            for bug, case in sets[name]():
                for number in range(1, given.seeds + 1):
                    times.append(seconds_to_find(searches[by], case, number, given.limit))
                    print(f"{times[-1]:6.1f} s  {by}, seed {number}: {bug}", flush=True)
            found = (str(sum(each <= mark for each in times)) for mark in marks)
            rows.append(f"| {len(times)} {name} | {by} | {' | '.join(found)} |")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
