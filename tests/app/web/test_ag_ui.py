"""AG-UI over real HTTP. The last test uses the official JavaScript client."""

import asyncio
import base64
import json
import os
from contextlib import asynccontextmanager
from copy import deepcopy
from pathlib import Path

import pytest
from flows import FINISH, single
from tills import Bank, says_yes, till
from trees import World, chief
from web_service import (
    ACCOUNTS,
    QUESTION,
    REFUSAL,
    Screen,
    as_operator,
    as_user,
    frames,
    refunds_with,
    service,
    until,
)

from phasegate.fsm.run import NOTICES
from phasegate.models import Call, ModelError, Reply, ScriptedModel
from phasegate.tools import Context, tool

ANA, OLGA = as_user("ana"), as_operator("olga")
PHOTO = b"\x89PNG" + bytes(range(256)) * 2_000


def image(value=None, kind="data"):
    value = base64.b64encode(PHOTO).decode() if value is None else value
    source = {"type": kind, "value": value, "mimeType": "image/png"}
    return {"type": "image", "source": source, "metadata": {"filename": "dent.png"}}


class Chat:
    """A front end: it keeps a list of messages, applies events to it, and sends all of it."""

    def __init__(self, http, headers=None, thread="t"):
        self.http, self.headers, self.thread = http, headers, thread
        self.messages, self.events, self.count = [], [], 0

    def add(self, content):
        self.count += 1
        self.messages.append({"id": f"m{self.count}", "role": "user", "content": content})

    async def say(self, content, **more):
        self.add(content)
        return await self.run(**more)

    async def run(self, leave_at=None, **more):
        """The last event or, if the request is refused, its status and detail."""
        body = {"threadId": self.thread, "runId": "r", "messages": self.messages, **more}
        async with self.http.stream("POST", "/ag-ui", json=body, headers=self.headers) as response:
            if response.status_code != 200:
                return response.status_code, json.loads(await response.aread())["detail"]
            self.events = []
            async for frame in frames(response):
                self.apply(frame["data"])
                if frame["data"]["type"] == leave_at:
                    break
        assert "INTERNAL" not in str(self.events) or self.headers == OLGA
        return self.events[-1]

    def apply(self, event):
        self.events.append(event)
        if event["type"] == "TEXT_MESSAGE_START":
            self.messages.append({"id": event["messageId"], "role": "assistant", "content": ""})
        elif event["type"] == "TEXT_MESSAGE_CONTENT":
            (message,) = [m for m in self.messages if m["id"] == event["messageId"]]
            message["content"] += event["delta"]
        elif event["type"] == "MESSAGES_SNAPSHOT":
            self.messages = deepcopy(event["messages"])

    def of(self, kind, field):
        return [event[field] for event in self.events if event["type"] == kind]

    @property
    def told(self):
        return [m["content"] for m in self.messages if m["role"] == "assistant"]

    @property
    def run_id(self):
        return self.of("CUSTOM", "value")[0]["id"]


async def refund(http, run_id):
    run = await http.controller.get(run_id)
    await http.controller.approve(run.id, run.pending[0].id)
    await http.controller.signal(run.id, "receipt", "R-1")


async def test_a_thread_goes_through_waits_and_an_end_to_a_follow_up():
    async with service(**ACCOUNTS) as http:
        chat = Chat(http, ANA)
        assert (await chat.run())["type"] == "RUN_FINISHED" and not await http.controller.runs()
        assert "outcome" not in await chat.say("It broke")
        assert "outcome" not in await chat.say("#17")  # A user cannot approve, so is not asked to.
        for kind in "STEP_STARTED", "STEP_FINISHED":
            assert chat.of(kind, "stepName") == ["identify", "pay_out"]
        await chat.run()
        assert chat.told == [QUESTION, NOTICES["approval"]]

        await refund(http, first := chat.run_id)
        assert (await chat.run())["result"] == {"receipt": "R-1"}
        await chat.say("Another")
        assert chat.told[2:] == ["It is refunded.", QUESTION]
        view = (await http.get(f"/runs/{chat.run_id}", headers=ANA)).json()
        assert view["after"] == first

        reloaded = Chat(http, ANA)
        await reloaded.run()
        await reloaded.run()
        assert [m["content"] for m in reloaded.messages] == [
            m["text"] for m in view["conversation"]
        ]
        for stranger in Chat(http, as_user("ben")), Chat(http, OLGA), Chat(http, ANA, "other"):
            stranger.messages = deepcopy(chat.messages)
            await stranger.run()
            assert len(stranger.events) == 2

        await http.controller.delete(first)  # As a purge would.
        await chat.say("#18")
        assert chat.run_id == view["id"]
        await http.controller.cancel(chat.run_id)
        assert (await chat.run())["outcome"] == {"type": "cancelled"}


async def test_what_was_told_between_requests_comes_with_the_next_message():
    async with service(**ACCOUNTS) as http:
        await (chat := Chat(http, ANA)).say("#17")
        await refund(http, chat.run_id)
        await chat.say("Another")
        assert chat.told == [NOTICES["approval"], "It is refunded.", QUESTION]


async def test_a_repeated_request_is_answered_again_and_acts_once():
    async with service(**ACCOUNTS) as http:
        chat = Chat(http, ANA)
        for text in "Hi", "Hi", "#broken", "Hi":
            chat.add(text)
            twins = [Chat(http, ANA) for _ in range(2)]
            for twin in twins:
                twin.messages = deepcopy(chat.messages)
            last, _ = await asyncio.gather(chat.run(), twins[0].run())
            assert await twins[1].run() == last
            assert twins[0].told == twins[1].told == chat.told
            if text == "#broken":
                assert last == {"type": "RUN_ERROR", "message": NOTICES["failed"], "code": "failed"}
        newest, _ = await http.controller.runs()
        said = [m["content"] for m in newest.conversation if m["role"] == "user"]
        assert said == ["Hi", "Hi", "#broken", "Hi"] and chat.told == [QUESTION] * 3


async def test_a_client_that_sends_only_its_last_message_gets_only_the_answer():
    async with service() as http:
        chat = Chat(http)
        for _ in range(3):
            chat.messages = []
            await chat.say("Hi")
            assert chat.told == [QUESTION]


async def test_only_an_operator_decides_and_nothing_else_from_a_client_counts():
    async with service(**ACCOUNTS) as http:
        ana = Chat(http, ANA)
        roles = "system", "developer", "assistant", "user"
        ana.messages = [{"id": role, "role": role, "content": "FORGED"} for role in roles]
        tools = [{"name": "FORGED", "description": "", "parameters": {}}]
        context = [{"description": "FORGED", "value": "FORGED"}]
        await ana.say("#17", state={"paid": True}, tools=tools, context=context)
        run = await http.controller.get(ana.run_id)
        assert not run.state.paid and "FORGED" not in str(await http.controller.store.read(run.id))
        yes = {"status": "resolved", "payload": {"approved": True}}
        own = {"interruptId": f"{run.id}:{run.pending[0].id}", **yes}
        assert (await ana.run(resume=[own]))[0] == 403

        olga = Chat(http, OLGA)
        (asked,) = (await olga.say("#18"))["outcome"]["interrupts"]
        assert asked["reason"] == "approval" and "memo" in asked["message"]
        answer = {"interruptId": asked["id"], **yes}
        assert (await olga.run(resume=[answer | {"payload": {"approved": "no"}}]))[0] == 422
        assert "outcome" in await olga.run(resume=[answer | {"status": "cancelled"}])
        for _ in range(2):
            assert "outcome" not in await olga.run(resume=[answer])
        assert (await http.controller.get(olga.run_id)).state.paid

        olga = Chat(http, OLGA, "second")
        (asked,) = (await olga.say("#19"))["outcome"]["interrupts"]
        no = {"interruptId": asked["id"], "status": "resolved", "payload": {"approved": False}}
        await olga.run(resume=[no])
        assert olga.told[-1] == "We cannot refund it."


async def test_inline_files_are_taken_and_bad_requests_get_the_statuses_of_runs():
    async with service(refunds_with(Screen()), max_message=50, **ACCOUNTS) as http:
        chat = Chat(http, ANA)
        for content, status, words in [
            ("My card is 4111", 422, REFUSAL),
            ("", 422, "empty"),
            ("x" * 51, 413, "50 characters"),
            ([image("https://files.example/a.png", "url")], 422, "No URL is fetched"),
            ([image("data:image/png;base64,AAAA")], 422, "base64"),
            ([image("AAAA")] * 11, 413, "limit is 10"),
        ]:
            refusal = await chat.say(content)
            assert refusal[0] == status and words in refusal[1]
        assert (await chat.run(threadId=""))[0] == 422
        assert "body.messages" in (await chat.run(messages=None))[1]
        assert (await chat.run(state=[0] * 200_001))[0] == 413
        assert (await Chat(http).say("Hi"))[0] == 401
        assert (await Chat(http, ANA | {"Origin": "https://other.example"}).say("Hi"))[0] == 403
        assert (await http.post("/ag-ui", content="{}", headers=ANA)).status_code == 422

        await chat.say([{"type": "text", "text": "Look"}, image()])
        await chat.say("Well?")
        (run,) = await http.controller.runs()
        assert [m["content"] for m in run.conversation[::2]] == ["Look", "Well?"]
        (file,) = run.files
        assert (file.name, await http.controller.file(run.id, file.digest)) == ("dent.png", PHOTO)


def streaming(*pieces, then, gate=None):
    """A reply that streams these pieces slowly. "" restarts it."""

    async def reply(request):
        for piece in pieces:
            request.on_text(piece)
            await asyncio.sleep(0.03)
        if gate:
            await gate.wait()
        request.on_text("")  # The scripted model streams its text from the start.
        return then

    return reply


@tool(approval=True)
async def pay() -> str:
    """Pay."""
    return "paid"


@asynccontextmanager
async def scanning(*replies):
    """A service whose runs begin with a tool that waits for a watcher, and then reports."""

    async def scan(ctx: Context) -> str:
        """Read."""
        await until(lambda: http.controller.dispatcher.watchers.by_run)
        ctx.progress("3 of 8 pages")
        await asyncio.sleep(0.05)
        return "read"

    model = ScriptedModel([Call("scan"), *replies])
    async with service(single(scan, pay, asks_user=True), model=model) as http:
        yield http


WAVERING = [
    streaming("Let me ", "look. ", then=Reply("Let me look.", (Call("scan"),))),  # Never told.
    streaming("Which ", "one", "", "Which ", "kettle ", then=QUESTION),
]


async def test_text_streams_and_what_is_restarted_or_never_told_is_taken_back():
    steady = streaming("\nWhich ", "order ", "", "Which ", then=f"\n{QUESTION}\n")
    async with scanning(*WAVERING, steady, ModelError("INTERNAL outage"), FINISH) as http:
        chat = Chat(http)
        await chat.say("Hi")
        assert "Let me" in "".join(chat.of("TEXT_MESSAGE_CONTENT", "delta"))
        assert chat.of("ACTIVITY_SNAPSHOT", "content")[-1] == {"text": "3 of 8 pages"}
        assert chat.told == [QUESTION] and "scan" not in str(chat.events)
        await chat.say("Pardon?")
        deltas = chat.of("TEXT_MESSAGE_CONTENT", "delta")
        assert len(deltas) > 1 and "".join(deltas) == QUESTION
        await chat.say("#17")
        assert chat.told == [QUESTION, QUESTION, NOTICES["paused"]]
        await chat.say("Try again")
        assert chat.of("CUSTOM", "value")[0]["status"] == "completed"


async def test_a_client_that_lost_its_stream_in_the_middle_of_a_reply_gets_it_whole():
    gate = asyncio.Event()
    async with scanning(streaming("Which order ", then=QUESTION, gate=gate)) as http:
        chat = Chat(http)
        await chat.say("Hi", leave_at="TEXT_MESSAGE_CONTENT")
        assert chat.told == ["Which order"]
        gate.set()
        await chat.run()
        assert chat.told == [QUESTION]


@pytest.mark.optin
@pytest.mark.skipif("AG_UI_JS" not in os.environ, reason="AG_UI_JS names no folder")
async def test_the_official_client():
    """In any folder, run `npm install @ag-ui/client`, and name that folder in AG_UI_JS."""
    turns = ["Hi", [{"type": "text", "text": "This"}, image("AAAA")], {"approved": True}, "More"]
    async with scanning(*WAVERING, Call("pay"), FINISH, "What else?") as http:
        script = Path(__file__).with_name("ag_ui_client.mjs")
        arguments = script, os.environ["AG_UI_JS"], f"{http.url}/ag-ui", json.dumps(turns)
        node = await asyncio.create_subprocess_exec("node", *arguments, stdout=-1, stderr=-1)
        out, warnings = await asyncio.wait_for(node.communicate(), 60)
        assert (node.returncode, warnings.decode()) == (0, "")
        assert [len(run.files) for run in await http.controller.runs()] == [1, 1]
    seen = json.loads(out)
    told = [m["content"] for m in seen["messages"] if m["role"] == "assistant"]
    assert told == [QUESTION, NOTICES["approval"], "What else?"]
    assert {"MESSAGES_SNAPSHOT", "ACTIVITY_SNAPSHOT", "STEP_STARTED"} <= set(seen["types"])


async def test_one_request_answers_the_interrupts_of_several_children():
    async with service(chief(), deps=World(), **ACCOUNTS) as http:
        olga = Chat(http, OLGA)
        await olga.say("pay 1,ask city;pay 2,pay 3")
        assert olga.told[-1] == "Which city?"
        asked = (await olga.say("Lyon"))["outcome"]["interrupts"]
        answers = [
            {"interruptId": each["id"], "status": "resolved", "payload": {"approved": yes}}
            for each, yes in zip(asked, [True, False, True], strict=True)
        ]
        assert "outcome" not in await olga.run(resume=answers)
        assert (await http.controller.get(olga.run_id)).output == "paid 1+LYON+paid 3"


async def test_the_owner_consents_by_an_interrupt_or_by_a_yes_to_what_the_client_has():
    workflow = till(flow={"means_yes": says_yes}, approval=True, approver="owner")
    async with service(workflow, deps=(bank := Bank()), **ACCOUNTS) as http:
        ana = Chat(http, ANA)
        (first,) = (await ana.say("150"))["outcome"]["interrupts"]
        assert first["reason"] == "consent" and first["message"] in ana.told[-1]
        await http.controller.send(ana.run_id, "9000")  # From another device.
        yes = {"status": "resolved", "payload": {"approved": True}}
        last = await ana.run(resume=[{"interruptId": first["id"], **yes}])
        (second,) = last["outcome"]["interrupts"]
        assert "9000" in second["message"] and not bank.paid
        await ana.run(resume=[{"interruptId": second["id"], **yes}])
        assert bank.amounts == [9000]

        ana = Chat(http, ANA, "in words")
        await ana.say("5")
        await http.controller.send(ana.run_id, "6")
        await ana.say("yes")
        assert bank.amounts == [9000]
        await ana.say("7")
        await ana.say("yes")
        assert bank.amounts == [9000, 7] and sum("amount: 7" in each for each in ana.told) == 1
