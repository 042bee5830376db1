import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from flows import DONE, FINISH, Job, everything, flow, journal, noting, phase, play, playing, single

from phasegate.fsm import CommandError, Controller, SyncController, UnknownRun
from phasegate.models import Call, OpenAIModel, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

ASKING = single(asks_user=True)


def held(**options):
    """A tool that finishes the job once it is let go."""
    started, go = asyncio.Event(), asyncio.Event()

    async def slow(ctx: Context[Job]) -> str:
        started.set()
        await go.wait()
        ctx.state.count += 1
        ctx.state.finished = True
        return "ok"

    return tool(slow, **options), started, go


async def test_a_run_asks_waits_and_completes_with_a_typed_state_and_output():
    workflow = flow(phase(asks_user=True), output=lambda s: Job(count=len(s.notes)))
    async with playing(workflow, ["Which?", [noting("a"), FINISH]]) as c:
        run = await c.start("Please")
        assert (run.status, run.message, run.pending[0].kind) == ("waiting", "Which?", "question")
        run = await c.send(run.id, "That one")
        assert run == await c.get(run.id)
    assert (run.status, run.output, run.state.notes) == ("completed", Job(count=1), ["a"])
    shown = json.loads(run.model_dump_json())
    assert shown["output"]["count"] == 1 and shown["usage"]["tokens"] == run.usage.tokens > 0


async def test_a_tool_gets_its_context():
    seen = []

    @tool
    def look(ctx: Context[Job]):
        seen.append(ctx)

    async with playing(single(look), [[Call("look"), Call("look")], FINISH], deps="shop") as c:
        run = await c.start("Please", owner="ann", state={"count": 4})
    ctx = seen[0]
    assert (ctx.run_id, ctx.owner, ctx.deps, ctx.user_messages) == (
        run.id,
        "ann",
        "shop",
        ("Please",),
    )
    assert (
        ctx.state.count == 4 and ctx.now.tzinfo and ctx.idempotency_key != seen[1].idempotency_key
    )


async def test_an_end_is_final():
    async with playing(flow(), [FINISH]) as c:
        run = await c.start("Please")
        for command in (c.send(run.id, "More"), c.resume(run.id), c.cancel(run.id)):
            with pytest.raises(CommandError, match="has ended"):
                await command


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"message": " \n"}, "empty"),
        ({"message": "x" * 100_001}, "longer than"),
        ({"message": "\udc80"}, "Unicode"),
        ({"message": "Hi", "state": {"count": "many"}}, "state.count"),
        ({"message": "Hi", "state": {"cont": 1}}, "no field 'cont'"),
    ],
)
async def test_bad_input_starts_no_run(given, told):
    async with playing(flow()) as c:
        with pytest.raises(ValueError, match=told):
            await c.start(**given)
        assert await c.runs() == []


async def test_one_key_gives_one_run_for_each_owner():
    async with playing(flow(), [FINISH, FINISH]) as c:
        runs = await asyncio.gather(*(c.start("Please", key="k", owner="ann") for _ in range(20)))
        assert {(run.id, run.status) for run in runs} == {(runs[0].id, "completed")}
        assert (await c.start("Please", key="k", owner="bob")).id != runs[0].id
        with pytest.raises(CommandError, match="another message"):
            await c.start("Other", key="k", owner="ann")


async def test_an_owner_sees_and_commands_only_their_own_runs():
    async with playing(ASKING, ["Which?"] * 2) as c:
        run, other = await c.start("Please", owner="ann"), await c.start("Please", owner="bob")
        assert [r.id for r in await c.runs(owner="bob")] == [other.id]
        for attempt in (
            c.get(run.id, owner="bob"),
            c.send(run.id, "Hi", owner="bob"),
            c.cancel(run.id, owner="bob"),
            c.delete(run.id, owner="bob"),
            c.fork(run.id, 0, owner="bob"),
            c.start("More", after=run.id, owner="bob"),
            anext(c.events(run.id, owner="bob")),
            c.get("nothing"),
        ):
            with pytest.raises(UnknownRun):
                await attempt


async def test_a_follow_up_has_the_conversation_and_the_kept_fields():
    workflow = flow(phase(exits=[Exit("done", message="Here you are.")]), keeps=["notes"])
    async with playing(workflow, [[noting("a"), FINISH], noting("b")]) as c:
        run = await c.start("Cheaper", after=(await c.start("Please", options={"x": 1})).id)
    assert (run.state, run.options) == (Job(notes=["a", "b"]), {"x": 1})
    assert [m.content for m in c.asked[1].messages[1:]] == ["Please", "Here you are.", "Cheaper"]


async def test_deps_are_opened_for_each_drive_from_the_runs_options():
    log = []

    @asynccontextmanager
    async def deps(options, owner):
        if len(log) == 2:
            log.append("failed")
            raise OSError("the shop is down")
        log.append((options, owner))
        yield
        log.append("closed")

    async with playing(flow(phase(asks_user=True), deps=deps), ["Which?", FINISH]) as c:
        run = await c.start("Please", options={"shop": "a"}, owner="ann")
        run = await c.send(run.id, "That one")
        assert run.status == "paused" and "the shop is down" in run.reason
        assert (await c.resume(run.id)).status == "completed"
    opened = ({"shop": "a"}, "ann")
    assert log == [opened, "closed", "failed", opened, "closed"] and "That one" in everything(
        c.asked[1]
    )


async def test_with_no_model_a_run_pauses_and_says_so():
    async with Controller(flow(), store=":memory:") as c:
        assert "has no model" in (await c.start("Please")).reason


async def test_watchers_get_the_past_then_the_live_text_in_order():
    async with playing(ASKING, ["Which one?", "And which colour?"]) as c:
        run = await c.start("Please")
        assert (await c.send(run.id, "That", wait=False)).status == "running"
        events = await journal(c, run.id)
        assert [e.position for e in events if e.type != "text"] == list(range(8))
        assert [e.type for e in [x async for x in c.events(run.id, start=6)]] == [
            "replied",
            "rested",
        ]
    assert "".join(e.text for e in events[6:-2]) == "And which colour?"


async def test_a_follower_stays_until_the_end():
    async with playing(ASKING, ["Which?", FINISH]) as c:
        run = await c.start("Please")

        async def follow():
            return [event async for event in c.events(run.id, follow=True)]

        following = asyncio.create_task(follow())
        await asyncio.sleep(0.05)
        await c.send(run.id, "That")
        assert (await following)[-1].to == "done"


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_cancel_interrupts_a_call(idempotent):
    slow, started, _ = held(idempotent=idempotent)
    async with playing(single(slow), [Call("slow")]) as c:
        run = await c.start("Please", wait=False)
        await started.wait()
        run = await c.cancel(run.id, "Changed my mind", by="ann")
    assert (run.status, run.reason) == ("cancelled", "Cancelled by ann: Changed my mind")
    assert [p.kind for p in run.pending] == ([] if idempotent else ["outcome"])


async def test_a_cancel_during_the_models_turn_stops_its_calls_from_starting():
    async def nobody(run_id): ...

    async def reply(request):
        await Controller(flow(), store=c.store, wake=nobody).cancel(
            (await c.runs())[0].id, wait=False
        )
        return Call("slow")

    slow, started, _ = held()
    async with playing(single(slow), [reply]) as c:
        run = await c.start("Please")
    assert (run.status, run.pending, run.calls, started.is_set()) == ("cancelled", [], [], False)


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [
        ("You are welcome.", "completed", "You are welcome."),
        (Call("slow"), "completed", ""),
        (Call("go_to_gave_up"), "gave_up", "undone"),
    ],
)
async def test_a_message_that_comes_as_the_run_ends_is_read_but_nothing_runs_again(
    reply, status, message
):
    slow, started, go = held(idempotent=True)
    workflow = single(slow, exits=[DONE, Exit("gave_up", offer="Undo.", message="undone")])
    async with playing(workflow, [Call("slow"), reply]) as c:
        run = await c.start("Please", wait=False)
        await started.wait()
        await c.send(run.id, "One more thing", wait=False)
        go.set()
        run = await c.wait(run.id)
    assert (run.status, run.message, run.state.count) == (status, message, 1)
    assert "One more thing" in everything(c.asked[1]) and len(c.asked[1].tools) == 1


async def test_closing_lets_the_call_under_way_finish_and_leaves_the_run_for_another(tmp_path):
    slow, started, go = held()
    workflow = single(slow, exits=[Exit("done", when=lambda s: s.notes)])
    async with playing(workflow, [Call("slow")], store=tmp_path / "runs.db") as c:
        run = await c.start("Please", wait=False)
        await started.wait()
        asyncio.get_running_loop().call_later(0.05, go.set)
    async with playing(workflow, [noting("a")], store=tmp_path / "runs.db") as c:
        assert await c.sweep() == [run.id]
        run = await c.wait(run.id)
    assert (run.status, run.state.count) == ("completed", 1)


async def test_runs_are_listed_in_pages_and_can_be_removed():
    async with playing(ASKING, [FINISH, "Which?", FINISH]) as c:
        ids = []
        for n in range(3):
            ids.insert(0, (await c.start(f"Number {n}")).id)
            await asyncio.sleep(0.002)
        assert [run.id for run in await c.runs(limit=2)] == ids[:2]
        assert [run.id for run in await c.runs(after=ids[1])] == ids[2:]
        assert [run.id for run in await c.runs(status="waiting")] == [ids[1]]
        assert await c.purge(timedelta(days=1)) == 0 and await c.purge(timedelta(seconds=-5)) == 2
        await c.delete(ids[1])
        assert await c.runs() == []


async def test_a_fork_shares_the_first_steps_and_its_at_most_once_tools_need_approval():
    slow, _, go = held()
    go.set()
    replies = [noting("a"), "Which?", Call("slow"), Call("slow"), noting("b"), FINISH]
    async with playing(single(slow, asks_user=True), replies) as c:
        source = await c.send((await c.start("Please")).id, "Red")
        fork = await c.fork(source.id, at=2, message="Blue")
        assert (fork.state, [p.kind for p in fork.pending]) == (Job(notes=["a"]), ["approval"])
        assert "Blue" in everything(c.asked[3]) and "Red" not in everything(c.asked[3])
        assert (await c.fork(source.id, at=0)).state.notes == ["b"]
        assert await c.get(source.id) == source
        with pytest.raises(CommandError, match="0 to 2"):
            await c.fork(source.id, at=3)


def test_the_sync_controller_serves_many_threads(tmp_path):
    model = ScriptedModel(lambda request: FINISH if len(request.messages) > 2 else "Which?")
    with (
        SyncController(ASKING, model=model, store=tmp_path / "runs.db") as c,
        ThreadPoolExecutor(8) as pool,
    ):
        runs = list(pool.map(lambda n: c.send(c.start(f"Number {n}").id, "That"), range(16)))
        assert {run.status for run in runs} == {"completed"}
        assert [event.type for event in c.events(runs[0].id)][-1] == "moved"
        with pytest.raises(UnknownRun):
            c.get("nothing")


async def test_and_a_notebook_whose_loop_is_running():
    with SyncController(flow(), model=ScriptedModel([FINISH]), store=":memory:") as c:
        assert c.start("Please").status == "completed"


async def test_a_models_own_bug_fails_the_run_with_its_traceback_in_the_journal():
    run, _ = await play(flow(), ZeroDivisionError())
    assert run.status == "failed" and "ZeroDivisionError" in run.reason


async def test_closing_also_waits_for_a_command_that_another_task_awaits(tmp_path):
    slow, started, go = held()
    async with playing(single(slow), [Call("slow")], store=tmp_path / "runs.db") as c:
        other = asyncio.create_task(c.start("Please"))
        await started.wait()
        asyncio.get_running_loop().call_later(0.05, go.set)
    assert other.done() and other.result().status == "completed"


async def test_deps_that_hang_can_be_cancelled():
    opening = asyncio.Event()

    @asynccontextmanager
    async def deps(options, owner):
        opening.set()
        await asyncio.sleep(600)
        yield

    async with playing(flow(deps=deps)) as c:
        run = await c.start("Please", wait=False)
        await opening.wait()
        assert (await c.cancel(run.id)).status == "cancelled"


async def test_the_deps_close_after_the_work_has_stopped_and_their_error_is_only_logged(caplog):
    closed = asyncio.Event()

    @asynccontextmanager
    async def deps(options, owner):
        try:
            yield
        finally:
            closed.set()
            await asyncio.sleep(0.01)
        raise OSError("could not close")

    @tool(idempotent=True)
    async def query():
        if not closed.is_set():
            caller.cancel()
            await closed.wait()
            raise OSError("the connection is closed")

    async with playing(flow(phase("work", query), deps=deps), [Call("query"), FINISH]) as c:
        caller = asyncio.create_task(c.start("Please", key="k"))
        await asyncio.wait([caller])
        assert (await c.start("Please", key="k")).status == "completed"
    assert "could not close" in caplog.text


async def test_a_message_is_read_before_a_phase_with_no_model_acts():
    slow, started, go = held(idempotent=True)
    work = phase("work", slow, exits=[Exit("ship"), Exit("gave_up", offer="Stop.")])
    workflow = flow(work, Phase("ship", exits=[Exit("done")]))
    async with playing(workflow, [Call("slow"), Call("go_to_gave_up")]) as c:
        run = await c.start("Please", wait=False)
        await started.wait()
        await c.send(run.id, "Wrong address!", wait=False)
        go.set()
        assert (await c.wait(run.id)).path == ["work", "gave_up"]


async def test_a_models_key_stays_out_of_the_journal_when_a_tool_quotes_it():
    key = "sk-" + "k3y" * 8
    OpenAIModel("any", base_url="http://127.0.0.1:1", api_key=key)

    @tool(idempotent=True)
    def embed():
        raise RuntimeError(f"refused: Bearer {key}")

    async with playing(single(embed), [Call("embed")]) as c:
        run = await c.start("Please")
        assert "refused" in run.reason and key not in run.reason + "".join(
            await c.store.read(run.id)
        )
