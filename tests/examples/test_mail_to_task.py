import json
import mailbox
from base64 import b64encode
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from uuid import NAMESPACE_URL, uuid4, uuid5

import httpx2
import pytest
from linear_client import CREATE, Linear
from mail_reader import Inbox
from mail_stand_ins import LinearStandIn, Refusal
from mail_to_task import workflow

from phasegate.fsm import Controller
from phasegate.models import Call, ModelError, ScriptedModel

NOW = datetime.now(UTC)
SENT = f"Date: {format_datetime(NOW)}\n".encode()
TASK = Call("create_task", {"title": "Mend the checkout", "description": "By Friday."})


def search(sender, days=14):
    return Call("search_mail", {"sender": sender, "days": days})


def shown(request):
    return json.loads(request.messages[0].content.partition("State:\n")[2])["mails"]


def about(word):
    def pick(request):
        keys = [key for key, m in shown(request).items() if word in m["subject"] + m["text"]]
        return Call("pick_mail", {"keys": keys})

    return pick


def box(path, *messages, kind=mailbox.mbox):
    with closing(kind(path)) as made:
        for message in messages:
            made.add(message)
    return path


@pytest.fixture
def linear(monkeypatch):
    with LinearStandIn() as server:
        monkeypatch.setenv("LINEAR_API_KEY", server.key)
        yield server


async def play(replies, **options):
    model = ScriptedModel(replies)
    async with Controller(workflow, model=model, store=":memory:") as c:
        return await c.start("Make a task of the mail about Apollo", options=options), model


async def test_with_no_options_the_sample_mail_becomes_a_task_in_the_stand_in():
    run, model = await play([search("Zoë"), about("Apollo"), TASK])
    assert (run.status, run.path) == ("completed", ["search", "read", "sort", "file", "done"])
    assert run.message == "Read 3 of the 3 messages found. Created DEMO-1."
    assert [m["subject"] for m in shown(model.requests[-1])] == [
        "Apollo: checkout fails",
        "Launch notes",
    ]
    assert "Zoë Marsh <zoe@example.com>: Launch notes" in run.output.description


async def test_no_task_is_made_if_no_message_concerns_the_project(linear):
    invented = Call("pick_mail", {"keys": ["invented"]})
    run, _ = await play([search("zoe"), invented, about("Gemini")], linear=linear.url)
    assert (run.status, run.output, linear.issues) == ("completed", None, {})
    assert "None concerns the project" in run.message


async def test_an_empty_search_is_refined():
    run, model = await play([search("Omar"), search("Omar", 90), about("Borealis"), TASK])
    assert (run.status, run.path[:3]) == ("completed", ["search", "refine", "read"])
    assert "Omar in the last 14 days" in model.requests[1].messages[0].content


async def test_but_not_for_ever():
    run, model = await play([search("Nobody", days) for days in range(1, 9)])
    assert (run.status, len(model.requests)) == ("gave_up", 4)
    assert "no mail from Nobody" in run.message


async def test_there_is_one_task_though_an_answer_is_lost_and_the_model_asks_twice(linear):
    answer, faults = linear.answer, [Refusal(502, "", ""), Refusal(400, "RATELIMITED", "Wait")]

    def losing(key, query, variables):
        data = answer(key, query, variables)
        if faults and "teams" not in query:
            raise faults.pop()
        return data

    linear.answer = losing
    other = Call("create_task", {"title": "Another", "description": ""})
    run, _ = await play([search("zoe"), about("Apollo"), [TASK, other]], linear=linear.url)
    assert (run.status, faults) == ("completed", [])
    assert [*linear.issues.values()] == [run.output.model_dump()]


async def test_mail_stays_text_in_the_query_and_in_the_task(linear, tmp_path):
    subject = '"}) { success } issueDelete(id: "1 \\ $input ![x](x.png)'
    path = box(tmp_path / "m", SENT + f"From: eve@example.com\nSubject: {subject}\n\nHi".encode())
    task = Call("create_task", {"title": subject, "description": ""})
    await play([search("eve"), about("Hi"), task], linear=linear.url, mailbox=str(path))
    (issue,) = linear.issues.values()
    assert issue["title"] == subject
    assert issue["description"].endswith(f"\n\n    {NOW:%Y-%m-%d} eve@example.com: {subject}")


async def test_only_the_newest_twenty_are_read_and_the_user_is_told(tmp_path):
    dates = [format_datetime(NOW - timedelta(hours=n)) for n in range(25)]
    mails = [f"From: al@example.com\nDate: {d}\n\n{n}".encode() for n, d in enumerate(dates)]
    run, _ = await play([search("al@"), about("Apollo")], mailbox=str(box(tmp_path / "m", *mails)))
    assert [m.text for m in run.state.mails.values()] == [str(n) for n in range(20)]
    assert "Read 20 of the 25" in run.message


async def test_a_tracker_that_is_down_ends_the_run_with_a_message(linear):
    def down(*_):
        raise Refusal(503, "", "")

    linear.answer = down
    run, _ = await play([search("zoe")], linear=linear.url)
    assert (run.status, run.message) == ("gave_up", "The tracker is down.")


@pytest.mark.parametrize(
    ("key", "options", "status", "told"),
    [
        ("", {}, "paused", "Set LINEAR_API_KEY"),
        ("lin_api_wrong", {}, "failed", "Authentication required"),
        (LinearStandIn.key, {"team": "ENG"}, "failed", "option team: DEMO"),
        (LinearStandIn.key, {"mailbox": __file__}, "paused", "no Maildir folder or mbox file"),
    ],
)
async def test_a_wrong_set_up_is_named(linear, monkeypatch, key, options, status, told):
    monkeypatch.setenv("LINEAR_API_KEY", key)
    run, _ = await play([search("zoe")], linear=linear.url, **options)
    assert run.status == status and told in run.reason


async def test_the_key_is_not_in_the_journal_and_a_paused_run_goes_on(linear):
    model = ScriptedModel([search("zoe"), ModelError("no credit"), about("Apollo"), TASK])
    async with Controller(workflow, model=model, store=":memory:") as c:
        run = await c.start("Zoë, Apollo", options={"linear": linear.url})
        assert (run.status, (await c.resume(run.id)).status) == ("paused", "completed")
        assert linear.key not in "".join(await c.store.read(run.id))


def test_a_key_is_not_sent_in_the_clear():
    with pytest.raises(ValueError, match="https://"):
        Linear("http://tracker.invalid/graphql", "key")


@pytest.mark.parametrize(
    ("prefix", "change", "status", "code"),
    [
        ("Bearer ", {}, 400, "INPUT_ERROR"),
        ("x", {}, 401, "AUTHENTICATION_ERROR"),
        ("", {"id": str(uuid5(NAMESPACE_URL, "x"))}, 200, "INVALID_INPUT"),
        ("", {"teamId": str(uuid4())}, 200, "INPUT_ERROR"),
        ("", {"body": "no such field"}, 400, "BAD_USER_INPUT"),
    ],
)
def test_the_stand_in_refuses_what_linear_does(linear, prefix, change, status, code):
    fields = {"id": str(uuid4()), "teamId": linear.teams[0]["id"], "title": "T", **change}
    body = {"query": CREATE, "variables": {"input": fields}}
    headers = {"Authorization": prefix + linear.key}
    response = httpx2.post(linear.url, json=body, headers=headers, trust_env=False, verify=False)
    (error,) = response.json()["errors"]
    assert (response.status_code, error["extensions"]["code"], linear.issues) == (status, code, {})


WORDS = "Café “Apollo” costs €5"
PLAIN = b"Content-Type: text/plain; charset=utf-8\n\n" + WORDS.encode()
HTML = (
    b"Content-Type: text/html\n\n<html><head><title>x</title><style>p {}</style></head>"
    b"<p>Caf&eacute;\n &ldquo;<b>Apol</b>lo&rdquo; costs&nbsp;&euro;5</p><script>1</script>"
)
FILE = b"Content-Type: text/plain\nContent-Disposition: attachment; filename=a.txt\n\nNot this"


def multipart(kind, *parts):
    head, line = f"Content-Type: multipart/{kind}; boundary={kind}\n", f"\n--{kind}".encode()
    return head.encode() + b"".join(line + b"\n" + part for part in parts) + line + b"--\n"


BODIES = {
    "plain": PLAIN,
    "unlabelled": b"\n" + WORDS.encode(),
    "unknown label": PLAIN.replace(b"utf-8", b"unknown-8bit"),
    "narrow label": b"Content-Type: text/plain; charset=ISO-8859-1\n\n" + WORDS.encode("cp1252"),
    "base64 utf-16": b"Content-Type: text/plain; charset=utf-16\n"
    b"Content-Transfer-Encoding: base64\n\n" + b64encode(WORDS.encode("utf-16")),
    "quoted": b"Content-Type: text/plain; charset=windows-1252\n"
    b"Content-Transfer-Encoding: quoted-printable\n\nCaf=E9 =93Apol=\nlo=94 costs =805",
    "html": HTML,
    "blank alternative": multipart("alternative", b"\n ", HTML),
    "nested": multipart("mixed", FILE, multipart("alternative", PLAIN, HTML)),
}


@pytest.mark.parametrize("kind", [mailbox.mbox, mailbox.Maildir])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("body", BODIES)
def test_mail_reads_the_same_however_it_is_written(tmp_path, kind, newline, body):
    head = b"From: =?iso-8859-1?q?Marsh=2C_Zo=EB?= <z@example.com>\nSubject: =?utf-8?b?w4k=?=\n t\n"
    path = box(tmp_path / "m", (SENT + head + BODIES[body]).replace(b"\n", newline), kind=kind)
    with Inbox(path) as inbox:
        (mail,) = map(inbox.read, inbox.search("ZOË marsh", NOW - timedelta(days=1)))
    assert (mail.sender, mail.subject, mail.text) == ("Marsh, Zoë <z@example.com>", "É t", WORDS)


def test_broken_headers_hide_no_other_mail_and_keys_outlast_a_deletion(tmp_path):
    received = b"Received: by example.com;" + SENT[5:]
    broken = [b"From: <\nDate: soon\nMessage-ID: <\n\nx", SENT + b'From: "\xff <a@\n\nx', b"\n"]
    wanted = received + "From: Zoë <z@example.com>\nDate: 99 Foo\n\nWanted".encode()
    path = box(tmp_path / "before", *broken, wanted)
    before = path.read_bytes()
    with Inbox(path) as inbox:
        (key,) = inbox.search("zoë", NOW - timedelta(days=1))
    with Inbox(box(tmp_path / "after", wanted)) as inbox:
        assert (inbox.read(key).text, path.read_bytes()) == ("Wanted", before)
