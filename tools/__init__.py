"""Tools: plain functions that a model may call, and the ways in which they fail."""

from .context import Context
from .decorator import tool
from .definition import Tool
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
