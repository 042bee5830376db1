"""The owner's consent, corrected arguments, and decisions that come too late."""

import json
import subprocess
import sys
from pathlib import Path

import bank
import pytest
from flows import Job, everything, flow, journal, playing, single
from pydantic import Field, SecretStr
from tills import BOTH, Bank, opened, refund, says_yes, till

from phasegate.fsm import CommandError, Controller, SyncController, Workflow, WorkflowError
from phasegate.fsm.audit.export import export
from phasegate.fsm.audit.replay import assert_replays
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import tool

anywhere = pytest.mark.parametrize("depth", [0, 2])
YES = {"means_yes": says_yes}


def asked(run):
    (pending,) = run.pending
    return pending


async def nobody(run_id):
    """So that a command with wait=False stays in the inbox."""


@anywhere
async def test_the_owner_and_then_an_operator_must_agree(depth):
    async with opened(till(depth, approval=True, approver=BOTH)) as (c, run):
        consent = asked(run)
        assert (consent.kind, consent.approver) == ("approval", "owner")
        assert run.message.startswith('Please confirm: Refund the order (amount: 150, reference: "')
        run = await c.approve(run.id, consent.id, owner="sam")
        assert asked(run).approver == "operator" and "confirm" not in run.message
        with pytest.raises(CommandError, match=r"^Already approved by sam; your approval was not"):
            await c.approve(run.id, consent.id, owner="sam")
        assert not c.bank.paid
        run = await c.approve(run.id, asked(run).id, by="ann")
        assert (run.status, c.bank.amounts) == ("completed", [150])
        assert c.bank.paid[0][2] in consent.description


async def test_the_model_is_told_that_the_user_declined():
    async with opened(till(approval=True, approver="owner")) as (c, run):
        run = await c.reject(run.id, asked(run).id, "Too little.")
        told = everything(c.workflow.phases[0].model.requests[-1])
        assert "the user declined it. Too little." in told and not c.bank.paid


@anywhere
@pytest.mark.parametrize("by_code", [False, True])
async def test_corrected_arguments_run_once_with_the_defaults_that_were_shown(depth, by_code):
    async with opened(till(depth, by_code, approval=True)) as (c, run):
        pending, before = asked(run), await c.store.read(run.id)
        for wrong in {"amount": -1}, {"amount": "lots"}, {"sum": 4}, {"amount": object()}:
            with pytest.raises(ValueError, match="Nothing was approved"):
                await c.approve(run.id, pending.id, arguments=wrong)
        assert await c.store.read(run.id) == before and not await c.store.due(run.workflow)
        run = await c.approve(run.id, pending.id, arguments={"amount": 40}, by="ann")
        assert (run.status, c.bank.amounts) == ("completed", [40])
        assert c.bank.paid[0][2] in pending.description
        (decided,) = await journal(c, run.id, "decided")
        assert (decided.by, json.loads(decided.arguments)) == ("ann", {"amount": 40})


async def test_code_does_not_make_its_call_again_after_a_correction():
    paid = []

    def pay(amount: int):
        paid.append(amount)

    calls, wait = (lambda _: [Call("pay", {"amount": 9})]), [Exit("done", signal="go")]
    only = Phase("a", tools=[tool(pay, approval=True)], calls=calls, exits=wait)
    async with playing(flow(only)) as c:
        run = await c.start("Please")
        run = await c.approve(run.id, asked(run).id, {"amount": 1})
        assert (asked(run).kind, paid, run.calls[0].arguments) == ("signal", [1], '{"amount":1}')


async def test_an_alias_and_a_tool_from_the_deps_can_be_corrected_and_the_model_is_told():
    @tool(approval=True)
    def pay(amount: int = Field(alias="sum")):
        return f"paid {amount}"

    only = Phase("a", "Go.", tools=lambda d: d, asks_user=True, exits=[Exit("done", signal="go")])
    async with playing(flow(only), [Call("pay", {"sum": 9}), "So?"], deps=[pay]) as c:
        run = await c.start("Please")
        await c.approve(run.id, asked(run).id, {"sum": 1})
        assert 'corrected the arguments to {"amount":1}]\npaid 1' in everything(c.asked[-1])


@anywhere
async def test_the_owner_is_asked_again_if_an_operator_changes_what_they_agreed_to(depth):
    rule = lambda _, args: args["amount"] > 100  # noqa: E731
    async with opened(till(depth, approval=rule, approver=BOTH)) as (c, run):
        first = asked(run)
        run = await c.approve(run.id, first.id)
        run = await c.approve(run.id, asked(run).id, {"amount": 40}, by="ann")
        again = asked(run)
        assert again.approver == "owner" and "amount: 40" in again.description
        with pytest.raises(CommandError, match="Already approved"):
            await c.approve(run.id, first.id)
        assert not c.bank.paid
        assert (await c.approve(run.id, again.id)).status == "completed" and c.bank.amounts == [40]


async def test_a_correction_that_changes_nothing_is_a_plain_approval():
    async with opened(till(approval=True, approver=BOTH)) as (c, run):
        run = await c.approve(run.id, asked(run).id)
        assert (await c.approve(run.id, asked(run).id, {"amount": "150"})).status == "completed"


async def test_a_corrected_secret_is_masked_and_the_export_replays(tmp_path):
    @tool(approval=True)
    def unlock(pin: SecretStr, door: str):
        return pin.get_secret_value()

    workflow = single(unlock, asks_user=True)
    async with playing(workflow, [Call("unlock", {"pin": "0000", "door": "a"}), "So?"]) as c:
        run = await c.start("Please")
        await c.approve(run.id, asked(run).id, {"pin": SecretStr(bank.PIN), "door": bank.PIN})
        assert (await journal(c, run.id, "returned"))[0].text == bank.PIN
        text = json.dumps(export(run.id, await journal(c, run.id)))
    bank.assert_masked(text)
    (tmp_path / "run.json").write_text(text)
    assert_replays(workflow, tmp_path / "run.json")


@anywhere
async def test_a_message_can_be_the_owners_yes_but_never_an_operators(depth):
    async with opened(till(depth, flow=YES, approval=True, approver=BOTH)) as (c, run):
        question, consent = run.message, asked(run)
        run = await c.send(run.id, "Yes")
        assert [line["content"] for line in run.conversation] == ["150", question, "Yes"]
        with pytest.raises(CommandError, match="Already confirmed in a message; your rejection"):
            await c.reject(run.id, consent.id)
        assert (await c.approve(run.id, asked(run).id)).status == "completed"
        run = await c.start("150")
        run = await c.approve(run.id, asked(run).id)
        run = await c.send(run.id, "yes")
        assert (asked(run).kind, c.bank.amounts) == ("question", [150])


@anywhere
@pytest.mark.parametrize(
    ("rule", "given"),
    [
        (None, {}),
        (says_yes, {"seen": ""}),
        (says_yes, {"seen": "an-earlier-one"}),
        (says_yes, {"files": [(b"x", "text/plain")]}),
        (lambda text: 1 / 0, {}),
    ],
)
async def test_a_yes_that_does_not_count_voids_the_question(depth, rule, given):
    workflow = till(depth, flow={"means_yes": rule}, approval=True, approver="owner")
    async with opened(workflow) as (c, run):
        after = await c.send(run.id, "yes", **given)
        assert asked(after).kind == "question" and not c.bank.paid
        with pytest.raises(CommandError, match="changed because of your last message"):
            await c.approve(run.id, asked(run).id)


@anywhere
async def test_a_yes_counts_only_for_the_question_that_was_there_when_it_was_sent(depth):
    workflow = till(depth, by_code=True, flow=YES, approval=True, approver="owner")
    async with Controller(workflow, store=":memory:", deps=(bank_ := Bank()), wake=nobody) as c:
        run = await c.start("yes", wait=False)
        await c.send(run.id, "yes", wait=False)  # Before the question.
        run = await c.wait(run.id)
        for text in "Wait", "yes":  # The first has voided the question when the second is taken.
            await c.send(run.id, text, wait=False)
        run = await c.wait(run.id)
        assert asked(run).approver == "owner" and not bank_.paid
        assert (await c.send(run.id, "yes", seen=asked(run).id)).status == "completed"


async def test_a_yes_can_be_sent_to_the_child_itself():
    async with opened(till(2, flow=YES, approval=True, approver="owner")) as (c, run):
        await c.send(f"{run.id}-1.0-1.0", "yes")
        assert c.bank.amounts == [150]


async def test_an_operators_retry_does_not_stand_in_for_a_void_consent():
    async with opened(till(approval=True, approver="owner"), *["lost request"] * 2) as (c, run):
        run = await c.approve(run.id, asked(run).id)
        run = await c.resolve(run.id, asked(run).id, "retry")  # The consent still holds.
        await c.correct(run.id, {"note": "to another account"})
        run = await c.resolve(run.id, asked(run).id, "retry")
        assert asked(run).approver == "owner" and not c.bank.paid


async def test_a_fork_needs_an_operator_as_well():
    async with opened(till(approval=True, approver="owner")) as (c, run):
        fork = await c.fork(run.id, 0)
        assert asked(await c.approve(fork.id, asked(fork).id)).approver == "operator"


@anywhere
async def test_of_two_decisions_in_the_inbox_the_second_is_told_of_the_first(depth):
    async with opened(till(depth, approval=True), wake=nobody) as (c, run):
        await c.approve(run.id, asked(run).id, by="ann", wait=False)
        late = await c.reject(run.id, asked(run).id, by="bo", wait=False)
        await c.wait(run.id)
        told = (await c.dispatcher.load(run.id)).fate(late.command)
        assert told == "Already approved by ann; your rejection was not recorded."


@anywhere
async def test_a_decision_after_a_cancel_says_so(depth):
    async with opened(till(depth, approval=True)) as (c, run):
        await c.cancel(run.id, "Fraud", by="bo")
        with pytest.raises(CommandError, match=r"^The run was cancelled by bo; your approval"):
            await c.approve(run.id, asked(run).id)


async def test_the_next_review_has_another_id():
    def checked(name, to):
        return Phase(name, exits=[Exit(to, verify=lambda s: f"{name} is wrong")])

    async with playing(flow(checked("a", "b"), checked("b", "done"))) as c:
        first = await c.start("Please")
        second = await c.approve(first.id, asked(first).id, by="ann")
        with pytest.raises(CommandError, match="Already approved by ann"):
            await c.approve(first.id, asked(first).id)
        assert (await c.approve(first.id, asked(second).id)).status == "completed"


async def test_an_approval_that_a_deploy_rewords_has_another_id():
    async with opened(till(approval=True, describe=lambda *_: "No fee")) as (c, run):
        assert asked(await c.resume(run.id)).id == asked(run).id
        dearer = till(approval=True, describe=lambda *_: "A fee of 5")
        async with Controller(dearer, store=c.store, deps=c.bank) as new:
            now = await new.resume(run.id)
            assert asked(await new.resume(run.id)).id == asked(now).id
            with pytest.raises(CommandError, match="no longer waits"):
                await new.approve(run.id, asked(run).id)
            assert (await new.approve(run.id, asked(now).id)).status == "completed"


async def test_an_operators_approval_from_before_a_deploy_is_not_the_owners():
    async with (
        Controller(till(approval=True), store=":memory:", deps=Bank()) as old,
        Controller(till(approval=True, approver="owner"), store=old.store, deps=Bank()) as new,
    ):
        run = await old.start("150")
        assert asked(await new.approve(run.id, asked(run).id)).approver == "owner"


def test_the_blocking_controller_takes_the_same_decisions():
    workflow = till(flow=YES, approval=True, approver=BOTH)
    with SyncController(workflow, store=":memory:", deps=Bank("lost reply")) as c:
        run = c.send(c.start("150").id, "yes")
        run = c.send(c.approve(run.id, asked(run).id, {"amount": 4}).id, "yes")
        assert c.foresee(run.id, asked(run).id, {"paid": True}).text == "The run would complete."


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"approver": "owner"}, "approval=True"),
        ({"approval": True, "approver": "boss"}, "make approver="),
        ({"approval": True, "approver": ("operator", "owner")}, "make approver="),
        ({"look_up": lambda key: None}, r"\(ctx, args\)"),
        ({"look_up": lambda ctx, args: None, "idempotent": True}, "remove look_up"),
    ],
)
def test_a_faulty_option_is_refused(options, told):
    with pytest.raises(WorkflowError, match=told):
        tool(refund, **options)


def test_a_faulty_rule_is_refused():
    with pytest.raises(WorkflowError, match="means_yes"):
        Workflow("w", Job, flow().phases, means_yes="yes")


OLD_CODE = """
import asyncio, sys
from phasegate.fsm import Controller, Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.store import StoreError
from phasegate.tools import tool
from pydantic import BaseModel

class Refund(BaseModel):
    paid: bool = False
    note: str = ""

@tool(approval=sys.argv[1] == "asks")
def refund(amount: int):
    print("PAID", amount)

async def main(db, id, pending):
    assert not hasattr(Controller, "foresee")
    calls = lambda _: [Call("refund", {"amount": 150})]
    pay = Phase("pay", tools=[refund], calls=calls, exits=[Exit("done")])
    flow = Workflow("till", Refund, [pay])
    from phasegate.store.sqlite import SQLiteStore
    async with Controller(flow, store=SQLiteStore(db, lease=0.05)) as c:
        for command in c.drive, c.resume, lambda id: c.approve(id, pending):
            await asyncio.sleep(0.1)
            try:
                print((await command(id)).status)
            except StoreError:
                print("refused")

asyncio.run(main(*sys.argv[2:]))
"""


@pytest.mark.optin  # It needs the repository's history.
@pytest.mark.parametrize("asks", ["asks", "does not ask"])
@pytest.mark.parametrize("case", ["correction", "just started", "consent"])
async def test_the_first_release_runs_no_call_that_it_would_get_wrong(case, asks, tmp_path):
    (old := tmp_path / "old" / "phasegate").mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", "068f999"], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
    db, who = str(tmp_path / "runs.db"), "operator" if case == "correction" else "owner"
    workflow = till(by_code=True, approval=True, approver=who)
    first = workflow if case != "consent" else till(by_code=True, approval=True)
    async with Controller(first, store=db, deps=Bank(), wake=nobody) as c:
        run = await c.start("150", wait=case != "just started")
    async with Controller(workflow, store=db, deps=(bank_ := Bank()), wake=nobody) as c:
        if case == "correction":
            await c.approve(run.id, asked(run).id, {"amount": 40}, wait=False)
        elif case == "consent":  # The run is in the oldest format, and gains the need on its way.
            run = await c.resume(run.id)
        pending = run.pending[0].id if run.pending else ""
        command = [sys.executable, "-c", OLD_CODE, asks, db, run.id, pending]
        assert subprocess.check_output(command, cwd=old.parent).split() == [b"refused"] * 3
        run = await c.wait(run.id)
        if case != "correction":
            run = await c.approve(run.id, asked(run).id)
        assert (run.status, bank_.amounts) == ("completed", [40 if case == "correction" else 150])


async def test_an_argument_cannot_make_the_amount_read_backwards():
    def pay(note: str, amount: int):
        """Pay."""

    paying = tool(pay, approval=True, approver="owner")
    calls = [Call("pay", {"note": "\u202e", "amount": 91})]
    phase = Phase("pay", tools=[paying], calls=lambda _: calls, exits=[Exit("done")])
    async with Controller(Workflow("paying", phases=[phase]), store=":memory:") as c:
        run = await c.start("Pay")
        assert run.message == 'Please confirm: Pay (note: "\ufffd", amount: 91).'
