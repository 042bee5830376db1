"""Deps from plain code, progress, and the advice for a beginner's mistakes."""

import asyncio
import sqlite3
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import pytest
from flows import DONE, FINISH, Job, finish, flow, journal, play, playing, single
from hypothesis import settings
from pydantic import SecretStr

from phasegate.fsm import Controller
from phasegate.models import Call, FallbackModel, ModelUnavailable, ScriptedModel
from phasegate.phases import Phase
from phasegate.testing import check
from phasegate.tools import Context, tool


def greeter(opened):
    @contextmanager
    def deps(options, owner):
        with closing(sqlite3.connect(":memory:")):  # It can be closed only on its own thread.
            yield {"name": owner}
        opened.append(threading.current_thread() is threading.main_thread())

    prompt = lambda state, deps: f"Serve {deps['name']}, {state.count}."  # noqa: E731
    return flow(Phase("work", prompt, tools=[finish], exits=[DONE]), deps=deps)


@pytest.mark.parametrize("by_controller", [False, True])
async def test_deps_come_from_a_plain_context_manager_and_a_prompt_reads_them(by_controller):
    workflow, given = greeter(closed := []), None
    if by_controller:
        workflow, given = replace(workflow, deps=None), workflow.deps
    async with playing(workflow, [FINISH], deps=given) as c:
        assert (await c.start("Hello", owner="ann")).status == "completed"
    assert c.asked[0].messages[0].content.startswith("Serve ann, 0.") and closed == [False]


@pytest.mark.parametrize("stand_ins", [False, True])
def test_such_a_workflow_can_be_checked(stand_ins):
    check(
        greeter(closed := []), settings=settings(max_examples=3, database=None), stand_ins=stand_ins
    )
    assert bool(closed) != stand_ins


async def test_progress_reaches_a_watcher_masked_and_is_not_stored():
    heard = threading.Event()

    @tool
    def scan(ctx: Context[Job], pin: SecretStr) -> str:
        ctx.progress(f"Trying {pin.get_secret_value()}")
        return f"heard: {heard.wait(30)}"

    async with playing(single(scan), [Call("scan", {"pin": "hunter2222"}), FINISH]) as c:
        run, news = await c.start("Scan", wait=False), []
        async with asyncio.timeout(20):
            async for event in c.events(run.id):
                if event.type == "progress":
                    news.append((event.tool, event.text))
                    heard.set()
        assert news == [("scan", "Trying **********")]
        assert await journal(c, run.id, "progress") == []


async def test_a_run_or_a_pending_in_place_of_its_id_gets_advice():
    async with playing(single(asks_user=True), ["Which?"]) as c:
        run = await c.start("Hello")
        for mistake in c.send(run, "A"), c.get(run), c.delete(run), anext(c.events(run)):
            with pytest.raises(TypeError, match=r"`run\.id`"):
                await mistake
        with pytest.raises(TypeError, match=r"`pending\.id`"):
            await c.approve(run.id, run.pending[0])
        with pytest.raises(ValueError, match=r"not a list.*history="):
            await c.start([{"role": "user", "content": "Hello"}])


async def test_a_forgotten_asks_user_is_named():
    run, _ = await play(flow(), *["Which order?"] * 9)
    assert run.status == "paused" and "asks_user=True" in run.reason


@pytest.mark.parametrize("define", [partial(Controller, flow()), flow, partial(Phase, "work")])
def test_a_models_name_in_place_of_a_model_gets_advice(define):
    with pytest.raises((TypeError, ValueError), match=r"ProviderModel\('anthropic', 'claude-x'\)"):
        define(model="anthropic:claude-x")


async def test_the_journal_and_the_cost_name_the_model_that_answered():
    dear = ScriptedModel([ModelUnavailable("down")], price=(100, 100))
    free = ScriptedModel([FINISH], price=(0, 0))
    free.name = "local"
    async with Controller(flow(), model=FallbackModel(dear, free), store=":memory:") as c:
        run = await c.start("Hello")
        [reply] = await journal(c, run.id, "replied")
    assert (reply.model, run.usage.cost) == ("local", 0) and run.usage.tokens
