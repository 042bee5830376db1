"""Against a real llama.cpp server, which llama_server.sh sets up.

Its model is tiny and often wrong, so these check the protocol and the gate, not the answers.
"""

import json
import os
from dataclasses import replace

import pytest
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import (
    Call,
    ContextOverflow,
    File,
    Message,
    ModelError,
    OpenAIModel,
    ProviderModel,
    Request,
    ToolSpec,
)
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, tool

pytestmark = pytest.mark.optin

WEATHER = ToolSpec(
    "weather",
    "The weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


@pytest.fixture(params=["chat", "responses", "anthropic"])
def api(request):
    return request.param


@pytest.fixture
def llama(api):
    url = os.environ.get("LLAMA_URL") or pytest.skip("LLAMA_URL is not set: see llama_server.sh")
    limit = "max_output_tokens" if api == "responses" else "max_tokens"

    def model(tokens=48, **options):
        options |= {"base_url": url, "settings": {"temperature": 0, limit: tokens}}
        if api == "anthropic":
            return ProviderModel(api, "smol", api_key="none", **options)
        return OpenAIModel("smol", api=api, **options)

    return model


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


class Trip(BaseModel):
    city: str = ""
    booked: str = ""


@tool
async def weather(ctx: Context[Trip], city: str) -> str:
    """The weather in a city."""
    ctx.state.city = city
    return "sunny"


@tool
async def book_hotel(ctx: Context[Trip], city: str) -> str:
    """Book a hotel in a city."""
    ctx.state.booked = city
    return "booked"


def trip(first_examples="weather"):
    def phase(name, function, shown, exit):
        examples = [
            (f"I am going to {city}.", Call(shown, {"city": city}), "ok")
            for city in ("Oslo", "Lima", "Cairo")
        ]
        prompt = f"Call {shown} for the user's city."
        return Phase(name, prompt, tools=[function], examples=examples, exits=[exit], view=[])

    phases = [
        phase("look", weather, first_examples, Exit("book", when=lambda s: s.city)),
        phase("book", book_hotel, "book_hotel", Exit("done", when=lambda s: s.booked)),
    ]
    return Workflow("trip", state=Trip, phases=phases, budget=Budget(steps=4, seconds=600))


async def travel(workflow, model, watched):
    async with Controller(workflow, model=model, store=":memory:") as controller:
        run = await controller.start("I am going to Paris.", wait=not watched)
        replies = [e async for e in controller.events(run.id) if e.type == "replied"]
        run = await controller.get(run.id)
    print(run.status, run.reason, run.path, run.state, run.usage, *replies, sep="\n  ")
    assert not run.usage.estimated
    return run, [call.name for reply in replies for call in reply.calls]


async def test_a_workflow_of_two_phases(llama, streamed):
    run, _ = await travel(trip(), llama(), streamed)
    assert run.status == "completed"
    assert [(c.phase, c.name) for c in run.calls] == [("look", "weather"), ("book", "book_hotel")]


async def test_the_gate_holds_when_the_model_skips_ahead(llama):
    # The server's grammar allows only the tools that it is sent, so it is sent the wrong one.
    model, hotel = llama(), replace(WEATHER, name="book_hotel")
    complete = model.complete
    model.complete = lambda request: complete(replace(request, tools=[hotel]))
    run, asked_for = await travel(trip(first_examples="book_hotel"), model, watched=False)
    assert asked_for[0] == "book_hotel" and run.usage.steps >= 2
    assert (run.status, run.phase, run.calls, run.state) == ("paused", "look", [], Trip())


@pytest.mark.parametrize("kind", ["image/png", "application/pdf"])
async def test_it_cannot_see(llama, api, kind):
    if (api, kind) == ("anthropic", "application/pdf"):
        pytest.skip("On this API llama.cpp drops a document without an error")
    messages = [Message("user", "What is this?", files=(File(b"\x89PNG", kind, "dent"),))]
    with pytest.raises(ModelError, match="text_only=True") as caught:
        await ask(llama(4), messages, False)
    print(caught.value)
    assert type(caught.value) is ModelError
    assert (await ask(llama(4, text_only=True), messages, False)).text
