"""What goes to a model and what comes back, in no provider's format."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import to_jsonable_python


def legal_name(name: str) -> str:
    """The nearest name for a tool that every provider accepts."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


@dataclass(frozen=True, slots=True, init=False)
class Call:
    """A request to run a tool: `Call("find_order", {"number": "A-17"})`."""

    name: str
    arguments: str = "{}"  # As the model wrote them, so perhaps not JSON at all.
    id: str = ""  # Pairs call and result on the wire, and nothing else.

    def __init__(self, name: str, arguments: Mapping[str, Any] | str = "{}", id: str = "") -> None:
        if not isinstance(arguments, str):
            arguments = json.dumps(dict(arguments), ensure_ascii=False, default=to_jsonable_python)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "arguments", arguments)
        object.__setattr__(self, "id", id)


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""  # On a result: the id of its call.
    echo: dict[str, Any] | None = None  # The `Reply.echo` of an assistant message.


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Usage:
    """What a request, a visit or a run has spent."""

    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # The part of the input that the provider had cached.
    cost: float = 0.0  # In US dollars, for the requests whose price is known.
    seconds: float = 0.0
    estimated: bool = False  # Some of the tokens were guessed, not reported.
    cache_write_tokens: int = 0  # The part of the input that the provider put into its cache.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.steps + other.steps,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cost + other.cost,
            self.seconds + other.seconds,
            self.estimated or other.estimated,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    phase: str = ""
    purpose: Literal["turn", "verify", "summarise"] = "turn"
    # Set while somebody watches the run: called with each piece of the reply's text.
    on_text: Callable[[str], None] | None = field(default=None, compare=False)
    must_call: bool = False  # Text is of no use here, so a model that can force a call should.


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False  # The model ran out of output tokens.
    usage: Usage | None = None  # None when the server reported none.
    echo: dict[str, Any] | None = None  # JSON that the server wants back, such as reasoning.
