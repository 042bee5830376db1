"""The interface to a model, and the ways in which a request can fail."""

from abc import ABC, abstractmethod

from .messages import Reply, Request, Usage

KEYS: list[str] = []  # The API keys that this process holds, which no journal may.


def without_keys(text: str) -> str:
    """An error may quote a model's key, as in the headers of a failed request."""
    for key in KEYS:
        text = text.replace(key, "[API key]")
    return text


class ModelError(Exception):
    """A request failed and asking again will not help. The run pauses with this message."""


class ModelUnavailable(ModelError):
    """A request failed for a passing reason. The controller waits and asks again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """The request was too long. The controller shrinks it and asks again."""


class Model(ABC):
    """One attempt at one request. Retries, deadlines and estimates are the controller's."""

    name: str = "model"
    provider: str = "custom"

    @abstractmethod
    async def complete(self, request: Request) -> Reply: ...

    def cost(self, usage: Usage) -> float | None:
        """The price of these tokens in US dollars, or None when it is not known."""
        return None

    async def aclose(self) -> None:  # noqa: B027
        """Close the connections of the running event loop. The model stays usable."""
