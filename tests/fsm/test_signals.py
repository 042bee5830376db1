"""Every kind of wait hears a signal."""

from datetime import datetime

import pytest
from flows import DONE, FINISH, flow, journal, noting, phase, play, playing, single
from pydantic import BaseModel

from phasegate.fsm import CommandError, Workflow
from phasegate.models import Call, Reply, Usage
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import TransientError, tool

WITHDRAWN = Exit("gave_up", signal="withdrawn")
REJECTED = Exit("done", verify=lambda s: "No.", rounds=1)


@tool(approval=True)
def pay(): ...


def lose():
    raise TransientError("The reply was lost.")


@pytest.mark.parametrize(
    ("options", "reply", "kinds"),
    [
        ({"asks_user": True}, "Which?", ["question", "signal"]),
        ({}, Call("pay"), ["approval"]),
        ({"exits": [REJECTED]}, FINISH, ["review"]),
        ({"budget": Budget(steps=1)}, noting(1), []),
        ({"budget": Budget(tokens=10)}, Reply(calls=(FINISH,), usage=Usage(0, 99)), []),
    ],
)
async def test_a_wait_or_a_pause_gives_way_to_a_signal(options, reply, kinds):
    options = {**options, "exits": [*options.get("exits", [DONE]), WITHDRAWN]}
    async with playing(single(pay, **options), [reply]) as c:
        run = await c.start("Please")
        assert [p.kind for p in run.pending] == kinds
        assert (await c.signal(run.id, "withdrawn")).status == "gave_up"


async def test_but_a_pause_does_not_let_it_skip_the_calls_that_code_must_make():
    work = phase(calls=lambda s: [noting(1)], exits=[Exit("done", signal="go")])
    async with playing(flow(work, budget=Budget(steps=0))) as c:
        run = await c.signal((await c.start("Please")).id, "go")
        assert run.status == "paused"
        run = await c.resume(run.id, Budget(steps=1))
    assert (run.status, run.state.notes) == ("completed", ["1"])


async def test_with_an_outcome_unknown_it_leads_to_a_phase_at_once_and_to_an_end_later():
    work = phase("work", lose, exits=[DONE, WITHDRAWN, Exit("desk", signal="escalated")])
    workflow = flow(work, phase("desk", asks_user=True))
    async with playing(workflow, {"work": lambda r: Call("lose"), "desk": ["Yes?"]}) as c:
        run = await c.signal((await c.start("Please")).id, "escalated")
        assert (run.phase, [p.kind for p in run.pending]) == ("desk", ["question", "outcome"])
        run = await c.signal((await c.start("Please")).id, "withdrawn")
        assert run.status == "waiting" and await journal(c, run.id, "heard")
        assert (await c.resolve(run.id, run.pending[0].id, "happened")).status == "gave_up"


async def test_one_exit_s_verdict_says_nothing_of_another_s():
    asked = []

    def verifier(name, verdict):
        return lambda state: asked.append(name) or verdict

    exits = [
        Exit("done", verify=verifier("done", "No."), rounds=1),
        Exit("gave_up", signal="withdrawn", verify=verifier("withdrawn", "Nor this."), rounds=1),
    ]
    async with playing(single(exits=exits), [FINISH]) as c:
        first = await c.start("Please")
        run = await c.signal(first.id, "withdrawn")
        assert (asked, run.pending) == (["done", "withdrawn"], first.pending)
        assert (await c.approve(run.id, run.pending[0].id)).status == "completed"


async def test_a_passed_exit_does_not_open_the_one_that_the_model_then_chooses():
    async def passes(state):
        await c.send((await c.runs())[0].id, "No, undo it", wait=False)

    async def nobody(run_id): ...

    undo = Exit("gave_up", offer="Undo.", verify=lambda s: "Too late.", rounds=1)
    workflow = single(exits=[Exit("done", verify=passes), undo])
    async with playing(workflow, [FINISH, Call("go_to_gave_up")], wake=nobody) as c:
        run = await c.start("Please")
        assert [(p.kind, "Too late." in p.description) for p in run.pending] == [("review", True)]
        assert (await c.approve(run.id, run.pending[0].id)).status == "gave_up"


async def test_a_change_of_state_voids_a_verdict_and_its_review():
    exits = [
        Exit("done", verify=lambda s: None if s.payment else "Unpaid.", rounds=1),
        Exit("gave_up", signal="payment", when=lambda s: False),
    ]
    async with playing(single(exits=exits), [FINISH]) as c:
        old = await c.start("Please")
        assert (await c.signal(old.id, "payment", {"cents": 5})).status == "completed"
        with pytest.raises(CommandError):
            await c.approve(old.id, old.pending[0].id)


class Strict(BaseModel, strict=True):
    paid: datetime | None = None


@pytest.mark.parametrize("data", [datetime(2026, 1, 1), "2026-01-01T00:00:00"])
async def test_data_that_is_accepted_is_not_refused_later_by_a_strict_state(data):
    workflow = Workflow("w", Strict, [Phase("wait", exits=[Exit("done", signal="paid")])])
    async with playing(workflow) as c:
        run = await c.start("Please")
        with pytest.raises(ValueError, match=r"state\.paid"):
            await c.signal(run.id, "paid", "soon")
        assert (await c.signal(run.id, "paid", data)).state.paid == datetime(2026, 1, 1)


async def test_a_reply_is_told_even_if_its_wait_expires_at_once():
    run, _ = await play(single(asks_user=True, exits=[Exit("done", after=0)]), "Here it is.")
    assert (run.status, run.message) == ("completed", "Here it is.")
