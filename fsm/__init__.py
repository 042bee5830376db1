"""Workflows, and the controller that runs them."""

from ..phases.events import Event
from ..tools import WorkflowError
from .audit.replay import assert_replays
from .controller import Controller
from .errors import CommandError, UnknownRun
from .run import Run
from .sync import SyncController
from .workflow import Workflow

__all__ = [
    "CommandError",
    "Controller",
    "Event",
    "Run",
    "SyncController",
    "UnknownRun",
    "Workflow",
    "WorkflowError",
    "assert_replays",
]
