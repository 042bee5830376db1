"""Test a workflow: `check` tries to break it, and `evaluate` scores it on a real model."""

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
