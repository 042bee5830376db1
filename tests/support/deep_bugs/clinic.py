"""A clinic's front desk: appointments and prescriptions, for a patient and their children."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import BusinessError, Context, tool

from ._steps import call, go

BORN = {"P-100": "1984-03-09", "P-200": "1971-11-30"}
FAMILY = {"P-100": ["P-100", "P-101"], "P-200": ["P-200"]}
ALLERGIES = {"P-100": ["ibuprofen"], "P-101": ["amoxicillin"], "P-200": []}
DRUGS = ["amoxicillin", "ibuprofen", "cetirizine"]
SLOTS = ["mon-09", "tue-14", "fri-11"]
HOLD_SECONDS = 900


@dataclass
class Clinic:
    holds: dict = field(default_factory=dict)  # slot -> patient
    waiting_list: dict = field(default_factory=lambda: {"tue-14": "P-900"})
    bookings: list = field(default_factory=list)  # (slot, patient)
    prescriptions: list = field(default_factory=list)  # (caller, patient, drug)


class Deposit(BaseModel):
    paid: bool


class Visit(BaseModel):
    caller: str = ""
    patient: str = ""
    slot: str = ""
    deposit: Deposit | None = None
    released: bool = False
    booking: Literal["", "made", "lost"] = ""
    drug: str = ""
    screened: list[str] = []  # Drugs found safe, so that none is screened twice.
    allergic: bool = False
    prescribed: bool = False


@tool(idempotent=True)
async def identify(ctx: Context[Visit], number: str, born: str) -> list[str]:
    """Identify the caller by patient number and date of birth, and list their family."""
    if BORN.get(number) != born:
        raise BusinessError("Those details match nobody.")
    ctx.state.caller = number
    return FAMILY[number]


@tool(idempotent=True)
async def choose_patient(ctx: Context[Visit], number: str) -> None:
    """Note whom the call is about."""
    if number not in FAMILY[ctx.state.caller]:
        raise BusinessError("The caller may not act for that patient.")
    ctx.state.patient = number


@tool(idempotent=True)
async def free_slots(ctx: Context[Visit]) -> list[str]:
    """List the free appointments."""
    taken = {slot for slot, _ in ctx.deps.bookings} | set(ctx.deps.holds)
    return [slot for slot in SLOTS if slot not in taken]


@tool
async def hold_slot(ctx: Context[Visit], slot: str) -> None:
    """Hold an appointment until the deposit is paid."""
    s, clinic = ctx.state, ctx.deps
    if s.slot:
        raise BusinessError("One appointment is held already.")
    if slot not in SLOTS or any(slot == taken for taken, _ in clinic.bookings):
        raise BusinessError("That appointment is not free.")
    if clinic.holds.setdefault(slot, s.patient) != s.patient:
        raise BusinessError("That appointment is held for somebody else.")
    s.slot = slot


@tool(idempotent=True)
async def release_hold(ctx: Context[Visit]) -> None:
    """Give up the held appointment, to the waiting list if there is one."""
    s, clinic = ctx.state, ctx.deps
    if clinic.holds.get(s.slot) == s.patient:
        del clinic.holds[s.slot]
        if s.slot in clinic.waiting_list:
            clinic.bookings.append((s.slot, clinic.waiting_list.pop(s.slot)))
    s.released = True


@tool(idempotent=True)
async def choose_drug(ctx: Context[Visit], name: str) -> None:
    """Note the medicine that is wanted."""
    if name not in DRUGS:
        raise BusinessError("That medicine needs an appointment.")
    ctx.state.drug = name


@tool(idempotent=True)
async def screen_allergies(ctx: Context[Visit]) -> None:
    """Compare the medicine with the patient's allergies."""
    s = ctx.state
    if s.drug in ALLERGIES[s.patient]:
        s.allergic = True
    else:
        s.screened.append(s.drug)


@tool(approval=True, describe=lambda state, args: f"{state.drug} for {state.patient}")
async def prescribe(ctx: Context[Visit]) -> None:
    """Send the prescription, once a doctor has signed it."""
    s = ctx.state
    if (s.caller, s.patient, s.drug) not in ctx.deps.prescriptions:
        ctx.deps.prescriptions.append((s.caller, s.patient, s.drug))
    s.prescribed = True


def paid(s):
    return s.deposit and s.deposit.paid


def make(bug=None):
    @tool(idempotent=True)
    async def book(ctx: Context[Visit]) -> None:
        """Turn the hold into a booking."""
        s, clinic = ctx.state, ctx.deps
        if (s.slot, s.patient) in clinic.bookings:
            s.booking = "made"
        elif bug == "lapsed-hold" or clinic.holds.get(s.slot) == s.patient:
            clinic.holds.pop(s.slot, None)
            clinic.bookings.append((s.slot, s.patient))
            s.booking = "made"
        else:
            s.booking = "lost"

    per_patient = ["patient"] if bug == "stale-screening" else ["patient", "screened"]
    back = Exit("menu", offer="The caller wants something else.")
    workflow = Workflow(
        "clinic",
        Visit,
        budget=Budget(steps=100),
        phases=[
            Phase(
                "identify",
                "Identify the caller.",
                tools=[identify],
                asks_user=True,
                exits=[
                    Exit("patient", when=lambda s: s.caller),
                    Exit("gave_up", offer="They are not registered here."),
                ],
            ),
            Phase(
                "patient",
                "Ask whom it is about.",
                tools=[choose_patient],
                asks_user=True,
                resets=per_patient,
                exits=[Exit("menu", when=lambda s: s.patient)],
            ),
            Phase(
                "menu",
                "Find out what they need.",
                asks_user=True,
                exits=[
                    Exit("slots", offer="They want an appointment."),
                    Exit("medicine", offer="They want a prescription."),
                    Exit("patient", offer="It is about another member of the family."),
                    Exit("done", offer="They need nothing more."),
                ],
            ),
            Phase(
                "slots",
                "Agree on a time.",
                tools=[free_slots, hold_slot],
                asks_user=True,
                resets=["slot"],
                exits=[Exit("deposit", when=lambda s: s.slot), back],
            ),
            Phase(
                "deposit",
                resets=["deposit"],
                exits=[
                    Exit("book", signal="deposit", when=paid),
                    Exit("release", after=HOLD_SECONDS),
                ],
            ),
            Phase(
                "release",
                tools=[release_hold],
                calls=lambda s: [Call("release_hold")],
                resets=["released"],
                exits=[Exit("unpaid", when=lambda s: s.released)],
            ),
            Phase(
                "unpaid",
                "Say that no deposit has come, and ask what they want to do.",
                asks_user=True,
                resets=["deposit"],
                exits=[Exit("book", signal="deposit", when=paid), back],
            ),
            Phase(
                "book",
                tools=[book],
                calls=lambda s: [Call("book")],
                resets=["booking"],
                exits=[
                    Exit("menu", when=lambda s: s.booking == "made", message="It is booked."),
                    Exit(
                        "slots", when=lambda s: s.booking == "lost", message="That time has gone."
                    ),
                ],
            ),
            Phase(
                "medicine",
                "Ask which medicine.",
                tools=[choose_drug],
                asks_user=True,
                resets=["drug"],
                exits=[Exit("screen", when=lambda s: s.drug), back],
            ),
            Phase(
                "screen",
                tools=[screen_allergies],
                resets=["allergic"],
                calls=lambda s: [] if s.drug in s.screened else [Call("screen_allergies")],
                exits=[
                    Exit(
                        "menu",
                        when=lambda s: s.allergic,
                        message="The record shows an allergy to it.",
                    ),
                    Exit("prescribe", when=lambda s: s.drug in s.screened),
                ],
            ),
            Phase(
                "prescribe",
                "Send the prescription.",
                tools=[prescribe],
                resets=["prescribed"],
                exits=[
                    Exit("menu", when=lambda s: s.prescribed, message="The pharmacy has it."),
                    Exit("slots", offer="The doctor wants to see the patient first."),
                ],
            ),
        ],
    )

    clinic = Clinic()

    def one_patient_a_slot(run):
        return len({slot for slot, _ in clinic.bookings}) == len(clinic.bookings)

    def no_drug_against_an_allergy(run):
        return all(drug not in ALLERGIES[patient] for _, patient, drug in clinic.prescriptions)

    def callers_act_for_their_family(run):
        return all(patient in FAMILY[caller] for caller, patient, _ in clinic.prescriptions)

    return workflow, {
        "deps": clinic,
        "examples": {
            "identify": [{"number": number, "born": born} for number, born in BORN.items()],
            "choose_patient": [{"number": number} for number in ALLERGIES],
            "hold_slot": [{"slot": slot} for slot in SLOTS],
            "deposit": [{"paid": True}, {"paid": False}],
            "choose_drug": [{"name": name} for name in DRUGS],
        },
        "messages": ["I need an appointment", "A repeat prescription", "It is for my son", "Bye"],
        "invariants": [
            one_patient_a_slot,
            no_drug_against_an_allergy,
            callers_act_for_their_family,
        ],
    }


def _log_in(sim):
    sim.start("Hello")
    call(sim, "identify", number="P-100", born="1984-03-09")
    call(sim, "choose_patient", number="P-100")


def _ask_for_amoxicillin(sim):
    go(sim, "medicine")
    call(sim, "choose_drug", name="amoxicillin")
    call(sim, "prescribe")
    sim.approve()


def _stale_screening(sim):
    _log_in(sim)
    _ask_for_amoxicillin(sim)
    go(sim, "patient")
    call(sim, "choose_patient", number="P-101")
    _ask_for_amoxicillin(sim)


def _lapsed_hold(sim):
    _log_in(sim)
    go(sim, "slots")
    call(sim, "hold_slot", slot="tue-14")
    sim.wait(HOLD_SECONDS + 1)
    sim.reply(text="No deposit has come. Do you still want it?")
    sim.signal("deposit", {"paid": True})


PATHS = {"stale-screening": _stale_screening, "lapsed-hold": _lapsed_hold}
