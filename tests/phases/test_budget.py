import asyncio

import pytest
from flows import DONE, FINISH, Clock, flow, noting, phase, play, playing, single

from phasegate.fsm import Controller, WorkflowError
from phasegate.models import Call, Reply, ScriptedModel, Usage
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import tool


def costly(call):
    return Reply(calls=(call,), usage=Usage(input_tokens=900, output_tokens=100))


@pytest.mark.parametrize(
    ("name", "limit", "more", "kept"),
    [("steps", 2, 9, ["0", "1"]), ("tokens", 2000, 9000, ["0"]), ("cost", 0.0015, 1, ["0"])],
)
@pytest.mark.parametrize("on_phase", [False, True])
async def test_a_limit_pauses_with_the_partial_state_and_a_new_one_goes_on(
    name, limit, more, kept, on_phase
):
    budget = Budget(**{name: limit})
    workflow = single(budget=budget) if on_phase else flow(budget=budget)
    replies = [*(costly(noting(n)) for n in range(4)), FINISH]
    async with playing(workflow, replies, price=(1, 1)) as c:
        run = await c.start("Please")
        assert (run.status, run.state.notes, len(c.asked)) == ("paused", kept, 2)
        assert name in run.reason
        assert (await c.resume(run.id)).status == "paused" and len(c.asked) == 2
        run = await c.resume(run.id, budget=Budget(**{name: more}))
    assert (run.status, run.state.notes, run.usage.steps) == ("completed", [*"0123"], 5)


async def test_the_last_step_may_finish_the_run():
    run, _ = await play(flow(budget=Budget(steps=1)), FINISH)
    assert run.status == "completed"


async def test_a_run_has_fifty_steps_by_default():
    run, _ = await play(flow(), *map(noting, range(60)))
    assert (run.status, run.usage.steps) == ("paused", 50)


async def test_a_run_may_be_started_with_its_own_budget():
    async with playing(flow(), [noting(1), FINISH]) as c:
        assert (await c.start("Please", budget=Budget(steps=1))).status == "paused"


@pytest.mark.parametrize("workflow", [flow(budget=Budget(cost=1)), single(budget=Budget(cost=1))])
def test_a_cost_limit_with_no_known_price_is_refused(workflow):
    with pytest.raises(WorkflowError, match="no price is known"):
        Controller(workflow, model=ScriptedModel([]), store=":memory:")


async def test_so_is_one_that_comes_later_or_on_a_model_from_the_deps():
    unpriced = ScriptedModel([FINISH])
    async with playing(flow(budget=Budget(steps=0))) as c:
        with pytest.raises(WorkflowError, match="no price is known"):
            await c.resume((await c.start("Please")).id, Budget(cost=1))
    run, _ = await play(single(model=lambda deps: unpriced, budget=Budget(cost=1)))
    assert (run.status, unpriced.requests) == ("paused", [])


async def test_a_deadline_interrupts_a_hanging_model_and_charges_an_estimate():
    async def hang(request):
        await asyncio.sleep(60)

    async with playing(flow(budget=Budget(seconds=0.3)), [hang, FINISH]) as c:
        run = await c.start("Please")
        assert run.status == "paused" and "seconds" in run.reason
        assert run.usage.tokens > 0 and run.usage.estimated and run.usage.steps == 0
        assert (await c.resume(run.id, Budget(seconds=60))).status == "completed"


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_deadline_interrupts_a_hanging_tool(idempotent):
    starts = []

    @tool(idempotent=idempotent)
    async def slow():
        starts.append(1)
        await asyncio.sleep(60 if len(starts) == 1 else 0)

    async with playing(
        flow(phase("work", slow), budget=Budget(seconds=0.5)), [Call("slow"), FINISH]
    ) as c:
        run = await c.start("Please")
        assert (run.status, len(run.pending)) == ("paused", 0 if idempotent else 1)
        run = await c.resume(run.id, Budget(seconds=60))
    assert (run.status, len(starts)) == (("completed", 2) if idempotent else ("waiting", 1))


async def test_waiting_is_free():
    clock, workflow = Clock(), flow(phase(asks_user=True), budget=Budget(seconds=30))
    async with playing(workflow, ["Which?", FINISH], clock=clock) as c:
        run = await c.start("Please")
        clock.now += 86400
        run = await c.send(run.id, "That one")
    assert run.status == "completed" and run.usage.seconds < 30


async def test_a_phase_can_route_its_exhaustion():
    work = phase("work", budget=Budget(steps=2), exits=[DONE, Exit("rescue", exhausted=True)])
    run, _ = await play(flow(work, phase("rescue")), noting(1), noting(2), FINISH)
    assert run.path == ["work", "rescue", "done"]


async def test_the_runs_own_budget_cannot_be_routed_around():
    work = phase("work", exits=[DONE, Exit("gave_up", exhausted=True)])
    assert (await play(flow(work, budget=Budget(steps=1)), noting(1)))[0].status == "paused"


async def test_visits_to_a_phase_are_capped():
    workflow = single(budget=Budget(visits=2), exits=[DONE, Exit("work")])
    async with playing(workflow, [noting(1), noting(2), FINISH]) as c:
        run = await c.start("Please")
        assert (run.status, len(c.asked)) == ("paused", 2) and "visits" in run.reason
        assert (await c.resume(run.id, Budget(visits=3))).status == "completed"


async def test_phases_that_pass_their_exhaustion_around_come_to_rest():
    a = Phase("a", exits=[DONE, Exit("b", exhausted=True)])
    run, _ = await play(flow(a, Phase("b", exits=[Exit("a", exhausted=True)])))
    assert run.status == "paused"
