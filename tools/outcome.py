"""The outcome of a call, and what the model is told of a failure."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..models import File
from .definition import Tool
from .errors import ArgumentError, BusinessError, FatalError, NotSentError, TransientError
from .state.patch import Patch
from .text import as_json, as_text, cut, explain, str_of, trace

Kind = Literal["ok", "empty", "argument", "business", "transient", "fatal", "unknown"]
SUCCESS = ("ok", "empty")
_NAME_IT_TRANSIENT = (
    ". To retry such a call and keep the run going, "
    "give the tool transient=(ConnectionError, TimeoutError)."
)


@dataclass
class Outcome:
    """How a call ended: its kind, the text for the model, and its change to the state."""

    kind: Kind
    text: str
    short: str | None = None  # The tool's own summary of `text`.
    patch: Patch = field(default_factory=list)
    traceback: str | None = None
    files: tuple[File, ...] = ()  # Those that the tool returned.
    overran: bool = False  # It timed out, and a look-up must reckon that it is still running.


def failure(tool: Tool, arguments: dict[str, Any], error: BaseException) -> Outcome:
    """The outcome of a call that raised. It is unknown if the call may have had an effect."""
    message = str_of(error)
    if isinstance(error, ArgumentError):
        return Outcome("argument", refusal(error, arguments))
    if isinstance(error, BusinessError):
        advice = as_text(error.instead or "Tell the user, or take another way.")
        return Outcome("business", f"{message}\nCalling again will not change this. {advice}")
    if isinstance(error, FatalError):
        return Outcome("fatal", f"{tool.name}: {message}")
    if isinstance(error, NotSentError):
        return Outcome("transient", f"{tool.name} is unavailable, and was not run: {message}")
    if is_transient(tool, error):
        kind: Kind = "transient" if tool.idempotent else "unknown"
        why = message if isinstance(error, TransientError) else explain(_leaves(error)[0])
        return Outcome(kind, f"{tool.name} is unavailable or timed out: {why}")
    text = f"{tool.name} raised {explain(error)}"
    if not tool.idempotent:
        return Outcome("unknown", text, traceback=trace(error))
    if all(isinstance(leaf, ConnectionError | TimeoutError) for leaf in _leaves(error)):
        text = text.rstrip(".") + _NAME_IT_TRANSIENT
    return Outcome("fatal", text, traceback=trace(error))


def is_transient(tool: Tool, error: BaseException) -> bool:
    """Whether an error may soon pass. An exception group may only if all its members may."""
    return all(
        isinstance(leaf, (TransientError, tool.transient))
        # These keep their meaning even under `transient=Exception`.
        and not isinstance(leaf, ArgumentError | BusinessError | FatalError)
        for leaf in _leaves(error)
    )


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in _leaves(member)]
    return [error]


def refusal(error: ArgumentError, arguments: dict[str, Any] | None = None) -> str:
    """What the model is told of arguments that it got wrong."""
    parts = [
        f"Invalid argument {error.field}." if error.field else "Invalid arguments.",
        str(error),
    ]
    if error.expected:
        parts.append(f"Expected {error.expected}.")
    if arguments:
        parts.append(f"Received {cut(as_json(arguments.get(error.field, arguments)), 300)}.")
    return as_text(" ".join(filter(None, parts)))
