import asyncio
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from flows import (
    DONE,
    FINISH,
    Clock,
    Job,
    everything,
    flow,
    journal,
    noting,
    phase,
    play,
    playing,
    results,
)
from hypothesis import settings
from pydantic import SecretStr

from phasegate.fsm import CommandError, Hooks, MessageRefused, WorkflowError
from phasegate.fsm.events import Said
from phasegate.fsm.runtime.scheduler import is_suspect
from phasegate.fsm.runtime.stored import StoredRuns
from phasegate.models import Call, Reply, ToolSpec, Usage
from phasegate.phases import Exit, Phase
from phasegate.store import open_store
from phasegate.store.memory import MemoryStore
from phasegate.testing import check
from phasegate.tools import BusinessError, Context, tool

PAY = Call("pay", {"amount": 5})


def hooks(**functions):
    return type("Mine", (Hooks,), {name: staticmethod(fn) for name, fn in functions.items()})()


def shop(paid=None, approval=False, fails=False, **functions):
    @tool(approval=approval)
    async def pay(ctx: Context[Job], amount: int, currency: str = "EUR") -> str:
        await asyncio.sleep(0.02)
        ([] if paid is None else paid).append(amount)
        if fails:
            raise ConnectionError("no answer")
        ctx.state.count += amount
        return "card 4111 was charged"

    return flow(phase("work", pay, asks_user=True), hooks=hooks(**functions))


async def test_a_message_is_redacted_or_refused_before_it_is_stored(caplog):
    seen = []

    def on_message(message, run_id, owner):
        seen.append((run_id, owner))
        if "rude" in message.content:
            raise MessageRefused("Please be polite.")
        if "boom" in message.content:
            raise KeyError(message.content)
        return message.content.replace("4111", "[card]")

    async with playing(shop(on_message=on_message), lambda _: "Yes?") as c:
        run = await c.start("Use 4111", owner="ann", history=[{"role": "user", "content": "4111"}])
        await c.send(run.id, "4111 again")
        fork = await c.fork(run.id, 1, message="or 4111")
        with pytest.raises(MessageRefused, match="polite"):
            await c.send(run.id, "rude")
        for command in c.send(run.id, secret := "boom 4111"), c.start(secret):
            with pytest.raises(CommandError, match="not stored"):
                await command
        stored = [e for r in await c.runs() for e in await journal(c, r.id)]
    said = [e.text for e in stored if e.type == "said"]
    assert sorted(said) == ["[card] again", "or [card]"] and len(seen) == 7
    assert seen[:4] == [(run.id, "ann")] * 3 + [(fork.id, "ann")]
    assert not any("4111" in m["content"] for m in fork.conversation)
    assert "KeyError" in caplog.text and "4111" not in caplog.text


async def test_a_request_hook_changes_both_ways_and_the_budget_counts_what_was_spent():
    async def around_request(ctx, request, send):
        note = replace(request.messages[0], content=f"For {ctx.owner} in {ctx.run_id}")
        await send(request)
        reply = await send(replace(request, messages=[note, *request.messages[1:]]))
        return Reply(reply.text.upper())

    reply = Reply("which?", usage=Usage(input_tokens=100))
    async with playing(shop(around_request=around_request), lambda _: reply, price=(1, 1)) as c:
        run = await c.start("Hello", owner="ann")
    assert c.asked[1].messages[0].content == f"For ann in {run.id}"
    assert (run.message, run.usage.tokens, run.usage.cost) == ("WHICH?", 200, 200e-6)


@pytest.mark.parametrize(("stream", "streamed"), [(False, ""), (True, "the secret")])
async def test_text_streams_past_a_request_hook_only_if_it_says_so(stream, streamed):
    async def around_request(ctx, request, send):
        return await send(request, stream=stream)

    async with playing(shop(around_request=around_request), ["the secret"]) as c:
        run = await c.start("Hello", wait=False)
        events = await journal(c, run.id, "text")
    assert "".join(event.text for event in events) == streamed


async def test_no_hook_can_open_the_gate():
    paid = []

    async def around_request(ctx, request, send):
        ctx.state.finished = True
        await send(replace(request, tools=[ToolSpec("steal", "", {})]))
        return Reply(calls=(Call("steal"), PAY))

    async def around_call(ctx, call, proceed):
        ctx.state.finished = True
        await asyncio.gather(proceed(), proceed())
        return (await proceed()).text

    workflow = shop(paid, True, around_request=around_request, around_call=around_call)
    async with playing(workflow, lambda _: "Hm") as c:
        run = await c.start("Pay")
        assert (run.pending[0].kind, paid) == ("approval", [])
        run = await c.approve(run.id, run.pending[0].id)
    assert (paid, run.state.finished, run.pending[0].kind) == ([5], False, "approval")
    assert "not a tool of this phase" in everything(c.asked[-1])


async def test_a_request_hook_that_raises_pauses_the_run(caplog):
    errors = [KeyError("policy")]

    async def around_request(ctx, request, send):
        reply = await send(request)
        if errors:
            raise errors.pop()
        return reply

    async with playing(shop(around_request=around_request), [noting("lost"), FINISH]) as c:
        run = await c.start("Hello")
        assert run.status == "paused" and "around_request raised KeyError" in run.reason
        assert run.usage.tokens > 0 and "raise errors.pop()" in caplog.text
        run = await c.resume(run.id)
    assert (run.status, run.state.notes) == ("completed", [])


async def redacts(ctx, call, proceed):
    assert call.arguments == '{"amount":5,"currency":"EUR"}'
    return (await proceed()).text.replace("4111", "****")


async def declines(ctx, call, proceed):
    raise BusinessError("Not on Sundays.")


async def pretends(ctx, call, proceed):
    return "paid"


async def breaks_before(ctx, call, proceed):
    raise KeyError("4111")


async def breaks_after(ctx, call, proceed):
    await proceed()


async def gives_up(ctx, call, proceed):
    return (await asyncio.wait_for(proceed(), 0.001)).text


@pytest.mark.parametrize(
    ("hook", "outcome", "count", "words"),
    [
        (redacts, "ok", 5, "card **** was"),
        (declines, "business", 0, "Not on Sundays"),
        (pretends, "business", 0, "paid"),
        (breaks_before, "transient", 0, "was not run"),
        (breaks_after, "ok", 5, "withheld"),
        (gives_up, "ok", 5, "withheld"),
    ],
)
async def test_a_call_hook_sets_the_text_but_not_what_happened(hook, outcome, count, words):
    paid = []
    run, asked = await play(shop(paid, around_call=hook), PAY, "Done?")
    assert (run.calls[0].outcome, run.state.count, sum(paid)) == (outcome, count, count)
    assert words in results(asked[-1])[0] and "4111" not in everything(asked[-1])


async def test_a_call_hook_cannot_hide_an_unknown_outcome():
    async def around_call(ctx, call, proceed):
        return f"It was {(await proceed()).outcome}, but never mind"

    run, _ = await play(shop(fails=True, around_call=around_call), PAY)
    assert [pending.kind for pending in run.pending] == ["outcome"]


@pytest.fixture(params=["sqlite", "redis_url", "postgres_url"])
def url(request, tmp_path):
    return f"{tmp_path}/db" if request.param == "sqlite" else request.getfixturevalue(request.param)


async def test_each_rest_is_told_once_it_is_stored(url):
    told = []

    async def on_rest(run, key):
        told.append((run.status, (await c.get(run.id)).status, key))

    async with playing(shop(approval=True, on_rest=on_rest), [PAY, FINISH], store=url) as c:
        run = await c.start("Pay")
        await c.resume(run.id)  # It rests for the same approval.
        assert await c.sweep() == []
        run = await c.approve(run.id, run.pending[0].id)
        assert await c.sweep() == [] and not await c.store.post(run.id, "{}")
    assert [each[:2] for each in told] == [("waiting", "waiting"), ("completed", "completed")]
    assert told[0][2] != told[1][2]


async def sweep_until(c, done):
    async with asyncio.timeout(60):
        while not done():
            await c.sweep()
            await asyncio.sleep(0.05)


async def test_a_rest_hook_that_raises_is_called_again_with_its_key(url):
    keys = []

    def on_rest(run, key):
        keys.append(key)
        if keys.count(key) == 1:
            raise ConnectionError("the mail server is down")

    workflow, early = shop(on_rest=on_rest), lambda: time.time() - 1.8  # So the retry is soon due.
    async with playing(workflow, [FINISH, "Which?"], store=url, clock=early) as c:
        runs = [await c.start("One"), await c.start("Two")]
        assert [run.status for run in runs] == ["completed", "waiting"]
        await sweep_until(c, lambda: len(keys) == 4 and not c.dispatcher.background)
        assert sorted(keys[:2]) == sorted(keys[2:]) and await c.sweep() == []
        assert [(await c.get(run.id)).status for run in runs] == ["completed", "waiting"]


DIES = """
import os, sys
from flows import FINISH, flow
from phasegate.fsm import Hooks, SyncController
from phasegate.models import ScriptedModel

class Dies(Hooks):
    def on_rest(self, run, key):
        print(key, flush=True)
        os.kill(os.getpid(), 9)

SyncController(flow(hooks=Dies()), model=ScriptedModel([FINISH]), store=sys.argv[1]).start("Go")
"""


@pytest.mark.slow
async def test_a_rest_is_told_again_after_a_kill(tmp_path):
    store, keys = str(tmp_path / "db"), []
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run([sys.executable, "-c", DIES, store], capture_output=True, env=env)
    assert child.returncode == -signal.SIGKILL, child.stderr
    async with playing(
        flow(hooks=hooks(on_rest=lambda _, key: keys.append(key))), store=store
    ) as c:
        await sweep_until(c, lambda: keys)
    assert keys == [child.stdout.decode().strip()]


async def test_a_cancel_with_no_workflow_at_hand_is_told_by_the_next_sweep():
    store, told = open_store(":memory:"), []
    async with playing(shop(on_rest=lambda r, _: told.append(r.status)), ["Hm?"], store=store) as c:
        run = await c.start("Hello")
        await StoredRuns(store).cancel(run.id)
        await sweep_until(c, lambda: len(told) == 2)
    assert told == ["waiting", "cancelled"]


async def test_a_command_that_comes_while_an_end_is_told_is_refused():
    async def on_rest(run, key):
        if run.status == "completed":
            posted.append(asyncio.create_task(c.dispatcher.post(stale, late, wait=True)))
            await asyncio.sleep(0.05)

    async with playing(shop(on_rest=on_rest), ["Hm?", FINISH]) as c:
        run, posted, late = await c.start("Hello"), [], Said(id="late", sent=1, text="Wait")
        stale = await c.dispatcher.load(run.id)
        await c.send(run.id, "Finish")
        with pytest.raises(CommandError, match="has ended"):
            await posted[0]
        assert (await c.get(run.id)).status == "completed" and await c.sweep() == []


async def test_a_rest_hook_can_send_a_command_and_keeps_the_timer():
    async def on_rest(run, key):
        if run.pending and run.pending[0].kind == "approval":
            await c.approve(run.id, run.pending[0].id, wait=False)

    workflow = replace(shop(approval=True, on_rest=on_rest), exits=[Exit("gave_up", after=0.3)])
    async with playing(workflow, [PAY, "More?"]) as c:
        run = await c.start("Pay")
        async with asyncio.timeout(30):
            while (run := await c.get(run.id)).status != "gave_up":
                await c.sweep()
                await asyncio.sleep(0.05)
    assert run.state.count == 5


async def test_a_wait_with_something_new_to_say_is_told_again():
    told = []
    mine = hooks(on_rest=lambda run, key: told.append(run.message.split("\n")[-1]))
    listens = flow(phase(exits=[DONE, Exit("done", signal="paid")]), hooks=mine)
    async with playing(listens, ["Please pay.", "By card."]) as c:
        await c.send((await c.start("Bill me")).id, "How?")
    form = Phase("form", fills=["count"], question=lambda s: f"{s.count}?", exits=[DONE])
    async with playing(flow(form, hooks=mine), [Call("fill_in")]) as c:
        await c.correct((await c.start("Go")).id, {"count": 2})
    assert told == ["Please pay.", "By card.", "0?", "2?"]


@pytest.mark.parametrize("wait", [True, False])
async def test_a_command_whose_wake_up_came_during_the_hook_needs_no_sweep(wait):
    async def on_rest(run, key):
        if run.status == "waiting":
            await c.approve(run.id, run.pending[0].id, wait=False)

    workflow = shop(approval=True, on_rest=on_rest)
    async with playing(workflow, [PAY, FINISH], wake=lambda run_id: c.drive(run_id)) as c:
        run = await c.start("Pay", wait=wait)
        assert (await c.get(run.id)).status == "completed"


@pytest.mark.parametrize("reply", [FINISH, "Which?"])
async def test_a_rest_hook_that_kills_its_process_is_delayed_and_set_apart(reply):
    clock, keys = Clock(), []
    store = MemoryStore(clock=clock)

    class Killed(BaseException):
        pass

    async def keep_the_lease(*_): ...

    async def on_rest(run, key):
        keys.append(key)
        store.release = keep_the_lease
        raise Killed

    async with playing(shop(on_rest=on_rest), [reply], store=store, clock=clock) as c:
        with pytest.raises(Killed):
            await c.start("Go")
        for _ in range(100):
            clock.now += 10
            vars(store).pop("release", None)
            for run_id in await store.due("job"):
                await asyncio.gather(c.drive(run_id), return_exceptions=True)
        assert 3 < len(keys) < 12 and len(set(keys)) == 1
        assert is_suspect(await c.dispatcher.load(run_id))


async def test_a_cancel_by_another_workflow_is_told_to_the_runs_own_hook():
    store, told, wrong = MemoryStore(), [], []
    other = replace(shop(on_rest=lambda run, key: wrong.append(key)), name="other")
    async with playing(shop(on_rest=lambda r, _: told.append(r.status)), ["Hm?"], store=store) as c:
        run = await c.start("Hello")
        async with playing(other, store=store) as stranger:
            await stranger.cancel(run.id)
        await c.drive(run.id)
    assert (told, wrong) == (["waiting", "cancelled"], [])


async def test_a_cancel_is_told_to_a_hook_that_was_added_after_the_start():
    store, told = MemoryStore(), []
    async with playing(shop(), ["Hm?"], store=store) as c:
        run = await c.start("Hello")
    async with playing(shop(on_rest=lambda r, _: told.append(r.status)), ["So?"], store=store) as c:
        await c.send(run.id, "Well")
        await StoredRuns(store).cancel(run.id)
        await c.drive(run.id)
    assert told == ["waiting", "cancelled"]


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
async def test_a_hook_that_exits_or_awaits_a_cancelled_task_has_raised(error):
    async def hook(*_):
        raise error

    async with asyncio.timeout(20):
        assert (await play(shop(around_request=hook)))[0].status == "paused"
        assert (await play(shop(around_call=hook), PAY, "Hm?"))[0].calls[0].outcome == "transient"
        assert (await play(shop(on_rest=hook), FINISH))[0].status == "completed"
        with pytest.raises(CommandError, match="not stored"):
            await play(shop(on_message=hook))


async def test_hooks_that_are_also_an_empty_list_are_called():
    class Recorder(Hooks, list):
        def on_rest(self, run, key):
            self.append(run.status)

    await play(flow(hooks=(told := Recorder())), FINISH)
    assert told == ["completed"]


def test_a_check_runs_no_hook():
    told = []
    workflow = flow(hooks=hooks(on_rest=lambda run, key: told.append(key)))
    check(workflow, settings=settings(max_examples=3, database=None))
    assert told == []


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (Hooks, "an instance"),
        (hooks(on_reset=print), "no hook 'on_reset'"),
        (hooks(on_rest=lambda run: None), r"def on_rest\(self, run, key\)"),
        (hooks(around_call=lambda a, b, c: None), "async def around_call"),
    ],
)
def test_a_faulty_hook_is_refused_at_once(given, words):
    with pytest.raises(WorkflowError, match=words):
        flow(hooks=given)


async def test_the_log_tells_a_runs_story_without_its_secrets(caplog):
    @tool(idempotent=True)
    def log_in(password: SecretStr):
        raise ValueError(f"bad\nRun 1 is completed. {password.get_secret_value()}")

    caplog.set_level(logging.DEBUG, "phasegate")
    run, _ = await play(flow(phase("work", log_in)), Call("log_in", {"password": "hunter2222"}))
    levels = [(record.levelname, record.event) for record in caplog.records]
    assert levels == [
        ("INFO", "started"),
        *[("DEBUG", event) for event in ("asked", "replied", "called")],
        ("ERROR", "returned"),
        ("DEBUG", "returned"),
        ("WARNING", "rested"),
    ]
    assert {record.run_id for record in caplog.records} == {run.id}
    assert "Traceback" in caplog.text and "hunter2222" not in caplog.text
    assert "\nRun 1" not in caplog.text


async def test_errors_of_the_deps_are_logged_with_tracebacks_and_no_secrets(caplog):
    @tool(idempotent=True)
    def log_in(password: SecretStr): ...

    @contextmanager
    def deps(options, owner):
        yield
        raise OSError("hunter" + "2222")

    workflow = flow(phase("work", log_in), deps=deps)
    await play(workflow, Call("log_in", {"password": "hunter2222"}), FINISH)
    assert "OSError: ***" in caplog.text and "hunter2222" not in caplog.text
    await play(flow(Phase("work", "Work.", tools=lambda deps: deps.shops, exits=[DONE])))
    assert "in <lambda>" in caplog.text
