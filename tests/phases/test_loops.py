from itertools import count

import pytest
from flows import DONE, FINISH, Job, everything, flow, noting, phase, play, playing, single
from pydantic import Field

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import BusinessError, Context, tool


def searcher(answer=lambda query: "the same page", name="search"):
    ran = []

    def search(query: str, page: int = 1):
        ran.append(query)
        return answer(query)

    return tool(search, name=name, idempotent=True), ran


def query(text, name="search"):
    return Call(name, {"query": str(text)})


async def test_the_fourth_identical_call_never_runs_and_the_model_is_told_before_the_stop():
    search, ran = searcher(lambda text: f"results for {text}")
    variants = ['{"query": "tent", "page": 1}', '{"page":1,"query":"Tent "}', '{"query": "TENT."}']
    run, asked = await play(single(search), *(Call("search", v) for v in variants * 4))
    assert (run.status, len(ran)) == ("paused", 3)
    assert "loop" in run.reason and "loop" in everything(asked[4])


async def test_nor_in_one_batch():
    search, ran = searcher()
    await play(single(search), [query("a")] * 6, FINISH)
    assert len(ran) == 3


async def test_a_model_that_listens_goes_on():
    run, _ = await play(single(searcher()[0]), *[query("a")] * 4, FINISH)
    assert run.status == "completed"


async def test_swinging_between_tools_is_a_loop_also_across_a_restart(tmp_path):
    (a, ran_a), (b, ran_b) = searcher(name="a"), searcher(name="b")
    workflow, swing = (
        flow(phase("work", a, b), budget=Budget(steps=4)),
        [query(1, "a"), query(1, "b")],
    )
    run, _ = await play(workflow, *swing * 2, store=tmp_path / "runs.db")
    async with playing(workflow, swing * 9, store=tmp_path / "runs.db") as c:
        run = await c.resume(run.id, Budget(steps=50))
    assert "loop" in run.reason and (len(ran_a), len(ran_b)) == (3, 3)


def refuse(text):
    raise BusinessError("No.")


@pytest.mark.parametrize("answer", [refuse, lambda text: [], lambda text: "", lambda text: None])
async def test_a_tool_that_keeps_failing_or_returning_nothing_is_a_loop(answer):
    search, ran = searcher(answer)
    run, asked = await play(single(search), *([query(n), noting(n)] for n in range(20)))
    assert (run.status, len(ran)) == ("paused", 5) and "search" in run.reason
    assert "loop" in asked[3].messages[-1].content


async def test_swinging_between_phases_is_a_loop():
    a = phase("a", exits=[DONE, Exit("b", offer="Over.")])
    b = phase("b", exits=[Exit("a", offer="Back.")])
    run, asked = await play(flow(a, b), *[Call("go_to_b"), Call("go_to_a")] * 20)
    assert run.status == "paused" and len(asked) < 10 and "loop" in everything(asked[-1])


async def test_also_with_no_model_in_it():
    run, _ = await play(flow(Phase("a", exits=[DONE, Exit("b")]), Phase("b", exits=[Exit("a")])))
    assert run.status == "paused" and "loop" in run.reason


async def test_a_model_that_only_talks_is_stopped_and_a_person_can_resume_it():
    async with playing(flow(), [*["All done!"] * 5, FINISH]) as c:
        run = await c.start("Please")
        assert run.status == "paused"
        assert (await c.resume(run.id)).status == "completed"


async def test_polling_and_paging_that_make_progress_are_not_loops():
    percent = count(0, 5)
    poll, polled = searcher(lambda text: f"{next(percent)}% done")

    @tool(idempotent=True)
    def next_page(ctx: Context[Job]) -> str:
        ctx.state.count += 1
        return "more"

    run, _ = await play(
        single(poll, next_page), *[query("job")] * 10, *[Call("next_page")] * 10, FINISH
    )
    assert (run.status, len(polled), run.state.count) == ("completed", 10, 10)


async def test_checking_again_after_each_change_is_not_a_loop():
    check, ran = searcher()
    run, _ = await play(
        single(check), *(c for n in range(8) for c in (noting(n), query("x"))), FINISH
    )
    assert (run.status, len(ran)) == ("completed", 8)


@pytest.mark.parametrize("replies", [[Call("mail")] * 9, [[Call("mail")] * 9, FINISH]])
async def test_a_new_receipt_number_does_not_make_an_effect_a_poll(replies):
    receipts = count()

    def mail() -> str:
        return f"sent, id {next(receipts)}"

    await play(single(mail), *replies)
    assert next(receipts) == 3


async def test_empty_results_between_good_turns_are_no_loop():
    search, ran = searcher(lambda text: [])
    run, asked = await play(
        single(search), *(c for n in range(8) for c in (query(n), noting(n))), FINISH
    )
    assert (run.status, len(ran)) == ("completed", 8) and "loop" not in everything(asked[-1])


async def test_nor_are_failures_in_turns_where_the_same_tool_also_worked():
    search, _ = searcher(lambda text: [text] * text.isdigit())
    run, asked = await play(single(search), *([query(n), query(f"x{n}")] for n in range(8)), FINISH)
    assert run.status == "completed" and "loop" not in everything(asked[-1])


async def test_neither_a_warning_nor_a_refusal_follows_the_run_into_a_new_phase():
    (empty, _), (same, ran) = searcher(lambda text: [], "empty"), searcher()
    first = phase("a", empty, same, exits=[Exit("b", when=lambda s: len(s.notes) == 3)])
    turns = [[noting(n), query(n, "empty")] for n in range(3)]
    run, asked = await play(flow(first, phase("b")), *turns, noting(4), FINISH)
    assert run.status == "completed" and "loop" not in everything(asked[-1])
    first = phase("a", same, exits=[Exit("b", offer="On.")])
    await play(flow(first, phase("b", same)), *[query(1)] * 3, Call("go_to_b"), query(1), FINISH)
    assert len(ran) == 4


async def test_a_user_s_message_starts_the_counts_afresh():
    search, ran = searcher()
    async with playing(single(search, asks_user=True), [query(1), "More?"] * 6) as c:
        run = await c.start("Please")
        for _ in range(5):
            run = await c.send(run.id, "Look again")
    assert (run.status, len(ran)) == ("waiting", 6)


async def test_phases_that_take_no_turn_cannot_go_round_for_ever_on_ever_new_states():
    tokens = count()

    class Fresh(Job):
        token: int = Field(default_factory=lambda: next(tokens))

    phases = [Phase("a", resets=["token"], exits=[DONE, Exit("b")]), Phase("b", exits=[Exit("a")])]
    run, _ = await play(Workflow("w", Fresh, phases))
    assert (run.reason, len(run.path)) == (
        "Stopped in a loop: 50 phases in a row took no turn.",
        50,
    )


async def test_the_reason_says_when_a_tool_may_only_lack_its_flag():
    pages = count()
    run, _ = await play(single(tool(lambda: next(pages), name="turn")), *[Call("turn")] * 9)
    assert run.reason.endswith("nothing. New results of turn count only with idempotent=True.")
