"""Phases: what a model may do, for how long, and what lets a run move on.

The files here define a phase. `fold/`, `decide/` and `perform/` are the steps of the cycle that
`phasegate.fsm` describes, for what happens inside one. `repair/` mends a model's garbled reply.
"""

from .budget import Budget
from .events import Pending
from .exit import Exit, Reviewer
from .phase import Phase

__all__ = ["Budget", "Exit", "Pending", "Phase", "Reviewer"]
