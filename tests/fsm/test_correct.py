import pytest
from flows import DONE, FINISH, Clock, Job, everything, flow, journal, phase, playing, single

from phasegate.fsm import CommandError
from phasegate.fsm.audit.replay import replayed
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool


@tool(approval=True, describe=lambda state, _: f"paying {state.count}")
def pay(ctx: Context[Job]) -> None:
    ctx.state.payment = {"paid": ctx.state.count}


async def test_a_correction_is_on_record_and_needs_a_new_approval():
    async with playing(single(pay), [Call("pay"), FINISH]) as c:
        old = await c.start("Pay", state={"count": 900})
        run = await c.correct(old.id, {"count": 90}, "a typo", by="kim")
        assert run.pending[0].description == "paying 90"
        with pytest.raises(CommandError, match="kim corrected"):
            await c.approve(run.id, old.pending[0].id)
        run = await c.approve(run.id, run.pending[0].id)
        [record] = await journal(c, run.id, "corrected")
        assert (run.state.payment, record.by, record.reason) == ({"paid": 90}, "kim", "a typo")
        assert (await replayed(c.workflow, run.id, await journal(c, run.id))).difference is None


async def test_a_guard_that_now_holds_fires_and_an_exit_without_one_does_not():
    exits = [Exit("done", when=lambda s: s.count > 5), Exit("gave_up")]
    async with playing(single(asks_user=True, exits=exits), ["How many?"]) as c:
        run = await c.correct((await c.start("Count")).id, {"count": 1})
        assert (run.status, run.message) == ("waiting", "How many?")
        assert (await c.correct(run.id, {"count": 6})).status == "completed"


async def test_the_model_sees_the_corrected_state():
    async with playing(single(asks_user=True), ["Which?", FINISH]) as c:
        run = await c.correct((await c.start("Go")).id, {"notes": ["from the office"]})
        await c.send(run.id, "That one")
    assert "from the office" in everything(c.asked[-1])


async def test_code_asks_its_next_question():
    def question(state):
        return "How many?" if not state.count else "Any notes?"

    form = Phase(
        "form", fills=["count"], question=question, exits=[Exit("done", when=lambda s: s.notes)]
    )
    async with playing(flow(form), [Call("fill_in")]) as c:
        run = await c.correct((await c.start("Go")).id, {"count": 2})
    assert run.pending[0].description == "Any notes?"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"count": "many"}, "count"),
        ({"cuont": 1}, "cuont"),
        ({"count": -1}, "count >= 0"),
        ({}, "Name"),
    ],
)
async def test_a_correction_is_validated(fields, words):
    workflow = flow(phase("work", asks_user=True), invariants=[lambda s: s.count >= 0])
    async with playing(workflow, ["Which?"]) as c:
        run = await c.start("Go")
        with pytest.raises(ValueError, match=words):
            await c.correct(run.id, fields)
        assert await journal(c, run.id, "corrected") == []


async def test_a_run_that_works_or_has_gone_on_is_not_corrected(monkeypatch):
    async with playing(single(pay, asks_user=True), [Call("pay"), "More?", "Hm?"]) as c:
        run = await c.start("Pay")
        offer = c.store.offer

        async def approved_first(*args, **options):
            monkeypatch.undo()
            await c.approve(run.id, run.pending[0].id)
            return await offer(*args, **options)

        monkeypatch.setattr(c.store, "offer", approved_first)
        with pytest.raises(CommandError, match="went on"):
            await c.correct(run.id, {"count": 1})
        assert (await c.get(run.id)).state.count == 0
        with pytest.raises(CommandError, match="is working"):
            await c.correct((await c.start("Go", wait=False)).id, {"count": 1})


async def test_a_correction_that_comes_after_the_deadline_does_not_beat_the_timer():
    workflow, clock = single(asks_user=True, exits=[DONE, Exit("gave_up", after=60)]), Clock()
    async with playing(workflow, ["Well?"], clock=clock) as c:
        run = await c.start("Go")
        clock.now += 61
        assert (await c.correct(run.id, {"finished": True})).status == "gave_up"
