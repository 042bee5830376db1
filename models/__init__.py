"""Models, behind one small interface."""

from .base import ContextOverflow, Model, ModelError, ModelUnavailable
from .messages import Call, Message, Reply, Request, ToolSpec, Usage

__all__ = [
    "Call",
    "ContextOverflow",
    "Message",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "Reply",
    "Request",
    "ToolSpec",
    "Usage",
]
