"""Each way that a server can fail becomes the error that tells the controller what to do."""

import asyncio
import logging
import time
import traceback
from email.utils import formatdate
from pathlib import Path

import pytest
from model_server import ModelServer, Raw, error

from phasegate.models import (
    ContextOverflow,
    Message,
    ModelError,
    ModelUnavailable,
    OpenAIModel,
    Request,
)

HELLO = [Message("user", "Hello")]
KEY = "secret/0123456789abcdef"
TEXT = {
    "type": "response.output_text.delta",
    "delta": "a",
    "choices": [{"delta": {"content": "a"}}],
}


async def failure(reply, api="chat", streamed=False, **options):
    with ModelServer([reply]) as server, pytest.raises(ModelError) as caught:
        model = OpenAIModel("m", server.url, KEY, api, **options)
        await model.complete(Request(HELLO, on_text=len if streamed else None))
    assert len(server.requests) == 1  # Retries are the controller's.
    message = str(caught.value)
    assert server.url in message and message.isprintable() and len(message) < 600
    return caught.value


@pytest.mark.parametrize(
    "reply",
    [
        Raw(400, (Path(__file__).parent / "wire/context_overflow.json").read_bytes()),
        error(400, "Too much.", "context_length_exceeded"),
        error(400, "Your input exceeds the context window of this model."),
        Raw(400, {"object": "error", "message": "This model's maximum context length is 4096"}),
        error(400, "The decoder prompt (length 5000) is longer than the maximum model length"),
        Raw(500, {"error": "the input length exceeds the context length"}),
        error(400, "prompt too long; exceeded max context length by 100 tokens"),
        error(400, "litellm.ContextWindowExceededError: prompt is too long: 213462 tokens"),
        Raw(400, '[{"error": {"message": "The input token count (9) exceeds the maximum"}}]'),
        Raw(
            400, {"error": {"message": "Provider error", "metadata": {"raw": "Input is too long"}}}
        ),
        error(429, "Request too large for m on tokens per min (TPM)"),
        Raw(400, {"error": "The model is loaded with context length of only 4096 tokens"}),
        Raw(400, {"error": "Cannot truncate prompt with n_keep (7000) >= n_ctx (4096)"}),
        Raw(200, [{"error": {"message": "Cannot truncate prompt with n_keep (9) >= n_ctx (4)"}}]),
        error(400, "Range of input length should be [1, 30720]"),
        error(500, "input is too large to process. increase the physical batch size"),
        Raw(413, "<html>nginx</html>"),
        Raw(200, {"error": {"code": 400, "message": "maximum context length is 8 tokens"}}),
        Raw(200, [{"error": {"message": "Context size has been exceeded."}}]),
    ],
)
async def test_a_full_context(reply):
    assert type(await failure(reply)) is ContextOverflow


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(429, "You exceeded your current quota. Retry in 5s"), "limiting the rate"),
        (error(500, "context deadline exceeded"), "HTTP 500"),
        (Raw(502, b"<h1>\x1b[2JBad\n\xff gateway" + b"!" * 9000), "Bad"),
        (error(400, "Failed to call a function.", "tool_use_failed"), "what its model wrote"),
        (error(400, "Parsing failed.", "output_parse_failed"), "what its model wrote"),
        (Raw(400, {"error": {"failed_generation": "prompt too long"}}), "what its model wrote"),
        (
            Raw(200, [{"error": {"type": "invalid_request_error", "code": "tool_use_failed"}}]),
            "what its model wrote",
        ),
        (Raw(408), "HTTP 408"),
        (Raw(0), "broke off"),
        (Raw(200, '{"choi', drop=True), "broke off"),
        (Raw(200, "{}", {"content-length": "many"}), "broke off"),
        (Raw(200, "{}", {"content-encoding": "gzip"}), "broke off"),
        (Raw(200, {"error": {"code": 502, "message": "Upstream fell"}}), "Upstream fell"),
        (Raw(200, "<html>Sign in</html>"), "cannot be read: <html>Sign in"),
        (Raw(200, ""), "an empty body"),
        (Raw(200, "null"), "cannot be read"),
        (Raw(200, "[" * 100_000), "cannot be read"),
        (Raw(200, {"choices": []}), "cannot be read"),
        (Raw(200, {"choices": [{"message": {"content": 3}}], "output": [3]}), "cannot be read"),
        (Raw(200, [TEXT], drop=True), "broke off"),
        (Raw(200, [TEXT]), "stopped before the end"),
        (Raw(200, ["[DONE]"]), "stopped before the end"),
        (Raw(200, [TEXT, "{broken"]), "cannot be read"),
        (Raw(200, [TEXT, {"error": {"message": "Overloaded"}}]), "Overloaded"),
    ],
)
async def test_passing_failures(api, reply, words):
    raised = await failure(reply, api, streamed=isinstance(reply.body, list))
    assert type(raised) is ModelUnavailable and words in str(raised)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, "Bad key"), "API key"),
        (error(429, "You exceeded your quota", "insufficient_quota"), "credit or quota"),
        (error(402, "Insufficient Balance"), "credit or quota"),
        (Raw(403, {"detail": "Wrong region"}), "denied access: HTTP 403 Wrong region"),
        (error(404, "The model `m` does not exist", "model_not_found"), "check the model's name"),
        (error(400, "Unsupported value: 'temperature'"), "temperature"),
        (Raw(200, [{"error": {"code": "insufficient_quota"}}]), "credit or quota"),
    ],
)
async def test_lasting_failures(api, reply, words):
    raised = await failure(reply, api, streamed=True)
    assert type(raised) is ModelError and words in str(raised)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("server_error", ModelUnavailable),
        ("context_length_exceeded", ContextOverflow),
        ("invalid_prompt", ModelError),
    ],
)
async def test_a_response_that_fails(code, kind):
    fault = {"code": code, "message": "No"}
    for event in (
        {"type": "response.failed", "response": {"error": fault}},
        {"type": "error", **fault},
    ):
        assert type(await failure(Raw(200, [TEXT, event]), "responses", True)) is kind


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": 7}, 7),
        ({"retry-after-ms": 250, "retry-after": 1}, 0.25),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
async def test_retry_after(headers, seconds):
    assert (await failure(Raw(429, "", headers))).retry_after == seconds


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ({"details": [{"retryDelay": "12s"}]}, 12),
        ({"message": "Please retry in 11.5s.", "details": [{"retryDelay": "11s"}]}, 11.5),
        ({"message": "Provider error", "metadata": {"raw": '{"retryDelay": "3s"}'}}, 3),
        ({"message": "Please try again in 1m26.5s. Need more?"}, 86.5),
        ({"message": "Please try again in 250ms."}, 0.25),
        ({"message": "Please retry after 20 seconds."}, 20),
        ({"message": "Try again in 2 ways, or in a while."}, None),
    ],
)
async def test_a_wait_that_only_the_body_names(body, seconds):
    assert (await failure(Raw(429, {"error": body}))).retry_after == seconds
    assert (await failure(Raw(429, {"error": body}, {"retry-after": 7}))).retry_after == 7


async def test_retry_after_a_date():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert 3500 < (await failure(Raw(503, "", headers))).retry_after <= 3600


async def test_a_silent_server():
    with ModelServer(lambda _: asyncio.sleep(60)) as server:
        model = OpenAIModel("m", server.url, timeout=0.1)
        with pytest.raises(ModelUnavailable, match="timed out"):
            await model.complete(Request(HELLO))


async def test_a_server_that_has_gone():
    with ModelServer([]) as server:
        model = OpenAIModel("m", server.url)
    with pytest.raises(ModelUnavailable, match="Cannot connect"):
        await model.complete(Request(HELLO))


@pytest.mark.parametrize(
    "reply",
    [
        error(401, f"Incorrect API key provided: {KEY}."),
        error(401, "x" * 385 + KEY),
        Raw(401, '{"got": "secret\\/0123456789abcdef"}'),
        error(401, "Incorrect API key provided: sk-secret***cdef"),
        Raw(200, f"Authorization: Bearer {KEY}"),
        Raw(200, [{"error": KEY}]),
    ],
)
async def test_the_key_appears_nowhere(reply, caplog):
    caplog.set_level(logging.DEBUG)
    raised = await failure(reply)
    assert raised.__context__ is None
    assert "secret" not in "".join(traceback.format_exception(raised)) + caplog.text


async def test_a_watchers_own_error_is_not_blamed_on_the_server():
    with ModelServer(["Hi"]) as server, pytest.raises(ValueError, match="invalid literal"):
        await OpenAIModel("m", server.url).complete(Request(HELLO, on_text=int))
