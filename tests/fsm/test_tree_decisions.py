"""People's decisions where the call is in a child or a grandchild, and its siblings are busy."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from tills import Bank, ask_bank, says_yes, till
from trees import Job, World, boss, do_as_told, keep, worker

from phasegate.fsm import CommandError, Controller, Workflow
from phasegate.fsm.audit.replay import replayed
from phasegate.fsm.runtime.family import read_tree
from phasegate.models import Call, ModelError, ScriptedModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.store.contract.steps import eventually

at_each_depth = pytest.mark.parametrize("depth", [1, 2])


def tree(leaf, depth, **options):
    """The leaves of "a,b" are siblings. At depth 2, those of "a;b" are cousins."""
    return boss(leaf, **options) if depth == 1 else boss(boss(leaf), "chief", ";", **options)


def tills(depth, flow=None, **options):
    return tree(till(flow={"output": lambda _: "paid"}, **options), depth, **flow or {})


def holder(run, pending):
    return f"{run.id}-{pending.id.partition(f'-{pending.kind}')[0]}"


@asynccontextmanager
async def started(workflow, message, deps, wait=True):
    """Afterwards the tree must replay, and its root must list every outcome that is unknown."""
    c = Controller(workflow, store=":memory:", deps=deps)
    try:
        run = await c.start(message, wait=wait)
        yield c, run
        journals = await read_tree(c.store, run.id)
        lost = {id: {p.idempotency_key for p in (await c.get(id)).pending} for id in journals}
        assert lost[run.id] - {""} == set().union(*lost.values()) - {""}
        assert not (await replayed(workflow, run.id, journals.pop(run.id), journals)).difference
    finally:
        await c.aclose(0)


async def pending(c, run, count):
    async def all_there():
        return len((await c.get(run.id)).pending) == count

    await eventually(all_there)
    return (await c.get(run.id)).pending


def collect(woken):
    async def wake(run_id):
        woken.append(run_id)

    return wake


async def inbox(c):
    return [each.kinds for each in (await c.worklist.waiting()).entries]


# Unknown outcomes.


@at_each_depth
@pytest.mark.parametrize("ended", [False, True])
async def test_an_answer_to_an_outdated_outcome_is_refused_and_it_stays_listed(depth, ended):
    async with started(tills(depth), "150", Bank("lost reply")) as (c, run):
        (lost,) = run.pending
        run = await c.send(run.id, "Has it gone out?")
        run = await c.cancel(run.id) if ended else run
        with pytest.raises(CommandError, match="since this was shown"):
            await c.resolve(run.id, lost.id, "not_happened", seen=0)
        assert await inbox(c) == [("outcome",)]
        await c.resolve(run.id, lost.id, "happened", seen=run.pending[0].revision)
        assert ("outcome",) not in await inbox(c)


@pytest.mark.parametrize("answer", ["retry", "happened"])
async def test_an_answer_that_crosses_a_childs_end_does_not_hide_its_outcome(answer):
    async with started(tills(1), "150", Bank("lost reply")) as (c, run):
        (lost,) = run.pending
        queued, child = Controller(c.workflow, store=c.store, wake=collect([])), holder(run, lost)
        offer = c.store.offer

        async def overtaken(*command):
            c.store.offer = offer
            await c.send(child, "Stop")
            await c.cancel(child)
            return await offer(*command)

        c.store.offer = overtaken
        await queued.resolve(run.id, lost.id, answer, seen=0, wait=False)
        await c.drive(run.id)
        assert await inbox(c) == [("outcome",)] * (answer == "retry")


@at_each_depth
@pytest.mark.parametrize("first", ["resolve", "cancel"])
@pytest.mark.parametrize("below", [0, 1])
async def test_the_root_and_the_child_agree_on_an_answer_that_meets_a_cancel(depth, first, below):
    async with started(tills(depth), "150", Bank("lost reply")) as (c, run):
        (lost,), woken = run.pending, []
        queued = Controller(c.workflow, store=c.store, deps=Bank(), wake=collect(woken))
        commands = {
            "resolve": queued.resolve(run.id, lost.id, "not_happened", wait=False),
            "cancel": queued.cancel(run.id + "-2.0" * below, wait=False),
        }
        await commands.pop(first)
        await queued.drive(woken.pop())
        await commands.popitem()[1]
        while woken:
            await queued.drive(woken.pop())
        overtaken = (first, depth) == ("resolve", 2)  # In the run between, so it is asked again.
        assert (await c.get(run.id)).pending == [lost] * overtaken


async def test_a_parent_that_fails_before_it_passes_an_answer_on_still_lists_the_outcome():
    def broken(state, child):
        raise KeyError("oops")

    calls = [Call("worker", {"message": each}) for each in ("first 0.05", "wire 13", "hang")]
    hand = worker().as_tool(then=broken)
    flow = Workflow(
        "lead", Job, [Phase("p", tools=[hand], calls=lambda _: calls, exits=[Exit("done")])]
    )
    async with started(flow, "Go", world := World(), wait=False) as (c, run):

        async def failing():
            return (await c.get(run.id)).calls[:1] and (
                await c.dispatcher.load(run.id)
            ).progress.fatal

        await eventually(failing)
        (lost,) = await pending(c, run, 1)
        await c.resolve(run.id, lost.id, "happened", wait=False)
        world.go.set()
        run = await c.wait(run.id)
        assert (run.status, run.pending) == ("failed", [lost])
        assert (await c.resolve(run.id, lost.id, "happened")).pending == []


async def test_a_payment_confirmed_after_its_child_ended_is_not_handed_out_again():
    again = Call("worker", {"message": "wire 13"})
    model = ScriptedModel([again, ModelError("down"), again, "Done."])
    lead = Phase(
        "lead", "Lead.", tools=[worker().as_tool(then=keep)], exits=[Exit("done", replied=True)]
    )
    async with started(Workflow("lead", Job, [lead], model=model), "Go", world := World()) as (
        c,
        run,
    ):
        await c.cancel(holder(run, run.pending[0]))
        await c.wait(run.id)
        await c.resolve(run.id, run.pending[0].id, "happened")
        assert ((await c.resume(run.id)).status, len(world.paid)) == ("completed", 1)
        assert "confirmed that it has happened" in model.requests[-1].messages[-1].content


@at_each_depth
async def test_resume_has_a_child_look_again(depth):
    answers = [None]

    async def once_it_is_up(ctx, args):
        return answers.pop() if answers else await ask_bank(ctx, args)

    async with started(tills(depth, look_up=once_it_is_up), "150", bank := Bank("lost reply")) as (
        c,
        run,
    ):
        assert "could not tell" in run.pending[0].description
        assert ((await c.resume(run.id)).status, bank.amounts) == ("completed", [150])


@at_each_depth
async def test_a_forecast_speaks_of_the_child_whatever_its_share_of_the_budget(depth):
    flow = tills(depth, {"budget": Budget(steps=2 * depth + 2)})
    async with started(flow, "150,How?", Bank("lost reply")) as (c, run):
        lost = next(each for each in run.pending if each.kind == "outcome")
        assert (await c.foresee(run.id, lost.id)).stays
        forecast = await c.foresee(run.id, lost.id, {"paid": True})
        assert forecast.text == "The child run would complete."


# Pauses.


@at_each_depth
async def test_a_child_that_pauses_while_its_sibling_waits_is_listed_and_resumed(depth):
    faults = [ModelError("down")]

    def flaky(request):
        if faults and request.messages[-1].content == "a":
            raise faults.pop()
        return do_as_told(request)

    async with started(
        tree(worker(model=ScriptedModel(flaky)), depth), "bill,a", world := World()
    ) as (c, run):
        assert (run.status, await inbox(c)) == ("waiting", [("paused",)])
        assert "down" in run.pause and run.reason.endswith(run.pause)
        run = await c.resume(run.id)
        assert (run.pause, await inbox(c), len(world.runs)) == ("", [], 1)


@at_each_depth
@pytest.mark.parametrize("whose", ["leaf", "root"])
async def test_a_new_budget_goes_to_whoever_ran_out_while_a_sibling_waits(depth, whose):
    flow = tree(worker(budget=Budget(steps=2)), depth)
    if whose == "root":
        flow = tree(worker(), depth, budget=Budget(steps=2 * depth + 3))
    async with started(flow, "bill,steps 4", world := World()) as (c, run):
        assert await inbox(c) == [("paused",)]
        run = await c.resume(run.id, Budget(steps=4 if whose == "leaf" else 20))
        assert (await inbox(c), len(world.runs)) == ([], 1)
        assert (await c.signal(run.id, "receipt", "paid")).output == "paid+STEPS"


# Consents and messages.


@at_each_depth
async def test_a_yes_to_the_consent_that_was_shown_counts_while_a_sibling_works(depth):
    flow = tills(depth, {"means_yes": says_yes}, approval=True, approver="owner")
    async with started(flow, ",;"[depth - 1].join("12"), bank := Bank("hang")) as (c, run):
        shown, other = run.pending
        await c.approve(run.id, other.id, wait=False)
        await pending(c, run, 1)
        await c.send(run.id, "yes", seen=shown.id, wait=False)
        await eventually(lambda: c.store.listings(status="completed"))
        run = await c.cancel(run.id)
        assert bank.amounts == [1] and shown.description in run.conversation[1]["content"]


async def test_a_grandchild_takes_a_yes_by_the_rule_of_the_nearest_workflow_above_it():
    strict = replace(
        tills(1, approval=True, approver="owner"), means_yes=lambda text: text == "I AGREE"
    )
    async with started(boss(strict, "chief", ";", means_yes=says_yes), "150", Bank()) as (c, run):
        assert (await c.send(run.id, "yes")).pending[0].kind == "question"
        await c.send(run.id, "150")
        assert (await c.send(run.id, "I AGREE")).status == "completed"


async def test_a_message_voids_an_approval_whose_sibling_has_a_question_that_is_not_yet_shown():
    async with started(
        tree(worker(), 2), "pay 150,ask city;hang", world := World(), wait=False
    ) as (c, run):
        (old,) = await pending(c, run, 1)
        await c.send(run.id, "pay 9", wait=False)
        await c.approve(run.id, old.id, wait=False)
        world.go.set()
        run = await c.wait(run.id)
        assert not world.paid and run.message == "Which city?"
        assert [p.call.arguments[-2:] for p in run.pending if p.call] == ["9}"]
