"""Phases: what a model may do, for how long, and what lets a run move on."""

from .budget import Budget
from .events import Pending
from .exit import Exit, Reviewer
from .phase import Phase

__all__ = ["Budget", "Exit", "Pending", "Phase", "Reviewer"]
