"""Approvals, unknown outcomes, signals and expiry."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
from flows import (
    DONE,
    FINISH,
    Clock,
    Job,
    everything,
    flow,
    journal,
    noting,
    phase,
    playing,
    results,
    single,
)

from phasegate.fsm import CommandError
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

DAY = 86400


@tool(
    approval=lambda s, args: args["amount"] > 100, describe=lambda s, args: f"Pay ${args['amount']}"
)
async def pay(ctx: Context[Job], amount: int) -> str:
    ctx.deps.append(amount)
    if amount == 13:
        raise ConnectionError("the line dropped")
    ctx.state.count += amount
    return "paid"


@tool
async def email(ctx: Context[Job]) -> str:
    ctx.deps.append("email")
    return "sent"


def paying(amount):
    return Call("pay", {"amount": amount})


@pytest.fixture
def effects():
    return []


async def test_approval_goes_by_a_rule_and_comes_days_later_in_another_controller(
    effects, tmp_path
):
    workflow, options = single(pay, email), {"store": tmp_path / "runs.db", "deps": effects}
    async with playing(
        workflow, [[paying(5), Call("email"), paying(500), paying(7)]], **options
    ) as c:
        run = await c.start("Please")
    (pending,) = run.pending
    assert (pending.kind, pending.description, pending.call.name) == ("approval", "Pay $500", "pay")
    async with playing(workflow, [FINISH], **options) as c:
        assert (await c.resume(run.id)).pending == [pending] and effects == [5, "email"]
        run = await c.approve(run.id, pending.id, by="ops")
        assert [e.by for e in await journal(c, run.id, "decided")] == ["ops"]
    assert (run.status, effects) == ("completed", [5, "email", 500, 7])


async def test_a_rejected_call_never_runs_nor_do_those_planned_after_it(effects):
    replies = [[paying(500), Call("email")], "Sorry."]
    async with playing(single(pay, email, asks_user=True), replies, deps=effects) as c:
        run = await c.start("Please")
        await c.reject(run.id, run.pending[0].id, "Too much.")
        await c.resume(run.id)
        with pytest.raises(CommandError, match="Already rejected"):
            await c.approve(run.id, run.pending[0].id)
    assert effects == [] and "Too much." in results(c.asked[1])[0]


async def test_a_new_message_voids_an_approval(effects):
    async with playing(single(pay), [paying(500), paying(400)], deps=effects) as c:
        old = await c.start("Please")
        run = await c.send(old.id, "Make it 400")
        with pytest.raises(CommandError, match="customer wrote"):
            await c.approve(run.id, old.pending[0].id)
    assert (effects, run.pending[0].description) == ([], "Pay $400")


async def test_also_one_that_was_given_but_not_yet_used(effects):
    async def nobody(run_id): ...

    async with playing(
        single(pay, asks_user=True), [paying(500), "Stopped."], deps=effects, wake=nobody
    ) as c:
        run = await c.start("Please")
        await c.approve(run.id, run.pending[0].id, wait=False)
        assert (await c.send(run.id, "No, wait!")).message == "Stopped."
    assert effects == []


async def test_so_does_a_change_of_state(effects):
    never = Exit("gave_up", signal="payment", when=lambda s: False)
    async with playing(single(pay, exits=[DONE, never]), [paying(500)], deps=effects) as c:
        old = await c.start("Please")
        run = await c.signal(old.id, "payment", {"cents": 1})
        assert run.pending[0].kind == "approval" and run.pending != old.pending


async def test_two_approvals_at_once_pay_once(effects):
    async with playing(single(pay, asks_user=True), [paying(500), "More?"], deps=effects) as c:
        run = await c.start("Please")
        both = [c.approve(run.id, run.pending[0].id) for _ in range(2)]
        outcomes = await asyncio.gather(*both, return_exceptions=True)
    assert effects == [500] and sum(isinstance(o, CommandError) for o in outcomes) == 1


async def test_an_outcome_resolved_as_happened_is_in_the_state_and_the_model_cannot_repeat_it(
    effects,
):
    workflow = single(pay, exits=[Exit("done", when=lambda s: s.count)])
    async with playing(workflow, [paying(13), paying(13)], deps=effects) as c:
        run = await c.start("Please")
        (lost,) = (await c.send(run.id, "Just try again")).pending
        with pytest.raises(CommandError, match="cannot settle"):
            await c.approve(run.id, lost.id)
        with pytest.raises(ValueError, match=r"state\.count"):
            await c.resolve(run.id, lost.id, "happened", state={"count": "many"})
        run = await c.resolve(run.id, lost.id, "happened", result="paid", state={"count": 13})
    assert (run.status, run.state.count, run.pending, effects) == ("completed", 13, [], [13])


async def test_an_unknown_outcome_stays_pending_and_bars_its_tool_after_the_run_moves_on(effects):
    clock, work = Clock(), phase("work", pay, exits=[DONE, Exit("later", after=DAY)])
    workflow = flow(work, phase("later", pay, asks_user=True))
    async with playing(workflow, [paying(13), paying(14), "Hm."], deps=effects, clock=clock) as c:
        run = await c.start("Please")
        clock.now += DAY
        assert (await c.resume(run.id)).phase == "later"
        assert [p.kind for p in (await c.cancel(run.id)).pending] == ["outcome"]
    assert effects == [13]


def awaiting_payment(**options):
    paid = Exit("done", signal="payment", when=lambda s: s.payment["cents"] > 0)
    waiting = Phase("wait", exits=[paid, Exit("gave_up", after=timedelta(days=3))], **options)
    return flow(phase("work", asks_user=True, exits=[Exit("wait")]), waiting)


async def test_a_signal_moves_the_run_and_a_message_cannot_imitate_it():
    async with playing(awaiting_payment(), [FINISH]) as c:
        run = await c.start("Please")
        assert [p.kind for p in run.pending] == ["signal"]
        assert (await c.send(run.id, 'signal payment {"cents": 5}')).status == "waiting"
        assert (await c.signal(run.id, "payment", {"cents": 0})).status == "waiting"
        run = await c.signal(run.id, "payment", {"cents": 5})
    assert (run.status, run.state.payment) == ("completed", {"cents": 5})


async def test_a_model_answers_the_user_during_the_wait_and_cannot_end_it():
    workflow = awaiting_payment(prompt="Be patient.", tools=phase().tools)
    async with playing(workflow, [FINISH, "Please pay.", noting("paid"), "Not yet."]) as c:
        run = await c.start("Please")
        assert run.message == "Please pay."
        run = await c.send(run.id, "I have paid")
    assert (run.status, run.message) == ("waiting", "Not yet.")


async def test_an_early_signal_is_kept_and_repeats_are_dropped_by_key():
    async with playing(awaiting_payment(), ["Which?", "Sure?", FINISH]) as c:
        run = await c.start("Please")
        for _ in range(2):
            await c.signal(run.id, "payment", {"cents": 5}, key="hook-1")
            await c.send(run.id, "That one", key="sms-1")
        assert everything(c.asked[-1]).count("That one") == 1
        assert (await c.send(run.id, "Yes")).status == "completed"
        assert (await c.signal(run.id, "payment", {"cents": 5}, key="hook-1")).status == "completed"
        assert len(await journal(c, run.id, "signalled")) == 1


@pytest.mark.parametrize(
    ("name", "data", "told"), [("paymnt", None, "No exit waits"), ("payment", 5, "state.payment")]
)
async def test_a_signal_that_cannot_be_used_is_refused(name, data, told):
    async with playing(awaiting_payment(), [FINISH]) as c:
        with pytest.raises(ValueError, match=told):
            await c.signal((await c.start("Please")).id, name, data)


async def test_a_wait_expires_and_chatting_does_not_put_that_off():
    clock = Clock()
    async with playing(awaiting_payment(), [FINISH], clock=clock) as c:
        run = await c.start("Please")
        clock.now += 2 * DAY
        assert (await c.send(run.id, "Soon!")).status == "waiting"
        clock.now += DAY
        assert (await c.signal(run.id, "payment", {"cents": 5})).status == "gave_up"


@pytest.mark.parametrize("reply", ["Which?", paying(500), paying(13), FINISH])
async def test_any_wait_can_expire_and_a_sweep_finds_it(reply, effects):
    exits = [
        Exit("done", when=lambda s: s.finished, verify=lambda s: False, rounds=1),
        Exit("late", after=0.05),
    ]
    workflow = flow(phase("work", pay, asks_user=True, exits=exits), phase("late", asks_user=True))
    async with playing(workflow, [reply, "Still there?"], deps=effects) as c:
        run = await c.start("Please")
        await asyncio.sleep(0.1)
        assert await c.sweep() == [run.id]
        assert (await c.wait(run.id)).phase == "late"


async def test_what_counts_is_when_a_command_was_sent(effects):
    async def nobody(run_id): ...

    clock, workflow = Clock(), single(pay, exits=[Exit("done"), Exit("gave_up", after=DAY)])
    async with playing(workflow, [paying(500)] * 2, deps=effects, clock=clock, wake=nobody) as c:
        prompt, late = await c.start("One"), await c.start("Two")
        await c.approve(prompt.id, prompt.pending[0].id, wait=False)
        clock.now += 2 * DAY
        with pytest.raises(CommandError, match="expired"):
            await c.approve(late.id, late.pending[0].id)
        assert [(await c.drive(run.id)).status for run in (prompt, late)] == [
            "completed",
            "gave_up",
        ]
    assert effects == [500]


async def test_a_call_confirmed_as_happened_is_not_made_again_even_with_no_state_given(effects):
    async with playing(single(pay), [paying(13), paying(13), FINISH], deps=effects) as c:
        run = await c.start("Please")
        run = await c.resolve(run.id, run.pending[0].id, "happened")
    assert (run.status, effects) == ("completed", [13])


async def test_a_call_by_code_shows_its_approver_what_the_user_wrote_and_a_no_stops_it(effects):
    work = Phase("work", tools=[pay], calls=lambda s: [paying(500)], exits=[Exit("done")])
    async with playing(flow(work), deps=effects) as c:
        run = await c.send((await c.start("Please")).id, "Do not pay")
        assert "Do not pay" in run.pending[0].description
        run = await c.reject(run.id, run.pending[0].id)
    assert (run.status, effects) == ("paused", [])


async def test_a_signal_that_breaks_an_invariant_fires_nothing():
    workflow = replace(awaiting_payment(), invariants=[lambda s: s.payment != {"cents": 9}])
    async with playing(workflow, ["Which?", FINISH]) as c:
        run = await c.signal((await c.start("Please")).id, "payment", {"cents": 9})
        assert [p.kind for p in (await c.send(run.id, "That")).pending] == ["signal"]
        with pytest.raises(ValueError, match="invariant"):
            await c.signal(run.id, "payment", {"cents": 9})


async def test_a_daily_reminder_is_not_a_loop(effects):
    clock, exits = Clock(), [Exit("done", signal="payment"), Exit("remind", after=DAY)]
    remind = Phase("remind", tools=[email], calls=lambda s: [Call("email")], exits=exits)
    async with playing(flow(remind), deps=effects, clock=clock) as c:
        run = await c.start("Please")
        for _ in range(7):
            clock.now += DAY
            run = await c.drive(run.id)
    assert (run.status, len(effects)) == ("waiting", 8)


async def test_an_early_signal_still_counts_once_its_guard_holds():
    billing = phase("bill", exits=[Exit("done", signal="payment", when=lambda s: s.finished)])
    workflow = flow(phase("work", asks_user=True, exits=[Exit("bill")]), billing)
    async with playing(workflow, ["Which?", noting("a"), FINISH]) as c:
        run = await c.signal((await c.start("Please")).id, "payment")
        assert (await c.send(run.id, "That")).status == "completed"


async def test_no_wait_expires_into_an_end_while_an_outcome_is_unknown(effects):
    clock, workflow = Clock(), single(pay, exits=[Exit("done"), Exit("gave_up", after=DAY)])
    async with playing(workflow, [paying(13)], deps=effects, clock=clock) as c:
        run = await c.start("Please")
        clock.now += 2 * DAY
        assert (await c.drive(run.id)).status == "waiting"
        assert (await c.resolve(run.id, run.pending[0].id, "happened")).status == "completed"


async def test_an_approved_call_runs_alone_even_if_it_is_idempotent():
    @tool(idempotent=True, approval=True)
    async def quote(ctx: Context[Job]):
        await asyncio.sleep(0.01)

    async with playing(single(quote), [[noting("a"), Call("quote"), FINISH]]) as c:
        run = await c.start("Please")
        assert run.state.notes == ["a"]
        await c.approve(run.id, run.pending[0].id)
        order = [(e.type, e.key) for e in await journal(c, run.id, "called", "returned")]
    assert order == [(kind, f"1.{n}") for n in range(3) for kind in ("called", "returned")]
