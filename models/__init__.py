"""Models, behind one small interface."""

from .base import ContextOverflow, Model, ModelError, ModelUnavailable
from .fallback import FallbackModel
from .messages import Call, File, Message, Reply, Request, ToolSpec, Usage
from .openai.client import OpenAIModel
from .provider.model import ProviderModel
from .scripted import ScriptedModel

__all__ = [
    "Call",
    "ContextOverflow",
    "FallbackModel",
    "File",
    "Message",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "OpenAIModel",
    "ProviderModel",
    "Reply",
    "Request",
    "ScriptedModel",
    "ToolSpec",
    "Usage",
]
