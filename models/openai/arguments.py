"""Checks the arguments of `OpenAIModel`, and sorts its settings into body, headers and query."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from ..base import ModelError, ModelUnavailable
from ..keys import hide, hide_headers
from . import failures, wire

TokenFunction = Callable[[], str | Awaitable[str]]
RESERVED = {"model", "messages", "input", "tools", "stream"}


class Extras(NamedTuple):
    """What the user adds to every request."""

    body: wire.Json
    headers: dict[str, str]
    query: wire.Json


def extras(settings: Mapping[str, Any], headers: Mapping[str, str] | None) -> Extras:
    """Names such as `extra_headers` mean here what they mean to the `openai` package."""
    body = _mapping("settings", settings)

    def take(name: str) -> wire.Json:
        return _mapping(name, body.pop(name, None))

    sent = take("default_headers") | take("extra_headers") | _mapping("headers", headers)
    query = take("default_query") | take("extra_query")
    more = take("extra_body")
    if taken := sorted(RESERVED & (body | more).keys()):
        raise ValueError(f"settings cannot hold {', '.join(taken)}: the controller sets that")
    for name, value in sent.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise ValueError("A header's name must be one word, such as 'X-Team'")
        if not (isinstance(value, str) and value.isascii() and value.isprintable()):
            raise ValueError(f"The header {name} must be one line of ASCII text")
    hide_headers(sent)
    hide_headers(query)
    try:
        copy = wire.parse(wire.encode({"body": body | more, "query": query}).decode())
    except TypeError as error:
        raise ValueError(f"settings must be JSON: {error}") from None
    return Extras(copy["body"], {name: v.strip() for name, v in sent.items()}, copy["query"])


def split_url(
    base_url: str, variable: str = "OPENAI_BASE_URL", example: str = "http://localhost:11434/v1"
) -> SplitResult:
    try:
        url = urlsplit(base_url)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not base_url.isprintable() or " " in base_url:
        raise ValueError(f"base_url (or {variable}) must look like {example}")
    if "@" in url.netloc:
        raise ValueError("base_url must hold no user or password: pass the key as api_key")
    return url


def check_client(client: object, base_url: object, api_key: object) -> None:
    if not inspect.iscoroutinefunction(getattr(client, "post", None)) or not hasattr(
        client, "responses"
    ):
        raise ValueError(
            "client must be an async client of the openai package, such as AsyncOpenAI or "
            f"AsyncAzureOpenAI, not {type(client).__name__}"
        )
    if base_url is not None or api_key is not None:
        raise ValueError("A client has its own address and key: leave out base_url and api_key")


async def fetch_token(function: TokenFunction, timeout: float) -> str:
    """Call the user's token function. One that blocks, as Azure's do, gets a thread."""
    try:
        async with asyncio.timeout(timeout):
            blocks = not inspect.iscoroutinefunction(function)
            given = await asyncio.to_thread(function) if blocks else function()
            token = await given if inspect.isawaitable(given) else given
    except ModelError:
        raise
    except Exception as error:
        why = failures.one_line(f"{type(error).__name__}: {error}", "")
        raise ModelUnavailable(f"The api_key function gave no token: {why}") from None
    if not (isinstance(token, str) and re.fullmatch(r"\s*[!-~]+\s*", token)):
        raise ModelError("The api_key function must return the token alone, as a string")
    hide(token.strip(), expires=True)
    return token.strip()


def _mapping(name: str, given: object) -> wire.Json:
    if not isinstance(given, Mapping | None):
        raise ValueError(f"{name} must be a dict, not {type(given).__name__}")
    return dict(given or {})
