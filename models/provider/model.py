"""`ProviderModel`: Anthropic, Google, Bedrock, Azure, or any ready model of Pydantic AI."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .. import files
from ..advice import is_from
from ..base import Model, ModelError, check_timeout
from ..keys import hide, hide_headers
from ..messages import Reply, Request, Usage
from ..openai.failures import one_line
from ..openai.wire import Dialect
from ..prices import Price, listed
from .catalog import PROVIDERS, Account, account

if TYPE_CHECKING:
    from pydantic_ai.models import Model as ReadyModel

    from .session import Session


class ProviderModel(Model):
    """A model behind its provider's own API: `ProviderModel("anthropic", "claude-haiku-4-5")`.

    It needs the `providers` extra. A wrong argument or a missing key raises `ValueError` at once.
    Nothing is sent until a run needs a reply.

    Args:
        provider: "anthropic", "google", "bedrock" or "azure". Or a ready model of Pydantic AI,
            which has its own name, address and key, and is never closed here.
        name: The name that the provider knows the model by. At Azure, the deployment's.
        base_url: The server's address. By default the one in the provider's usual variable, such
            as `ANTHROPIC_BASE_URL`, or else the provider's own.
        api_key: By default the provider's usual variable, such as `ANTHROPIC_API_KEY`.
        settings: Pydantic AI's model settings, such as `{"thinking": "low", "max_tokens": 8000}`.
            Prompt caching is on unless they hold `"cache": False`.
        price: As for `OpenAIModel`. By default it is looked up.
        timeout: The longest silence from the server, in seconds.
        text_only: True if the model cannot see. Images and PDFs are then only named to it.
    """

    def __init__(
        self,
        provider: "str | ReadyModel[Any]",
        name: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        settings: Mapping[str, Any] | None = None,
        price: Sequence[float] | None = None,
        timeout: float = 300,
        text_only: bool = False,
    ) -> None:
        check_timeout(timeout)
        if not isinstance(settings, Mapping | None):
            raise ValueError(f"settings must be a dict, not {type(settings).__name__}")
        self._source: Account | ReadyModel[Any]
        if isinstance(provider, str):
            self._source = account(provider, name, base_url, api_key)
            self.provider, self.name = provider, self._source.name
            self.base_url, own = self._source.base_url, dict[str, Any]()
            url = self.base_url or PROVIDERS[provider].usual_url
        else:
            self._source = _checked(provider, name, base_url, api_key)
            self.provider, self.name = provider.system, provider.model_name
            self.base_url = url = provider.base_url or ""
            own = dict(provider.settings or {})
        self.text_only, self._timeout = text_only, timeout
        self._settings = _defaults(self.provider, timeout) | own | dict(settings or {})
        hide_headers(self._settings.get("extra_headers") or {})
        self._price = listed(self.name, url) if price is None else Price.given(price)
        self._dialect = Dialect(self.provider, f"{urlsplit(url).hostname} {self.name}")
        self._sessions: dict[asyncio.AbstractEventLoop, asyncio.Task[Session]] = {}

    def __repr__(self) -> str:
        return f"ProviderModel({self.provider!r}, {self.name!r})"

    def cost(self, usage: Usage) -> float | None:
        return self._price(usage)

    async def aclose(self) -> None:
        opening = self._sessions.pop(asyncio.get_running_loop(), None)
        if opening and _is_open(opening):  # One that is still opening has no connections.
            await opening.result().close()

    async def complete(self, request: Request) -> Reply:
        if self._settings.get("tool_choice") and not request.tools:
            settings = {k: v for k, v in self._settings.items() if k != "tool_choice"}
        else:
            settings = self._settings
        request = replace(request, messages=files.written_out(request.messages, self.text_only))
        return await (await self._session()).complete(request, settings, self._dialect)

    async def _session(self) -> "Session":
        """The running loop's session. Requests that come while it opens all wait for that one."""
        loop = asyncio.get_running_loop()
        while True:
            opening = self._sessions.get(loop)
            if opening is None or (opening.done() and not _is_open(opening)):
                for other in list(self._sessions):
                    if other.is_closed():
                        self._sessions.pop(other, None)
                opening = self._sessions[loop] = loop.create_task(asyncio.to_thread(self._open))
            session = await asyncio.shield(opening)
            if self._sessions.get(loop) is opening:  # Otherwise `aclose` came in between.
                return session

    def _open(self) -> "Session":
        """Runs on a thread: on the loop, the slow imports would hold up every other run."""
        try:
            module = import_module(".session", __package__)
            session: Session = module.Session(self._source, self._timeout)
        except Exception as error:
            why = one_line(str(error) or type(error).__name__, "")
            raise ModelError(f"The client for {self.provider} cannot be set up: {why}") from None
        return session


def _is_open(opening: "asyncio.Task[Session]") -> bool:
    return opening.done() and not opening.cancelled() and opening.exception() is None


def _defaults(provider: str, timeout: float) -> dict[str, Any]:
    if provider == "bedrock":  # boto3 takes its time-out and retries from its client alone.
        return {"cache": True}
    # The controller retries, and the journal keeps the conversation.
    stateless = {"openai_store": False} if provider in ("azure", "openai") else {}
    return {"cache": True, "max_retries": 0, "timeout": timeout, **stateless}


def _checked(model: "ReadyModel[Any]", *others: object) -> "ReadyModel[Any]":
    """Check a ready model, and hide its key."""
    if not is_from("pydantic_ai.models", model):
        raise ValueError(
            "ProviderModel takes a provider's name or a model of Pydantic AI, not "
            f"{type(model).__name__}"
        )
    if any(other is not None for other in others):
        raise ValueError("A ready model has its own name, base_url and api_key: leave them out")
    client = getattr(model, "client", None)
    for holder in (client, getattr(client, "_api_client", None)):  # Google's is one level down.
        for attribute in ("api_key", "auth_token"):
            if isinstance(key := getattr(holder, attribute, None), str):
                hide(key)
    return model
