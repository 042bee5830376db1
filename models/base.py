"""The interface to a model, and the ways in which a request can fail."""

from abc import ABC, abstractmethod
from math import inf

from .messages import Reply, Request, Usage

KEYS: list[str] = []  # The API keys that this process holds. They must never reach a journal.


def without_keys(text: str) -> str:
    """Remove API keys from text. An error may quote one, as in a failed request's headers."""
    for key in tuple(KEYS):  # A copy, since another thread may drop an old token.
        text = text.replace(key, "[API key]")
    return text


def check_timeout(timeout: float) -> None:
    if not (isinstance(timeout, int | float) and 0 < timeout < inf):
        raise ValueError(f"timeout must be a number of seconds above zero, not {timeout!r}")


class ModelError(Exception):
    """The error for a failed model request that retrying will not fix, such as a wrong API key.

    The run pauses, with this error's message in `Run.reason`.
    """


class ModelUnavailable(ModelError):
    """The error for a temporary failure, such as a rate limit. The controller waits and retries.

    Args:
        message: What went wrong.
        retry_after: The seconds to wait, if the server said.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """The error for a request that is too long. The controller shortens it and asks again."""


class Model(ABC):
    """The base class of language model clients. Subclass it and implement `complete`.

    The controller handles retries and deadlines, and estimates tokens if a reply reports none.

    Attributes:
        name: The model's name, as traces show it.
        provider: Who serves the model, as OpenTelemetry spans show it.
    """

    name: str = "model"
    provider: str = "custom"

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Send one request, once, and return the reply.

        Raises:
            ModelUnavailable: The failure is temporary.
            ContextOverflow: The request is too long.
            ModelError: Retrying will not help.
        """

    def cost(self, usage: Usage) -> float | None:
        """The price of these tokens in US dollars, or None when it is not known."""
        return None

    async def aclose(self) -> None:  # noqa: B027
        """Close the connections of the running event loop. The model stays usable."""
