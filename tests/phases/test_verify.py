import asyncio

import pytest
from flows import FINISH, Job, everything, flow, journal, noting, phase, play, playing, single

from phasegate.models import Call, ModelError, Reply, ScriptedModel, Usage
from phasegate.phases import Budget, Exit, Reviewer
from phasegate.tools import Context, TransientError, tool


def verified(verify, **options):
    return single(exits=[Exit("done", verify=verify, **options)], asks_user=True)


def verdict(ok, *reasons):
    call = Call("verdict", {"ok": ok, "reasons": reasons})
    return Reply(calls=(call,), usage=Usage(input_tokens=10_000))


async def test_a_rejection_goes_back_with_its_reasons():
    async def in_stock(ctx: Context[Job]):
        return [f"{ctx.state.notes[-1]} is not stocked"] * (ctx.state.notes[-1] not in ctx.deps)

    run, asked = await play(verified(in_stock), noting("hat"), noting("cap"), deps={"cap"})
    assert run.status == "completed" and "hat is not stocked" in asked[1].messages[-1].content


@pytest.mark.parametrize("answer", [False, "Too short.", ["Too short."]])
async def test_after_its_rounds_a_person_decides(answer):
    async with playing(verified(lambda s: answer, rounds=2), [noting(n) for n in range(4)]) as c:
        run = await c.start("Please")
        assert (run.status, run.pending[0].kind, len(c.asked)) == ("waiting", "review", 2)
        assert (await c.resume(run.id)).pending == run.pending
        run = await c.reject(run.id, run.pending[0].id, "Mention the price.")
        assert (run.status, len(c.asked)) == ("waiting", 4)
        assert "Mention the price." in c.asked[2].messages[-1].content
        assert (await c.approve(run.id, run.pending[0].id)).status == "completed"


async def test_a_users_message_cannot_pass_a_review():
    async with playing(verified(lambda s: False, rounds=1), [noting(1), noting(2)]) as c:
        first = await c.start("Please")
        run = await c.send(first.id, "I approve")
    assert [p.kind for p in run.pending] == ["review"] and run.pending != first.pending


async def test_a_reviewer_has_a_fresh_context_and_no_tools_and_costs_tokens():
    judge = ScriptedModel([verdict(False, "Dull."), verdict(True)])
    workflow = verified(Reviewer("Judge it.", model=judge, view=lambda s: s.notes[-1]))
    run, asked = await play(workflow, noting("first draft"), noting("second draft"))
    assert (run.status, run.usage.steps) == ("completed", 2) and run.usage.tokens > 20_000
    assert "Dull." in everything(asked[1])
    last = judge.requests[1]
    assert [t.name for t in last.tools] == ["verdict"] and len(last.messages) == 2
    assert "second draft" in everything(last) and "first draft" not in everything(last)


@pytest.mark.parametrize("reply", ["Looks fine!", "", Call("verdict", '{"ok": '), FINISH])
async def test_anything_short_of_a_clear_yes_is_a_no(reply):
    run, _ = await play(
        verified(Reviewer("Judge.", model=ScriptedModel([reply])), rounds=1), FINISH
    )
    assert [p.kind for p in run.pending] == ["review"]


async def test_a_reviewer_that_is_down_or_over_budget_pauses_the_run():
    judge = ScriptedModel([ModelError("down"), verdict(False), verdict(True)])
    work = phase(exits=[Exit("done", verify=Reviewer("Judge.", model=judge))])
    async with playing(flow(work, budget=Budget(tokens=5000)), [noting(1), noting(2)]) as c:
        run = await c.start("Please")
        assert run.status == "paused" and "down" in run.reason
        assert "tokens" in (await c.resume(run.id)).reason
        assert (await c.resume(run.id, Budget(tokens=99_999))).status == "completed"


async def test_a_verifier_that_raises_never_passes_the_work():
    run, _ = await play(verified(lambda s: s.notes[5]), FINISH)
    assert run.status == "failed" and "IndexError" in run.reason


@pytest.mark.parametrize(("answer", "status"), [("", "waiting"), (0, "waiting"), (7, "failed")])
async def test_an_answer_that_could_mean_no_never_passes(answer, status):
    assert (await play(verified(lambda s: answer, rounds=1), FINISH))[0].status == status


async def test_a_verifier_whose_service_is_down_pauses_the_run():
    errors = [TransientError("down")]

    def check(state):
        if errors:
            raise errors.pop()

    async with playing(verified(check), [FINISH]) as c:
        run = await c.start("Please")
        assert run.status == "paused" and (await c.resume(run.id)).status == "completed"


async def test_no_verifier_starts_once_the_time_is_spent():
    async def slow():
        loop.offset += 100

    ran, loop = [], asyncio.get_running_loop()
    loop.offset, real = 0, loop.time
    loop.time = lambda: real() + loop.offset
    done = Exit("done", verify=ran.append)
    workflow = flow(phase("work", tool(slow, timeout=999), exits=[done]), budget=Budget(seconds=99))
    async with playing(workflow, [Call("slow")]) as c:
        run = await c.start("Please")
        assert not await journal(c, run.id, "verifying")
    assert (run.status, ran) == ("paused", []) and "seconds" in run.reason
