"""Pictures of workflows and runs."""

from .draw import diagram
from .overlay import Overlay

__all__ = ["Overlay", "diagram"]
