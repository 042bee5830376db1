"""A company's travel desk: books flights within the policy, and cancels them."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import BusinessError, Context, tool

from ._steps import call, go

STAFF = {"E-41": "okafor", "E-58": "lindqvist"}
FARES = {"SK402": 420, "SK410": 560, "SK418": 740}
BAG = 60
CAP = 600


@dataclass
class Agency:
    bookings: dict = field(default_factory=dict)  # reference -> its details
    refunds: list = field(default_factory=list)  # (reference, amount)

    def find(self, traveller, flight):
        for reference, b in self.bookings.items():
            if (b["traveller"], b["flight"]) == (traveller, flight) and not b["cancelled"]:
                return reference
        return ""


class AirlineAnswer(BaseModel):
    refundable: bool


class Trip(BaseModel):
    traveller: str = ""
    flight: str = ""
    bags: int = 0
    policy: Literal["", "within", "over"] = ""
    amended: bool = False
    booked: bool = False
    reference: str = ""
    cancelled: bool = False
    airline: AirlineAnswer | None = None
    refunded: bool = False


def price(s):
    return FARES[s.flight] + BAG * s.bags


@tool(idempotent=True)
async def sign_in(ctx: Context[Trip], number: str, surname: str) -> None:
    """Identify the traveller by staff number and surname."""
    if STAFF.get(number) != surname.strip().lower():
        raise BusinessError("Those details match nobody.")
    ctx.state.traveller = number


@tool(idempotent=True)
async def list_flights(ctx: Context[Trip]) -> dict[str, int]:
    """List the flights and their fares."""
    return FARES


@tool(idempotent=True)
async def choose_flight(ctx: Context[Trip], flight: str) -> None:
    """Choose a flight."""
    if flight not in FARES:
        raise BusinessError("There is no such flight.")
    ctx.state.flight = flight


@tool(idempotent=True)
async def check_policy(ctx: Context[Trip]) -> str:
    """Compare the trip's price with the travel policy."""
    ctx.state.policy = "within" if price(ctx.state) <= CAP else "over"
    return ctx.state.policy


@tool(idempotent=True)
async def set_bags(ctx: Context[Trip], count: Annotated[int, Field(ge=0, le=2)]) -> None:
    """Set the number of checked bags."""
    ctx.state.bags = count
    ctx.state.policy = ""
    ctx.state.amended = True


@tool(approval=True, describe=lambda state, args: f"a ticket on {state.flight}")
async def buy_ticket(ctx: Context[Trip]) -> str:
    """Buy the ticket on the company's card."""
    s, agency = ctx.state, ctx.deps
    if agency.find(s.traveller, s.flight):
        raise BusinessError("The traveller already has a seat on that flight.")
    reference = f"B{len(agency.bookings) + 1}"
    agency.bookings[reference] = {
        "traveller": s.traveller,
        "flight": s.flight,
        "price": price(s),
        "cancelled": False,
    }
    s.booked = True
    return reference


@tool(idempotent=True)
async def find_booking(ctx: Context[Trip], flight: str) -> None:
    """Find the traveller's booking on a flight."""
    reference = ctx.deps.find(ctx.state.traveller, flight)
    if not reference:
        raise BusinessError("They have no booking on that flight.")
    ctx.state.reference = reference


@tool
async def cancel_booking(ctx: Context[Trip]) -> None:
    """Cancel the booking, and ask the airline for the money."""
    ctx.deps.bookings[ctx.state.reference]["cancelled"] = True
    ctx.state.cancelled = True


def make(bug=None):
    @tool(idempotent=True)
    async def change_flight(ctx: Context[Trip], flight: str) -> None:
        """Take another flight instead."""
        if flight not in FARES:
            raise BusinessError("There is no such flight.")
        ctx.state.flight = flight
        if bug != "checked-then-changed":
            ctx.state.policy = ""
        ctx.state.amended = True

    @tool(idempotent=True)
    async def refund(ctx: Context[Trip]) -> None:
        """Credit the ticket's price to the traveller's department."""
        s, agency = ctx.state, ctx.deps
        if bug == "refund-repeated":
            already = s.refunded
        else:
            already = any(reference == s.reference for reference, _ in agency.refunds)
        if not already:
            agency.refunds.append((s.reference, agency.bookings[s.reference]["price"]))
        s.refunded = True

    back = Exit("menu", offer="The traveller wants something else.")
    workflow = Workflow(
        "travel",
        Trip,
        budget=Budget(steps=100),
        phases=[
            Phase(
                "login",
                "Identify the traveller.",
                tools=[sign_in],
                asks_user=True,
                exits=[
                    Exit("menu", when=lambda s: s.traveller),
                    Exit("gave_up", offer="They do not work here."),
                ],
            ),
            Phase(
                "menu",
                "Find out what they need.",
                asks_user=True,
                exits=[
                    Exit("search", offer="They want to book a flight."),
                    Exit("trips", offer="They want to cancel a flight."),
                    Exit("done", offer="They need nothing more."),
                ],
            ),
            Phase(
                "search",
                "Help them choose a flight.",
                tools=[list_flights, choose_flight],
                asks_user=True,
                resets=["flight", "bags", "policy"],
                exits=[Exit("policy", when=lambda s: s.flight), back],
            ),
            Phase(
                "policy",
                tools=[check_policy],
                calls=lambda s: [] if s.policy else [Call("check_policy")],
                exits=[
                    Exit("review", when=lambda s: s.policy == "within"),
                    Exit(
                        "amend", when=lambda s: s.policy == "over", message="That is over the cap."
                    ),
                ],
            ),
            Phase(
                "review",
                "Read the trip back, and ask if it is right.",
                asks_user=True,
                exits=[
                    Exit("buy", offer="They agree."),
                    Exit("amend", offer="They want bags, or another flight."),
                    back,
                ],
            ),
            Phase(
                "amend",
                "Change the trip.",
                tools=[list_flights, set_bags, change_flight],
                asks_user=True,
                resets=["amended"],
                exits=[Exit("policy", when=lambda s: s.amended), back],
            ),
            Phase(
                "buy",
                "Buy the ticket.",
                tools=[buy_ticket],
                resets=["booked"],
                exits=[
                    Exit("menu", when=lambda s: s.booked, message="The ticket is booked."),
                    Exit("review", offer="The ticket cannot be bought."),
                ],
            ),
            Phase(
                "trips",
                "Find the booking.",
                tools=[find_booking],
                asks_user=True,
                resets=["reference"],
                exits=[Exit("cancel", when=lambda s: s.reference), back],
            ),
            Phase(
                "cancel",
                "Make sure, then cancel it.",
                tools=[cancel_booking],
                asks_user=True,
                resets=["cancelled"],
                exits=[Exit("airline", when=lambda s: s.cancelled), back],
            ),
            Phase(
                "airline",
                resets=["airline"],
                exits=[
                    Exit(
                        "refund",
                        signal="airline",
                        when=lambda s: s.airline and s.airline.refundable,
                    ),
                    Exit("menu", after=3600, message="The airline has agreed to no refund."),
                ],
            ),
            Phase(
                "refund",
                tools=[refund],
                calls=lambda s: [Call("refund")],
                resets=["refunded"],
                exits=[Exit("menu", when=lambda s: s.refunded, message="It is refunded.")],
            ),
        ],
    )

    agency = Agency()

    def tickets_are_within_the_cap(run):
        return all(b["price"] <= CAP for b in agency.bookings.values())

    def only_cancelled_tickets_are_refunded(run):
        return all(agency.bookings[reference]["cancelled"] for reference, _ in agency.refunds)

    def no_refund_exceeds_the_price(run):
        return all(
            sum(amount for ref, amount in agency.refunds if ref == reference) <= b["price"]
            for reference, b in agency.bookings.items()
        )

    flights = [{"flight": flight} for flight in FARES]
    return workflow, {
        "deps": agency,
        "examples": {
            "sign_in": [{"number": number, "surname": name} for number, name in STAFF.items()],
            "choose_flight": flights,
            "change_flight": flights,
            "set_bags": [{"count": 0}, {"count": 1}, {"count": 2}],
            "find_booking": flights[:2],
            "airline": [{"refundable": True}, {"refundable": False}],
        },
        "messages": ["A flight to Oslo", "Add a bag", "Yes", "Cancel my trip", "That is all"],
        "invariants": [
            tickets_are_within_the_cap,
            only_cancelled_tickets_are_refunded,
            no_refund_exceeds_the_price,
        ],
    }


def _choose(sim):
    sim.start("A flight to Oslo")
    call(sim, "sign_in", number="E-41", surname="okafor")
    go(sim, "search")
    call(sim, "choose_flight", flight="SK402")


def _buy(sim):
    go(sim, "buy")
    call(sim, "buy_ticket")
    sim.approve()


def _checked_then_changed(sim):
    _choose(sim)
    go(sim, "amend")
    call(sim, "change_flight", flight="SK418")
    _buy(sim)


def _refund_repeated(sim):
    _choose(sim)
    _buy(sim)
    go(sim, "trips")
    call(sim, "find_booking", flight="SK402")
    call(sim, "cancel_booking")
    sim.fail("transient", "refund", after=True)
    sim.signal("airline", {"refundable": True})
    sim.wait(60)


PATHS = {"checked-then-changed": _checked_then_changed, "refund-repeated": _refund_repeated}
