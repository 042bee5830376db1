"""Workflows, and the controller that runs them.

A run is a list of events, its journal. A driver takes the run's lease and repeats one cycle:

1. Fold: rebuild where the run stands from its events (`fold.py`).
2. Decide: compute the next event from the fold and the workflow (`decide.py`).
3. Journal it. An event that announces work, such as a tool call, is an intent.
4. Perform the intent, once the store has it (`phases/perform/`).
5. Journal the result, and go back to 1.

The cycle stops when the run waits, pauses or ends. Starting, resuming and recovering from a crash
are all the same: fold the journal, and go on. A person's command, such as an approval, is stored
in the run's inbox, and the driver moves it from there to the journal.

The core defines, folds and decides, and does no I/O. The shell, `runtime/`, does all the rest.
This package owns the run and the moves between phases; `phasegate.phases` owns the inside of one.

Read in this order:

    define    workflow.py, plan.py, phases/exit.py
    fold      events.py, fold.py, phases/fold/progress.py
    decide    decide.py, phases/decide/gate.py
    perform   runtime/driver.py, runtime/lease.py, phases/perform/performers.py
    commands  controller.py, runtime/dispatcher.py, commands.py

`tree/` adds child runs. `audit/` and `otel/` only look on.
docs/architecture.md has a picture, and follows an approval.
"""

from ..phases.events import Event
from ..phases.hooks import Proceed, Send
from ..tools import WorkflowError
from .audit.replay import assert_replays
from .controller import Controller
from .errors import CommandError, UnknownRun
from .hooks import Hooks, MessageRefused
from .run import Run
from .sync import SyncController
from .workflow import Workflow

__all__ = [
    "CommandError",
    "Controller",
    "Event",
    "Hooks",
    "MessageRefused",
    "Proceed",
    "Run",
    "Send",
    "SyncController",
    "UnknownRun",
    "Workflow",
    "WorkflowError",
    "assert_replays",
]
