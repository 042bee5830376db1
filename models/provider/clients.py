"""Builds a provider's Pydantic AI model. Each SDK takes seconds to import, so only one is."""

import os
import re
from functools import cache
from typing import Any

import httpx2
from pydantic_ai.models import Model

from .catalog import Account


def build(account: Account, http: httpx2.AsyncClient, timeout: float) -> Model[Any]:
    """It blocks, so call it on a thread."""
    if account.provider == "bedrock":  # boto3 has an HTTP client of its own.
        return _bedrock(account, timeout)
    builders = {"anthropic": _anthropic, "google": _google, "azure": _azure}
    return builders[account.provider](account, http)


def _anthropic(account: Account, http: httpx2.AsyncClient) -> Model[Any]:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    url = account.base_url.removesuffix("/v1") or None  # The SDK adds that itself.
    provider = AnthropicProvider(api_key=account.key, base_url=url, http_client=http)
    return AnthropicModel(account.name, provider=provider)


def _google(account: Account, http: httpx2.AsyncClient) -> Model[Any]:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    url = account.base_url or None
    provider = GoogleProvider(api_key=account.key, base_url=url, http_client=http)
    return GoogleModel(account.name, provider=provider)


def _azure(account: Account, http: httpx2.AsyncClient) -> Model[Any]:
    """Azure's v1 Responses API, which needs no API version and returns the model's reasoning."""
    import openai
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider

    # The SDK makes these headers from OPENAI_* variables, which are not meant for Azure.
    custom = re.findall(r"(?m)^\s*([^:\s]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
    headers: Any = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], openai.omit)
    client: Any = openai.AsyncOpenAI(
        base_url=account.base_url.removesuffix("/v1").removesuffix("/openai") + "/openai/v1/",
        api_key=account.key,
        default_headers=headers | {"Authorization": f"Bearer {account.key}"},
        http_client=http,
    )
    return OpenAIResponsesModel(account.name, provider=AzureProvider(openai_client=client))


def _bedrock(account: Account, timeout: float) -> Model[Any]:
    """The client is made here, since that is the only way to turn boto3's retries off."""
    import botocore.config  # type: ignore[import-untyped]
    import botocore.session  # type: ignore[import-untyped]
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    session = botocore.session.get_session()
    session.register_component("data_loader", _aws_descriptions())
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    if not region:
        raise ValueError("no AWS region: set AWS_REGION, or name one in the AWS profile")
    if not account.key and session.get_credentials() is None:
        raise ValueError("no AWS credentials: set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK")
    config = botocore.config.Config(
        retries={"total_max_attempts": 1},
        read_timeout=timeout,
        connect_timeout=min(timeout, 15),
        max_pool_connections=40,  # As many as the threads that Pydantic AI runs boto3 on.
        signature_version=botocore.UNSIGNED if account.key else None,
    )
    client = session.create_client(
        "bedrock-runtime", region, endpoint_url=account.base_url or None, config=config
    )

    def add_key(request: Any, **_: object) -> None:
        request.headers["Authorization"] = f"Bearer {account.key}"

    if account.key:
        client.meta.events.register("before-send.bedrock-runtime", add_key)
    return BedrockConverseModel(account.name, provider=BedrockProvider(bedrock_client=client))


@cache
def _aws_descriptions() -> Any:
    """The loader of AWS's API descriptions. All clients share it, since reading them is slow."""
    import botocore.session

    return botocore.session.get_session().get_component("data_loader")
