"""Burr: three actions around the `openai` package, persisted to Redis after each."""

from contextlib import asynccontextmanager
from functools import partial

from burr.core import ApplicationBuilder, GraphBuilder, State, action, when
from burr.integrations.persisters.b_redis import AsyncRedisBasePersister
from openai import AsyncOpenAI
from redis.asyncio import Redis

from ..workload import ANSWER
from .chat import answer, ask, call_tools


@action(reads=[], writes=["messages"])
async def listen(state: State, text: str) -> State:
    return state.append(messages={"role": "user", "content": text})


@action(reads=["messages"], writes=["messages", "calling"])
async def model(state: State, client: AsyncOpenAI) -> State:
    reply = await ask(client, state["messages"])
    return state.append(messages=reply).update(calling="tool_calls" in reply)


@action(reads=["messages"], writes=["messages"])
async def tools(state: State) -> State:
    return state.extend(messages=await call_tools(state["messages"][-1]))


@action(reads=["messages"], writes=["messages"])
async def respond(state: State, client: AsyncOpenAI) -> State:
    return state.append(messages=await answer(client, state["messages"]))


async def go_on(graph, persister, run_id, text):
    app = await (
        ApplicationBuilder()
        .with_graph(graph)
        .with_identifiers(app_id=run_id, partition_key="shopping")
        .initialize_from(
            persister,
            resume_at_next_action=True,
            default_state={"messages": []},
            default_entrypoint="listen",
        )
        .with_state_persister(persister)
        .abuild()
    )
    *_, state = await app.arun(halt_before=["listen"], inputs={"text": text})
    return state["messages"][-1]["content"]


@asynccontextmanager
async def opened(places):
    client = AsyncOpenAI(base_url=places.model)
    persister = AsyncRedisBasePersister(Redis.from_url(places.redis, max_connections=1000))
    graph = (
        GraphBuilder()
        .with_actions(listen=listen, model=model.bind(client=client), tools=tools)
        .with_transitions(
            ("listen", "model"),
            ("model", "tools", when(calling=True)),
            ("model", "listen"),
            ("tools", "model"),
        )
        .build()
    )

    async def converse(run_id, request):
        await go_on(graph, persister, run_id, request)
        return await go_on(graph, persister, run_id, ANSWER)

    async with client, persister:
        yield converse


@asynccontextmanager
async def chatting(places):
    client = AsyncOpenAI(base_url=places.model)
    persister = AsyncRedisBasePersister(Redis.from_url(places.redis))
    graph = (
        GraphBuilder()
        .with_actions(listen=listen, respond=respond.bind(client=client))
        .with_transitions(("listen", "respond"), ("respond", "listen"))
        .build()
    )
    async with client, persister:
        yield partial(go_on, graph, persister)
