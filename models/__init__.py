"""Models, behind one small interface."""

from .base import ContextOverflow, Model, ModelError, ModelUnavailable
from .messages import Call, File, Message, Reply, Request, ToolSpec, Usage
from .openai.client import OpenAIModel
from .scripted import ScriptedModel

__all__ = [
    "Call",
    "ContextOverflow",
    "File",
    "Message",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "OpenAIModel",
    "Reply",
    "Request",
    "ScriptedModel",
    "ToolSpec",
    "Usage",
]
