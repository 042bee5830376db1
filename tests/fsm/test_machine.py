"""The `transitions` machine makes every move, once."""

import gc
from itertools import cycle

import pytest
from flows import DONE, FINISH, flow, journal, noting, phase, play, playing, single

from phasegate.fsm import Controller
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
    workflow = single(exits=[Exit("work", when=lambda s: next(answers)), DONE])
    assert (await play(workflow, FINISH))[0].path == ["work", "done"]


@pytest.mark.parametrize(
    ("command", "status", "ends"),
    [
        (["resume"], "completed", ["done"]),
        (["send", "No!"], "gave_up", ["gave_up"]),
        (["cancel"], "cancelled", []),
    ],
)
async def test_a_command_that_comes_just_before_the_end(command, status, ends):
    @tool(idempotent=True)
    async def last(ctx):
        await getattr(other, command[0])(ctx.run_id, *command[1:], wait=False)
        return "ok"

    async def nobody(run_id): ...

    workflow = single(last, exits=[Exit("done"), Exit("gave_up", offer="Undo.")])
    entered = entries(workflow)
    async with playing(workflow, [Call("last"), Call("go_to_gave_up")]) as c:
        other = Controller(workflow, store=c.store, wake=nobody)
        assert ((await c.start("Please")).status, entered) == (status, ends)


async def test_a_guard_that_gives_a_coroutine_does_not_pass_for_true():
    async def never(state):
        return False

    with pytest.warns(RuntimeWarning, match="never awaited"):
        run, _ = await play(single(exits=[Exit("done", when=lambda s: never(s))]), FINISH)
        gc.collect()
    assert run.status == "failed" and "not async" in run.reason
