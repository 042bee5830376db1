"""What the hooks around a request and around a call are given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from ..models import Reply, Request


class Send(Protocol):
    """The type of `send` in `Hooks.around_request`: `await send(request, stream=False)`."""

    async def __call__(self, request: Request, *, stream: bool = False) -> Reply: ...


@dataclass(frozen=True, slots=True)
class CallResult:
    """How a tool's call ended."""

    outcome: str  # As in `Run.calls`: "ok", "empty", a kind of failure, or "unknown".
    text: str


class Proceed(Protocol):
    """The type of `proceed` in `Hooks.around_call`. Its result has `outcome` and `text`."""

    async def __call__(self) -> CallResult: ...


AroundRequest = Callable[..., Awaitable[Reply]]
AroundCall = Callable[..., Awaitable[str]]
