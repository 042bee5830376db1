"""A workflow that pays what its customer last asked for, and a bank whose ledger is a file."""

import json
import os
import re
from pathlib import Path

from pydantic import BaseModel, Field

from phasegate.fsm import Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

UNLUCKY = 13  # The bank pays an amount that ends so, and then hangs up.


class Payment(BaseModel):
    paid: bool = Field(False, description="The money has gone out.")
    paid_amount: int = 0
    receipt: str = ""


class Bank:
    """It does not heed idempotency keys, so every attempt shows."""

    def __init__(self, ledger=None):
        self.ledger, self.attempts = ledger, []

    def pay(self, run_id, amount):
        self.attempts.append(amount)
        if self.ledger:
            with Path(self.ledger).open("a") as file:
                file.write(json.dumps([run_id, amount]) + "\n")
        if amount % 100 == UNLUCKY:
            raise ConnectionError("the bank hung up")


async def pay(ctx: Context[Payment], amount: int = Field(gt=0), memo: str = "refund") -> str:
    """Pay the customer."""
    ctx.deps.pay(ctx.run_id, amount)
    ctx.state.paid, ctx.state.paid_amount = True, amount
    return "paid"


def _clerk(request):
    if re.search("rejected|declined", request.messages[-1].content):
        return Call("go_to_gave_up")
    said = " ".join(each.content for each in request.messages if each.role == "user")
    amounts = re.findall(r"\d+", said)
    return Call("pay", {"amount": int(amounts[-1])}) if amounts else "How much?"


def _describe(_, given):
    return f"Pay ${given['amount']} to the customer."


def paying(**options):
    payer = tool(approval=True, describe=_describe, **options)(pay)
    leave = [Exit("confirm", when=lambda s: s.paid), Exit("gave_up", offer="It was refused.")]
    return Workflow(
        "payments",
        state=Payment,
        model=ScriptedModel(_clerk),
        deps=Bank(os.environ.get("LEDGER")),
        phases=[
            Phase("pay", "Pay.", tools=[payer], asks_user=True, exits=leave),
            Phase("confirm", exits=[Exit("done", signal="receipt")]),
        ],
    )


payments = paying()
