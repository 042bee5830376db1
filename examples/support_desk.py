"""A shop's support desk: verify the customer, then change, cancel or refund their order."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field
from support_shop import PRICES, Order, Shop

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import ArgumentError, BusinessError, Context, tool

TRIES = 3
LIMIT = 100  # Dollars that may go back on one order without a person's approval.
Dollars = Annotated[Decimal, Field(gt=0, max_digits=8, decimal_places=2)]


@asynccontextmanager
async def open_shop(options: Mapping[str, Any], owner: str | None) -> AsyncIterator[Shop]:
    yield Shop(Path(options["ledger"]).expanduser() if options.get("ledger") else None)


class Payment(BaseModel):
    amount: Decimal


class Case(BaseModel):
    tries: int = 0
    order: Order | None = None  # Set only once the customer is verified.
    new_item: str | None = None
    due: Decimal = Decimal(0)
    payment: Payment | None = None  # Set only by the signal of that name.
    changed: bool = False
    refunded: Decimal = Decimal(0)
    ticket: bool = False


@tool(idempotent=True)
def verify_customer(ctx: Context[Case], order_number: str, email: str) -> str:
    """Check the order number and the email address that the customer gave."""
    state, number, email = ctx.state, order_number.strip().upper(), email.strip().lower()
    if state.order or state.tries >= TRIES:
        raise BusinessError("Verification is over.")
    said = " ".join(ctx.user_messages).lower()
    if not (number and email and number.lower() in said and email in said):
        raise ArgumentError("Use only what the customer wrote. Ask them for what is missing.")
    # Calls in one turn run at once. Each changes this field, so each counts the ones before it.
    state.tries += 1
    order = ctx.deps.order(number)
    if order and order.email == email:
        state.order = order
        return "Verified."
    # A tool that raises changes nothing, so a wrong try returns.
    return f"They do not match. Tries left: {TRIES - state.tries}."


def current(ctx: Context[Case]) -> Order:
    """The verified order, if it is still what the guards and any approver saw."""
    order = ctx.state.order
    if order is None or order != ctx.deps.order(order.number):
        raise BusinessError("The order has changed meanwhile.", instead="Hand over to a person.")
    return order


@tool(idempotent=True)
def choose_item(ctx: Context[Case], item: str) -> str:
    """Choose the item that the customer wants instead.

    Args:
        item: The new item, not the one that they ordered.
    """
    order, item = current(ctx), item.strip().lower()
    if item not in PRICES or item == order.item:
        raise ArgumentError(field="item", expected=f"one of {sorted(PRICES.keys() - {order.item})}")
    if PRICES[item] < PRICES[order.item]:
        raise BusinessError("That item costs less.", instead="Offer to cancel, or a person.")
    ctx.state.new_item, ctx.state.due = item, PRICES[item] - PRICES[order.item]
    return f"It costs ${ctx.state.due} more."


@tool
def swap_item(ctx: Context[Case]) -> str:
    """Change the order."""
    order = current(ctx)
    ctx.deps.record(ctx.idempotency_key, "change", order.number, item=ctx.state.new_item)
    ctx.state.changed = True
    return "Changed."


@tool(
    approval=lambda s, args: s.order.refundable > LIMIT,
    describe=lambda s, args: f"cancelling {s.order.number} and refunding ${s.order.refundable}",
)
def cancel_order(ctx: Context[Case]) -> str:
    """Cancel the order, and refund it in full."""
    order = current(ctx)
    if order.status == "cancelled":
        raise BusinessError("It is cancelled already.")
    return pay_back(ctx, "cancel", order, order.refundable)


@tool(
    # Earlier refunds count, so that a large one cannot pass in parts.
    approval=lambda s, args: s.order.refunded + args["amount"] > LIMIT,
    describe=lambda s, args: f"a refund of ${args['amount']} on {s.order.number}",
)
def refund(ctx: Context[Case], amount: Dollars) -> str:
    """Refund all or part of the order."""
    order = current(ctx)
    if amount > order.refundable:
        raise BusinessError(f"At most ${order.refundable} can be refunded.")
    return pay_back(ctx, "refund", order, amount)


def pay_back(ctx: Context[Case], action: str, order: Order, amount: Decimal) -> str:
    ctx.deps.record(ctx.idempotency_key, action, order.number, refund=amount)
    ctx.state.order = ctx.deps.order(order.number)
    ctx.state.refunded += amount
    return f"Refunded ${amount}."


@tool(idempotent=True)  # The shop drops a repeat by its key.
def open_ticket(ctx: Context[Case]) -> str:
    """Leave the case to a person."""
    number = ctx.state.order.number if ctx.state.order else "unverified"
    ctx.deps.record(ctx.idempotency_key, "ticket", number, run=ctx.run_id)
    ctx.state.ticket = True
    return "Opened."


PAID_BACK = Exit(
    "done",
    when=lambda s: s.refunded,
    message=lambda s: f"${s.refunded} is refunded. The order's status: {s.order.status}.",
)
OTHER = Exit("triage", offer="The customer wants something else, or nothing more.")

workflow = Workflow(
    "support_desk",
    state=Case,
    deps=open_shop,
    invariants=[lambda s: not s.changed or not s.due or (s.payment and s.payment.amount == s.due)],
    exits=[
        Exit("person", offer="Hand over to a person: the customer asks, or you cannot help."),
        Exit("person", signal="takeover"),
        Exit("person", exhausted=True),
    ],
    phases=[
        Phase(
            "verify",
            "Ask the customer for their order number and email address, and verify them.",
            tools=[verify_customer],
            asks_user=True,
            view=["tries"],
            exits=[
                Exit("triage", when=lambda s: s.order),
                Exit("person", when=lambda s: s.tries >= TRIES),
            ],
        ),
        Phase(
            "triage",
            "Find out what the customer wants. An open order can be changed or cancelled, "
            "and a shipped one refunded.",
            asks_user=True,
            view=["order"],
            exits=[
                Exit("change", offer="Swap the item.", when=lambda s: s.order.status == "open"),
                Exit("cancel", offer="Cancel it.", when=lambda s: s.order.status == "open"),
                Exit("refund", offer="Refund it.", when=lambda s: s.order.status == "shipped"),
                Exit("done", offer="They need nothing more.", message="Thank you for writing."),
            ],
        ),
        Phase(
            "change",
            "Choose the new item that the customer asks for. If they have named none, ask.",
            tools=[choose_item],
            asks_user=True,
            view=lambda s: {"order": s.order, "prices": PRICES},
            exits=[
                Exit("payment", when=lambda s: s.due > 0),
                Exit("swap", when=lambda s: s.new_item),
                OTHER,
            ],
        ),
        Phase(
            "payment",
            "Tell the customer what is due. The change is made when the bank reports the payment.",
            view=["new_item", "due"],
            exits=[
                Exit(
                    "swap", signal="payment", when=lambda s: s.payment and s.payment.amount == s.due
                ),
                Exit("person", signal="payment", reason="another amount was paid"),
                Exit("gave_up", after=timedelta(days=3), message="Unpaid, so the order stands."),
            ],
        ),
        Phase(
            "swap",
            tools=[swap_item],
            calls=lambda s: [Call("swap_item")],
            exits=[
                Exit(
                    "done",
                    when=lambda s: s.changed,
                    message=lambda s: f"Order {s.order.number} is now for a {s.new_item}.",
                )
            ],
        ),
        Phase(
            "cancel",
            "Cancel the order. If that is rejected, tell the customer why.",
            tools=[cancel_order],
            asks_user=True,
            view=["order"],
            exits=[PAID_BACK, OTHER],
        ),
        Phase(
            "refund",
            "Refund what the customer is owed. If that is rejected, tell them why.",
            tools=[refund],
            asks_user=True,
            view=lambda s: {"order": s.order, "refundable": s.order.refundable},
            exits=[PAID_BACK, OTHER],
        ),
        Phase(
            "person",
            tools=[open_ticket],
            calls=lambda s: [Call("open_ticket")],
            exits=[
                Exit(
                    "gave_up",
                    when=lambda s: s.ticket,
                    reason="handed over",
                    message="A person will take it from here.",
                )
            ],
        ),
    ],
)
