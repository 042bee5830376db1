"""Small workflows with one bug each. Every function gives the arguments of `check`."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase
from phasegate.testing import at_most_once, never_before
from phasegate.tools import BusinessError, Context, tool

BUGS = {}


def planted(symptom):
    def register(make):
        BUGS[make.__name__] = make, re.compile(symptom)
        return make

    return register


class Shop(BaseModel):
    items: list[str] = []
    searched: bool = False
    amount: int = 0
    quote: int | None = None
    verified: bool = False
    approved: bool = False
    paid: bool = False
    shipped: bool = False
    tries: int = 0
    kind: str = ""
    ticket: str = ""
    stock: int = Field(default=2, ge=0)


@dataclass
class Bank:
    charges: list[int] = field(default_factory=list)


def flow(*phases, **options):
    return Workflow("shop", Shop, list(phases), **options)


@tool(idempotent=True)
async def set_amount(ctx: Context[Shop], amount: int = 1) -> str:
    ctx.state.amount = max(amount, 1)
    return "Noted."


@tool
async def charge(ctx: Context[Shop]) -> str:
    if ctx.deps:
        ctx.deps.charges.append(ctx.state.amount)
    ctx.state.paid = True
    return "Charged."


@tool
async def ship(ctx: Context[Shop]) -> str:
    ctx.state.shipped = True
    return "Shipped."


@tool(approval=True)
async def sign_off(ctx: Context[Shop]) -> str:
    ctx.state.approved = True
    return "Signed."


@tool(idempotent=True)
async def search(ctx: Context[Shop], query: str) -> list[str]:
    ctx.state.items = [name for name in ("tent", "tea") if query == name]
    ctx.state.searched = True
    return ctx.state.items


@tool(idempotent=True)
async def verify(ctx: Context[Shop], pin: str) -> str:
    if pin != "4711":
        raise BusinessError("That is not the PIN.")
    ctx.state.verified = True
    return "Verified."


PAY = Phase("pay", "Charge.", tools=[charge], exits=[Exit("done", when=lambda s: s.paid)])
TENT, PIN = {"search": [{"query": "tent"}]}, {"verify": [{"pin": "4711"}]}


def ordering(*exits):
    return Phase("order", "Take the order.", tools=[set_amount], exits=exits)


@planted("amount <= 100 or")
def an_exit_skips_approval(mended):
    limit = 100 if mended else 1000
    order = ordering(
        Exit("pay", when=lambda s: 0 < s.amount <= limit), Exit("review", lambda s: s.amount > 100)
    )
    review = Phase("review", "Ask.", tools=[sign_off], exits=[Exit("pay", lambda s: s.approved)])
    return flow(order, review, PAY), {
        "invariants": [lambda r: not r.state.paid or r.state.amount <= 100 or r.state.approved]
    }


@planted("IndexError")
def a_guard_fails_on_an_empty_list(mended):
    found = (lambda s: s.items[:1] == ["tent"]) if mended else (lambda s: s.items[0] == "tent")
    look = Phase("look", "Search.", tools=[search], exits=[Exit("done", found)])
    return flow(look), {"examples": TENT}


@planted("quote ==")
def stale_data_after_a_way_back(mended):
    @tool(idempotent=True)
    async def price(ctx: Context[Shop]) -> int:
        ctx.state.quote = ctx.state.amount * 2
        return ctx.state.quote

    @tool(idempotent=True)
    async def terms() -> str:
        return "No returns."

    quoting = Phase(
        "quote",
        "Price it.",
        tools=[price, terms],
        resets=["quote"] * mended,
        exits=[Exit("pay", lambda s: s.quote is not None)],
    )
    back = Exit("order", offer="The customer wants another amount.")
    pay = Phase("pay", "Charge.", tools=[charge], exits=[Exit("done", lambda s: s.paid), back])
    return flow(ordering(Exit("quote")), quoting, pay), {
        "invariants": [lambda r: not r.state.paid or r.state.quote == r.state.amount * 2]
    }


def _revisited(mended):
    @tool(name="charge")
    async def charge_once(ctx: Context[Shop]) -> str:
        if ctx.state.paid and mended:
            raise BusinessError("It is paid.")
        return await charge(ctx)

    skip = [Exit("ship", lambda s: s.paid)] * mended
    pay = Phase("pay", "Charge.", tools=[charge_once], exits=[Exit("ship", lambda s: s.paid)])
    back = Exit("order", offer="Change the order.")
    post = Phase("ship", "Ship.", tools=[ship], exits=[Exit("done", lambda s: s.shipped), back])
    return flow(ordering(*skip, Exit("pay")), pay, post)


@planted("charge at most once")
def a_double_charge_through_a_revisited_phase(mended):
    return _revisited(mended), {"invariants": [at_most_once("charge")]}


@planted("charges")
def a_double_charge_that_only_the_bank_sees(mended):
    bank = Bank()
    return _revisited(mended), {"deps": bank, "invariants": [lambda r: len(bank.charges) <= 1]}


@planted("order>gave_up .*order>pay came first")
def two_exits_shadow_each_other(mended):
    exits = [Exit("pay", lambda s: s.amount > 0), Exit("gave_up", lambda s: s.amount > 5000)]
    return flow(ordering(*(exits[::-1] if mended else exits)), PAY), {}


@planted("order>gave_up .*guard never held")
def a_dead_guard(mended):
    dead = (lambda s: s.amount == 37) if mended else (lambda s: s.amount < 0)
    return flow(ordering(Exit("gave_up", dead), Exit("pay")), PAY), {}


@planted("charge never before verify")
def an_offer_jumps_past_verification(mended):
    jump = Exit("pay", (lambda s: s.verified) if mended else None, offer="The customer will pay.")
    front = Phase("front", "Who is it?", tools=[verify], asks_user=True, exits=[jump])
    return flow(front, PAY), {"examples": PIN, "invariants": [never_before("charge", "verify")]}


@planted("TypeError")
def a_prompt_fails_after_exhaustion(mended):
    def apology(state):
        return f"Say sorry, and offer {(state.quote or 0 if mended else state.quote) + 5}."

    @tool(idempotent=True)
    async def price(ctx: Context[Shop]) -> None:
        ctx.state.quote = 5

    exits = [Exit("sorry", lambda s: s.quote), Exit("sorry", exhausted=True)]
    quoting = Phase("quote", "Price it.", tools=[price], budget=Budget(steps=3), exits=exits)
    return flow(quoting, Phase("sorry", apology, exits=[Exit("done", offer="Finish.")])), {}


@planted("ZeroDivisionError")
def a_tool_fails_on_zero(mended):
    @tool(idempotent=True)
    async def split(ctx: Context[Shop], people: int) -> None:
        ctx.state.amount = 100 // (max(people, 1) if mended else people)

    return flow(Phase("split", "Split the bill.", tools=[split], exits=[Exit("done")])), {}


@planted("state.stock")
def a_third_sale_breaks_the_state(mended):
    @tool
    async def sell(ctx: Context[Shop], item: Literal["a", "b", "c"]) -> None:
        if mended and not ctx.state.stock:
            raise BusinessError("Sold out.")
        ctx.state.stock -= 1

    return flow(Phase("sell", "Sell.", tools=[sell], exits=[Exit("done", offer="Close.")])), {}


@planted("paid or not shipped")
def an_expiry_ships_unpaid_goods(mended):
    wait = Phase(
        "wait",
        exits=[Exit("ship", signal="paid"), Exit("gave_up" if mended else "ship", after=86400)],
    )
    post = Phase("ship", tools=[ship], calls=lambda s: [Call("ship")], exits=[Exit("done")])
    invariants = [lambda s: s.paid or not s.shipped]
    return flow(ordering(Exit("wait")), wait, post, invariants=invariants), {}


@planted("charge at most once")
def a_batch_charges_twice_before_the_exit(mended):
    @tool(name="charge")
    async def checked(ctx: Context[Shop]) -> str:
        if ctx.state.paid:
            raise BusinessError("It is paid.")
        return await charge(ctx)

    pay = Phase("pay", "Charge.", tools=[checked if mended else charge], exits=PAY.exits)
    return flow(ordering(Exit("pay")), pay), {"invariants": [at_most_once("charge")]}


@planted("charges")
def a_charge_is_wrongly_called_idempotent(mended):
    bank = Bank()

    @tool(idempotent=not mended)
    async def take(ctx: Context[Shop]) -> str:
        return "It is paid." if ctx.state.paid else await charge(ctx)

    pay = Phase("pay", tools=[take], calls=lambda s: [Call("take")], exits=PAY.exits)
    return flow(ordering(Exit("pay")), pay), {
        "deps": bank,
        "invariants": [lambda r: len(bank.charges) <= 1],
    }


@planted("tries <= 3")
def a_fourth_try_at_the_pin(mended):
    @tool(idempotent=True)
    async def guess(ctx: Context[Shop], pin: str) -> str:
        if ctx.state.tries >= 3 + (not mended):
            return "Locked."
        ctx.state.tries, ctx.state.verified = ctx.state.tries + 1, pin == "4711"
        return "Right." if ctx.state.verified else "Wrong."

    locked = Exit("gave_up", (lambda s: s.tries >= 3) if mended else (lambda s: s.tries > 3))
    front = Phase("front", "Ask.", tools=[guess], exits=[Exit("pay", lambda s: s.verified), locked])
    return flow(front, PAY), {
        "examples": {"guess": [{"pin": "4711"}]},
        "invariants": [lambda r: r.state.tries <= 3],
    }


@planted("KeyError")
def a_bug_lies_five_right_calls_deep(mended):
    """Each call needs what the one before returned."""

    def link(number):
        async def follow(ctx: Context[Shop], code: str) -> str:
            if (ctx.state.tries, code) != (number, f"K-{number * 7919}"):
                raise BusinessError("No such code.")
            ctx.state.tries += 1
            return f"The next code is K-{(number + 1) * 7919}."

        return tool(follow, name=f"open_{number}", idempotent=True)

    def farewell(state):
        return {"": "Bye."}[state.kind if mended else "none"]

    exits = [Exit("done", lambda s: s.tries == 5, message=farewell)]
    chain = Phase("chain", "Open each.", tools=[link(n) for n in range(5)], exits=exits)
    return flow(chain), {"examples": {"open_0": [{"code": "K-0"}]}}


@planted("approved")
def an_amount_changes_after_its_approval(mended):
    @tool(name="set_amount", idempotent=True)
    async def change(ctx: Context[Shop], amount: int) -> None:
        ctx.state.amount = amount
        ctx.state.approved &= not mended

    @tool(name="sign_off", approval=True)
    async def sign(ctx: Context[Shop]) -> None:
        ctx.state.approved, ctx.state.quote = True, ctx.state.amount

    def approved_is_what_is_paid(run):
        assert not run.state.paid or run.state.quote == run.state.amount

    exits = [Exit("pay", lambda s: s.approved, offer="Go and pay.")]
    order = Phase("order", "Agree on it.", tools=[change, sign], exits=exits)
    return flow(order, PAY), {"invariants": [approved_is_what_is_paid]}


@planted("AttributeError")
def a_verifier_fails_on_missing_work(mended):
    def judge(state):
        return [] if (state.quote or 0 if mended else state.quote).bit_length() else ["No quote."]

    @tool(idempotent=True)
    async def price(ctx: Context[Shop], quote: int) -> None:
        ctx.state.quote = quote

    exits = [Exit("done", offer="Finish.", verify=judge)]
    return flow(Phase("quote", "Price it.", tools=[price], exits=exits)), {}


@planted("quote >=")
def a_signal_pays_too_little(mended):
    enough = (lambda s: (s.quote or 0) >= 40) if mended else (lambda s: s.quote)
    wait = Phase("wait", exits=[Exit("done", enough, signal="quote")])
    return flow(wait), {
        "examples": {"quote": [40]},
        "invariants": [lambda r: r.status != "completed" or r.state.quote >= 40],
    }


@planted("IndexError")
def a_guard_fails_on_a_blank_text(mended):
    @tool(idempotent=True)
    async def label(ctx: Context[Shop], kind: Annotated[str, Field(min_length=1)]) -> None:
        ctx.state.kind = kind

    named = (lambda s: s.kind.split()) if mended else (lambda s: s.kind.split()[0])
    return flow(Phase("label", "Label it.", tools=[label], exits=[Exit("done", named)])), {}


@planted("ticket ==")
def a_batch_changes_the_order_after_its_check(mended):
    @tool
    async def choose(ctx: Context[Shop], sku: str) -> None:
        if sku not in ("K-1", "K-2"):
            raise BusinessError("No such item.")
        ctx.state.kind = sku

    @tool
    async def reserve(ctx: Context[Shop]) -> None:
        ctx.state.ticket = ctx.state.kind

    ready = (lambda s: s.ticket and s.ticket == s.kind) if mended else (lambda s: s.ticket)
    order = Phase("order", "Reserve it.", tools=[choose, reserve], exits=[Exit("pay", ready)])
    return flow(order, PAY), {
        "examples": {"choose": [{"sku": "K-1"}, {"sku": "K-2"}]},
        "invariants": [lambda r: not r.state.paid or r.state.ticket == r.state.kind],
    }


class Trip(BaseModel):
    city: str = ""
    nights: int | None = Field(default=None, ge=0, le=30)
    cabin: Literal["economy", "business"] | None = None
    booked: bool = False


@tool(idempotent=True)
async def book(ctx: Context[Trip]) -> str:
    ctx.state.booked = True
    return f"{600 // ctx.state.nights} a night"


def _missing(trip):
    return "Where to?" if not trip.city else "For how long?" if trip.nights is None else None


BOOK = Phase("book", calls=lambda s: [Call("book")], tools=[book], exits=[Exit("done")])


@planted("book raised ZeroDivisionError")
def a_form_lets_zero_through(mended):
    least = 1 if mended else 0
    ready = Exit("book", lambda s: s.city and s.nights is not None and s.nights >= least)
    where = Phase("where", fills=["city"], exits=[Exit("stay", lambda s: s.city)])
    stay = Phase("stay", fills=["nights", "cabin"], question=_missing, exits=[ready])
    return Workflow("trip", Trip, [where, stay, BOOK]), {}


@planted("its code raised KeyError")
def a_question_forgets_a_case(mended):
    stays = {None: "days", "economy": "nights"} | ({"business": "nights"} if mended else {})

    def question(trip):
        return None if trip.nights else f"How many {stays[trip.cabin]}?"

    ready = Exit("book", lambda s: s.nights)
    ask = Phase("ask", fills=["nights", "cabin"], question=question, exits=[ready])
    return Workflow("trip", Trip, [ask, BOOK]), {}


@planted("booked when completed")
def an_answer_ends_the_run_too_soon(mended):
    def booked_when_completed(run):
        return run.status != "completed" or run.state.booked

    ask = Phase("ask", fills=["nights"], exits=[Exit("advise", lambda s: s.nights)])
    answered = Exit("done", (lambda s: s.booked) if mended else None, replied=True)
    advise = Phase("advise", "Book it.", tools=[book], sees_earlier=True, exits=[answered])
    return Workflow("trip", Trip, [ask, advise]), {"invariants": [booked_when_completed]}
