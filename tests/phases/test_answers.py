"""Replied exits, recall of earlier visits, forced calls and the shortened view."""

import json

import pytest
import trips
from flows import FINISH, everything, flow, noting, phase, play, playing, results, single
from pydantic import BaseModel, SecretStr

from phasegate.fsm import Workflow, assert_replays
from phasegate.fsm.audit.export import export
from phasegate.fsm.journal import encode
from phasegate.models import Call, Reply
from phasegate.phases import Exit, Phase, Reviewer
from phasegate.store import Listing, open_store
from phasegate.tools import tool

ANSWERED = Exit("done", replied=True)
CHECKED = Exit("done", replied=True, verify=Reviewer("Is it true?"), rounds=2)
YES, NO = (Call("verdict", {"ok": ok, "reasons": ["Wrong."] * (not ok)}) for ok in (True, False))


async def test_the_answer_comes_before_the_exits_message_and_before_asks_user():
    exits = [Exit("done", replied=True, message="Bye.")]
    run, asked = await play(single(exits=exits, asks_user=True), noting(1), "It is 4.")
    assert (run.status, run.message) == ("completed", "It is 4.\n\nBye.")
    assert not any(request.must_call for request in asked)


@pytest.mark.parametrize(
    "reply",
    [" \n", Reply("It is", cut_off=True), Reply("Wait.", (FINISH,)), "<think>Hm.</think>"],
)
async def test_only_whole_text_with_no_call_is_an_answer(reply):
    run, _ = await play(single(exits=[ANSWERED]), reply, "It is 4.")
    assert (run.message, run.usage.steps) == ("It is 4.", 2)


async def test_an_answer_that_its_guard_refuses_reaches_nobody():
    exits = [Exit("done", lambda s: s.notes, replied=True)]
    async with playing(single(exits=exits), ["I guess 5.", noting(1), "It is 4."]) as c:
        run = await c.start("Please", wait=False)
        events = [event async for event in c.events(run.id, follow=True)]
    assert "".join(event.text for event in events if event.type == "text") == "It is 4."
    assert [request.must_call for request in c.asked] == [True, True, False]


async def test_with_its_guard_false_the_text_is_a_question_where_the_phase_asks():
    exits = [Exit("done", lambda s: s.notes, replied=True)]
    run, _ = await play(single(exits=exits, asks_user=True), "Which one?")
    assert (run.status, run.message) == ("waiting", "Which one?")


@pytest.mark.parametrize(("exit", "knows"), [(ANSWERED, True), (CHECKED, False)])
async def test_a_message_that_comes_during_the_answer_is_answered_too(exit, knows):
    async def interrupted(request):
        await c.send((await c.runs())[0].id, "And in feet?", wait=False)
        return "It is 4 m."

    async with playing(single(exits=[exit]), [interrupted, "It is 13 ft.", YES]) as c:
        run = await c.start("How long?")
    assert (run.status, run.message) == ("completed", "It is 13 ft.")
    assert ("It is 4 m." in everything(c.asked[1])) == knows  # Only if the user has it.


async def test_a_reviewer_reads_the_answer_and_the_user_gets_only_the_one_that_passed():
    run, asked = await play(single(exits=[CHECKED], asks_user=True), "5.", NO, "It is 4.", YES)
    assert "5." in everything(asked[1]) and "Wrong." in everything(asked[2])
    assert run.message == "It is 4."


async def test_a_rejected_answer_reaches_the_user_only_if_a_person_accepts_it():
    async with playing(single(exits=[CHECKED]), ["5.", NO, "It is 6.", NO]) as c:
        run = await c.start("Please")
        assert run.pending[0].kind == "review" and "It is 6." not in run.message
        assert (await c.approve(run.id, run.pending[0].id)).message == "It is 6."


async def test_a_verdict_may_be_bare_json_after_reasoning():
    verdict = '<think>Fine.</think>{"ok": true, "reasons": []}'
    assert (await play(single(exits=[CHECKED]), "It is 4.", verdict))[0].status == "completed"


async def test_an_answer_given_a_turn_before_an_offered_exit_is_passed_on():
    replies = "Let me see.", noting(1), "It is 4.", Call("go_to_done")
    run, asked = await play(single(exits=[Exit("done", offer="Answered.")]), *replies)
    assert run.message == "It is 4."
    assert [request.must_call for request in asked] == [False, True, False, True]


@tool(idempotent=True, shorten=20)
def look(page: int) -> str:
    return f"page {page} " + "words " * 30 + "END"


def looking(**options):
    first = phase("first", look, exits=[Exit("tell", lambda s: s.finished)])
    return flow(first, Phase("tell", "Tell.", exits=[ANSWERED], **options))


@pytest.mark.parametrize("sees", [True, False])
async def test_earlier_results_are_seen_only_if_asked_for_and_their_tools_stay_refused(sees):
    again = Call("look", {"page": 2}, id="e0001p000")  # It copies the id that it was shown.
    replies = Call("look", {"page": 1}), FINISH, again, "Told."
    run, asked = await play(looking(sees_earlier=sees), *replies)
    assert ("page 1" in everything(asked[2])) == sees
    assert "not a tool of this phase" in results(asked[3])[-1]
    ids = [call.id for message in asked[3].messages for call in message.calls]
    assert len(set(ids)) == len(ids) and len(run.calls) == 2


async def test_a_recalled_result_can_be_read_whole():
    replies = Call("look", {"page": 1}), FINISH, Call("read_result", {"handle": "1.0"}), "Told."
    _, asked = await play(looking(sees_earlier=True), *replies)
    assert results(asked[3])[-1].endswith("words " * 30 + "END")


async def test_the_latest_results_that_fit_are_recalled():
    _, asked = await play(
        looking(sees_earlier=True, context=250), *map(noting, "abc"), FINISH, "Told."
    )
    assert results(asked[-1]) == ["noted c", "finished"]


class Vault(BaseModel):
    pages: list[str] = [f"page {n}: " + "text " * 30 for n in range(80)]
    keys: list[SecretStr] = [SecretStr(f"hunter{n}") for n in range(60)]


async def test_a_shortened_field_can_be_read_but_a_secret_in_it_cannot():
    reads = [("state.pages", 12_000), ("state.keys", 0), ("state.nothing", 0)]
    calls = [Call("read_result", {"handle": handle, "start": start}) for handle, start in reads]
    workflow = Workflow("vault", Vault, [Phase("tell", "Tell.", exits=[ANSWERED])])
    _, asked = await play(workflow, calls, "Told.")
    assert "page 79" not in everything(asked[0]) and "state.pages" in everything(asked[0])
    pages, keys, nothing = results(asked[1])
    assert "page 79" in pages and "****" in keys and "Invalid" in nothing
    assert "hunter" not in everything(asked[1])


async def test_a_restart_between_any_two_events_leads_to_the_same_end():
    whole, events, requests = await trips.travelled()
    for cut in range(1, len(events)):
        store, past = open_store(":memory:"), events[:cut]
        await store.create(Listing("r", "trips", None, "running", 0, 0), [*map(encode, past)])
        steps = sum(event.type == "replied" for event in past)
        async with playing(trips.workflow, trips.SCRIPT[steps:], store) as controller:
            run = await controller.resume("r")
            if run.status == "waiting":
                assert run.message == trips.QUESTION
                run = await controller.send("r", trips.MESSAGES[1])
        assert (run.status, run.message, run.state) == ("completed", trips.ANSWER, whole.state)
        assert [r.messages for r in controller.asked] == [r.messages for r in requests[steps:]]


async def test_a_fork_answers_codes_question_anew():
    store = open_store(":memory:")
    run, *_ = await trips.travelled(store)
    replies = Call("fill_in", {"nights": 5}), Call("find_hotel"), "Five nights."
    async with playing(trips.workflow, replies, store) as controller:
        fork = await controller.fork(run.id, 1, message="Five")
    assert (fork.state.nights, fork.message) == (5, "Five nights.")
    assert [m.content for m in controller.asked[0].messages[-2:]] == [trips.QUESTION, "Five"]


async def test_an_export_replays_and_a_reworded_question_is_noticed(tmp_path, monkeypatch):
    run, events, _ = await trips.travelled()
    (path := tmp_path / "run.json").write_text(json.dumps(export(run.id, events)))
    assert_replays(trips.workflow, path, strict=True)
    monkeypatch.setattr(trips, "QUESTION", "How long?")
    assert_replays(trips.workflow, path)
    with pytest.raises(AssertionError, match=r"question: How long\?"):
        assert_replays(trips.workflow, path, strict=True)
