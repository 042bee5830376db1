"""`ProviderModel` against loopback servers that follow each provider's API."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from model_server import Raw
from provider_server import KEY, NAMES, THOUGHT, ProviderServer
from provider_wire import refusal, stream_error
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import (
    Call,
    ContextOverflow,
    File,
    Message,
    ModelError,
    ModelUnavailable,
    ProviderModel,
    Reply,
    Request,
    ToolSpec,
    Usage,
)
from phasegate.models.base import without_keys
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

HELLO = [Message("system", "Be brief."), Message("user", "Hello")]
TOOLS = [ToolSpec("search", "Search.", {"type": "object", "properties": {"q": {"type": "string"}}})]
SEARCH = Call("search", {"q": "tea"})
PHOTO, BILL = File(b"\x89PNG\xfb\xff", "image/png", "dent.png"), File(b"%PDF", "application/pdf")
TOO_LONG = {
    "anthropic": "prompt is too long: 210000 tokens > 200000 maximum",
    "google": "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",  # noqa: E501
    "bedrock": "Input is too long for requested model.",
    "azure": "Your input exceeds the context window of this model.",
}


class Order(BaseModel):
    paid: bool = False


@tool(idempotent=True)
async def search(q: str, page: int = 1) -> str:
    """Search the shop."""
    return f"found {q}"


@tool(approval=True)
async def pay(ctx: Context[Order]) -> str:
    """Pay."""
    ctx.state.paid = True
    return "paid"


BUY = Phase(
    "buy",
    "Buy it.",
    tools=[search, pay],
    exits=[Exit("done", when=lambda s: s.paid)],
    asks_user=True,
    examples=[("Find soap", Call("search", {"q": "soap"}), "found")],
)
SHOP = Workflow("shop", state=Order, phases=[BUY])


@pytest.fixture(params=NAMES)
def provider(request):
    return request.param


async def ask(model, messages=HELLO, streamed=False, **more):
    pieces = []
    reply = await model.complete(
        Request(messages, on_text=pieces.append if streamed else None, **more)
    )
    assert "".join(pieces) == (reply.text if streamed else "")
    return reply


def answered(reply):
    """The conversation after a reply with calls, as it is when read back from a journal."""
    turn = Message("assistant", reply.text, reply.calls, echo=json.loads(json.dumps(reply.echo)))
    return [*HELLO, turn, *(Message("tool", "found", call_id=call.id) for call in reply.calls)]


async def test_a_run_keeps_its_thinking_over_a_restart(provider, tmp_path):
    usage = Usage(0, 1000, 100, 600)
    script = [
        refusal(provider, 503, "Overloaded", {"retry-after": 0}),
        Reply("Looking.", (SEARCH, Call("search", {"q": "cups"})), usage=usage),
        Reply("Green or black?", usage=usage),
        Reply(calls=(Call("pay"),), usage=usage),
    ]
    store = str(tmp_path / "runs.db")
    with ProviderServer(provider, script) as server:
        options = {"settings": {"thinking": "low"}, "price": (10, 100, 1)}
        async with Controller(SHOP, model=server.client(**options), store=store) as c:
            run = await c.start(f"Buy tea. My key is {KEY}")
        assert (run.status, run.message) == ("waiting", "Green or black?"), run.reason
        async with Controller(SHOP, model=server.client(**options), store=store) as c:
            run = await c.send(run.id, "Green")
            run = await c.approve(run.id, run.pending[0].id)
    assert (run.status, server.rejected, len(server.requests)) == ("completed", [], 4)
    assert (run.usage.tokens, run.usage.cached_tokens) == (3300, 1800)
    assert run.usage.cost == pytest.approx(3 * (400 * 10 + 600 * 1 + 100 * 100) / 1e6)
    assert sum("found" in m.content for m in server.model.requests[-1].messages) == 3
    assert all(KEY.encode() not in file.read_bytes() for file in tmp_path.iterdir())


async def test_text_calls_and_usage(provider, streamed):
    writes = 300 if provider in ("anthropic", "bedrock") else 0
    usage = Usage(0, 1000, 50, 600, cache_write_tokens=writes)
    script = [Reply("I will look for it.", (SEARCH,), usage=usage), Reply("It is", cut_off=True)]
    with ProviderServer(provider, script) as server:
        model = server.client()
        first = await ask(model, HELLO, streamed, tools=TOOLS)
        second = await ask(model, answered(first), streamed, tools=TOOLS)
    assert (first.text, first.usage, first.cut_off) == ("I will look for it.", usage, False)
    assert [(c.name, json.loads(c.arguments)) for c in first.calls] == [("search", {"q": "tea"})]
    assert "tea" not in json.dumps(first.echo)  # Arguments may be secret, and are stored once.
    assert (second.text, second.cut_off, second.echo) == ("It is", True, None)


async def test_thinking_stays_with_a_reply_that_was_mended(provider):
    with ProviderServer(provider, [Reply("Hm.", (SEARCH, SEARCH)), "Done."]) as server:
        model = server.client()
        reply = await ask(model, tools=TOOLS)
        call = Call("search", {"q": "mended"}, reply.calls[0].id)
        await ask(model, answered(replace(reply, text="", calls=(call,))), tools=TOOLS)
    turn = server.model.requests[1].messages[2]
    assert (turn.content, [json.loads(c.arguments) for c in turn.calls]) == ("", [{"q": "mended"}])


async def test_thinking_goes_to_no_other_model():
    with ProviderServer("anthropic", [SEARCH, "Done."]) as server:
        reply = await ask(server.client(), tools=TOOLS)
        reply = replace(reply, calls=(replace(SEARCH, id="call_1"),))
        await ask(server.client("claude-sonnet-4-6"), answered(reply), tools=TOOLS)
    assert THOUGHT in str(reply.echo) and THOUGHT not in str(server.requests[1])


async def test_refused_thinking_is_left_out_from_then_on():
    stale = refusal("anthropic", 400, "messages.1: Invalid `signature` in `thinking` block")
    with ProviderServer("anthropic", [SEARCH, stale, "Which?", "Done."]) as server:
        model = server.client()
        reply = await ask(model, tools=TOOLS)
        messages = answered(replace(reply, calls=(replace(SEARCH, id="call_1"),)))
        reply = await ask(model, messages, tools=TOOLS)
        messages += [Message("assistant", reply.text, echo=reply.echo), Message("user", "Green")]
        await ask(model, messages, tools=TOOLS)
    assert [THOUGHT in str(body) for body in server.requests] == [False, True, False, False]


@pytest.mark.parametrize("thinking", [False, True])
async def test_a_call_is_forced_where_the_provider_allows_it(provider, thinking):
    with ProviderServer(provider, [SEARCH, SEARCH]) as server:
        model = server.client(settings={"thinking": "low"} if thinking else {})
        for must_call in (True, False):
            await ask(model, tools=TOOLS, must_call=must_call)
    allowed = not (thinking and "claude" in model.name)
    assert [request.must_call for request in server.model.requests] == [allowed, False]


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
async def test_caching_is_asked_for_unless_it_is_turned_off(provider):
    with ProviderServer(provider, ["Hi", "Hi"]) as server:
        await ask(server.client(), tools=TOOLS)
        await ask(server.client(settings={"cache": False}), tools=TOOLS)
    assert ["cache" in json.dumps(body) for body in server.requests] == [True, False]


async def test_files(provider):
    notes, song = File(b"A dent.", "text/plain", "notes.txt"), File(b"ID3", "audio/mpeg", "a.mp3")
    messages = [
        Message("user", files=(PHOTO, BILL, notes, song)),
        Message("assistant", calls=(replace(SEARCH, id="call_1"),)),
        Message("tool", call_id="call_1", files=(replace(PHOTO, name="shot.png"), BILL)),
    ]
    with ProviderServer(provider, ["I see.", "I do not."]) as server:
        await ask(server.client(), messages, tools=TOOLS)
        await ask(server.client(text_only=True), messages, tools=TOOLS)
    seen, named = (request.messages for request in server.model.requests)
    assert [f.digest for m in seen for f in m.files] == [PHOTO.digest, BILL.digest] * 2
    assert not any(message.files for message in named)
    for sent in (seen, named):
        text = " ".join(message.content for message in sent)
        assert all(word in text for word in (str(PHOTO), "A dent.", str(song), "shot.png"))


async def test_errors_are_sorted_and_never_retried_by_the_sdk(provider, streamed):
    cases = [
        (refusal(provider, 429, "Slow down", {"retry-after": 7}), ModelUnavailable, "Slow down"),
        (refusal(provider, 503, "Overloaded"), ModelUnavailable, "Overloaded"),
        (Raw(0), ModelUnavailable, "unreachable or broke off"),
        (Raw(200, "<html>"), ModelUnavailable, provider),
        (refusal(provider, 400, TOO_LONG[provider]), ContextOverflow, "too long"),
        (refusal(provider, 404, "No such model"), ModelError, "check the model's name"),
        (refusal(provider, 400, "Bad temperature"), ModelError, "Bad temperature"),
        (refusal(provider, 400, "Model does not support image input"), ModelError, "text_only"),
    ]
    with ProviderServer(provider, [raw for raw, _, _ in cases]) as server:
        model = server.client()
        for count, (raw, kind, words) in enumerate(cases, 1):
            with pytest.raises(ModelError, match=words) as caught:
                await ask(model, [Message("user", "Look", files=(PHOTO,))], streamed)
            assert (type(caught.value), len(server.requests)) == (kind, count)
            assert raw.status != 429 or caught.value.retry_after == 7


async def test_a_stream_that_stops_short_is_no_reply(provider):
    with ProviderServer(provider, lambda request: raw) as server:
        raw = server.api.stream(Reply("A long answer, in many pieces.", usage=Usage(0, 9, 9)))
        if provider == "bedrock":
            raw.body = raw.body[: raw.body.index(b"\x0b:event-type\x07\x00\x0bmessageStop") - 12]
        elif provider == "google":
            raw.body = raw.body[:-1]
        else:
            raw.body = "\n\n".join(raw.body.split("\n\n")[:5]) + "\n\n"
        with pytest.raises(ModelUnavailable):
            await ask(server.client(), streamed=True)


async def test_an_error_inside_a_stream_may_pass(provider):
    with (
        ProviderServer(provider, [stream_error(provider)]) as server,
        pytest.raises(ModelUnavailable, match="Try again"),
    ):
        await ask(server.client(), streamed=True)


async def test_a_fault_of_bedrocks_model_may_pass():
    with (
        ProviderServer("bedrock", [refusal("bedrock", 424, "Try again")]) as server,
        pytest.raises(ModelUnavailable, match="Try again"),
    ):
        await ask(server.client())


async def test_a_model_that_cannot_stream_with_tools_is_asked_plainly():
    no = refusal("bedrock", 400, "This model doesn't support tool use in streaming mode.")
    with ProviderServer("bedrock", [no, "Hi"]) as server:
        assert (await server.client().complete(Request(HELLO, on_text=print))).text == "Hi"


async def test_a_history_may_open_with_the_assistant(provider):
    greeted = [HELLO[0], Message("assistant", "Welcome!"), Message("assistant", "Ask."), HELLO[1]]
    with ProviderServer(provider, ["Hi"]) as server:
        assert (await ask(server.client(), greeted)).text == "Hi"


async def test_a_phase_with_no_tools_may_see_earlier_calls(provider):
    with ProviderServer(provider, [SEARCH, "Tea it is."]) as server:
        model = server.client()
        await ask(model, answered(await ask(model, tools=TOOLS)))
    assert all(word in str(server.requests[1]) for word in ("search", "tea", "found"))


async def test_geminis_limit_for_a_minute_is_waited_for():
    raw = refusal("google", 429, "You exceeded your current quota. Please retry in 12.5s.")
    with ProviderServer("google", [raw]) as server, pytest.raises(ModelUnavailable) as caught:
        await ask(server.client())
    assert caught.value.retry_after == 12.5


async def test_a_silent_server_times_out(provider):
    with (
        ProviderServer(provider, lambda request: asyncio.sleep(30)) as server,
        pytest.raises(ModelUnavailable, match="unreachable"),
    ):
        await asyncio.wait_for(ask(server.client(timeout=0.1)), 20)


async def test_a_wrong_key_is_not_shown(provider):
    with (
        ProviderServer(provider, [], key="another") as server,
        pytest.raises(ModelError, match="API key not valid") as caught,
    ):
        await ask(server.client())
    assert type(caught.value) is ModelError and caught.value.__context__ is None
    assert KEY not in str(caught.value)


def test_several_loops_and_use_after_closing(provider):
    async def use():
        replies = await asyncio.gather(ask(model), ask(model))
        await model.aclose()
        return [reply.text for reply in (*replies, await ask(model))]

    with ProviderServer(provider, lambda request: "Hi") as server:
        model = server.client()
        assert asyncio.run(use()) == asyncio.run(use()) == ["Hi"] * 3


async def test_closing_ends_the_connections_but_not_a_request(provider):
    async def slow(request):
        await asyncio.sleep(0.1)
        return "Hi"

    with ProviderServer(provider, slow) as server:
        model = server.client()
        asking = asyncio.create_task(ask(model))
        async with asyncio.timeout(60):
            while not server.requests and not asking.done():
                await asyncio.sleep(0.01)
            await model.aclose()
            assert (await asking).text == "Hi"
        async with asyncio.timeout(5):
            while server.connections:
                await asyncio.sleep(0.01)


async def test_bedrock_signs_with_aws_credentials(monkeypatch):
    with ProviderServer("bedrock", ["Hi"], key=None) as server:
        model = server.client(api_key=None)
        monkeypatch.delenv("AWS_REGION")
        with pytest.raises(ModelError, match="set AWS_REGION"):
            await ask(model)
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        await ask(model)
    assert "AKIAMADEUP" in server.headers[0]["authorization"]
    assert "eu-west-1" in server.headers[0]["authorization"]
    assert without_keys("a-made-up-secret-access-key") == "[API key]"


async def test_openai_variables_have_no_effect_on_azure(monkeypatch):
    for name in ("API_KEY", "API_VERSION", "ORG_ID", "PROJECT_ID", "BASE_URL"):
        monkeypatch.setenv(f"OPENAI_{name}", "http://127.0.0.1/for-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: for-openai")
    with ProviderServer("azure", ["Hi"]) as server:
        await ask(server.client())
    assert "for-openai" not in f"{server.headers} {server.paths}"


async def test_a_ready_model_keeps_its_settings_and_stays_open():
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    key, busy = "the-key-of-a-ready-model", refusal("anthropic", 503, "Overloaded")
    with ProviderServer("anthropic", [busy, "Hi"], key=key) as server:
        account = AnthropicProvider(api_key=key, base_url=server.root)
        ready = AnthropicModel(NAMES["anthropic"], provider=account, settings={"max_tokens": 77})
        model = ProviderModel(ready)
        with pytest.raises(ModelUnavailable):
            await ask(model)
        assert (await ask(model)).text == "Hi"
        await model.aclose()
        assert not account.client.is_closed()
        await account.client.close()
    assert (model.provider, model.name) == ("anthropic", NAMES["anthropic"])
    assert (server.requests[1]["max_tokens"], without_keys(key)) == (77, "[API key]")
    with pytest.raises(ValueError, match="has its own name"):
        ProviderModel(ready, "another")


def test_prices_are_listed_only_for_the_providers_own_address(provider):
    url = "https://mine.openai.azure.com" if provider == "azure" else None
    hosted = ProviderModel(provider, NAMES[provider], base_url=url, api_key=KEY)
    local = ProviderModel(provider, NAMES[provider], base_url="http://127.0.0.1:1", api_key=KEY)
    assert 0 < hosted.cost(Usage(0, 1000, 0, 900)) < hosted.cost(Usage(0, 1000))
    assert local.cost(Usage(0, 1000)) is None


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (["anthropic", "claude"], {}, "set ANTHROPIC_API_KEY"),
        (["google", "gemini"], {}, "set GOOGLE_API_KEY"),
        (["azure", "gpt"], {"api_key": KEY}, "AZURE_OPENAI_ENDPOINT"),
        (["anthropic"], {}, "needs a name"),
        (["anthropic:claude"], {}, "apart: 'anthropic' and 'claude'"),
        (["anthropic", "anthropic:claude"], {}, "Leave the provider out"),
        (["openai", "gpt"], {}, "use OpenAIModel"),
        ([object()], {}, "not object"),
        (["google", "gemini"], {"api_key": KEY, "base_url": "localhost"}, "must look like"),
        (["google", "gemini"], {"api_key": lambda: KEY}, "must be a string"),
        (["google", "gemini"], {"api_key": KEY, "settings": "fast"}, "must be a dict"),
    ],
)
def test_wrong_arguments(arguments, options, words):
    with pytest.raises(ValueError, match=words):
        ProviderModel(*arguments, **options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(ValueError, match=r"In the checkout, run: pip install .\.\[providers\]"):
        ProviderModel("anthropic", "claude", api_key=KEY)


def test_no_sdk_is_imported_before_a_request():
    code = """
import sys
from phasegate.models import ProviderModel
ProviderModel("anthropic", "claude", api_key="key")
print(*{"pydantic_ai", "anthropic", "boto3", "openai", "httpx2"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
