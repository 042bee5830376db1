"""Real processes killed, and two drivers on one run."""

import asyncio
import signal
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import doomed
import pytest
from flows import FINISH, Job, everything, flow, journal, noting, playing, single

from phasegate.fsm import Controller, UnknownRun
from phasegate.fsm.fold import Fold
from phasegate.fsm.journal import decode
from phasegate.fsm.runtime import lease as holding
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit
from phasegate.tools import Context, tool


@pytest.fixture(params=["sqlite", "redis"])
def url(request, tmp_path):
    return (
        request.getfixturevalue("redis_url") if request.param == "redis" else str(tmp_path / "db")
    )


@pytest.fixture
def lease():
    return 0.2


@pytest.fixture
async def stores(url, lease):
    """Two connections to one store, as two processes would have."""
    pair = doomed.open_brief(url, lease), doomed.open_brief(url, lease)
    yield pair
    for store in pair:
        await store.aclose()


def journaled(fold, lines):
    """The model and tool calls whose results are in these events."""
    for line in lines:
        (event,) = fold.extend([decode(line)])
        if event.type == "replied" and not event.by_code:
            yield f"model:{fold.visit.phase}"
        elif event.type == "returned":
            yield fold.progress.calls[event.key].call.name


MARKS = [
    '"type":"asked"',
    '"tool":"save_profile"',
    '"to":"search"',
    '"tool":"search_a"',
    "products found",
    '"to":"filter"',
    '"to":"format"',
    '"tool":"format_gift_cards"',
    '"type":"verifying"',
    '"to":"done"',
]


@pytest.mark.slow
async def test_killed_in_any_phase_a_gift_run_resumes_and_repeats_nothing_journaled(
    url, stores, tmp_path
):
    store, phases = stores[0], set()
    when = "before" if url.startswith("redis") else "after"
    for number, mark in enumerate(MARKS):
        log = tmp_path / f"log{number}"
        log.touch()
        child = subprocess.run([sys.executable, doomed.__file__, url, log, mark, when])
        assert child.returncode == -signal.SIGKILL
        fold = Fold.of((await store.listings(limit=1))[0].id)
        finished = set(journaled(fold, await store.read(fold.id)))
        phases.add(fold.visit.phase)
        run, _ = await doomed.run_gifts(store, log)
        assert (run.id, run.status, len(run.output.gifts)) == (fold.id, "completed", 5)
        made = Counter(log.read_text().split())
        assert len(made) == 4 and all(made[call] == 1 for call in finished & set(made))
    assert phases >= {"collect_profile", "search", "filter", "format"}


PAY_AND_DIE = """
import os, sys, signal, doomed, flows
from phasegate.fsm import SyncController
from phasegate.models import Call, ScriptedModel

def pay():
    os.kill(os.getpid(), signal.SIGKILL)

def ask(request):
    return pay() if sys.argv[2] == "model" else Call("pay")

store = doomed.open_brief(sys.argv[1])
SyncController(flows.single(pay), model=ScriptedModel(ask), store=store).start("Please", key="k")
"""


def die(url, where):
    folder = Path(doomed.__file__).parent
    return subprocess.run([sys.executable, "-c", PAY_AND_DIE, url, where], cwd=folder).returncode


async def test_killed_in_an_at_most_once_call_it_waits_for_a_person(url, stores):
    def pay():
        pytest.fail("paid twice")

    assert die(url, "tool") == -signal.SIGKILL
    async with playing(single(pay), [FINISH], store=stores[0]) as c:
        run = await c.start("Please", key="k")
        assert (run.status, run.pending[0].kind) == ("waiting", "outcome")
        run = await c.resolve(run.id, run.pending[0].id, "happened", state={"count": 1})
    assert (run.status, run.state.count) == ("completed", 1)


async def test_lost_requests_are_charged_and_a_run_that_keeps_killing_its_driver_fails(tmp_path):
    url = str(tmp_path / "db")
    assert [die(url, "model") for _ in range(6)] == [-signal.SIGKILL] * 5 + [0]
    async with playing(flow(), store=url) as c:
        (run,) = await c.runs()
        asked = await journal(c, run.id, "asked")
    assert run.status == "failed" and "died 5 times" in run.reason
    assert run.usage.tokens == sum(event.estimate.tokens for event in asked) > 0


@pytest.mark.parametrize("lease", [1.5])
@pytest.mark.slow
async def test_a_tool_may_outlast_the_lease_and_a_second_caller_only_waits(stores, monkeypatch):
    monkeypatch.setattr(holding, "RENEW_SECONDS", 0.05)
    effects = []

    @tool
    async def slow():
        effects.append("paid")
        await asyncio.sleep(3)

    model = ScriptedModel([Call("slow"), FINISH])
    one, two = (Controller(single(slow), model=model, store=store) for store in stores)
    run = await one.start("Please", wait=False)
    while not effects:
        await asyncio.sleep(0.01)
    run = await two.send(run.id, "Is it done?")
    assert (run.status, effects) == ("completed", ["paid"])
    assert "Is it done?" in everything(model.requests[1])
    assert await journal(two, run.id, "interrupted") == []


async def test_a_driver_that_lost_its_lease_writes_nothing(stores, monkeypatch):
    monkeypatch.setattr(holding, "RENEW_SECONDS", 60)
    frozen, thaw = asyncio.Event(), asyncio.Event()

    async def freeze(request):
        frozen.set()
        await thaw.wait()
        return noting("stale")

    workflow = single(asks_user=True)
    old = Controller(workflow, model=ScriptedModel([freeze]), store=stores[0])
    new = Controller(workflow, model=ScriptedModel(["Which?"]), store=stores[1])
    first = asyncio.create_task(old.start("Please", key="k"))
    await frozen.wait()
    run = await new.start("Please", key="k")
    thaw.set()
    assert await first == run and run.state.notes == []


@pytest.mark.parametrize("lease", [8])
async def test_messages_from_two_controllers_at_once_are_all_read(stores):
    @tool
    async def tally(ctx: Context[Job]):
        ctx.state.count = len(ctx.user_messages)

    def reply(request):
        return "More?" if request.messages[-1].role == "tool" else Call("tally")

    workflow = single(tally, asks_user=True, exits=[Exit("done", when=lambda s: s.count == 11)])
    pair = [Controller(workflow, model=ScriptedModel(reply), store=store) for store in stores]
    run = await pair[0].start("Please")
    await asyncio.gather(*(pair[n % 2].send(run.id, f"Message {n}") for n in range(10)))
    assert (await pair[1].get(run.id)).status == "completed"


@pytest.mark.parametrize("lease", [8])
@pytest.mark.parametrize("driver_lives", [True, False])
async def test_a_caller_sleeps_on_a_driver_in_its_own_process(stores, driver_lives, monkeypatch):
    asked, answer, tries = asyncio.Event(), asyncio.Event(), asyncio.Queue()
    acquire = stores[0].acquire

    async def counted(*arguments):
        claim = await acquire(*arguments)
        tries.put_nowait(bool(claim))
        return claim

    async def reply(request):
        asked.set()
        await answer.wait()
        return FINISH if len(model.requests) > 5 else noting(len(model.requests))

    monkeypatch.setattr(stores[0], "acquire", counted)
    model = ScriptedModel(reply)
    controller = Controller(single(), model=model, store=stores[0])
    driver = asyncio.create_task(controller.start("Please"))
    await asked.wait()
    [run] = await controller.runs()
    caller = asyncio.create_task(controller.send(run.id, "Is it done?"))
    assert await tries.get()
    await asyncio.wait([caller], timeout=0.2)
    if not driver_lives:
        driver.cancel()
        assert await tries.get()
    answer.set()
    assert (await caller).status == "completed" and tries.empty()
    assert "Is it done?" in everything(model.requests[-1])


@pytest.mark.parametrize("lease", [8])
async def test_a_caller_that_waits_through_a_close_starts_nothing(stores):
    began, finish_it, effects = asyncio.Event(), asyncio.Event(), []

    @tool
    async def pay():
        effects.append("paid")
        began.set()
        await finish_it.wait()

    model = ScriptedModel([Call("pay"), Call("pay"), FINISH])
    controller = Controller(single(pay), model=model, store=stores[0])
    run = await controller.start("Please", wait=False)
    await began.wait()
    caller = asyncio.create_task(controller.send(run.id, "Again"))
    await asyncio.sleep(0.1)
    finish_it.set()
    await controller.aclose()
    assert ((await caller).status, effects) == ("running", ["paid"])


async def test_a_cancel_does_not_wait_for_the_deps_to_close():
    asked, may_close = asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def deps(options, owner):
        yield
        await may_close.wait()

    async def hang(request):
        asked.set()
        await asyncio.Event().wait()

    async with playing(flow(deps=deps), [hang]) as controller:
        run = await controller.start("Please", wait=False)
        await asked.wait()
        assert (await asyncio.wait_for(controller.cancel(run.id), 20)).status == "cancelled"
        may_close.set()


async def test_a_run_that_is_deleted_while_its_deps_open_lets_its_caller_go():
    opening = asyncio.Event()

    @asynccontextmanager
    async def deps(options, owner):
        opening.set()
        yield await asyncio.Event().wait()

    async with playing(flow(deps=deps)) as controller:
        caller = asyncio.create_task(controller.start("Please"))
        await opening.wait()
        await controller.delete((await controller.runs())[0].id)
        with pytest.raises(UnknownRun):
            await asyncio.wait_for(caller, 20)
