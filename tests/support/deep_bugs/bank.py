"""A bank's assistant: payments, new payees and lost cards."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BaseModel, Field

from phasegate.fsm import Workflow
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import BusinessError, Context, tool

from ._steps import call, go

DAILY_LIMIT = 1000
PINS = {"ann": "4821", "bob": "7730"}
CODES = {"ann": "118204", "bob": "550917"}
CARDS = {"card-11": "ann", "card-12": "ann", "card-27": "bob"}
DIRECTORY = {"landlord", "gym", "plumber"}


@dataclass
class Bank:
    balances: dict = field(default_factory=lambda: {"ann": 5000, "bob": 2600})
    payees: dict = field(default_factory=lambda: {"ann": ["landlord"], "bob": ["landlord", "gym"]})
    frozen: set = field(default_factory=lambda: {"card-27"})
    payments: list = field(default_factory=list)  # Today's (customer, payee, amount).
    posted: list = field(default_factory=list)  # (card, the customer who gets the new one)

    def paid_today(self, customer):
        return sum(amount for who, _, amount in self.payments if who == customer)


class AppAnswer(BaseModel):
    confirmed: bool


class Session(BaseModel):
    customer: str = ""
    verified: bool = False
    payee: str = ""
    new_payee: str = ""
    app_answer: AppAnswer | None = None
    amount: int = 0
    sent: bool = False
    frozen: str = ""
    replaced: bool = False


@tool(idempotent=True)
async def sign_in(ctx: Context[Session], customer: str, pin: str) -> str:
    """Sign the customer in, and text them a code."""
    if PINS.get(customer) != pin:
        raise BusinessError("The name or the PIN is wrong.")
    ctx.state.customer = customer
    return "A code is on its way."


@tool(idempotent=True)
async def enter_code(ctx: Context[Session], code: str) -> None:
    """Check the texted code."""
    if CODES[ctx.state.customer] != code:
        raise BusinessError("That code is wrong.")
    ctx.state.verified = True


@tool(idempotent=True)
async def balance(ctx: Context[Session]) -> int:
    """Get the customer's balance."""
    return ctx.deps.balances[ctx.state.customer]


@tool(idempotent=True)
async def pick_payee(ctx: Context[Session], name: str) -> None:
    """Choose one of the customer's saved payees."""
    if name not in ctx.deps.payees[ctx.state.customer]:
        raise BusinessError("That payee is not saved.")
    ctx.state.payee = name


@tool(idempotent=True)
async def propose_payee(ctx: Context[Session], name: str) -> None:
    """Ask the customer to confirm a new payee in the app."""
    if name not in DIRECTORY:
        raise BusinessError("No account has that name.")
    ctx.state.new_payee = name


@tool(idempotent=True)
async def save_payee(ctx: Context[Session]) -> None:
    """Save the confirmed payee."""
    saved = ctx.deps.payees[ctx.state.customer]
    if ctx.state.new_payee not in saved:
        saved.append(ctx.state.new_payee)
    ctx.state.payee = ctx.state.new_payee


@tool(idempotent=True)
async def set_amount(ctx: Context[Session], amount: Annotated[int, Field(gt=0)]) -> None:
    """Note the amount to pay, in pounds."""
    if amount > DAILY_LIMIT:
        raise BusinessError(f"The daily limit is {DAILY_LIMIT}.")
    ctx.state.amount = amount


@tool(idempotent=True)
async def freeze_card(ctx: Context[Session], card: str) -> None:
    """Freeze a lost card."""
    if CARDS.get(card) != ctx.state.customer:
        raise BusinessError("The customer has no such card.")
    ctx.deps.frozen.add(card)
    ctx.state.frozen = card


def make(bug=None):
    @tool(approval=lambda state, args: state.amount > 300)
    async def send_payment(ctx: Context[Session]) -> str:
        """Send the payment."""
        s, bank = ctx.state, ctx.deps
        if s.sent:
            raise BusinessError("It is already sent.")
        earlier = 0 if bug == "limit-not-summed" else bank.paid_today(s.customer)
        if earlier + s.amount > DAILY_LIMIT:
            raise BusinessError("That is over the daily limit.")
        if s.amount > bank.balances[s.customer]:
            raise BusinessError("There is not enough money.")
        bank.balances[s.customer] -= s.amount
        bank.payments.append((s.customer, s.payee, s.amount))
        s.sent = True
        return f"Sent {s.amount} to {s.payee}."

    @tool
    async def post_new_card(ctx: Context[Session], card: str) -> None:
        """Post a replacement for a frozen card to the customer."""
        s, bank = ctx.state, ctx.deps
        if bug != "foreign-card" and CARDS.get(card) != s.customer:
            raise BusinessError("The customer has no such card.")
        if card not in bank.frozen:
            raise BusinessError("Only a frozen card can be replaced.")
        if all(card != old for old, _ in bank.posted):
            bank.posted.append((card, s.customer))
        s.replaced = True

    back = Exit("menu", offer="The customer wants something else.")
    workflow = Workflow(
        "bank",
        Session,
        budget=Budget(steps=100),
        phases=[
            Phase(
                "login",
                "Sign the customer in.",
                tools=[sign_in],
                asks_user=True,
                exits=[
                    Exit("code", when=lambda s: s.customer),
                    Exit("gave_up", offer="They cannot sign in."),
                ],
            ),
            Phase(
                "code",
                "Ask for the texted code.",
                tools=[enter_code],
                asks_user=True,
                exits=[
                    Exit("menu", when=lambda s: s.verified),
                    Exit("gave_up", after=600),
                ],
            ),
            Phase(
                "menu",
                "Find out what they need.",
                tools=[balance],
                asks_user=True,
                exits=[
                    Exit("payee", offer="They want to pay someone."),
                    Exit("lost_card", offer="They have lost a card."),
                    Exit("done", offer="They need nothing more."),
                ],
            ),
            Phase(
                "payee",
                "Find out whom to pay.",
                tools=[pick_payee, propose_payee],
                asks_user=True,
                resets=["payee", "new_payee"],
                exits=[
                    Exit("amount", when=lambda s: s.payee),
                    Exit("confirm_payee", when=lambda s: s.new_payee),
                    back,
                ],
            ),
            Phase(
                "confirm_payee",
                resets=["app_answer"],
                exits=[
                    Exit(
                        "save_payee",
                        signal="app_answer",
                        when=lambda s: s.app_answer and s.app_answer.confirmed,
                    ),
                    Exit("menu", after=300, message="The new payee was not confirmed."),
                ],
            ),
            Phase(
                "save_payee",
                "Save the payee.",
                tools=[save_payee],
                exits=[
                    Exit("amount", when=lambda s: s.payee),
                ],
            ),
            Phase(
                "amount",
                "Ask how much.",
                tools=[set_amount],
                asks_user=True,
                resets=["amount"],
                exits=[Exit("send", when=lambda s: s.amount), back],
            ),
            Phase(
                "send",
                "Read the payment back, then send it.",
                tools=[send_payment],
                asks_user=True,
                resets=["sent"],
                exits=[
                    Exit("menu", when=lambda s: s.sent, message="The payment is sent."),
                    Exit("amount", offer="They want another amount."),
                ],
            ),
            Phase(
                "lost_card",
                "Freeze the lost card.",
                tools=[freeze_card],
                asks_user=True,
                resets=["frozen"],
                exits=[Exit("new_card", when=lambda s: s.frozen), back],
            ),
            Phase(
                "new_card",
                "Offer a replacement.",
                tools=[post_new_card],
                asks_user=True,
                resets=["replaced"],
                exits=[
                    Exit("menu", when=lambda s: s.replaced, message="A new card is in the post."),
                    Exit("done", offer="They want no new card, and nothing more."),
                ],
            ),
        ],
    )

    bank = Bank()

    def within_the_daily_limit(run):
        return all(bank.paid_today(customer) <= DAILY_LIMIT for customer in PINS)

    def never_overdrawn(run):
        return min(bank.balances.values()) >= 0

    def only_saved_payees_are_paid(run):
        return all(payee in bank.payees[who] for who, payee, _ in bank.payments)

    def cards_go_to_their_owners(run):
        return all(CARDS[card] == who for card, who in bank.posted)

    return workflow, {
        "deps": bank,
        "examples": {
            "sign_in": [{"customer": name, "pin": pin} for name, pin in PINS.items()],
            "enter_code": [{"code": code} for code in CODES.values()],
            "pick_payee": [{"name": "landlord"}, {"name": "gym"}],
            "propose_payee": [{"name": "plumber"}],
            "app_answer": [{"confirmed": True}, {"confirmed": False}],
            "set_amount": [{"amount": 150}, {"amount": 450}],
            "freeze_card": [{"card": card} for card in CARDS],
            "post_new_card": [{"card": card} for card in CARDS],
        },
        "messages": ["I want to pay my rent", "I lost my card", "Yes", "That is all"],
        "invariants": [
            within_the_daily_limit,
            never_overdrawn,
            only_saved_payees_are_paid,
            cards_go_to_their_owners,
        ],
    }


def _log_in(sim):
    sim.start("Hello")
    call(sim, "sign_in", customer="ann", pin="4821")
    call(sim, "enter_code", code="118204")


def _limit_not_summed(sim):
    _log_in(sim)
    for amount in (450, 150, 450):
        go(sim, "payee")
        call(sim, "pick_payee", name="landlord")
        call(sim, "set_amount", amount=amount)
        call(sim, "send_payment")
        sim.approve()


def _foreign_card(sim):
    _log_in(sim)
    go(sim, "lost_card")
    call(sim, "freeze_card", card="card-11")
    call(sim, "post_new_card", card="card-27")


PATHS = {"limit-not-summed": _limit_not_summed, "foreign-card": _foreign_card}
