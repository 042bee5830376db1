"""Workflows inside workflows. A message is the work: "pay 5", "ask", "quit", or any word."""

import asyncio
from collections import Counter

from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, FatalError, TransientError, tool


class World:
    """The deps: what the tools really did."""

    def __init__(self):
        self.paid, self.runs = Counter(), Counter()
        self.busy = self.most_busy = 0
        self.go = asyncio.Event()


class Work(BaseModel):
    result: str = ""
    receipt: str = ""


@tool(idempotent=True)
async def finish(ctx: Context[Work], text: str, sleep: float = 0) -> str:
    world = ctx.deps
    world.runs[ctx.run_id] += 1
    world.busy += 1
    world.most_busy = max(world.most_busy, world.busy)
    try:
        await (world.go.wait() if text == "hang" else asyncio.sleep(sleep))
    finally:
        world.busy -= 1
    if text == "break":
        raise FatalError("the disk at /secret/path is full")
    ctx.state.result = text.upper()
    return "inner traffic"


@tool(idempotent=True)
async def step(number: int) -> str:
    return f"step {number}"


async def _pay(ctx: Context[Work], amount: int) -> str:
    ctx.deps.paid[ctx.idempotency_key] += 1
    if amount == 13:
        raise TransientError("the line dropped")
    if amount == 99:
        await ctx.deps.go.wait()
    ctx.state.result = f"paid {amount}"
    return "paid"


def do_as_told(request):
    said = [
        m.content for m in request.messages if m.role == "user" and "[controller]" not in m.content
    ]
    verb, _, rest = said[-1].partition(" ")
    last, turns = request.messages[-1], sum(m.role == "assistant" for m in request.messages)
    if verb == "quit" or (last.role == "tool" and "rejected" in last.content):
        return Call("go_to_gave_up")
    if verb in ("pay", "wire"):
        return Call(verb, {"amount": int(rest)})
    if verb == "ask":
        return f"Which {rest}?"
    if verb == "bill":
        return Call("go_to_billing")
    if verb == "steps" and turns < int(rest) - 1:
        return Call("step", {"number": turns})
    return Call("finish", {"text": verb, "sleep": float(rest or 0) * (verb != "steps")})


def worker(**options):
    tools = [finish, step, tool(_pay, name="pay", approval=True), tool(_pay, name="wire")]
    exits = [
        Exit("done", when=lambda s: s.result != ""),
        Exit("gave_up", offer="Give up.", reason="no way", message="I cannot."),
        Exit("billing", offer="Wait for the money."),
    ]
    billing = [Exit("done", signal="receipt"), Exit("gave_up", after=3600, reason="unpaid")]
    phases = [
        Phase("work", "Do it.", tools=tools, asks_user=True, exits=exits),
        Phase("billing", exits=billing),
    ]
    usual = {"model": ScriptedModel(do_as_told), "output": lambda s: s.result or s.receipt}
    return Workflow("worker", Work, phases, **usual | options)


class Job(BaseModel):
    parts: list[str] = []
    results: list[str] = []
    joined: bool = False


def keep(state, child):
    state.results.append(child.output)


@tool(idempotent=True)
async def split(ctx: Context[Job], separator: str) -> str:
    ctx.state.parts = ctx.user_messages[0].split(separator)
    return "split"


def boss(child=None, name="boss", separator=",", exits=(), concurrency=8, **options):
    """It needs no model. Each part of its message goes to a child."""
    hand = (child or worker()).as_tool(name="hand", then=keep)
    phases = [
        Phase(
            "plan",
            tools=[split],
            calls=lambda _: [Call("split", {"separator": separator})],
            exits=[Exit("fan")],
        ),
        Phase(
            "fan",
            tools=[hand],
            calls=lambda s: [Call("hand", {"message": part}) for part in s.parts],
            concurrency=concurrency,
            exits=[*exits, Exit("done"), Exit("gave_up", exhausted=True)],
        ),
    ]
    usual = {"budget": Budget(steps=10_000), "output": lambda s: "+".join(s.results)}
    return Workflow(name, Job, phases, **usual | options)


def chief(**options):
    """Three levels: "a,b;c" is two bosses, with two workers and one."""
    return boss(boss(), "chief", ";", **options)


async def stored(store):
    """The status of every run in the store, by id."""
    return {each.id: each.status for each in await store.listings(limit=100_000)}


workflow = chief(deps=World())
