"""Pictures of workflows and runs."""

from .draw import diagram
from .overlay import Overlay
from .page import run_page

__all__ = ["Overlay", "diagram", "run_page"]
