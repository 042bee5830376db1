"""The `transitions` machine makes every move, once."""

import asyncio
from itertools import cycle

from flows import DONE, FINISH, flow, journal, noting, phase, play, playing, single

from phasegate.fsm.audit.replay import replayed
from phasegate.models import Call
from phasegate.phases import Exit
from phasegate.tools import tool


def entries(workflow):
    entered = []
    for name, state in workflow.machine.states.items():
        state.add_callback("enter", lambda *_, name=name: entered.append(name))
    return entered


async def test_it_enters_a_state_when_the_run_does_and_not_when_a_guard_is_asked():
    first = phase("a", exits=[Exit("b", offer="On.", verify=lambda s: bool(s.notes))])
    second = phase("b", exits=[DONE, Exit("gave_up", after=60)], asks_user=True)
    workflow = flow(first, second)
    entered = entries(workflow)
    replies = [Call("go_to_b"), [noting(1), Call("go_to_b")], "Hm.", FINISH]
    async with playing(workflow, replies) as c:
        run = await c.start("Please")
        assert entered == run.path[1:] == ["b"]
        run = await c.send(run.id, "Go on")
        assert (await replayed(workflow, run.id, await journal(c, run.id))).difference is None
    assert entered == run.path[1:] == ["b", "done"]


async def test_a_move_whose_work_is_rejected_or_whose_output_raises_enters_nothing():
    rejected = single(exits=[Exit("done", verify=lambda s: "No.")])
    for workflow in rejected, flow(output=lambda s: 1 / 0):
        entered = entries(workflow)
        run, _ = await play(workflow, FINISH, noting(1), noting(2))
        assert run.status in ("waiting", "failed") and entered == []


async def test_the_journal_records_where_the_machine_arrived():
    workflow = single(exits=[DONE, Exit("gave_up", exhausted=True)])
    workflow.machine.get_transitions("work>done")[0].dest = "gave_up"
    assert (await play(workflow, FINISH))[0].path == ["work", "gave_up"]


async def test_a_guard_that_changes_its_answer_is_stopped_by_the_machine():
    answers = cycle([True, False])
    workflow = single(exits=[Exit("gave_up", when=lambda s: next(answers)), DONE])
    assert (await play(workflow, FINISH))[0].status == "completed"


async def test_a_command_that_delays_the_end_does_not_trigger_it_twice():
    @tool
    async def nudge():
        await c.resume((await c.runs())[0].id, wait=False)
        await asyncio.sleep(0)

    async def nobody(run_id): ...

    workflow = single(nudge, exits=[Exit("done")])
    entered = entries(workflow)
    async with playing(workflow, [Call("nudge")], wake=nobody) as c:
        run = await c.start("Please")
        assert [e.type for e in await journal(c, run.id)][-2:] == ["resumed", "moved"]
    assert entered == ["done"]
