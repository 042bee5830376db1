"""Unknown outcomes: what a person is shown, look-ups, and resolving after the end."""

import asyncio
import time
from datetime import timedelta

import pytest
from flows import journal
from tills import Bank, ask_bank, opened, till

from phasegate.fsm import CommandError, Controller, Hooks
from phasegate.store import Store
from phasegate.store.memory import MemoryStore

anywhere = pytest.mark.parametrize("depth", [0, 2])
QUICK = {"look_up": ask_bank, "timeout": 0.1}


@anywhere
async def test_the_pending_has_the_call_the_error_and_the_key(depth):
    async with opened(till(depth), "lost reply") as (c, run):
        (lost,) = run.pending
        assert (lost.call.name, lost.idempotency_key) == ("refund", c.bank.paid[0][0])
        assert lost.error.endswith("the line dropped")


@anywhere
@pytest.mark.parametrize("by_code", [True, False])
async def test_what_an_answer_would_lead_to_is_known_beforehand(depth, by_code):
    async with opened(till(depth, by_code), "lost reply") as (c, run):
        ids, before = (run.id, run.pending[0].id), await c.store.read(run.id)
        plain, paid = await c.foresee(*ids), await c.foresee(*ids, {"paid": True})
        assert (plain.goes_on, paid.goes_on) == (not by_code, True)
        assert "could not leave pay (done needs: paid)" in plain.text
        with pytest.raises(ValueError, match="paid"):
            await c.foresee(*ids, {"paid": "perhaps"})
        assert await c.store.read(run.id) == before
        run = await c.resolve(*ids, "happened")
        assert run.status == ("paused" if by_code else "waiting")


@anywhere
async def test_a_second_click_on_retry_starts_no_third_attempt(depth):
    async with opened(till(depth), *["lost request"] * 2) as (c, run):
        await c.resolve(run.id, run.pending[0].id, "retry", by="ann")
        with pytest.raises(CommandError, match="Already set to run again by ann; your answer"):
            await c.resolve(run.id, run.pending[0].id, "retry")
        assert not c.bank.paid


async def test_a_call_that_did_not_happen_need_not_run_again():
    async with opened(till(by_code=True), "lost request") as (c, run):
        run = await c.resolve(run.id, run.pending[0].id, "not_happened")
        assert (run.status, run.calls[0].outcome, c.bank.paid) == ("paused", "not_run", [])
        assert (await c.resume(run.id)).status == "completed"


@anywhere
@pytest.mark.parametrize(("fault", "looks"), [("lost reply", 1), ("lost request", 2)])
async def test_a_look_up_settles_it_with_no_person(depth, fault, looks):
    async with opened(till(depth, approval=True, approver="owner", **QUICK), fault) as (c, run):
        run = await c.approve(run.id, run.pending[0].id)
        assert (run.status, c.bank.amounts) == ("completed", [150]) and 1 <= c.bank.asked <= looks


async def test_a_request_that_arrives_late_is_found_by_the_second_look():
    async def slow_bank(ctx, args):
        answer = await ask_bank(ctx, args)
        ctx.deps.paid[:1] = [(ctx.idempotency_key, 150, "")]
        return answer

    async with opened(till(look_up=slow_bank, timeout=0.3), "lost request") as (c, run):
        assert (run.status, c.bank.amounts, c.bank.asked) == ("completed", [150], 2)


async def test_a_no_does_not_count_for_a_call_that_timed_out():
    async with opened(till(**QUICK), "hang") as (c, run):
        assert "may still be under way" in run.pending[0].description and not c.bank.paid
        c.bank.paid.append((run.pending[0].idempotency_key, 150, ""))
        assert (await c.resume(run.id)).status == "completed"  # It looks again.
        with pytest.raises(CommandError, match="A look-up found that it happened"):
            await c.resolve(run.id, run.pending[0].id, "retry")


async def test_a_look_up_retries_only_so_often():
    async with opened(till(retries=1, **QUICK), *["lost request"] * 9) as (c, run):
        assert "no retries left" in run.pending[0].description and len(c.bank.faults) == 7


def spoil(ctx, args):
    ctx.state.paid = "perhaps"
    return True


@pytest.mark.parametrize(
    ("look_up", "told"),
    [
        (lambda ctx, args: None, "could not tell"),
        (lambda ctx, args: [], "could not tell"),
        (lambda ctx, args: 1 / 0, "A look-up failed"),
        (lambda ctx, args: time.sleep(0.3), "A look-up failed"),
        (spoil, "It happened, says a look-up, but"),
    ],
)
async def test_a_look_up_with_no_answer_leaves_it_to_a_person(look_up, told):
    async with opened(till(look_up=look_up, timeout=0.1), "lost reply") as (c, run):
        assert told in run.pending[0].description and not run.state.paid
        run = await c.resolve(run.id, run.pending[0].id, "happened", state={"paid": True})
        assert (run.status, c.bank.amounts) == ("completed", [150])


async def test_nobody_is_asked_during_a_look_up_but_a_cancel_leaves_it_listed():
    looking = asyncio.Event()

    async def hang(ctx, args):
        looking.set()
        await asyncio.Event().wait()

    async with Controller(till(look_up=hang), store=":memory:", deps=Bank("lost reply")) as c:
        run = await c.start("150", wait=False)
        await looking.wait()
        assert (await c.get(run.id)).pending == []
        assert [each.kind for each in (await c.cancel(run.id)).pending] == ["outcome"]


@pytest.mark.parametrize("mark", ["called", "returned", "looked_up"])
async def test_a_crash_at_any_write_is_looked_up_and_pays_once(mark):
    class Killed(Exception):
        pass

    now, bank = [time.time()], Bank(*["lost reply"] * (mark == "looked_up"))
    store, workflow = MemoryStore(clock=lambda: now[0]), till(look_up=ask_bank)
    append = store.append

    async def deadly(run_id, write):
        fatal = any(f'"type":"{mark}"' in event for event in write.events)
        inbox = await append(run_id, write) if mark == "called" or not fatal else []
        if fatal:
            raise Killed
        return inbox

    async with Controller(workflow, store=store, deps=bank, clock=lambda: now[0]) as c:
        store.append = deadly
        with pytest.raises(Killed):
            await c.start("150", key="k")
        store.append, now[0] = append, now[0] + 60
        assert ((await c.start("150", key="k")).status, bank.amounts) == ("completed", [150])


@pytest.fixture(
    params=["memory", "sqlite", "redis", pytest.param("postgres", marks=pytest.mark.slow)]
)
def store(request, tmp_path):
    local = {"memory": ":memory:", "sqlite": str(tmp_path / "runs.db")}
    return local.get(request.param) or request.getfixturevalue(f"{request.param}_url")


@anywhere
async def test_an_outcome_outlives_its_run_until_it_is_resolved(depth, store):
    ends = []

    class Told(Hooks):
        def on_rest(self, run, key):
            ends.append(run.status)

    async with opened(till(depth, flow={"hooks": Told()}), "lost reply", store=store) as (c, run):
        run = await c.cancel(run.id, "The customer left.")
        ids = run.id, run.pending[0].id
        assert await c.purge(timedelta(seconds=-60)) == 0 and await c.sweep() == []
        assert (await c.foresee(*ids)).text.startswith("The run has ended")
        with pytest.raises(CommandError, match="has ended"):
            await c.resolve(*ids, "retry")
        with pytest.raises(CommandError, match="has ended"):
            await c.send(run.id, "Hello?")
        state = None if depth else {"paid": True}
        run = await c.resolve(*ids, "happened", state=state, by="ann", wait=False)
        assert (run.status, run.pending, run.state.paid) == ("cancelled", [], not depth)
        assert "The customer left." in run.reason and ends.count("cancelled") == 1
        with pytest.raises(CommandError, match="Already resolved as having happened by ann"):
            await c.resolve(*ids, "not_happened")
        payer = await c.get(run.id + "-1.0" * depth)
        assert (payer.status, payer.pending, payer.calls[0].outcome) == ("cancelled", [], "ok")
        assert (await journal(c, payer.id, "decided"))[0].by == "ann" and await c.sweep() == []
        for id in run.id, payer.id:
            assert not await c.store.acquire(id, "token", 0)  # Now it is closed.


@anywhere
async def test_two_people_resolve_an_ended_run_at_once(depth):
    async with opened(till(depth), "lost reply") as (c, run):
        ids = run.id, (await c.cancel(run.id)).pending[0].id
        async with Controller(c.workflow, store=c.store) as other:
            both = c.resolve(*ids, "happened"), other.resolve(*ids, "not_happened")
            results = await asyncio.gather(*both, return_exceptions=True)
        (lost,) = (each for each in results if isinstance(each, Exception))
        assert isinstance(lost, CommandError) and str(lost).startswith("Already resolved")


async def test_a_run_that_an_older_release_closed_needs_a_store_that_can_reopen_it(monkeypatch):
    async with opened(till(), "lost reply") as (c, run):
        ids = run.id, (await c.cancel(run.id)).pending[0].id
        c.store._runs[run.id].ended = 1.0
        with monkeypatch.context() as patch, pytest.raises(CommandError, match="older release"):
            patch.setattr(type(c.store), "reopen", Store.reopen)
            await c.resolve(*ids, "happened")
        assert (await c.resolve(*ids, "happened")).pending == []
