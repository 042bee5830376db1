"""Pydantic AI: dynamic instructions and a filtered toolset.

Its history goes to Redis only when it replies to the user. Surviving a crash in between takes one
of its durable execution integrations, which would add to its cost.
"""

from contextlib import asynccontextmanager

from pydantic_ai import Agent, FunctionToolset, ModelMessagesTypeAdapter, RunContext, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits
from redis.asyncio import Redis

from ..workload import ANSWER, CHAT_PROMPT, MODEL, TOOLS, describe, perform, stage_after


def make_tool(name):
    async def use(ctx: RunContext[list], item: str, limit: int = 5) -> str:
        ctx.deps.append(item)
        return perform(name, item)

    return Tool(use, name=name, description=describe(name))


async def instructions(ctx: RunContext[list]) -> str:
    return stage_after(len(ctx.deps)).prompt


def offered(ctx, definition):
    return definition.name in stage_after(len(ctx.deps)).tools


@asynccontextmanager
async def opened(places):
    redis = Redis.from_url(places.redis, max_connections=1000)
    agent = Agent(
        OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=places.model)),
        deps_type=list,
        instructions=instructions,
        toolsets=[FunctionToolset([make_tool(name) for name in TOOLS]).filtered(offered)],
    )

    async def go_on(run_id, history, text):
        limits = UsageLimits(request_limit=1000)
        result = await agent.run(text, message_history=history, deps=[], usage_limits=limits)
        await redis.set(run_id, result.all_messages_json())
        return result.output

    async def converse(run_id, request):
        await go_on(run_id, [], request)
        history = ModelMessagesTypeAdapter.validate_json(await redis.get(run_id))
        return await go_on(run_id, history, ANSWER)

    async with agent, redis:
        yield converse


@asynccontextmanager
async def chatting(places):
    redis = Redis.from_url(places.redis)
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=places.model))
    agent = Agent(model, instructions=CHAT_PROMPT)

    async def say(name, text):
        history = ModelMessagesTypeAdapter.validate_json(await redis.get(name) or "[]")
        result = await agent.run(text, message_history=history)
        await redis.set(name, result.all_messages_json())
        return result.output

    async with agent, redis:
        yield say
