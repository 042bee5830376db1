"""A refund that people decide on, alone or deep in a tree of runs. The message is the amount."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated
from uuid import uuid4

from pydantic import BaseModel, Field

from phasegate.fsm import Controller, Workflow
from phasegate.fsm.audit.replay import replayed
from phasegate.fsm.fold import Fold
from phasegate.fsm.journal import restore, save
from phasegate.fsm.runtime.family import read_tree
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, TransientError, tool

BOTH = "owner", "operator"


class Bank:
    """It pays as often as it is asked to, whatever the key. `faults` are met in turn."""

    def __init__(self, *faults):
        self.faults, self.paid, self.asked = [*faults], [], 0

    @property
    def amounts(self):
        return [amount for _, amount, _ in self.paid]


class Refund(BaseModel):
    paid: bool = False
    note: str = ""


async def refund(
    ctx: Context[Refund],
    amount: Annotated[int, Field(gt=0)],
    reference: Annotated[str, Field(default_factory=lambda: uuid4().hex)],
):
    """Refund the order. Use it once."""
    fault = ctx.deps.faults.pop(0) if ctx.deps.faults else ""
    if fault == "lost request":
        raise TransientError("the line dropped")
    if fault == "hang":
        await asyncio.Event().wait()
    ctx.deps.paid.append((ctx.idempotency_key, amount, reference))
    if fault == "lost reply":
        raise TransientError("the line dropped")
    ctx.state.paid = True
    return "refunded"


async def ask_bank(ctx, args):
    ctx.deps.asked += 1
    ctx.state.paid = any(key == ctx.idempotency_key for key, _, _ in ctx.deps.paid)
    return ctx.state.paid and f"refunded {args['amount']}"


def clerk(request):
    last = request.messages[-1]
    if last.role == "tool" or not last.content.isdecimal():
        return "How much?"
    return Call("refund", {"amount": int(last.content)})


def till(depth=0, by_code=False, flow=None, **options):
    """`flow` has the options of the workflow at the top, and `options` those of the tool."""
    paying = {"tools": [tool(refund, **options)], "exits": [Exit("done", when=lambda s: s.paid)]}
    if by_code:
        phase = Phase("pay", calls=lambda _: [Call("refund", {"amount": 150})], **paying)
    else:
        phase = Phase("pay", "Refund.", asks_user=True, model=ScriptedModel(clerk), **paying)
    name, phases = "till", [phase]
    for level in range(depth):
        hand = Workflow(name, Refund, phases).as_tool(name="hand")
        calls = lambda _: [Call("hand", {"message": "150"})]  # noqa: E731
        name, phases = (
            f"up{level}",
            [Phase("hand", tools=[hand], calls=calls, exits=[Exit("done")])],
        )
    return Workflow(name, Refund, phases, **flow or {})


def says_yes(text):
    return text.strip().lower() == "yes"


@asynccontextmanager
async def opened(workflow, *faults, store=":memory:", **options):
    """A controller, and a run that asks for 150. Afterwards the run must replay."""
    async with Controller(workflow, store=store, deps=Bank(*faults), **options) as c:
        c.bank = c.dispatcher.deps
        run = await c.start("150", owner="sam")
        yield c, run
        journals = await read_tree(c.store, run.id)
        for id, events in journals.items():
            fold = Fold.of(id, events)
            assert restore(save(fold)).decisions == fold.decisions
        events = journals.pop(run.id)
        assert (await replayed(workflow, run.id, events, journals)).difference is None


consenting = till(flow={"means_yes": says_yes, "deps": Bank()}, approval=True, approver=BOTH)
unlucky = till(by_code=True, flow={"deps": lambda options, owner: nullcontext(Bank("lost reply"))})
chatty = till(flow={"deps": lambda options, owner: nullcontext(Bank("lost reply"))})
