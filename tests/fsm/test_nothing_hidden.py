"""Whatever meets a returning call, its effect and its change of state still show."""

import asyncio
import logging

import pytest
from flows import DONE, FINISH, Clock, Job, flow, journal, noting, phase, play, playing, single

from phasegate.fsm import CommandError, Controller, Workflow
from phasegate.fsm.audit.replay import replayed
from phasegate.models import Call, OpenAIModel, Reply, ScriptedModel
from phasegate.phases import Budget, Exit, Reviewer
from phasegate.phases.perform import performers
from phasegate.tools import Context, FatalError, TransientError, tool


async def nobody(run_id): ...


@tool
async def pay(ctx: Context[Job]) -> str:
    ctx.state.count += 1
    return "A long receipt. " * 400


@tool
async def lose():
    raise TransientError("The reply was lost.")


async def asked(model):
    for _ in range(200):
        await asyncio.sleep(0)
    assert model.requests


async def forever(*_):
    await asyncio.Event().wait()


async def test_a_cancel_that_comes_as_a_payment_returns():
    @tool
    async def pay_late(ctx: Context[Job]):
        await c.cancel(ctx.run_id, wait=False)
        ctx.state.count = 1

    async with playing(single(pay_late), [[Call("pay_late"), noting(1)]], wake=nobody) as c:
        run = await c.start("Please")
        assert (await replayed(c.workflow, run.id, await journal(c, run.id))).difference is None
    assert (run.status, run.state, run.pending) == ("cancelled", Job(count=1), [])
    assert [(call.name, call.outcome) for call in run.calls] == [("pay_late", "ok")]


@pytest.mark.parametrize("its_driver", ["alive", "gone"])
async def test_a_cancel_while_the_result_is_being_summarised(its_driver):
    summariser = ScriptedModel(forever)
    async with playing(single(pay, summariser=summariser), [Call("pay")]) as c:
        run = await c.start("Please", wait=False)
        await asked(summariser)
        if its_driver == "gone":
            await c.aclose(timeout=0)
        run = await c.cancel(run.id)
    assert (run.status, run.state.count, run.calls[0].outcome) == ("cancelled", 1, "ok")


async def test_a_cancel_keeps_the_parallel_results_that_fit_together():
    @tool(idempotent=True)
    async def hang(ctx: Context[Job]):
        await asyncio.sleep(0.01)
        await c.cancel(ctx.run_id, wait=False)
        await forever()

    @tool(idempotent=True)
    async def count(ctx: Context[Job], to: int):
        ctx.state.count = to

    calls = [Call("hang"), Call("count", {"to": 1}), Call("count", {"to": 2}), noting("x")]
    async with playing(single(hang, count), [calls], wake=nobody) as c:
        run = await c.start("Please")
        assert (await replayed(c.workflow, run.id, await journal(c, run.id))).difference is None
    assert run.state == Job(count=1, notes=["x"])
    assert [call.outcome for call in run.calls] == ["", "ok", "ok", "ok"]


async def test_a_fault_in_the_workflow_before_the_merge():
    run, _ = await play(single(pay, summariser=lambda deps: 1 / 0), Call("pay"))
    assert (run.status, run.state.count, run.calls[0].outcome) == ("failed", 1, "ok")


async def test_a_fault_of_our_own_around_a_payment_leaves_its_outcome_unknown(monkeypatch):
    monkeypatch.setattr(performers, "cut", None)
    run, _ = await play(single(tool(pay.fn, shorten=10)), [Call("pay"), noting(1)])
    assert (run.status, [p.kind for p in run.pending]) == ("failed", ["outcome"])
    assert "TypeError" in run.pending[0].description


async def test_no_effect_starts_and_no_exit_is_taken_once_the_run_has_failed():
    @tool(idempotent=True)
    def fail():
        raise FatalError("It is hopeless.")

    workflow = single(fail, pay, exits=[Exit("done", offer="End.")])
    async with playing(workflow, [[Call("fail"), Call("pay"), Call("go_to_done")]]) as c:
        run = await c.start("Please")
        refusals = [(e.why, e.text) for e in await journal(c, run.id, "refused")]
    assert (run.status, run.state.count, run.reason) == ("failed", 0, "fail: It is hopeless.")
    assert [(call.name, call.outcome) for call in run.calls] == [("fail", "fatal")]
    assert refusals == [
        ("skipped", "Not run, because the run has failed."),
        ("skipped", "Not taken, because the run has failed."),
    ]


async def resolved_during(later, state, **options):
    """A run whose lost call is resolved, with this state, while `later` runs in the next phase."""
    clock = Clock()

    async def meanwhile(ctx: Context[Job]):
        await c.resolve(run.id, run.pending[0].id, "happened", state=state, wait=False)
        later(ctx.state)
        ran.append(ctx.idempotency_key)

    first = phase("first", lose, exits=[DONE, Exit("second", after=60)])
    workflow, ran = flow(first, phase("second", meanwhile, asks_user=True), **options), []
    replies = [[noting("a"), noting("b")], Call("lose"), Call("meanwhile"), "So."]
    async with playing(workflow, replies, clock=clock, wake=nobody) as c:
        run = await c.start("Please")
        clock.now += 60
        run = await c.drive(run.id)
        assert len(ran) == 1
        return run, await journal(c, run.id, "dropped")


async def test_a_resolve_that_meets_a_returning_call_keeps_both_changes():
    def later(state):
        state.count, state.table = 1, {"fee": 1}
        state.notes.append("fee")

    run, _ = await resolved_during(later, {"count": 100, "notes": ["a", "b", "paid"]})
    assert run.state == Job(count=100, notes=["a", "b", "fee", "paid"], table={"fee": 1})
    assert [call.outcome for call in run.calls] == ["ok"] * 4


async def test_its_change_to_one_item_does_not_depend_on_that_item_s_position():
    run, _ = await resolved_during(lambda state: state.notes.clear(), {"notes": ["a", "paid"]})
    assert run.state.notes == ["a", "paid"]


async def test_one_that_no_longer_fits_the_state_is_dropped_and_stays_pending():
    def later(state):
        state.table = {"fee": 1}

    rule = [lambda s: not (s.count and s.table)]
    run, (dropped,) = await resolved_during(later, {"count": 1}, invariants=rule)
    assert "no longer fits" in dropped.reason and "outcome" in [p.kind for p in run.pending]
    assert (run.state.count, run.state.table) == (0, {"fee": 1})


async def test_a_migration_comes_after_a_change_that_was_made_on_the_old_state():
    summariser = ScriptedModel(forever)
    async with playing(single(pay, summariser=summariser), [Call("pay")]) as c:
        run = await c.start("Please", wait=False)
        await asked(summariser)
        await c.aclose(timeout=0)
    cents = {1: lambda state, at: ({**state, "count": state["count"] * 100}, at)}
    async with playing(flow(version=2, migrations=cents), [FINISH], c.store) as c:
        assert (await c.resume(run.id)).state.count == 100


@pytest.mark.parametrize("error", [TransientError("down"), KeyError("bug")])
async def test_a_summariser_that_raises_is_asked_once_and_charged_for(error):
    summariser = ScriptedModel(lambda request: error)
    run, requests = await play(single(pay, summariser=summariser), Call("pay"), FINISH)
    assert (run.status, len(summariser.requests)) == ("completed", 1)
    without, _ = await play(single(pay), Call("pay"), FINISH)
    assert run.usage.tokens > without.usage.tokens + 1500
    assert "characters cut" in requests[1].messages[-1].content


async def test_a_request_that_raises_counts_against_the_budget():
    judge = Reviewer("Judge. " * 1000, model=ScriptedModel(lambda r: TransientError("down")))
    workflow = flow(phase(exits=[Exit("done", verify=judge)]), budget=Budget(tokens=1500))
    async with playing(workflow, [FINISH]) as c:
        run = await c.start("Please")
        assert "down" in run.reason and "tokens" in (await c.resume(run.id)).reason


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_cause_goes_to_the_reason_and_the_log_but_not_to_the_user(idempotent, caplog):
    def look(ctx: Context[Job]):
        raise ConnectionError("db.internal refused claims_admin")

    with caplog.at_level(logging.WARNING, "phasegate.runs"):
        run, _ = await play(single(tool(look, idempotent=idempotent)), Call("look"))
    assert "claims_admin" in run.reason and run.message and "claims_admin" not in run.message
    error, warning = caplog.messages
    assert "Traceback" in error and run.id in error and run.reason in warning


async def test_nor_is_the_user_shown_a_call_that_awaits_approval_or_a_guard():
    run, _ = await play(single(tool(pay.fn, approval=True)), Call("pay"))
    assert run.message == "This is waiting for a person's approval."
    run, _ = await play(single(exits=[Exit("gave_up", when=lambda s: s.finished)]), FINISH)
    assert (run.message, run.reason) == ("I could not finish this.", "finished")


async def test_no_api_key_reaches_the_journal_or_the_model():
    key = "sk-made-up-for-this-test-1234"
    OpenAIModel("m", base_url="http://127.0.0.1:1/v1", api_key=key)
    errors = [TransientError(f"401 for Bearer {key}")]

    @tool(idempotent=True, timeout=0.1)
    def embed(ctx: Context[Job]):
        if errors:
            raise errors.pop()
        ctx.state.notes.append(f"used {key}")

    async with playing(single(embed), [Call("embed"), FINISH]) as c:
        run = await c.start(f"My key is {key}")
        stored = "".join(await c.store.read(run.id))
        assert run == await Controller(c.workflow, store=c.store).get(run.id)
        with pytest.raises(CommandError):
            await c.send(run.id, "More")
    assert key not in stored + repr(c.asked) and run.state.notes == ["used [API key]"]


async def test_nor_words_that_went_with_a_call_which_never_ran():
    clock, reply = Clock(), Reply("I have refunded you.", (Call("pay"),))
    workflow = single(tool(pay.fn, approval=True), exits=[DONE, Exit("gave_up", after=60)])
    async with playing(workflow, [reply], clock=clock) as c:
        run = await c.start("Please")
        clock.now += 60
        assert (await c.drive(run.id)).message == "I could not finish this."


async def test_a_cancel_behind_a_resolve_that_was_made_for_a_newer_version():
    class Paid(Job):
        receipts: list[str]

    async with playing(single(lose), [Call("lose")]) as old:
        run = await old.start("Please")
    migrations = {1: lambda state, at: ({**state, "receipts": []}, at)}
    workflow = Workflow("job", Paid, [phase()], version=2, migrations=migrations)
    async with playing(workflow, store=old.store, wake=nobody) as c:
        await c.resolve(
            run.id, run.pending[0].id, "happened", state={"receipts": ["r"]}, wait=False
        )
        run = await c.cancel(run.id)
    assert (run.status, run.state.receipts, run.pending) == ("cancelled", ["r"], [])
