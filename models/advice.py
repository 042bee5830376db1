"""What to tell someone who gave `model=` something that is not a `Model`."""

import re

from .base import Model

# The prefixes that Pydantic AI, LangChain and LiteLLM put before a name, and our provider for each.
# "mistral" is not here: `mistral:7b` is a name at Ollama.
PREFIXES = {
    "anthropic": r"anthropic",
    "google": r"google|google-gla|google_genai|gemini",
    "bedrock": r"bedrock|bedrock_converse",
    "azure": r"azure|azure_openai|azure-responses",
    "openai": r"openai|openai-chat|openai-responses",
    "ollama": r"ollama",
}
# More of Pydantic AI's prefixes. These providers need a ready model.
OTHERS = r"(google-cloud|groq|openrouter|xai|cohere|cerebras|together|fireworks):.+"
# How the names of each provider's own models begin.
NAMES = {
    "anthropic": r"claude-",
    "google": r"gemini-",
    "bedrock": r"(\w+\.)?(anthropic|amazon|meta)\.",
    "openai": r"gpt-\d|o\d|chatgpt-|ft:",
}
LANGCHAIN = {
    "ChatAnthropic": "anthropic",
    "ChatGoogleGenerativeAI": "google",
    "ChatBedrock": "bedrock",
    "ChatBedrockConverse": "bedrock",
    "AzureChatOpenAI": "azure",
    "ChatOpenAI": "openai",
    "ChatOllama": "ollama",
}
OLLAMA = "http://localhost:11434/v1"
ANY = "OpenAIModel(name) or ProviderModel(provider, name)"


def model_advice(given: object) -> str:
    """A clause that says what to write in place of `model=given`."""
    return f"give model= a Model, such as {_instead(given)}"


def is_mistaken(given: object) -> bool:
    """Whether this is one of the things that people give `model=` in place of a `Model`."""
    foreign = is_from("pydantic_ai", given) or is_from("langchain", given)
    return isinstance(given, str | list | tuple) or (foreign and not isinstance(given, Model))


def split_prefix(text: str) -> tuple[str, str]:
    """The provider and the name in "anthropic:claude-…". The provider is "" if none is named."""
    prefix, name = [*re.split("[:/]", text, maxsplit=1), ""][:2]
    found = (provider for provider, known in PREFIXES.items() if re.fullmatch(known, prefix))
    provider = next(found, "") if name else ""
    return (provider, name) if provider else ("", text)


def is_from(package: str, given: object) -> bool:
    """Whether the object's class, or a base of it, is from this package. It imports nothing."""
    return any(kind.__module__.startswith(package) for kind in type(given).__mro__)


def _instead(given: object) -> str:
    kind = type(given).__name__
    if isinstance(given, str) and re.fullmatch(OTHERS, given):
        return f"ProviderModel(pydantic_ai.models.infer_model({given!r}))"
    if isinstance(given, str) and given.strip():
        provider, name = split_prefix(given.strip())
        guesses = (owner for owner, start in NAMES.items() if re.match(start, name))
        return _call(provider or next(guesses, "ollama" if ":" in name else ""), name)
    if isinstance(given, type) and issubclass(given, Model):
        return f"{given.__name__}(…), with the brackets"
    if isinstance(given, list | tuple):
        return "FallbackModel(first, second)"
    if is_from("pydantic_ai.models", given):
        return f"ProviderModel(model), which wraps Pydantic AI's {kind}"
    if is_from("langchain", given):
        names = (getattr(given, field, None) for field in ("model_name", "model", "model_id"))
        name = next((name for name in names if isinstance(name, str)), "…")
        call = _call(LANGCHAIN[kind], name) if kind in LANGCHAIN else ANY
        return f"{call}, in place of LangChain's {kind}"
    if is_from("openai.", given):
        return "OpenAIModel(name, client=client), with an async client"
    return ANY


def _call(provider: str, name: str) -> str:
    match provider:
        case "openai":
            return f"OpenAIModel({name!r})"
        case "ollama":
            return f"OpenAIModel({name!r}, base_url={OLLAMA!r}) for Ollama"
        case "":
            return f"OpenAIModel({name!r}), with base_url= for a server other than OpenAI's"
    return f"ProviderModel({provider!r}, {name!r})"
