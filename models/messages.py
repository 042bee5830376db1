"""What goes to a model and what comes back, in no provider's format."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import to_jsonable_python


def legal_name(name: str) -> str:
    """The nearest name for a tool that every provider accepts."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


@dataclass(frozen=True, slots=True, init=False)
class Call:
    """A request to run a tool: `Call("find_order", {"number": "A-17"})`.

    Args:
        name: The tool's name.
        arguments: A mapping, or JSON text. It is kept as text, exactly as a model wrote it, so it
            may not be valid JSON.
        id: Pairs the call with its result in requests to the model. It has no other use.
    """

    name: str
    arguments: str = "{}"
    id: str = ""

    def __init__(self, name: str, arguments: Mapping[str, Any] | str = "{}", id: str = "") -> None:
        if not isinstance(arguments, str):
            arguments = json.dumps(dict(arguments), ensure_ascii=False, default=to_jsonable_python)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "arguments", arguments)
        object.__setattr__(self, "id", id)


@dataclass(frozen=True, slots=True)
class File:
    """An image or a document: `File(data, "image/png", "photo.png")`.

    Attributes:
        data: Its bytes. Tools and models get them; in events and in a `Run` this is empty.
        media_type: Such as "image/jpeg" or "application/pdf".
        name: What the user called it. It is their text, so never use it as a path.
        size: In bytes.
        digest: The SHA-256 of its bytes, under which they are stored.
    """

    data: Annotated[bytes, Field(exclude=True)] = field(default=b"", repr=False, compare=False)
    media_type: str = ""
    name: str = ""
    size: int = field(default=0, kw_only=True)
    digest: str = field(default="", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.data, bytes) and (self.data or self.digest)):
            raise ValueError(f"The file {self.name!r} is empty, or its data is not bytes.")
        kind = str(self.media_type).partition(";")[0].strip().lower()
        if not re.fullmatch(r"[\w.+-]{1,100}/[\w.+-]{1,100}", kind, re.ASCII):
            raise ValueError(f"A file needs a media type such as 'image/png', not {kind[:80]!r}.")
        object.__setattr__(self, "media_type", kind)
        if self.data:
            object.__setattr__(self, "size", len(self.data))
            object.__setattr__(self, "digest", sha256(self.data).hexdigest())

    def __str__(self) -> str:
        return f"[{self.name or 'file'}: {self.media_type}, {self.size:,} bytes]"


@dataclass(frozen=True, slots=True)
class Message:
    """One message of the conversation that is sent to a model.

    Attributes:
        role: Who it is from. "tool" marks the result of a call.
        content: Its text.
        calls: In an assistant message, the calls that the model made.
        call_id: In a tool's result, the id of the call.
        echo: In an assistant message, the `Reply.echo` that came with it.
        files: The images and documents of a user's message or a tool's result.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    echo: dict[str, Any] | None = None
    files: tuple[File, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """The description of a tool that is sent to a model.

    Attributes:
        name: The name to call it by.
        description: What it does.
        parameters: The JSON schema of its arguments.
    """

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Usage:
    """The steps, tokens, money and time that a request, a phase or a run has spent.

    Two can be added with `+`.

    Attributes:
        steps: The number of turns. A turn is one model reply with its calls.
        input_tokens: The tokens sent to the model, cached or not.
        output_tokens: The tokens that the model wrote.
        cached_tokens: The part of `input_tokens` that the provider read from its cache.
        cost: In US dollars, for the requests whose price is known.
        seconds: Working time, without the time spent waiting for a person or a signal.
        estimated: True if some of the tokens were estimated because the server reported none.
        cache_write_tokens: The part of `input_tokens` that the provider put into its cache.
    """

    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    estimated: bool = False
    cache_write_tokens: int = 0

    @property
    def tokens(self) -> int:
        """Input and output tokens together."""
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
    """What the controller sends to a model: a conversation, and the tools that it may call.

    Attributes:
        messages: The conversation, oldest first.
        tools: The tools that the model may call.
        phase: The name of the phase that the run is in.
        purpose: "turn" for the agent's next reply, "verify" for a reviewer's verdict, or
            "summarise" to shorten a long result.
        on_text: Set if somebody may be watching. Call it with each piece of the reply's text.
        must_call: True if a reply in text would be discarded. A client that can force the model to
            call a tool should do so.
    """

    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    phase: str = ""
    purpose: Literal["turn", "verify", "summarise"] = "turn"
    on_text: Callable[[str], None] | None = field(default=None, compare=False)
    must_call: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer to one request: text, tool calls or both.

    Attributes:
        text: What the model wrote.
        calls: The tools that it wants to run, in order.
        cut_off: True if the model ran out of output tokens.
        usage: The tokens spent, or None if the server reported none.
        echo: JSON that the server wants back in later requests, such as the model's reasoning. It
            is stored, and returns as `Message.echo`.
        model: The name of the model that answered, where several could have. If it is set,
            `usage.cost` is final, even when it is 0.
    """

    text: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False
    usage: Usage | None = None
    echo: dict[str, Any] | None = None
    model: str = ""
