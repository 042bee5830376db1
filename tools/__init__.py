"""Tools: plain functions that a model may call, and the ways in which they fail."""

from .context import Context
from .definition import Tool, tool
from .errors import ArgumentError, BusinessError, FatalError, TransientError, WorkflowError

__all__ = [
    "ArgumentError",
    "BusinessError",
    "Context",
    "FatalError",
    "Tool",
    "TransientError",
    "WorkflowError",
    "tool",
]
