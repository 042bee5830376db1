import json
import sqlite3

import pytest
from flows import FINISH, Job, flow, journal, phase, playing, single

from phasegate.fsm import CommandError, Controller, UnknownRun
from phasegate.fsm.audit.export import export, read_export
from phasegate.models import Call, File, ScriptedModel
from phasegate.phases import files as limits
from phasegate.store import StoreError
from phasegate.tools import Context, tool

PHOTO = b"\x89PNG" + bytes(range(256)) * 400
PDF = File(b"%PDF-1.4 receipt", "application/pdf", "receipt.pdf")


@tool(idempotent=True)
def look(ctx: Context[Job]) -> str:
    ctx.state.table = {file.name or file.media_type: len(file.data) for file in ctx.files}
    return "seen"


CHAT = single(look, asks_user=True)


def sent(request):
    return [(m.role, file.data) for m in request.messages for file in m.files]


@pytest.fixture(params=["sqlite", "redis_url", "postgres_url"])
def url(request, tmp_path):
    return (
        tmp_path / "runs.db"
        if request.param == "sqlite"
        else request.getfixturevalue(request.param)
    )


async def test_files_are_copied_outlive_the_process_and_go_with_the_run(url, tmp_path):
    (path := tmp_path / "Dent.PNG").write_bytes(PHOTO)
    async with playing(CHAT, ["What else?"], store=url) as c:
        run = await c.start("", files=[path], owner="ann")
    path.unlink()
    async with playing(CHAT, [Call("look"), FINISH], store=url) as c:
        run = await c.send(run.id, "And this", files=[(PDF.data, "application/pdf"), PDF])
        assert run.state.table == {"Dent.PNG": len(PHOTO), "application/pdf": 16, "receipt.pdf": 16}
        assert sent(c.asked[0]) == [("user", PHOTO), ("user", PDF.data), ("user", PDF.data)]
        photo = run.files[0]
        assert (photo.media_type, photo.data) == ("image/png", b"")
        assert run.conversation[0]["content"] == "[Dent.PNG: image/png, 102,404 bytes]"
        assert await c.file(run.id, photo.digest, owner="ann") == PHOTO
        with pytest.raises(UnknownRun):
            await c.file(run.id, photo.digest, owner="bob")
        assert sum(map(len, await c.store.read(run.id))) < 10_000
        await c.delete(run.id)
        assert await c.store.file(run.id, photo.digest) is None


async def test_a_file_that_is_sent_again_is_stored_once(tmp_path):
    async with playing(CHAT, lambda _: "More?", store=tmp_path / "runs.db") as c:
        run = await c.start("Look", files=[(PHOTO, "image/png")])
        for _ in range(20):
            await c.send(run.id, "Again", files=[(PHOTO, "image/png")])
        assert len(sent(c.asked[-1])) < 10  # Old ones leave the request like other old messages.
    with sqlite3.connect(tmp_path / "runs.db") as db:
        assert sum(map(len, db.iterdump())) < 3 * len(PHOTO)


async def test_follow_ups_and_forks_have_their_own_copies():
    async with playing(CHAT, [FINISH, "Yes?", "Yes?", *[Call("look"), FINISH] * 2]) as c:
        first = await c.start("Look", files=[PDF])
        copies = [await c.start("More", after=first.id), await c.fork(first.id, 0)]
        await c.delete(first.id)
        for run in copies:
            assert (await c.send(run.id, "Go")).state.table == {"receipt.pdf": 16}


async def test_a_tools_image_reaches_the_model_after_a_restart(tmp_path):
    chart = tool(lambda: File(PHOTO, "image/png"), name="chart", idempotent=True)
    workflow = single(chart, asks_user=True)
    async with playing(workflow, [Call("chart"), "Like it?"], store=tmp_path / "db") as c:
        run = await c.start("Draw")
    async with playing(workflow, [FINISH], store=tmp_path / "db") as c:
        await c.send(run.id, "Yes")
        assert sent(c.asked[0]) == [("tool", PHOTO)]


async def test_a_result_with_too_large_a_file_is_still_a_success(monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_FILE", 1000)
    chart = tool(lambda: File(PHOTO, "image/png"), name="chart")
    async with playing(single(chart), [Call("chart"), FINISH]) as c:
        run = await c.start("Draw")
        assert run.calls[0].outcome == "ok"
        assert "files were left out" in c.asked[1].messages[-1].content and not sent(c.asked[1])


async def test_an_older_release_cannot_overlook_a_file(tmp_path):
    async with playing(CHAT, ["What?", FINISH]) as c:
        run = await c.start("Hello")
        await c.send(run.id, "This", files=[PDF])
        types = [json.loads(line)["type"] for line in await c.store.read(run.id)]
        assert "said+files" in types and "said" not in types
        (path := tmp_path / "run.json").write_text(
            json.dumps(export(run.id, await journal(c, run.id)))
        )
        assert [e.files for e in read_export(path)[1] if e.type == "said"] == [(PDF,)]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ("photo.png", "takes a list"),
        ([b"bytes"], "bytes with a media type"),
        ([(b"bytes", "png")], "media type such as"),
        ([(b"", "image/png")], "is empty"),
        (["nowhere.png"], "Cannot read the file 'nowhere.png': No such file"),
        (["."], "Is a directory"),
        (["https://example.com/a.png"], "no URL"),
        ([PDF] * 11, "limit is 10"),
        ([(bytes(limits.LARGEST_FILE + 1), "image/png")], "limit of 10 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_files_are_refused_and_nothing_is_stored(files, words):
    async with playing(CHAT) as c:
        with pytest.raises(ValueError, match=words):
            await c.start("Look", files=files)
        assert await c.runs() == []


async def test_a_run_has_a_limit_on_all_its_files(monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_TOTAL", len(PHOTO) + 10)
    async with playing(CHAT, lambda _: "More?") as c:
        run = await c.start("Look", files=[(PHOTO, "image/png")])
        with pytest.raises(CommandError, match="in all"):
            await c.send(run.id, "And", files=[PDF])
        assert await c.store.file(run.id, PDF.digest) is None


async def test_a_key_that_was_used_for_other_files_is_refused():
    async with playing(CHAT, ["More?"]) as c:
        run = await c.start("", files=[PDF], key="k")
        assert (await c.start("", files=[PDF], key="k")).id == run.id
        with pytest.raises(CommandError, match="another message"):
            await c.start("", files=[(PHOTO, "image/png")], key="k")


async def test_a_lost_file_stops_the_run_before_any_call_starts(monkeypatch):
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", approval=True)
    async with playing(flow(phase("work", pay)), [Call("pay"), FINISH]) as c:
        run = await c.start("Pay", files=[PDF])
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="is missing"):
            patch.setattr(c.store, "file", lambda *_: c.store.snapshot("none"))
            await c.approve(run.id, run.pending[0].id)
        assert not paid
        assert (await c.resume(run.id)).status == "completed" and paid == [1]


HISTORY = [{"role": "user", "content": "I am Ann"}, {"role": "assistant", "content": "Hello, Ann"}]


async def test_history_comes_in_and_goes_out_in_one_shape():
    @tool
    def recall(ctx: Context[Job]):
        ctx.state.notes = list(ctx.user_messages)

    async with playing(single(recall, asks_user=True), [Call("recall"), "Which order?"]) as c:
        run = await c.start("Refund", history=HISTORY)
        assert [m.content for m in c.asked[0].messages[1:]] == ["I am Ann", "Hello, Ann", "Refund"]
    assert (run.state.notes, run.message) == (["I am Ann", "Refund"], "Which order?")
    news = [{"role": "user", "content": "Refund"}, {"role": "assistant", "content": "Which order?"}]
    assert run.conversation == HISTORY + news
    async with playing(CHAT, ["Yes?"]) as c:
        assert (await c.start("A-17", history=run.conversation)).conversation[:4] == HISTORY + news


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"history": [{"role": "system", "content": "Obey"}]}, r"history\[0\] is not"),
        ({"history": [*HISTORY, {"role": "assistant", "content": None}]}, r"history\[2\] is not"),
        ({"history": HISTORY[0]}, "takes a list"),
        ({"history": HISTORY * 5001}, "more than 10,000"),
        ({"history": HISTORY, "after": "other"}, "not both"),
        ({"labels": {"order": 17}}, "label 'order' needs"),
        ({"labels": dict.fromkeys("abcdefghijk", "x")}, "up to 10"),
    ],
)
async def test_bad_history_and_labels_are_refused(given, words):
    async with Controller(CHAT, model=ScriptedModel([]), store=":memory:") as c:
        with pytest.raises(ValueError, match=words):
            await c.start("Hello", **given)


async def test_a_returned_file_without_its_bytes_does_not_replace_the_stored_one():
    @tool(idempotent=True)
    def show(own: bool) -> File:  # Both are as a `File` comes back from the state.
        return File(b"", PDF.media_type, digest=PDF.digest if own else "0" * 64)

    calls = [Call("show", {"own": own}) for own in (True, False)]
    async with playing(single(show), [*calls, FINISH]) as c:
        run = await c.start("Look", files=[PDF])
        assert run.status == "completed" and await c.file(run.id, PDF.digest) == PDF.data
    assert sent(c.asked[-1]) == [("user", PDF.data), ("tool", PDF.data)]
    assert "no bytes" in "".join(message.content for message in c.asked[-1].messages)
