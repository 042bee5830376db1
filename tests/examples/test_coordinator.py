from coordinator import coordinator

from phasegate.fsm import Controller
from phasegate.models import Call, ScriptedModel

ANSWERS = {"What is the capital of Peru?": "Lima.", "Why is the sky blue?": "Air scatters blue."}
REQUEST = "Tell me about Peru's capital and the sky"


def team(ok):
    """One model plays the coordinator, the workers and the verifier."""

    def reply(request):
        tools = [tool.name for tool in request.tools]
        if "fill_in" in tools:
            return Call("fill_in", {"questions": [*ANSWERS]})
        if "verdict" in tools:
            return Call("verdict", {"ok": ok, "reasons": [] if ok else ["One is missing."]})
        return next(answer for question, answer in ANSWERS.items() if question in seen(request))

    return ScriptedModel(reply)


def seen(request):
    return "\n".join(message.content for message in request.messages)


async def test_each_worker_sees_its_question_and_the_verifier_sees_all_the_answers():
    async with Controller(coordinator, store=":memory:", model=(model := team(ok=True))) as c:
        run = await c.start(REQUEST)
    assert (run.status, run.message) == ("completed", "Lima.\n\nAir scatters blue.")
    _, *workers, review = map(seen, model.requests)
    assert [sum(text in each for text in (REQUEST, *ANSWERS)) for each in workers] == [1, 1]
    assert all(text in review for text in (REQUEST, *ANSWERS.values()))


async def test_answers_that_the_verifier_rejects_wait_for_a_person():
    async with Controller(coordinator, store=":memory:", model=team(ok=False)) as c:
        run = await c.start(REQUEST)
        assert [each.kind for each in run.pending] == ["review"] and "Lima" not in run.message
        run = await c.approve(run.id, run.pending[0].id)
    assert (run.status, run.state.answers) == ("completed", [*ANSWERS.values()])
