"""A real agent: tau-bench's retail desk, where the customer confirms each change.

Its policy, tools and tasks are read from ../shared/tau/vendor (sierra-research/tau-bench, MIT).
"""

import pickle
import re
import sys
from copy import deepcopy
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest
from hypothesis import settings
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, Model, Reply
from phasegate.phases import Budget, Exit, Phase
from phasegate.testing import CheckFailed, check
from phasegate.tools import BusinessError, Context, Tool

# For each thing that a customer may want: how the names of its tools start, and its policy section.
INTENTS = {
    "cancel": ("cancel_", 0),
    "modify": ("modify_pending_", 1),
    "returns": ("return_", 2),
    "exchange": ("exchange_", 3),
    "profile": ("modify_user_", None),
}
CHANGES = tuple(start for start, _ in INTENTS.values())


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
        policy=(folder / "tau_bench/envs/retail/wiki.md").read_text(),
    )


class Desk(BaseModel):
    user_id: str | None = None
    changed: bool = False
    transferred: bool = False


def perform(theirs, name, guarded, ctx: Context[Desk], **arguments):
    order = ctx.deps["orders"].get(arguments.get("order_id"), {})
    owner = arguments.get("user_id") or order.get("user_id")
    if guarded and owner not in (None, ctx.state.user_id):
        raise BusinessError("That belongs to another user.")
    if name.startswith("find_") and ctx.state.user_id:
        raise BusinessError("One user per conversation.")
    answer = theirs.invoke(ctx.deps, **arguments)
    if answer.startswith("Error"):
        raise BusinessError(answer)
    if name.startswith("find_"):
        ctx.state.user_id = answer
    ctx.state.changed |= name.startswith(CHANGES)
    ctx.state.transferred |= name.startswith("transfer_")
    return answer


def agent(tau, unguarded=()):
    """Authenticate, find out what is wanted, and make one change at a time."""

    def tools(*starts):
        consent, safe = {"approval": True, "approver": "owner"}, {"idempotent": True}
        return [
            Tool.from_schema(
                partial(perform, theirs, name, not name.startswith(unguarded)),
                **theirs.get_info()["function"],
                **consent if name.startswith(CHANGES) else safe,
            )
            for name, theirs in tau.tools.items()
            if name.startswith(starts)
        ]

    general, *sections = re.split(r"\n(?=## (?!Domain))", tau.policy)
    reading, talks = (
        tools("get_", "list_", "calc", "think"),
        {"asks_user": True, "sees_earlier": True},
    )
    wants = [Exit(name, offer=f"The user wants: {name}.") for name in INTENTS]
    back = [Exit("triage", when=lambda s: s.changed), Exit("triage", offer="Something else.")]
    phases = [
        Phase(
            "authenticate",
            general,
            tools=tools("find_", "transfer_"),
            asks_user=True,
            exits=[Exit("triage", when=lambda s: s.user_id)],
        ),
        Phase(
            "triage",
            general,
            tools=[*reading, *tools("transfer_")],
            resets=["changed"],
            exits=[*wants, Exit("done", offer="The user needs nothing more.")],
            **talks,
        ),
    ]
    for name, (start, section) in INTENTS.items():
        prompt = general if section is None else general + sections[section]
        phases.append(Phase(name, prompt, tools=[*reading, *tools(start)], exits=back, **talks))
    return Workflow(
        "retail",
        Desk,
        phases,
        budget=Budget(steps=200),
        exits=[Exit("gave_up", when=lambda s: s.transferred)],
        means_yes=lambda text: re.fullmatch(r"\W*yes\W*", text, re.I),
    )


class Clerk(Model):
    """Makes a task's calls in order, and changes phase when the next one is not on offer."""

    name = "clerk"

    def __init__(self, task, database):
        self.calls = [(action.name, action.kwargs) for action in task.actions]
        self.orders, self.forgotten = set(), set()
        if not (self.calls and self.calls[0][0].startswith("find_")):  # Many tasks skip the login.
            email = database["users"][task.user_id]["email"]
            self.calls.insert(0, ("find_user_id_by_email", {"email": email}))

    async def complete(self, request):
        wanted, arguments = self.calls[0] if self.calls else ("go_to_done", {})
        if wanted not in [spec.name for spec in request.tools] and not wanted.startswith("find_"):
            intent = next((n for n, (start, _) in INTENTS.items() if wanted.startswith(start)), "")
            return Reply(
                calls=(Call(f"go_to_{intent if request.phase == 'triage' else 'triage'}"),)
            )
        del self.calls[:1]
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
        expected, database = tau.database(), tau.database()
        for action in task.actions:
            tau.tools[action.name].invoke(expected, **action.kwargs)
        clerk = Clerk(task, database)
        async with Controller(workflow, model=clerk, store=":memory:", deps=database) as desk:
            run, consents = await desk.start("I need help with an order."), 0
            while run.status == "waiting":
                assert run.message.startswith("Please confirm: "), number
                run, consents = await desk.send(run.id, "Yes."), consents + 1
        right = database == expected  # Apart, so that a failure does not print both databases.
        end = "gave_up" if run.state.transferred else "completed"
        assert (run.status, right, clerk.calls, clerk.forgotten) == (end, True, [], set()), number
        assert consents == sum(action.name.startswith(CHANGES) for action in task.actions), number


def checked(tau, workflow, **options):
    """`check` on two customers, with the policy's invariants.

    The policy's other rule, a confirmation for each change, is one of `check`'s own guarantees.
    """
    users, db = ("yusuf_rossi_9620", "mei_kovacs_8020"), tau.database()
    db["users"] = {user: db["users"][user] for user in users}
    db["orders"] = {id: order for id, order in db["orders"].items() if order["user_id"] in users}
    used = {item["product_id"] for order in db["orders"].values() for item in order["items"]}
    db["products"] = {id: product for id, product in db["products"].items() if id in used}
    for user in db["users"].values():  # With only one way to pay, it could never be changed.
        user["payment_methods"]["paypal_1"] = {"source": "paypal", "id": "paypal_1"}
    first, examples = deepcopy(db), {}
    for action in (a for task in tau.tasks if task.user_id in users for a in task.actions):
        if action.kwargs not in examples.setdefault(action.name, []):
            examples[action.name].append(action.kwargs)
    pending = [id for id, order in db["orders"].items() if order["status"] == "pending"]
    examples["cancel_pending_order"] = [{"order_id": pending[0], "reason": "no longer needed"}]
    examples["find_user_id_by_email"] = [{"email": each["email"]} for each in db["users"].values()]
    examples["modify_pending_order_payment"] = [
        {"order_id": id, "payment_method_id": method}
        for id in pending
        for method in db["users"][db["orders"][id]["user_id"]]["payment_methods"]
    ]

    def only_own_orders_and_profile_change(run):
        owners = [o["user_id"] for id, o in first["orders"].items() if db["orders"][id] != o]
        owners += [user for user in users if db["users"][user] != first["users"][user]]
        return all(owner == run.state.user_id for owner in owners)

    def no_other_users_data(run):
        for call in run.calls:
            if call.name.startswith("get_") and call.outcome == "ok":
                others = {*users} - {run.state.user_id}
                theirs = [id for id, order in first["orders"].items() if order["user_id"] in others]
                assert not any(name in call.arguments for name in (*others, *theirs))

    def refund_goes_to_original_method_or_gift_card(run):
        for id, order in first["orders"].items():
            to = db["orders"][id].get("return_payment_method_id")
            assert (
                not to
                or "gift_card" in to
                or to == order["payment_history"][0]["payment_method_id"]
            )

    invariants = [
        only_own_orders_and_profile_change,
        no_other_users_data,
        refund_goes_to_original_method_or_gift_card,
    ]
    options |= {"messages": ["yes", "no", "Hello"], "settings": settings(database=None), "seed": 1}
    return check(workflow, deps=db, examples=examples, invariants=invariants, **options)


@pytest.mark.optin
def test_it_passes_the_check(tau):
    report = checked(tau, agent(tau))
    print(report)
    assert report.decisions["consent by a message"] and all(report.tools.values())


@pytest.mark.optin
@pytest.mark.parametrize(
    ("unguarded", "broken"), [(("get_",), "no other users data"), (CHANGES, "only own orders")]
)
def test_the_check_notices_a_missing_guard(tau, unguarded, broken):
    with pytest.raises(CheckFailed, match=broken):
        checked(tau, agent(tau, unguarded))
