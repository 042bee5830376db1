"""The workflow, in two releases. It checks an order, and pays it once a person approves."""

import asyncio
import random
import secrets
from collections import Counter

from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

from .ledger import Pen
from .waiting import PATIENCE

NAME = "payouts"
LINGERERS = 4  # In each process.


class Payout(BaseModel):
    order: str = ""
    may_linger: bool = False
    checked: bool = False
    paid: bool = False


class StampedPayout(Payout):
    stamp: str = "-"


class Bank:
    """Pays into the ledger.

    While the file "linger" exists, a few payments stop just before or just after the money moves.
    So a fault finds both kinds, however late it strikes.
    """

    def __init__(self, pen):
        self.pen, self.sign = pen, pen.path.with_name("linger")
        self.lingering = Counter(began=0, paid=0)

    async def pay(self, order, key, may_linger):
        lingers = may_linger and self.lingering.total() < LINGERERS and self.sign.exists()
        stop = min(self.lingering, key=self.lingering.get) if lingers else None
        self.lingering[stop or "began"] += lingers
        try:
            for stage in ("began", "paid"):
                self.pen.note(stage, order, key)
                if stage == stop:
                    self.pen.note("lingers", order, stage)
                await asyncio.sleep(random.uniform(0.02, 0.2))
                while stage == stop and self.sign.exists():
                    await asyncio.sleep(0.1)
        finally:
            self.lingering[stop or "began"] -= lingers
            self.pen.note("over", order)


def answer(request):
    """Call the phase's tool, or give up after a rejection."""
    rejected = "rejected" in request.messages[-1].content
    return Call(request.tools[-1].name if rejected else request.phase)


def payouts(folder, release):
    """Release 2 adds `stamp`. A field with a default needs no new `Workflow(version=)`."""
    pen, state = Pen(folder, release), {1: Payout, 2: StampedPayout}[release]
    bank = Bank(pen)

    @tool(idempotent=True)
    async def check(ctx: Context):
        await asyncio.sleep(0.05)
        ctx.state.checked = True
        if release == 2:
            ctx.state.stamp = secrets.token_hex(4)
        pen.note("checked", ctx.state.order, getattr(ctx.state, "stamp", "-"))

    @tool(approval=True, timeout=PATIENCE)
    async def pay(ctx: Context):
        await bank.pay(ctx.state.order, ctx.idempotency_key, ctx.state.may_linger)
        ctx.state.paid = True

    ends = [Exit("done", when=lambda s: s.paid), Exit("gave_up", offer="It may not be paid.")]
    phases = [
        Phase("check", "Check it.", tools=[check], exits=[Exit("pay", when=lambda s: s.checked)]),
        Phase("pay", "Pay it.", tools=[pay], exits=ends),
    ]
    return Workflow(NAME, state=state, phases=phases, model=ScriptedModel(answer))
