from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.phases import Exit, Phase
from phasegate.tools import BusinessError, Context, tool

ORDERS = {"A-17": 40}


class Refund(BaseModel):
    amount: int | None = None
    paid: bool = False


@tool(idempotent=True)
def find_order(ctx: Context[Refund], number: str) -> str:
    """Look up an order by its number."""
    if number not in ORDERS:
        raise BusinessError(f"There is no order {number}.")
    ctx.state.amount = ORDERS[number]
    return f"It cost ${ctx.state.amount}."


@tool(approval=True)
def pay_back(ctx: Context[Refund]) -> str:
    """Refund the order."""
    if ctx.state.paid:  # One reply may hold the call twice.
        raise BusinessError("It is refunded already.")
    ctx.state.paid = True
    return f"Refunded ${ctx.state.amount}."


refunds = Workflow(
    "refunds",
    state=Refund,
    phases=[
        Phase(
            "identify",
            "Find the customer's order.",
            tools=[find_order],
            asks_user=True,
            exits=[Exit("pay", when=lambda s: s.amount is not None)],
        ),
        Phase("pay", "Refund it.", tools=[pay_back], exits=[Exit("done", when=lambda s: s.paid)]),
    ],
)
