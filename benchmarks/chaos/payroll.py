"""The workflow of the variant with trees: three levels of children, and a payment in each leaf."""

from math import prod

from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

from .ledger import Pen
from .payouts import Bank
from .waiting import PATIENCE

LEVELS = {"payroll": 2, "country": 1, "office": 2}  # From the root down, with how many children.
ROOT, WIDTHS = next(iter(LEVELS)), [*LEVELS.values()]
LEAVES = prod(WIDTHS)
RUNS = sum(prod(WIDTHS[:depth]) for depth in range(len(WIDTHS) + 1))
STEPS = 2 * (RUNS - LEAVES) + LEAVES  # A leaf takes one turn, and any other run two.


class Share(BaseModel):
    name: str = ""
    paid: list[str] = []


def leaves_of(name):
    """The names of a tree's leaves, in call order: "tree-7/0/0/1" is one."""
    names = [name]
    for width in WIDTHS:
        names = [f"{each}/{number}" for each in names for number in range(width)]
    return names


@tool(idempotent=True)
async def read_name(ctx: Context[Share]):
    ctx.state.name = ctx.user_messages[0]


def collect(state, child):
    state.paid += child.state.paid


def parent_of(child, name, width):
    def calls(state):
        return [Call(child.name, {"message": f"{state.name}/{n}"}) for n in range(width)]

    phases = [
        Phase(
            "read", tools=[read_name], calls=lambda _: [Call("read_name")], exits=[Exit("split")]
        ),
        Phase("split", tools=[child.as_tool(then=collect)], calls=calls, exits=[Exit("done")]),
    ]
    return Workflow(name, Share, phases)


def ask_to_pay(request):
    task = next(message.content for message in request.messages if message.role == "user")
    return Call("pay", {"order": task.split()[0]})


def payroll(folder):
    bank = Bank(Pen(folder, 1))

    @tool(approval=True, timeout=PATIENCE)
    async def pay(ctx: Context[Share], order: str):
        await bank.pay(order, ctx.idempotency_key, may_linger=True)
        ctx.state.paid = [order]

    paying = Phase("pay", "Pay it.", tools=[pay], exits=[Exit("done", when=lambda s: s.paid != [])])
    workflow = Workflow("wage", Share, [paying], model=ScriptedModel(ask_to_pay))
    for name, width in reversed(LEVELS.items()):
        workflow = parent_of(workflow, name, width)
    return workflow
