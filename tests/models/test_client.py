"""Setting a model up, its price, and its connections. Only loopback is ever asked."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from model_server import ModelServer

from phasegate.models import Message, OpenAIModel, Request, Usage

LOCAL = "http://127.0.0.1:1/v1"
HELLO = Request([Message("user", "Hello")])
USAGE = Usage(input_tokens=10_000, output_tokens=1_000, cached_tokens=4_000)


def test_the_address_decides_the_api(monkeypatch):
    model = OpenAIModel("m", api_key="k")
    assert (model.base_url, model.api) == ("https://api.openai.com/v1", "responses")
    assert OpenAIModel("m", "https://eu.api.openai.com/v1", "k").api == "responses"
    assert OpenAIModel("m", "https://api.openai.com.example.com/v1").api == "chat"
    assert OpenAIModel("m", LOCAL, api="responses").api == "responses"
    monkeypatch.setenv("OPENAI_BASE_URL", LOCAL)
    assert (OpenAIModel("m").base_url, OpenAIModel("m").api) == (LOCAL, "chat")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base_url": None}, "OPENAI_API_KEY"),
        ({"base_url": "localhost:11434"}, "must look like"),
        ({"base_url": "http://localhost:port/v1"}, "must look like"),
        ({"base_url": "http://me:secret@localhost/v1"}, "api_key"),
        ({"api_key": "secret\nkey"}, "line break"),
        ({"name": " "}, "needs a name"),
        ({"api": "completions"}, "chat"),
        ({"timeout": 0}, "timeout"),
        ({"price": 3}, "million tokens"),
        ({"price": (1, -1)}, "million tokens"),
        ({"settings": {"stream": True}}, "stream"),
        ({"settings": {"seed": object()}}, "JSON"),
    ],
)
def test_mistakes_are_named_at_once(options, words):
    with pytest.raises(ValueError, match=words) as caught:
        OpenAIModel(**{"name": "m", "base_url": LOCAL, **options})
    assert "secret" not in str(caught.value) and "\n" not in str(caught.value)


async def test_which_key_is_sent(monkeypatch):
    with ModelServer(lambda _: "ok") as server:
        await OpenAIModel("m", server.url).complete(HELLO)
        monkeypatch.setenv("OPENAI_API_KEY", "ambient\n")
        for key in None, "given", "":
            await OpenAIModel("m", server.url + "/?version=1", key).complete(HELLO)
    sent = [headers.get("authorization") for headers in server.headers]
    assert sent == [None, "Bearer ambient", "Bearer given", None]


def test_the_repr_holds_no_secret():
    model = OpenAIModel("m", LOCAL + "?key=secret", "secret")
    assert repr(model) == f"OpenAIModel('m', base_url='{LOCAL}', api='chat')"


def test_nothing_heavy_is_imported_before_a_request():
    code = f"""if True:
        import sys
        from phasegate.models import OpenAIModel, Usage
        OpenAIModel("m", {LOCAL!r}).cost(Usage())
        assert not {{"openai", "aiohttp", "httpx2", "genai_prices"}} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_given_price():
    assert OpenAIModel("m", LOCAL, price=(1, 10)).cost(USAGE) == pytest.approx(0.02)
    assert OpenAIModel("m", LOCAL, price=(1, 10, 0.5)).cost(USAGE) == pytest.approx(0.018)
    assert OpenAIModel("gpt-4o", api_key="k", price=(0, 0)).cost(USAGE) == 0


def test_a_listed_price_needs_the_providers_own_address():
    listed = OpenAIModel("gpt-4o", api_key="k").cost(USAGE)
    assert listed == pytest.approx(OpenAIModel("m", LOCAL, price=(2.5, 10, 1.25)).cost(USAGE))
    assert OpenAIModel("gpt-4o", LOCAL).cost(USAGE) is None
    assert OpenAIModel("gpt-4o", "https://llm.example.com/v1").cost(USAGE) is None
    assert OpenAIModel("unheard-of", api_key="k").cost(USAGE) is None


def test_cache_writes_have_their_own_price():
    usage = USAGE + Usage(cache_write_tokens=2_000)
    assert OpenAIModel("m", LOCAL, price=(1, 10, 0.5)).cost(usage) == pytest.approx(0.018)
    assert OpenAIModel("m", LOCAL, price=(1, 10, 0.5, 2)).cost(usage) == pytest.approx(0.02)
    dearer, same = OpenAIModel("gpt-6-sol", api_key="k"), OpenAIModel("gpt-4o", api_key="k")
    assert dearer.cost(usage) > dearer.cost(USAGE)
    assert same.cost(usage) == pytest.approx(same.cost(USAGE))


def test_a_regional_address_has_the_listed_price():
    regional = OpenAIModel("gpt-4o", "https://eu.api.openai.com/v1", "k").cost(USAGE)
    assert regional == OpenAIModel("gpt-4o", api_key="k").cost(USAGE)
    assert OpenAIModel("gpt-4o", "https://eu.api.openai.com.example.com/v1").cost(USAGE) is None


def test_no_price_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert OpenAIModel("gpt-4o", api_key="k").cost(USAGE) is None


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def test_one_model_in_many_loops_leaves_no_socket_open():
    with ModelServer(lambda _: "ok") as server, ThreadPoolExecutor(3) as threads:
        model = OpenAIModel("m", server.url)
        replies = threads.map(lambda _: asyncio.run(model.complete(HELLO)), range(9))
        assert [reply.text for reply in replies] == ["ok"] * 9
        threads.submit(asyncio.run, until(lambda: not server.connections)).result()


async def test_closing_spares_requests_in_flight():
    go = []

    async def slow(_):
        await until(lambda: go)
        return "ok"

    with ModelServer([slow, "meanwhile", "after"]) as server:
        model = OpenAIModel("m", server.url)
        flying = asyncio.create_task(model.complete(HELLO))
        await until(lambda: server.requests)
        await model.aclose()
        assert (await model.complete(HELLO)).text == "meanwhile"
        await model.aclose()
        go.append(True)
        assert (await flying).text == "ok"
        await until(lambda: not server.connections)
        assert (await model.complete(HELLO)).text == "after"


async def test_a_cancelled_request_leaves_the_model_usable():
    with ModelServer([lambda _: asyncio.sleep(60), "ok"]) as server:
        model = OpenAIModel("m", server.url)
        flying = asyncio.create_task(model.complete(HELLO))
        await until(lambda: server.requests)
        flying.cancel()
        with pytest.raises(asyncio.CancelledError):
            await flying
        assert (await model.complete(HELLO)).text == "ok"


async def test_many_requests_are_in_flight_together():
    everyone = asyncio.Barrier(150)  # More than aiohttp's own limit.

    async def echo(request):
        await everyone.wait()
        return request.messages[0].content

    with ModelServer(echo) as server:
        model, texts = OpenAIModel("m", server.url, timeout=30), [str(n) for n in range(150)]
        replies = await asyncio.gather(
            *(model.complete(Request([Message("user", t)])) for t in texts)
        )
    assert [reply.text for reply in replies] == texts


async def test_a_connection_is_reused_except_after_a_stream():
    with ModelServer(lambda _: "ok") as server:
        model = OpenAIModel("m", server.url)
        for _ in range(3):
            await model.complete(HELLO)
        assert len(server.connections) == 1
        await model.complete(Request(HELLO.messages, on_text=len))
    assert server.headers[-1]["connection"] == "close"
