import pytest
from model_server import ModelServer
from publishing import Newsroom, workflow

from phasegate.fsm import Controller
from phasegate.models import Call, ScriptedModel

OUTLINE = Call("save_outline", {"points": ["Warm the pot"]})
YES = Call("verdict", {"ok": True, "reasons": []})
NO = Call("verdict", {"ok": False, "reasons": ["Too thin."]})


def draft(text, title="Tea"):
    return Call("save_draft", {"title": title, "text": text})


@pytest.fixture
def posts():
    return []


def newsroom(posts, planner, writer, reviewer):
    def post(name, text):
        posts.append(text)
        if "Drop the line" in text:
            raise ConnectionError("the line dropped")
        return name

    return Newsroom(*map(ScriptedModel, ([OUTLINE, *planner], writer, reviewer)), post)


def everything(request):
    return "\n".join(message.content for message in request.messages)


async def test_a_draft_is_reviewed_mended_approved_and_published(posts):
    room = newsroom(posts, [], [[draft("One"), Call("publish")], draft("Two")], [NO, YES])
    async with Controller(workflow, store=":memory:", deps=room) as c:
        run = await c.start("Write about tea")
        assert run.pending[0].description.endswith("# Tea\n\nTwo") and posts == []
        run = await c.approve(run.id, run.pending[0].id)
    assert (run.status, posts) == ("completed", ["# Tea\n\nTwo\n"])
    assert "Too thin." in everything(room.writer.requests[1])
    review = room.reviewer.requests[1]
    assert [t.name for t in review.tools] == ["verdict"] and "One" not in everything(review)


async def test_work_that_fails_three_reviews_waits_for_a_person(posts):
    room = newsroom(posts, [], map(draft, "abc"), [NO] * 3)
    async with Controller(workflow, store=":memory:", deps=room) as c:
        run = await c.start("Write about tea")
        assert (run.phase, run.pending[0].kind) == ("draft", "review")
        run = await c.approve(run.id, run.pending[0].id)
    assert (run.pending[0].kind, posts) == ("approval", [])


async def test_a_rejection_reaches_the_writer_and_the_new_draft_is_reviewed_too(posts):
    def relay(request):
        return Call("send_back", {"changes": request.messages[-1].content})

    room = newsroom(posts, [relay], [draft("Long"), draft("Short")], [YES, YES])
    async with Controller(workflow, store=":memory:", deps=room) as c:
        run = await c.start("Write about tea")
        run = await c.reject(run.id, run.pending[0].id, "Halve it.")
        await c.approve(run.id, run.pending[0].id)
    assert posts == ["# Tea\n\nShort\n"]
    assert all("Halve it." in everything(m.requests[1]) for m in (room.writer, room.reviewer))


async def test_or_ends_the_run(posts):
    room = newsroom(posts, [Call("go_to_gave_up")], [draft("One")], [YES])
    async with Controller(workflow, store=":memory:", deps=room) as c:
        run = await c.start("Write about tea")
        run = await c.reject(run.id, run.pending[0].id, "Forget it.")
    assert (run.status, posts) == ("gave_up", [])


async def test_a_model_that_asks_twice_publishes_once(posts):
    room = newsroom(posts, [[Call("publish")] * 2], [draft("One")], [YES])
    async with Controller(workflow, store=":memory:", deps=room) as c:
        run = await c.start("Write about tea")
        run = await c.reject(run.id, run.pending[0].id, "Ask me later.")
        run = await c.approve(run.id, run.pending[0].id)
    assert (run.status, len(posts)) == ("completed", 1)


async def test_a_lost_answer_does_not_publish_again(posts):
    room = newsroom(posts, [], [draft("Drop the line")], [YES])
    async with Controller(workflow, store=":memory:", deps=room) as c:
        run = await c.start("Write about tea")
        await c.approve(run.id, run.pending[0].id)
        (lost,) = (await c.resume(run.id)).pending
        run = await c.resolve(run.id, lost.id, "happened", state={"url": "found-it"})
    assert (run.status, run.output, len(posts)) == ("completed", "found-it", 1)


async def test_options_give_each_role_its_model_and_a_title_cannot_leave_the_site(tmp_path):
    with ModelServer([OUTLINE, draft("Thé", "../../Tea"), YES]) as server:
        usual = {"name": "small", "base_url": server.url}
        options = {"model": usual, "writer": "big", "reviewer": "strict", "site": str(tmp_path)}
        async with Controller(workflow, store=":memory:") as c:
            run = await c.start("Write about tea", options=options)
            run = await c.approve(run.id, run.pending[0].id)
    assert [request["model"] for request in server.requests] == ["small", "big", "strict"]
    (page,) = tmp_path.iterdir()
    assert (run.output, page.read_text("utf-8")) == (page.as_uri(), "# ../../Tea\n\nThé\n")


async def test_with_no_model_it_says_what_to_give():
    async with Controller(workflow, store=":memory:") as c:
        assert "--option planner=NAME" in (await c.start("Write about tea")).reason
