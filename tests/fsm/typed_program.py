"""Type-checked by `test_types.py`, and never run. A line that ends in "wrong" is an error."""

from dataclasses import dataclass
from typing import Any, assert_type

from pydantic import BaseModel

from phasegate.fsm import Controller, Event, Hooks, Proceed, Run, Send, SyncController, Workflow
from phasegate.models import Call, Message, Reply, Request
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool


class Refund(BaseModel):
    order: str = ""
    cents: int = 0


@dataclass
class Shop:
    name: str


@tool
def find(ctx: Context[Refund, Shop]) -> str:
    assert_type(ctx.deps, Shop)
    return ctx.deps.nmae  # wrong


class Mine(Hooks):
    def on_message(self, message: Message, run_id: str, owner: str | None) -> str:
        return message.content

    async def around_request(self, ctx: Context[Refund], request: Request, send: Send) -> Reply:
        return await send(request, stream=True)

    async def around_call(self, ctx: Context[Refund, Shop], call: Call, proceed: Proceed) -> str:
        return (await proceed()).text

    async def on_rest(self, run: Run[Refund], key: str) -> None:
        assert_type(run.state, Refund)


phases = [Phase("find", lambda s, shop: shop.name, tools=[find], exits=[Exit("done")])]
refunds = Workflow("refunds", state=Refund, phases=phases, output=lambda s: s.cents, hooks=Mine())

with SyncController(refunds, store=":memory:") as blocking:
    run = blocking.start("Hello")
    assert_type(run.state, Refund)
    assert_type(blocking.runs()[0].state, Refund)
    print(run.output + 1)
    print(run.state.ordr)  # wrong
    print(run.output.upper())  # wrong
    blocking.send(run, "Hello")  # wrong
    blocking.start("Hello", onwer="ann")  # wrong
    for each in blocking.events(run.id):
        if each.type == "moved":
            assert_type(each.to, str)
        print(each.to)  # wrong

SyncController(refunds, modle=None)  # wrong


async def main() -> None:
    async with Controller(refunds) as controller:
        run = await controller.start("Hello")
        assert_type(run.state.cents, int)
        print((await controller.get(run.id)).state.ordr)  # wrong
        async for event in controller.events(run.id):
            if event.type == "text":
                assert_type(event.restart, bool)
                print(event.tool)  # wrong


# Programs with the plain names, as they were written before these took parameters.


@tool
def old_tool(ctx: Context[Refund]) -> Any:
    return ctx.deps.anything


async def old_program(workflow: Workflow, controller: Controller, sync: SyncController) -> Run:
    events: list[Event] = [event async for event in controller.events("id")]
    events += sync.events("id")
    print(workflow.state.model_fields, (await controller.start("Hi")).state.anything)
    return sync.start("Hello")


stateless = Workflow("plain", phases=phases)
old = old_program(refunds, Controller(refunds), SyncController(stateless))
print(SyncController(stateless).start("Hello").output.anything)
