"""LangGraph: a model node and a `ToolNode`, checkpointed to SQLite with the default durability."""

from contextlib import asynccontextmanager
from itertools import chain
from typing import Annotated, TypedDict

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from ..workload import ANSWER, CHAT_PROMPT, MODEL, STAGES, TOOLS, describe, perform, stage_after


def make_tool(name):
    @tool(name, description=describe(name))
    async def use(item: str, limit: int = 5) -> str:
        return perform(name, item)

    return use


@asynccontextmanager
async def opened(places, schema=MessagesState):
    model = ChatOpenAI(model=MODEL, base_url=places.model)
    tools = {name: make_tool(name) for name in TOOLS}
    bound = {stage: model.bind_tools([tools[name] for name in stage.tools]) for stage in STAGES}

    async def call_model(state):
        stage = stage_after(sum(message.type == "tool" for message in state["messages"]))
        reply = await bound[stage].ainvoke([SystemMessage(stage.prompt), *state["messages"]])
        return {"messages": [reply]}

    builder = StateGraph(schema)
    builder.add_node("model", call_model)
    builder.add_node("tools", ToolNode(list(tools.values())))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")

    async with AsyncSqliteSaver.from_conn_string(f"{places.folder}/checkpoints.db") as saver:
        graph = builder.compile(checkpointer=saver)

        async def converse(run_id, request):
            config = {"configurable": {"thread_id": run_id}, "recursion_limit": 2000}
            await graph.ainvoke({"messages": [HumanMessage(request)]}, config)
            state = await graph.ainvoke({"messages": [HumanMessage(ANSWER)]}, config)
            return state["messages"][-1].content

        yield converse


@asynccontextmanager
async def chatting(places, schema=MessagesState):
    model = ChatOpenAI(model=MODEL, base_url=places.model)

    async def call_model(state):
        return {"messages": [await model.ainvoke([SystemMessage(CHAT_PROMPT), *state["messages"]])]}

    builder = StateGraph(schema)
    builder.add_node("model", call_model)
    builder.add_edge(START, "model")

    async with AsyncSqliteSaver.from_conn_string(f"{places.folder}/conversations.db") as saver:
        graph = builder.compile(checkpointer=saver)

        async def say(name, text):
            config = {"configurable": {"thread_id": name}}
            state = await graph.ainvoke({"messages": [HumanMessage(text)]}, config)
            return state["messages"][-1].content

        yield say


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda messages, writes: [*messages, *chain(*writes)])]


def with_deltas(places, work):
    """`DeltaChannel`, which is in beta, stores changes in place of whole histories."""
    return work(places, Deltas)
