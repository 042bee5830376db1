"""Test a workflow: `check` tries to break it, and `evaluate` scores it on a real model.

`check` is a coverage-guided fuzzer. Its input is a trail: a list of steps, such as "the model
calls pay" or "the process crashes". `runner.py` goes through four stages:

1. Collect seeds: the examples, messages and recorded runs given, and the constants in guards.
2. Explore. The scout keeps a corpus of trails that show new features, and tries mutations.
3. Fuzz. Hypothesis replays a trail from the corpus, and continues it with random steps.
4. Report the coverage, or shrink the trail that failed and print it as Python.

Every trail is played on the real controller, while the oracle checks the guarantees.

Read in this order (`evaluation/`, which holds `evaluate`, stands apart):

    one run     sim/simulation.py, sim/cluster.py, sim/instrument.py, oracle/guarantees.py
    the search  runner.py, explore/features.py, explore/corpus.py, explore/scout.py, stateful.py
    the result  report/failure.py, report/summary.py, report/gaps.py, mutants.py
"""

from typing import TYPE_CHECKING

from .evaluation.report import Evaluation
from .evaluation.runner import evaluate

try:
    from hypothesis import settings
except ModuleNotFoundError:
    # Only `evaluate` works without Hypothesis. The other names raise when they are asked for.
    if not TYPE_CHECKING:

        def __getattr__(name: str) -> object:
            if name in __all__:
                mend = "Install the 'testing' extra."
                raise ModuleNotFoundError(f"{name} needs Hypothesis. {mend}", name="hypothesis")
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
else:
    from . import strategies
    from .invariants import at_most_once, never_before
    from .report.failure import CheckFailed
    from .report.summary import Report
    from .runner import check
    from .sim.simulation import Simulation
    from .stateful import WorkflowMachine, state_machine

    settings.register_profile(
        "phasegate-long", settings.get_profile("default"), max_examples=2000, stateful_step_count=40
    )

__all__ = [
    "CheckFailed",
    "Evaluation",
    "Report",
    "Simulation",
    "WorkflowMachine",
    "at_most_once",
    "check",
    "evaluate",
    "never_before",
    "state_machine",
    "strategies",
]
