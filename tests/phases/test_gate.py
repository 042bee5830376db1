import asyncio

from flows import (
    DONE,
    FINISH,
    Job,
    everything,
    finish,
    flow,
    journal,
    note,
    noting,
    phase,
    play,
    playing,
    results,
    single,
)

from phasegate.models import Call, Reply, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import BusinessError, Context, TransientError, tool


def two_phases(**second):
    first = Phase("first", "Note.", tools=[note], exits=[Exit("second", when=lambda s: s.notes)])
    return flow(first, Phase("second", "Finish.", tools=[finish], exits=[DONE], **second))


async def test_the_model_sees_and_can_run_only_its_phases_tools():
    run, asked = await play(two_phases(), FINISH, noting("a"), FINISH)
    assert [[t.name for t in request.tools] for request in asked] == [
        ["note"],
        ["note"],
        ["finish"],
    ]
    assert "Allowed tools: note." in results(asked[1])[0]
    assert [(call.phase, call.name) for call in run.calls] == [
        ("first", "note"),
        ("second", "finish"),
    ]
    assert run.path == ["first", "second", "done"]


async def test_a_turn_settles_in_its_phase_before_one_move():
    run, _ = await play(two_phases(), [noting("a"), noting("b"), FINISH], FINISH)
    assert (run.state.notes, run.usage.steps) == (["a", "b"], 2)


async def test_saying_done_ends_nothing_even_when_the_exit_has_no_guard():
    run, asked = await play(single(exits=[Exit("done")]), "Done!", "", Call("serch"), FINISH)
    assert (run.status, len(asked)) == ("completed", 4)
    assert "not finished" in asked[1].messages[-1].content


async def test_a_phase_may_have_its_own_model_and_examples():
    own = ScriptedModel([FINISH])
    run, asked = await play(
        two_phases(model=own, examples=[("Wrap up", FINISH, "ok")]), noting("a")
    )
    assert (run.status, len(asked)) == ("completed", 1)
    roles = [message.role for message in own.requests[0].messages]
    assert roles == ["system", "user", "assistant", "tool", "user"]


async def test_tools_and_models_may_come_from_the_deps():
    own = ScriptedModel([FINISH])
    work = Phase(
        "work", "Go.", tools=lambda d: d["tools"], model=lambda d: d["model"], exits=[DONE]
    )
    run, _ = await play(flow(work), deps={"tools": [finish], "model": own})
    assert run.status == "completed"


async def test_an_offer_fires_only_when_chosen_after_the_turns_calls_and_if_its_guard_holds():
    quit_ = Exit("gave_up", when=lambda s: len(s.notes) > 1, offer="Give up.", message="Sorry.")
    leave = Call("go_to_gave_up")
    run, asked = await play(
        single(exits=[quit_, DONE]), [leave, noting("a")], noting("b"), [leave, noting("c")]
    )
    assert "Not taken" in results(asked[1])[0]
    assert (run.status, run.message, run.state.notes) == ("gave_up", "Sorry.", ["a", "b", "c"])


async def test_a_workflows_exits_come_first_in_every_phase():
    alarm = Exit("gave_up", when=lambda s: "alarm" in s.notes)
    run, _ = await play(flow(exits=[alarm]), [noting("alarm"), FINISH])
    assert run.status == "gave_up"


async def test_nothing_of_a_first_visit_counts_in_the_second():
    work = phase("work", resets=["finished"], exits=[Exit("check", when=lambda s: s.finished)])
    check = Phase("check", exits=[Exit("done", when=lambda s: s.notes), Exit("work")])
    run, asked = await play(flow(work, check), FINISH, noting("a"), FINISH)
    assert run.path == ["work", "check", "work", "check", "done"]
    assert (len(asked), results(asked[1])) == (3, [])


def timed(name, log, **options):
    async def body(ctx: Context[Job], n: int, delay: float = 0.01) -> str:
        log.append(("in", n))
        await asyncio.sleep(delay)
        log.append(("out", n))
        ctx.state.notes.append(str(n))
        return f"result {n}"

    return tool(body, name=name, **options)


async def test_idempotent_calls_run_together_and_merge_in_call_order():
    log = []
    batch = [Call("read", {"n": 0, "delay": 0.2}), Call("read", {"n": 1, "delay": 0})]
    async with playing(single(timed("read", log, idempotent=True)), [batch, FINISH]) as c:
        run = await c.start("Please")
        assert [e.key for e in await journal(c, run.id, "returned")][:2] == ["1.1", "1.0"]
    assert log == [("in", 0), ("in", 1), ("out", 1), ("out", 0)]
    assert run.state.notes == ["0", "1"]
    assert [result[:8] for result in results(c.asked[1])] == ["result 0", "result 1"]


async def test_any_other_call_runs_alone():
    log = []
    tools = timed("read", log, idempotent=True), timed("write", log)
    batch = [Call(name, {"n": n}) for n, name in enumerate(["read", "write", "write", "read"])]
    await play(single(*tools), batch, FINISH)
    assert log == [(side, n) for n in range(4) for side in ("in", "out")]


async def test_overlapping_changes_run_again_on_the_merged_state():
    @tool(idempotent=True)
    async def add(ctx: Context[Job], n: int) -> int:
        ctx.state.count += 1
        return ctx.state.count

    async with playing(single(add), [[Call("add", {"n": n}) for n in range(3)], FINISH]) as c:
        run = await c.start("Please")
        attempts = [e.key for e in await journal(c, run.id, "called")]
    assert (run.state.count, attempts[:5]) == (3, ["1.0", "1.1", "1.2", "1.1", "1.2"])
    assert [result[0] for result in results(c.asked[1])] == ["1", "2", "3"]


async def test_changes_that_are_valid_apart_are_validated_again_together():
    @tool(idempotent=True)
    async def seat(ctx: Context[Job], name: str) -> str:
        if ctx.state.notes:
            raise BusinessError("Full.")
        ctx.state.notes.append(name)
        return "seated"

    workflow = flow(phase("work", seat), invariants=[lambda s: len(s.notes) < 2])
    run, asked = await play(workflow, [Call("seat", {"name": n}) for n in "ab"], FINISH)
    assert (run.status, run.state.notes) == ("completed", ["a"])
    assert "Full." in results(asked[1])[1]


async def test_code_maps_a_tool_over_a_list_with_bounded_concurrency_and_no_model():
    log = []
    work = Phase(
        "work",
        tools=[timed("read", log, idempotent=True)],
        calls=lambda s: [Call("read", {"n": n}) for n in range(10)],
        concurrency=3,
        exits=[Exit("done", when=lambda s: len(s.notes) == 10)],
    )
    run, asked = await play(flow(work))
    at_once = [sum(1 if side == "in" else -1 for side, _ in log[:end]) for end in range(21)]
    assert (run.status, asked, max(at_once), run.usage.steps) == ("completed", [], 3, 1)
    assert run.state.notes == [str(n) for n in range(10)]


async def test_an_obligation_runs_once_before_the_model_and_through_the_gate():
    run, asked = await play(
        single(calls=lambda s: [noting("audit"), Call("other")]), noting("a"), FINISH
    )
    assert run.state.notes == ["audit", "a"]
    assert '"audit"' in asked[0].messages[0].content and "Not run" in everything(asked[0])


async def test_a_phase_with_no_model_and_no_exit_that_holds_pauses():
    run, _ = await play(flow(Phase("work", exits=[DONE])))
    assert run.status == "paused" and "no exit holds" in run.reason


async def test_an_exit_with_no_guard_does_not_take_a_choice_for_a_success():
    exits = [Exit("done"), Exit("other", offer="Pass it on.")]
    leave = Reply("I will pass you on.", (Call("go_to_other"),))
    run, _ = await play(flow(phase(exits=exits), phase("other", asks_user=True)), leave, "Hello.")
    assert (run.phase, run.message) == ("other", "I will pass you on.\n\nHello.")


async def test_nor_a_call_by_code_that_failed_which_a_resume_makes_again():
    errors = [TransientError("down")]

    @tool(idempotent=True, retries=0)
    async def send():
        if errors:
            raise errors.pop()
        return "sent"

    work = Phase("work", tools=[send], calls=lambda s: [Call("send")], exits=[Exit("done")])
    async with playing(flow(work)) as c:
        run = await c.start("Please")
        assert run.status == "paused" and "send (transient)" in run.reason
        assert (await c.resume(run.id)).status == "completed"


async def test_codes_calls_are_not_repeats_for_being_alike():
    texts = ["ab", "Ab", "aB", "AB", "ab."]
    work = Phase("work", tools=[note], calls=lambda s: map(noting, texts), exits=[Exit("done")])
    assert (await play(flow(work)))[0].state.notes == texts
