"""Property-test any workflow with one line: `check(workflow, deps=fakes)`."""

from hypothesis import settings

from . import strategies
from .failure import CheckFailed
from .machine import WorkflowMachine, state_machine
from .order import at_most_once, never_before
from .report import Report
from .runner import check
from .simulation import Simulation

settings.register_profile(
    "phasegate-long", settings.get_profile("default"), max_examples=2000, stateful_step_count=40
)

__all__ = [
    "CheckFailed",
    "Report",
    "Simulation",
    "WorkflowMachine",
    "at_most_once",
    "check",
    "never_before",
    "state_machine",
    "strategies",
]
