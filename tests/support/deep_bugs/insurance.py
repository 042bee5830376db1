"""A home insurer's claims desk: claims, payouts and appeals."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from phasegate.fsm import Workflow
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import BusinessError, Context, tool

from ._steps import call, go

POSTCODES = {"H-3301": "LS1 4AP", "H-7745": "BS8 2QT"}
INVOICES = {"INV-204": ("H-3301", 800), "INV-377": ("H-3301", 250), "INV-512": ("H-7745", 400)}
WEEK = 7 * 24 * 3600


@dataclass
class Insurer:
    claims: dict = field(default_factory=dict)  # number -> its details

    def claimed(self):
        return [invoice for claim in self.claims.values() for invoice in claim["invoices"]]


class Ruling(BaseModel):
    percent: int = Field(ge=0, le=100, description="The share of the loss that is covered.")


class Case(BaseModel):
    policy: str = ""
    cause: Literal["water", "fire", "theft"] | None = None
    room: Literal["kitchen", "bathroom", "other"] | None = None
    invoices: list[str] = []
    claim: str = ""
    ruling: Ruling | None = None
    appeal_ruling: Ruling | None = None
    paid: bool = False


def tidy(number):
    return number.strip().upper()


def missing(s):
    if not s.cause:
        return "What caused the damage?"
    return None if s.room else "In which room?"


def has_evidence(s):
    return None if s.invoices else "A claim needs at least one invoice."


@tool(idempotent=True)
async def find_policy(ctx: Context[Case], number: str, postcode: str) -> None:
    """Identify the holder by policy number and postcode."""
    if POSTCODES.get(tidy(number)) != tidy(postcode):
        raise BusinessError("Those details match no policy.")
    ctx.state.policy = tidy(number)


@tool(idempotent=True)
async def list_claims(ctx: Context[Case]) -> list[str]:
    """List the holder's claims."""
    return [n for n, claim in ctx.deps.claims.items() if claim["policy"] == ctx.state.policy]


@tool
async def file_claim(ctx: Context[Case]) -> str:
    """File the claim with an adjuster."""
    s, insurer = ctx.state, ctx.deps
    if s.claim or not s.invoices or set(s.invoices) & set(insurer.claimed()):
        raise BusinessError("There is nothing new to file.")
    s.claim = f"C{len(insurer.claims) + 1}"
    insurer.claims[s.claim] = {
        "policy": s.policy,
        "invoices": list(s.invoices),
        "loss": sum(INVOICES[tidy(number)][1] for number in s.invoices),
        "paid": 0,
        "appealed": False,
    }
    return s.claim


@tool(approval=True, describe=lambda state, args: f"the payout of claim {state.claim}")
async def pay_claim(ctx: Context[Case]) -> None:
    """Pay what the adjuster allowed."""
    claim = ctx.deps.claims[ctx.state.claim]
    if not claim["paid"]:
        claim["paid"] = claim["loss"] * ctx.state.ruling.percent // 100
    ctx.state.paid = True


@tool(idempotent=True)
async def open_appeal(ctx: Context[Case], number: str) -> None:
    """Appeal against the ruling on a claim."""
    claim = ctx.deps.claims.get(tidy(number))
    if not claim or claim["policy"] != ctx.state.policy:
        raise BusinessError("The holder has no such claim.")
    if claim["appealed"] or claim["paid"] == claim["loss"]:
        raise BusinessError("That claim is closed.")
    ctx.state.claim = tidy(number)


def make(bug=None):
    @tool
    async def add_invoice(ctx: Context[Case], number: str) -> str:
        """Add a repairer's invoice to the claim."""
        s, key = ctx.state, tidy(number)
        if key not in INVOICES or INVOICES[key][0] != s.policy:
            raise BusinessError("No repairer has sent that invoice for this policy.")
        if key in map(tidy, s.invoices) or key in ctx.deps.claimed():
            raise BusinessError("That invoice is already claimed.")
        s.invoices.append(number if bug == "invoice-spelling" else key)
        return f"Added, for {INVOICES[key][1]}."

    @tool(approval=True, describe=lambda state, args: f"the appeal of claim {state.claim}")
    async def pay_appeal(ctx: Context[Case]) -> None:
        """Pay what the appeal allowed."""
        claim = ctx.deps.claims[ctx.state.claim]
        if not claim["appealed"]:
            due = claim["loss"] * ctx.state.appeal_ruling.percent // 100
            claim["paid"] += due if bug == "appeal-overpays" else max(0, due - claim["paid"])
            claim["appealed"] = True
        ctx.state.paid = True

    back = Exit("menu", offer="The holder wants something else.")
    settled = Exit("menu", when=lambda s: s.paid, message="It is settled.")
    refused = Exit("gave_up", offer="The payment was refused, so a person must take over.")
    workflow = Workflow(
        "insurance",
        Case,
        budget=Budget(steps=100),
        phases=[
            Phase(
                "policy",
                "Find the policy.",
                tools=[find_policy],
                asks_user=True,
                exits=[
                    Exit("menu", when=lambda s: s.policy),
                    Exit("gave_up", offer="They have no policy."),
                ],
            ),
            Phase(
                "menu",
                "Find out what they need.",
                tools=[list_claims],
                asks_user=True,
                exits=[
                    Exit("incident", offer="They want to make a claim."),
                    Exit("appeal", offer="They dispute a ruling."),
                    Exit("done", offer="They need nothing more."),
                ],
            ),
            Phase(
                "incident",
                "Note what happened.",
                fills=["cause", "room"],
                question=missing,
                resets=["cause", "room", "invoices"],
                exits=[Exit("evidence", when=lambda s: not missing(s))],
            ),
            Phase(
                "evidence",
                "Collect the invoices.",
                tools=[add_invoice],
                asks_user=True,
                exits=[
                    Exit("file", offer="There are no more invoices.", verify=has_evidence),
                    back,
                ],
            ),
            Phase(
                "file",
                "Read the claim back, then file it.",
                tools=[file_claim],
                asks_user=True,
                resets=["claim"],
                exits=[
                    Exit("adjuster", when=lambda s: s.claim),
                    Exit("evidence", offer="They have another invoice."),
                ],
            ),
            Phase(
                "adjuster",
                resets=["ruling"],
                exits=[
                    Exit("payout", signal="ruling", when=lambda s: s.ruling and s.ruling.percent),
                    Exit("menu", after=WEEK, message="Nothing has been allowed. You may appeal."),
                ],
            ),
            Phase(
                "payout",
                "Pay the claim.",
                tools=[pay_claim],
                resets=["paid"],
                exits=[settled, refused],
            ),
            Phase(
                "appeal",
                "Find the disputed claim.",
                tools=[list_claims, open_appeal],
                asks_user=True,
                resets=["claim"],
                exits=[Exit("panel", when=lambda s: s.claim), back],
            ),
            Phase(
                "panel",
                resets=["appeal_ruling"],
                exits=[
                    Exit(
                        "top_up",
                        signal="appeal_ruling",
                        when=lambda s: s.appeal_ruling and s.appeal_ruling.percent,
                    ),
                    Exit("menu", after=WEEK, message="The first ruling stands."),
                ],
            ),
            Phase(
                "top_up",
                "Pay the appeal.",
                tools=[pay_appeal],
                resets=["paid"],
                exits=[settled, refused],
            ),
        ],
    )

    insurer = Insurer()

    def an_invoice_is_claimed_once(run):
        claimed = [tidy(number) for number in insurer.claimed()]
        return len(set(claimed)) == len(claimed)

    def invoices_belong_to_the_policy(run):
        return all(
            INVOICES[tidy(number)][0] == claim["policy"]
            for claim in insurer.claims.values()
            for number in claim["invoices"]
        )

    def no_payout_exceeds_the_loss(run):
        return all(claim["paid"] <= claim["loss"] for claim in insurer.claims.values())

    return workflow, {
        "deps": insurer,
        "examples": {
            "find_policy": [{"number": n, "postcode": code} for n, code in POSTCODES.items()],
            "fill_in": [{"cause": "water", "room": "kitchen"}, {"cause": "theft", "room": "other"}],
            "add_invoice": [{"number": number} for number in [*INVOICES, "inv-377"]],
            "ruling": [{"percent": 100}, {"percent": 60}, {"percent": 0}],
            "open_appeal": [{"number": "C1"}],
            "appeal_ruling": [{"percent": 100}, {"percent": 0}],
        },
        "messages": ["A pipe burst in my kitchen", "That is all", "I disagree with the ruling"],
        "invariants": [
            an_invoice_is_claimed_once,
            invoices_belong_to_the_policy,
            no_payout_exceeds_the_loss,
        ],
    }


def _log_in(sim):
    sim.start("A pipe burst in my kitchen")
    call(sim, "find_policy", number="H-3301", postcode="LS1 4AP")


def _claim(sim, invoice, percent):
    go(sim, "incident")
    call(sim, "fill_in", cause="water", room="kitchen")
    call(sim, "add_invoice", number=invoice)
    go(sim, "file")
    call(sim, "file_claim")
    sim.signal("ruling", {"percent": percent})
    call(sim, "pay_claim")
    sim.approve()


def _invoice_spelling(sim):
    _log_in(sim)
    _claim(sim, "inv-377", 100)
    _claim(sim, "INV-377", 100)


def _appeal_overpays(sim):
    _log_in(sim)
    _claim(sim, "INV-204", 60)
    go(sim, "appeal")
    call(sim, "open_appeal", number="C1")
    sim.signal("appeal_ruling", {"percent": 100})
    call(sim, "pay_appeal")
    sim.approve()


PATHS = {"invoice-spelling": _invoice_spelling, "appeal-overpays": _appeal_overpays}
