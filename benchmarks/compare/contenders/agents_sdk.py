"""The OpenAI Agents SDK: dynamic instructions, `is_enabled` tools, and a Redis session."""

from contextlib import asynccontextmanager

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    RunContextWrapper,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from agents.extensions.memory import RedisSession
from openai import AsyncOpenAI
from redis.asyncio import Redis

from ..workload import ANSWER, CHAT_PROMPT, MODEL, TOOLS, describe, perform, stage_after

set_tracing_disabled(True)


def make_tool(name):
    @function_tool(
        name_override=name,
        description_override=describe(name),
        is_enabled=lambda ctx, agent: name in stage_after(len(ctx.context)).tools,
    )
    async def use(ctx: RunContextWrapper[list], item: str, limit: int = 5) -> str:
        ctx.context.append(item)
        return perform(name, item)

    return use


@asynccontextmanager
async def opened(places):
    client = AsyncOpenAI(base_url=places.model)
    redis = Redis.from_url(places.redis, max_connections=1000)
    agent = Agent(
        name="shopping",
        instructions=lambda ctx, agent: stage_after(len(ctx.context)).prompt,
        tools=[make_tool(name) for name in TOOLS],
        model=OpenAIChatCompletionsModel(MODEL, client),
    )

    async def converse(run_id, request):
        session, items = RedisSession(run_id, redis_client=redis), []
        await Runner.run(agent, request, session=session, context=items)
        result = await Runner.run(agent, ANSWER, session=session, context=items, max_turns=1000)
        return result.final_output

    async with client, redis:
        yield converse


@asynccontextmanager
async def chatting(places):
    client, redis = AsyncOpenAI(base_url=places.model), Redis.from_url(places.redis)
    model = OpenAIChatCompletionsModel(MODEL, client)
    agent = Agent(name="chat", instructions=CHAT_PROMPT, model=model)

    async def say(name, text):
        result = await Runner.run(agent, text, session=RedisSession(name, redis_client=redis))
        return result.final_output

    async with client, redis:
        yield say
