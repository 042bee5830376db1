"""A real agent: tau-bench's retail tools, whose tasks must leave the database as they should.

Its tools, schemas and tasks are read from ../shared/tau/vendor (sierra-research/tau-bench, MIT).
"""

import pickle
import sys
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, Model, Reply
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import BusinessError, Context, Tool

CHANGES = ("cancel_", "exchange_", "modify_", "return_")


@pytest.fixture(scope="module")
def tau(shared):
    folder = shared / "tau" / "vendor"
    if not folder.is_dir():
        pytest.skip("../shared/tau is absent")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(sys, "dont_write_bytecode", True)
        tools, data, tasks = (
            import_module(f"tau_bench.envs.retail.{name}")
            for name in ("tools", "data", "tasks_test")
        )
    return SimpleNamespace(
        tools={each.get_info()["function"]["name"]: each for each in tools.ALL_TOOLS},
        database=partial(pickle.loads, pickle.dumps(data.load_data())),
        tasks=tasks.TASKS_TEST,
    )


class Desk(BaseModel):
    tried: bool = False


def perform(theirs, changes, ctx: Context[Desk], **arguments):
    answer = theirs.invoke(ctx.deps, **arguments)
    if answer.startswith("Error"):
        raise BusinessError(answer)
    ctx.state.tried = changes
    return answer


def agent(tau):
    """One phase looks things up. Another, which sees what was found, makes approved changes."""
    tools = {False: [], True: []}
    for name, theirs in tau.tools.items():
        changes, spec = name.startswith(CHANGES), theirs.get_info()["function"]
        body = partial(perform, theirs, changes)
        tools[changes].append(
            Tool.from_schema(body, **spec, approval=changes, idempotent=not changes)
        )
    onward = [Exit("change", offer="Make a change."), Exit("done", offer="All is settled.")]
    back = [Exit("look", when=lambda s: s.tried), Exit("look", offer="It cannot be done.")]
    phases = [
        Phase("look", "Find the facts.", tools=tools[False], exits=onward, resets=["tried"]),
        Phase("change", "Make one change.", tools=tools[True], exits=back, sees_earlier=True),
    ]
    return Workflow("desk", state=Desk, phases=phases, budget=Budget(steps=80))


class Clerk(Model):
    """Makes a task's calls in order, and changes phase when the next one is not on offer."""

    name = "clerk"

    def __init__(self, actions):
        self.actions, self.orders, self.forgotten = [*actions], set(), set()

    async def complete(self, request):
        wanted = self.actions[0].name if self.actions else "go_to_done"
        if wanted not in [spec.name for spec in request.tools]:
            return Reply(calls=(Call("go_to_change" if request.phase == "look" else "go_to_look"),))
        arguments = self.actions.pop(0).kwargs if self.actions else {}
        order = arguments.get("order_id")
        if wanted == "get_order_details":
            self.orders.add(order)
        elif order in self.orders:
            seen = [message.content for message in request.messages if message.role == "tool"]
            if not any(order in result for result in seen):
                self.forgotten.add(order)
        return Reply(calls=(Call(wanted, arguments),))


@pytest.mark.parametrize("stride", [10, pytest.param(1, marks=pytest.mark.optin)])
async def test_the_tasks_leave_the_right_database(tau, stride):
    workflow = agent(tau)
    assert len(tau.tasks) == 115
    for number, task in [*enumerate(tau.tasks)][::stride]:
        expected, database, clerk = tau.database(), tau.database(), Clerk(task.actions)
        for action in task.actions:
            tau.tools[action.name].invoke(expected, **action.kwargs)
        async with Controller(workflow, model=clerk, store=":memory:", deps=database) as desk:
            run, approvals = await desk.start("I need help with an order."), 0
            while run.status == "waiting":
                run, approvals = await desk.approve(run.id, run.pending[0].id), approvals + 1
        right = database == expected  # Apart, so that a failure does not print both databases.
        assert (run.status, right, clerk.forgotten) == ("completed", True, set()), number
        assert approvals == sum(action.name.startswith(CHANGES) for action in task.actions), number
