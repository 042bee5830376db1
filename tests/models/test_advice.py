"""The advice for what is given as `model=` and is not a `Model`."""

import pytest

from phasegate.models import OpenAIModel
from phasegate.models.advice import model_advice


def foreign(module, name, **fields):
    return type(name, (), {"__module__": module, **fields})()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("anthropic:claude-x", "ProviderModel('anthropic', 'claude-x')"),
        ("claude-x", "ProviderModel('anthropic', 'claude-x')"),
        ("google-gla:gemini-x", "ProviderModel('google', 'gemini-x')"),
        ("bedrock/us.amazon.nova-v1:0", "ProviderModel('bedrock', 'us.amazon.nova-v1:0')"),
        ("us.amazon.nova-v1:0", "ProviderModel('bedrock', 'us.amazon.nova-v1:0')"),
        ("azure:gpt-5", "ProviderModel('azure', 'gpt-5')"),
        ("openai:gpt-5", "OpenAIModel('gpt-5')"),
        ("gpt-5", "OpenAIModel('gpt-5')"),
        ("mistral:7b", "OpenAIModel('mistral:7b', base_url="),
        ("gpt-oss:20b", "OpenAIModel('gpt-oss:20b', base_url="),
        ("groq:llama-3.3", "ProviderModel(pydantic_ai.models.infer_model('groq:llama-3.3'))"),
        ("qwen3", "OpenAIModel('qwen3'), with base_url="),
        (OpenAIModel, "with the brackets"),
        (["a", "b"], "FallbackModel("),
        (foreign("pydantic_ai.models.groq", "GroqModel"), "ProviderModel(model)"),
        (
            foreign("langchain_anthropic", "ChatAnthropic", model="c"),
            "('anthropic', 'c'), in place",
        ),
        (foreign("langchain_groq", "ChatGroq"), "in place of LangChain's ChatGroq"),
        (7, "OpenAIModel(name) or ProviderModel(provider, name)"),
    ],
)
def test_advice(given, words):
    advice = model_advice(given)
    assert advice.startswith("give model= a Model, such as ") and not advice.endswith(".")
    assert words in advice
