"""The providers that can be named, and where their keys and addresses come from."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec

from ..advice import split_prefix
from ..keys import hide, read_key
from ..openai.arguments import split_url


@dataclass(frozen=True, slots=True)
class Provider:
    package: str  # Its SDK.
    key_variables: tuple[str, ...]
    url_variable: str
    usual_url: str  # For the list of prices, and as an example.


PROVIDERS = {
    "anthropic": Provider(
        "anthropic", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    ),
    "google": Provider(
        "google.genai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    ),
    "bedrock": Provider(
        "boto3",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "https://bedrock-runtime.us-east-1.amazonaws.com",
    ),
    "azure": Provider(
        "openai",
        ("AZURE_OPENAI_API_KEY",),
        "AZURE_OPENAI_ENDPOINT",
        "https://RESOURCE.openai.azure.com",
    ),
}


@dataclass(frozen=True, slots=True)
class Account:
    """All that is needed to reach one model. An empty `base_url` means the provider's own."""

    provider: str
    name: str
    base_url: str
    key: str = field(repr=False)


def account(provider: str, name: object, base_url: str | None, api_key: str | None) -> Account:
    """Check the arguments, and fill in from the environment what was left out."""
    about = _find(provider)
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"The model needs a name: ProviderModel({provider!r}, name)")
    if name.startswith(f"{provider}:"):
        raise ValueError(f"Leave the provider out of the name: {name.partition(':')[2]!r}")
    if not (_installed("pydantic_ai") and _installed(about.package)):
        raise ValueError(
            f"The provider {provider} needs the 'providers' extra. "
            "In the checkout, run: pip install '.[providers]'"
        )
    url = (base_url or os.environ.get(about.url_variable, "")).strip().rstrip("/")
    if url or provider == "azure":  # Azure has an address for each customer.
        parts = split_url(url, about.url_variable, about.usual_url)
        if parts.query or parts.fragment:
            raise ValueError(f"base_url must have no query, as in {about.usual_url}")
    key = read_key(api_key, *about.key_variables)
    if provider == "bedrock":  # With no key, boto3 looks for the usual AWS credentials.
        for variable in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
            hide(os.environ.get(variable, ""))
    elif not key:
        raise ValueError(f"No API key: set {about.key_variables[0]}, or pass api_key")
    return Account(provider, name, url, key)


def _find(provider: str) -> Provider:
    if provider in PROVIDERS:
        return PROVIDERS[provider]
    meant, name = split_prefix(provider)
    if meant in PROVIDERS:
        raise ValueError(f"Give the provider and the name apart: {meant!r} and {name!r}")
    raise ValueError(
        f"There is no provider {provider!r}: choose from {', '.join(PROVIDERS)}. OpenAI, Ollama "
        "and compatible servers need no provider: use OpenAIModel, or --model alone"
    )


def _installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ModuleNotFoundError:  # The parent of a dotted name is missing.
        return False
