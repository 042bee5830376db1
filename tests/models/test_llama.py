"""Against a real llama.cpp server, which llama_server.sh sets up.

Its model is tiny and often wrong, so these check the protocol and the gate, not the answers.
"""

import json
import os

import pytest

from phasegate.models import Call, ContextOverflow, Message, OpenAIModel, Request, ToolSpec

pytestmark = pytest.mark.optin

WEATHER = ToolSpec(
    "weather",
    "The weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


@pytest.fixture
def llama(api):
    url = os.environ.get("LLAMA_URL") or pytest.skip("LLAMA_URL is not set: see llama_server.sh")
    limit = "max_tokens" if api == "chat" else "max_output_tokens"
    return lambda tokens=48: OpenAIModel(
        "smol", url, api=api, settings={"temperature": 0, limit: tokens}
    )


async def ask(model, messages, streamed, tools=()):
    pieces = []
    reply = await model.complete(
        Request(messages, tools, on_text=pieces.append if streamed else None)
    )
    print(reply)
    assert "".join(pieces) == (reply.text if streamed else "")
    return reply


def about_weather():
    messages = [Message("system", "Call weather for the user's city.")]
    for city in ("Oslo", "Lima", "Cairo"):
        messages += [
            Message("user", f"Weather in {city}?"),
            Message("assistant", calls=(Call("weather", {"city": city}, city),)),
            Message("tool", "sunny", call_id=city),
        ]
    return [*messages, Message("user", "Weather in Paris?")]


async def test_text(llama, streamed):
    said = [Message("user", "Hello"), Message("assistant", "Hello!")]
    reply = await ask(llama(), [*said, Message("user", "What is the capital of France?")], streamed)
    assert "Paris" in reply.text
    assert reply.usage.input_tokens > 10 and reply.usage.output_tokens > 0


async def test_a_call_and_its_result(llama, streamed):
    model, messages = llama(), about_weather()
    reply = await ask(model, messages, streamed, [WEATHER])
    assert reply.calls[0].name == "weather" and "city" in json.loads(reply.calls[0].arguments)
    messages.append(Message("assistant", reply.text, reply.calls, echo=reply.echo))
    messages += [Message("tool", "rain", call_id=call.id) for call in reply.calls]
    after = await ask(model, messages, streamed, [WEATHER])
    assert after.usage.input_tokens > reply.usage.input_tokens


async def test_cut_off(llama, streamed):
    reply = await ask(llama(5), [Message("user", "Tell me a long story.")], streamed)
    assert reply.cut_off and reply.usage.output_tokens == 5


async def test_overflow(llama, streamed):
    with pytest.raises(ContextOverflow, match="4096"):
        await ask(llama(), [Message("user", "gift " * 5000)], streamed)
