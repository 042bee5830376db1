"""One run with a form, code's question, a recall, a read of the state, repairs and an answer."""

from flows import journal, playing
from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

QUESTION, ANSWER = "For how many nights?", "The Anker costs 90."
PRIVATE, REASONING = "I would guess three nights.", "They might pay more."
WRITTEN = '<tool_call>{"name": "fill_in", "arguments": {"nights": 2}}</tool_call>'


class Trip(BaseModel):
    city: str = ""
    nights: int | None = None
    terms: str = ""


@tool(idempotent=True)
async def find_hotel(ctx: Context[Trip]) -> str:
    """Find a hotel."""
    ctx.state.terms = "No pets. " * 900 + "Breakfast at 7."
    return "Anker, 90"


workflow = Workflow(
    "trips",
    Trip,
    [
        Phase(
            "ask",
            "Note the trip.",
            fills=["city", "nights"],
            question=lambda s: None if s.nights else QUESTION,
            exits=[Exit("find", lambda s: s.nights)],
        ),
        Phase("find", "Find a hotel.", tools=[find_hotel], exits=[Exit("tell")]),
        Phase("tell", "Give the price.", sees_earlier=True, exits=[Exit("done", replied=True)]),
    ],
)
MESSAGES = "Oslo, please", "Two"
SCRIPT = (
    PRIVATE,
    WRITTEN,
    'I will send {"name": "find_hotel", "arguments": {}} now.',
    Call("find_hotel", "null"),
    Call("read_result", {"handle": "state.terms", "start": 8000}),
    f"<think>{REASONING}</think>{ANSWER}",
)


async def travelled(store=":memory:"):
    """The run, its events and the model's requests."""
    async with playing(workflow, SCRIPT, store) as controller:
        run = await controller.start(MESSAGES[0])
        run = await controller.send(run.id, MESSAGES[1])
        return run, await journal(controller, run.id), controller.asked
