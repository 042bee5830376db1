"""The loop that people write by hand: `chat.completions.create`, and one XADD for each message."""

import json
from contextlib import asynccontextmanager

from openai import AsyncOpenAI, DefaultAioHttpClient
from redis.asyncio import Redis

from ..workload import ANSWER
from .chat import answer, ask, call_tools


@asynccontextmanager
async def opened(places, http_client=None):
    client = AsyncOpenAI(base_url=places.model, http_client=http_client)
    redis = Redis.from_url(places.redis, max_connections=1000)

    async def go_on(run_id, messages, text):
        async def add(message):
            messages.append(message)
            await redis.xadd(run_id, {"message": json.dumps(message)})

        await add({"role": "user", "content": text})
        while True:
            await add(reply := await ask(client, messages))
            if "tool_calls" not in reply:
                return reply["content"]
            for result in await call_tools(reply):
                await add(result)

    async def converse(run_id, request):
        await go_on(run_id, [], request)
        stored = [json.loads(fields[b"message"]) for _, fields in await redis.xrange(run_id)]
        return await go_on(run_id, stored, ANSWER)

    async with client, redis:
        yield converse


@asynccontextmanager
async def chatting(places, http_client=None):
    client = AsyncOpenAI(base_url=places.model, http_client=http_client)
    redis = Redis.from_url(places.redis)

    async def say(name, text):
        stored = [json.loads(fields[b"message"]) for _, fields in await redis.xrange(name)]
        message = {"role": "user", "content": text}
        await redis.xadd(name, {"message": json.dumps(message)})
        reply = await answer(client, [*stored, message])
        await redis.xadd(name, {"message": json.dumps(reply)})
        return reply["content"]

    async with client, redis:
        yield say


def on_aiohttp(places, work):
    """With the transport that the `openai` package offers for high concurrency."""
    return work(places, DefaultAioHttpClient())
