"""`OpenAIModel` with headers, a token function or a ready client."""

import asyncio
import itertools

import openai
import pytest
from model_server import ModelServer, error

from phasegate.models import Message, ModelError, ModelUnavailable, OpenAIModel, Request, keys
from phasegate.models.base import KEYS, without_keys

HELLO = Request([Message("user", "Hello")])
LOCAL = "http://127.0.0.1:1/v1"


async def test_headers_query_and_body_go_where_they_belong(api):
    settings = {
        "default_headers": {"X-One": "1"},
        "extra_headers": {"X-Api-Key": "the-key-of-the-gateway"},
        "extra_query": {"api-version": "1 2"},
        "extra_body": {"top_k": 5},
    }
    with ModelServer(["Hi"]) as server:
        headers = {"authorization": "Basic abc"}
        model = OpenAIModel("m", f"{server.url}?a=b", "", api, settings=settings, headers=headers)
        await model.complete(HELLO)
    got, body = server.headers[0], server.requests[0]
    assert (got["x-one"], got["authorization"]) == ("1", "Basic abc")
    assert without_keys(got["x-api-key"]) == "[API key]"
    assert server.paths[0].endswith("?a=b&api-version=1+2")
    assert body["top_k"] == 5 and not settings.keys() & body.keys()


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_token_function_is_called_for_each_request(is_async):
    tokens = (f"a-token-that-expires-{is_async}-{n}" for n in itertools.count())

    async def fetch():
        return next(tokens)

    with ModelServer(["Hi"], key=f"a-token-that-expires-{is_async}-0") as server:
        model = OpenAIModel("m", server.url, fetch if is_async else lambda: next(tokens))
        assert (await model.complete(HELLO)).text == "Hi"
        with pytest.raises(ModelError, match="did not accept") as caught:
            await model.complete(HELLO)
    assert "a-token" not in str(caught.value)
    assert without_keys(server.headers[1]["authorization"]) == "Bearer [API key]"


def test_old_tokens_are_forgotten_and_keys_are_not():
    keys.hide("a-key-that-never-expires")
    before = len(KEYS)
    for n in range(500):
        keys.hide(f"one-of-many-tokens-{n:03}", expires=True)
        keys.hide("a-token-that-is-still-used", expires=True)
        keys.hide("a-key-that-never-expires", expires=True)
    assert len(KEYS) <= before + keys.MOST_TOKENS
    assert {"a-key-that-never-expires", "a-token-that-is-still-used"} <= {*KEYS}


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (lambda: 1 / 0, ModelUnavailable, "gave no token: ZeroDivisionError"),
        (lambda: asyncio.sleep(9), ModelUnavailable, "gave no token: TimeoutError"),
        (lambda: {"token": "t"}, ModelError, "as a string"),
    ],
)
async def test_a_token_function_that_fails(function, kind, words):
    with pytest.raises(ModelError, match=words) as caught:
        await OpenAIModel("m", LOCAL, function, timeout=0.5).complete(HELLO)
    assert type(caught.value) is kind


async def test_a_ready_azure_client(api, streamed):
    token, pieces = f"an-entra-token-for-{api}-{streamed}", []
    request = Request(HELLO.messages, on_text=pieces.append if streamed else None)
    with ModelServer([error(503, f"Busy, {token}"), "Hi"], key=token) as server:
        async with openai.AsyncAzureOpenAI(
            azure_endpoint=server.url.removesuffix("/v1"),
            api_version="2025-04-01",
            azure_ad_token_provider=lambda: token,
        ) as client:
            model = OpenAIModel("mine", api=api, client=client, headers={"X-Team": "a"})
            with pytest.raises(ModelUnavailable) as caught:  # The client would have retried.
                await model.complete(request)
            await model.aclose()
            assert (await model.complete(request)).text == "Hi"
            await model.aclose()
            assert not client.is_closed()
    path = "deployments/mine/chat/completions" if api == "chat" else "responses"
    assert server.paths == [f"/openai/{path}?api-version=2025-04-01"] * 2
    assert (server.headers[1]["x-team"], pieces) == ("a", ["Hi"] * streamed)
    assert token not in str(caught.value) and without_keys(token) == "[API key]"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda: {"headers": {"X-Key": "a\nb"}}, "one line"),
        (lambda: {"headers": {"X Key": "a"}}, "one word"),
        (lambda: {"headers": ["X-Key"]}, "headers must be a dict"),
        (lambda: {"settings": {"extra_body": {"model": "n"}}}, "cannot hold model"),
        (lambda: {"api_key": 7}, "must be a string"),
        (lambda: {"client": openai.OpenAI(base_url=LOCAL, api_key="k")}, "an async client"),
        (lambda: {"client": openai.AsyncOpenAI(base_url=LOCAL, api_key="k")}, "leave out base_url"),
    ],
)
def test_wrong_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        OpenAIModel("m", LOCAL, **options())
