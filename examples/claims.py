"""An insurance claim: the model reads a photo, and a person approves a large payment."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from phasegate.fsm import Hooks, Run, Workflow
from phasegate.models import Call, Message
from phasegate.phases import Exit, Phase
from phasegate.tools import BusinessError, Context, tool

Damage = Literal["scratch", "dent", "broken glass"]
PRICES: dict[Damage, int] = {"scratch": 150, "dent": 400, "broken glass": 900}
REVIEW_ABOVE = 500


class Claim(BaseModel):
    policy: str = ""
    damage: Damage | None = None
    photo: str = ""  # Its digest.
    amount: int = 0
    paid: bool = False


class Settlement(BaseModel):
    policy: str
    amount: int


@dataclass
class Insurer:
    """The app's own service. Its methods are the tools."""

    holders: dict[str, str] = field(default_factory=lambda: {"P-100": "ada", "P-200": "ben"})
    payments: dict[str, int] = field(default_factory=dict)  # By idempotency key.

    @tool(idempotent=True, transient=ConnectionError)
    def find_policy(self, ctx: Context[Claim], number: str) -> str:
        """Look up the customer's policy by its number."""
        holder = self.holders.get(number := number.strip().upper())
        if holder is None or ctx.owner not in (None, holder):
            raise BusinessError(f"This customer has no policy {number}.")
        ctx.state.policy = number
        return "It is in force."

    @tool(idempotent=True)
    def record_damage(self, ctx: Context[Claim], damage: Damage) -> str:
        """Record the damage that the photo shows."""
        photos = [file for file in ctx.files if file.media_type.startswith("image/")]
        if not photos:
            raise BusinessError("There is no photo.", instead="Ask the customer for one.")
        claim = ctx.state
        claim.damage, claim.photo, claim.amount = damage, photos[-1].digest, PRICES[damage]
        return f"The repair costs ${claim.amount}."

    @tool(
        approval=lambda claim, _: claim.amount > REVIEW_ABOVE,
        describe=lambda claim, _: f"${claim.amount} for {claim.damage}, on {claim.policy}",
    )
    def pay(self, ctx: Context[Claim]) -> None:
        """Pay the claim."""
        self.payments[ctx.idempotency_key] = ctx.state.amount
        ctx.state.paid = True


@dataclass
class Office(Hooks):
    outbox: dict[str, str] = field(default_factory=dict)  # Stands in for mail to the adjusters.

    def on_message(self, message: Message, run_id: str, owner: str | None) -> str:
        return re.sub(r"\b\d(?:[ -]?\d){12,18}\b", "[card number]", message.content)

    def on_rest(self, run: Run[Claim], key: str) -> None:
        for pending in run.pending:
            if pending.kind != "question":  # After a crash this may be repeated, with the same key.
                self.outbox[key] = f"Settle {pending.id} of claim {run.id}: {pending.description}"


insurer, office = Insurer(), Office()


@contextmanager
def deps(options: dict[str, Any], owner: str | None) -> Iterator[Insurer]:
    yield insurer  # A real app would open its database session here.


workflow = Workflow(
    "claims",
    state=Claim,
    phases=[
        Phase(
            "identify",
            "Find the customer's policy. Ask for its number if they have not given it.",
            tools=lambda insurer: [insurer.find_policy],
            asks_user=True,
            exits=[Exit("assess", when=lambda claim: bool(claim.policy))],
        ),
        Phase(
            "assess",
            "Record the damage that you see in the photo. If there is no photo, ask for one.",
            tools=lambda insurer: [insurer.record_damage],
            asks_user=True,
            exits=[Exit("pay", when=lambda claim: claim.damage is not None)],
        ),
        Phase(
            "pay",
            tools=lambda insurer: [insurer.pay],
            calls=lambda claim: [Call("pay")],
            exits=[
                Exit("done", when=lambda c: c.paid, message=lambda c: f"We have paid ${c.amount}."),
                Exit("gave_up", exhausted=True, message="We cannot pay this claim."),
            ],
        ),
    ],
    output=lambda claim: Settlement(policy=claim.policy, amount=claim.amount),
    deps=deps,
    hooks=office,
)
