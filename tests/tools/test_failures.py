import asyncio
import threading

import pytest
from flows import FINISH, Job, everything, journal, noting, play, playing, results, single

from phasegate.models import Call
from phasegate.tools import (
    ArgumentError,
    BusinessError,
    Context,
    FatalError,
    TransientError,
    tool,
)

TRY = Call("shaky", {"day": "soon"})


def shaky(*errors, **options):
    """A tool that changes the state and then raises each error in turn."""
    keys = []

    def shaky(ctx: Context[Job], day: str) -> str:
        keys.append(ctx.idempotency_key)
        ctx.state.count += 1
        if len(keys) <= len(errors):
            raise errors[len(keys) - 1]
        return "worked"

    return tool(shaky, **{"idempotent": True, "timeout": 2, **options}), keys


async def test_a_transient_failure_is_retried_unseen_with_one_key_and_a_fresh_state():
    flaky, keys = shaky(TransientError("busy"), TransientError("busy"))
    async with playing(single(flaky), [TRY, FINISH]) as c:
        run = await c.start("Please")
        returned = (await journal(c, run.id, "returned"))[0]
    assert (len(keys), len(set(keys)), run.state.count) == (3, 1, 1)
    assert "busy" not in everything(c.asked[1]) and len(returned.retries) == 2


async def test_the_model_hears_when_retries_run_out():
    flaky, keys = shaky(*[TransientError("busy")] * 9, retries=1)
    run, asked = await play(single(flaky), TRY, FINISH)
    assert (run.status, run.state.count, len(keys)) == ("completed", 0, 2)
    assert "busy" in results(asked[1])[0]


async def test_an_argument_error_names_the_field_the_form_and_what_came():
    picky, _ = shaky(ArgumentError(field="day", expected="a date as YYYY-MM-DD"))
    _, asked = await play(single(picky), TRY, FINISH)
    assert all(part in results(asked[1])[0] for part in ("day", "YYYY-MM-DD", '"soon"'))


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_business_error_is_a_fact_and_is_not_retried(idempotent):
    error = BusinessError("Sold out.", instead="Offer another day.")
    closed, keys = shaky(error, idempotent=idempotent)
    run, asked = await play(single(closed), TRY, FINISH)
    assert (run.status, run.state.count, len(keys)) == ("completed", 0, 1)
    assert "Sold out." in results(asked[1])[0] and "another day" in results(asked[1])[0]


async def test_a_fatal_error_fails_the_run_and_keeps_what_its_siblings_did():
    @tool(idempotent=True)
    async def slow(ctx: Context[Job]):
        await asyncio.sleep(0.05)
        ctx.state.table["slow"] = 1

    @tool
    def later():
        pytest.fail("it started after the run had failed")

    broken, _ = shaky(FatalError("The account is closed."))
    batch = [Call("slow"), TRY, noting("after"), Call("later")]
    run, asked = await play(single(broken, slow, later), batch)
    assert (run.status, len(asked)) == ("failed", 1)
    assert "The account is closed." in run.reason
    assert (run.state.table, run.state.notes) == ({"slow": 1}, ["after"])


@pytest.mark.parametrize(
    "error", [KeyError("x"), asyncio.CancelledError(), SystemExit(), StopIteration()]
)
async def test_an_unexpected_exception_is_fatal_and_its_traceback_is_journaled(error):
    async with playing(single(shaky(error)[0]), [TRY]) as c:
        run = await c.start("Please")
        assert "Traceback" in (await journal(c, run.id, "returned"))[0].traceback
    assert run.status == "failed" and "Traceback" not in run.reason


@pytest.mark.parametrize("error", [KeyError("secret detail"), TransientError("secret detail")])
async def test_in_an_at_most_once_tool_it_leaves_the_outcome_unknown(error):
    risky, keys = shaky(error, idempotent=False)
    async with playing(single(risky), [TRY, FINISH]) as c:
        run = await c.start("Please")
        assert (run.status, run.pending[0].kind, len(keys)) == ("waiting", "outcome", 1)
        run = await c.resolve(run.id, run.pending[0].id, "retry")
    assert (run.status, run.state.count, len(keys), len(set(keys))) == ("completed", 1, 2, 1)
    assert "secret detail" not in everything(c.asked[1])


async def test_hung_blocking_tools_time_out_and_starve_nothing():
    gate = threading.Event()

    @tool(idempotent=True, timeout=0.1)
    def hang(n: int):
        gate.wait(60)

    batch = [Call("hang", {"n": n}) for n in range(50)]
    run, asked = await play(single(hang, concurrency=50), batch, FINISH)
    gate.set()
    assert run.status == "completed"
    assert ["timed out" in result for result in results(asked[1])] == [True] * 50


async def test_a_time_out_in_an_at_most_once_tool_leaves_the_outcome_unknown():
    @tool(timeout=0.02)
    async def pay():
        await asyncio.sleep(60)

    run, _ = await play(single(pay), Call("pay"))
    assert [(p.kind, p.call.name) for p in run.pending] == [("outcome", "pay")]
