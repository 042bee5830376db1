"""The service with hooks, corrections, filters and progress."""

import asyncio

import pytest
from flows import FINISH, single
from mcp import Client
from web_service import (
    ACCOUNTS,
    QUESTION,
    REFUSAL,
    Screen,
    as_operator,
    as_user,
    frames,
    post,
    refunds_with,
    service,
    until,
)

from phasegate.fsm import Hooks
from phasegate.models import Call, ScriptedModel
from phasegate.tools import Context

ANA, OLGA = as_user("ana"), as_operator("olga")


class Mailer(Hooks):
    def __init__(self, failures=0):
        self.failures, self.told, self.free = failures, [], asyncio.Event()
        self.free.set()

    async def on_rest(self, run, key):
        self.told.append(run.status)
        await self.free.wait()
        if len(self.told) <= self.failures:
            raise ConnectionError("The mail server is down.")


async def last_event(http, run, kind):
    async with asyncio.timeout(10):
        while f'"{kind}"' not in (await http.controller.store.read(run["id"]))[-1]:
            await asyncio.sleep(0.01)


async def test_a_refused_message_gives_its_text_over_http_and_mcp():
    async with service(refunds_with(Screen())) as http:
        run = await post(http, "/runs", message="Hi")
        for path in "/runs", f"/runs/{run['id']}/send":
            answer = await http.post(path, json={"message": "My card is 4111"})
            assert (answer.status_code, answer.json()) == (422, {"detail": REFUSAL})
        async with Client(f"{http.url}/mcp") as mcp:
            result = await mcp.call_tool("run_refunds_workflow", {"userGoal": "My card"})
        assert result.is_error and REFUSAL in result.content[0].text


async def test_only_an_operator_corrects_a_state():
    async with service(**ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="Hi")
        path, good = f"/runs/{run['id']}/correct", {"state": {"order": "#17"}, "reason": "By phone"}
        assert (await http.post(path, json=good, headers=ANA)).status_code == 403
        bad = await http.post(path, json={"state": {"paid": "perhaps"}}, headers=OLGA)
        assert bad.status_code == 422 and "paid" in bad.text
        assert (await post(http, path, OLGA, **good))["phase"] == "pay_out"
        (event,) = [e async for e in http.controller.events(run["id"]) if e.type == "corrected"]
        assert (event.by, event.reason) == ("olga", "By phone")


async def test_listings_are_filtered_by_key_phase_and_label():
    async with service(**ACCOUNTS) as http:
        keyed = (await post(http, "/runs", ANA | {"Idempotency-Key": "k"}, message="Hi"))["id"]
        other = (await http.controller.start("#17", owner="ben", labels={"a": "b=c", "d": "e"})).id
        for query, ids in [
            ("key=k", [keyed]),
            ("phase=pay_out", [other]),
            ("label=a=b=c&label=d=e", [other]),
            ("label=d=e&phase=identify", []),
        ]:
            for path in "/runs", "/operator/runs":
                page = (await http.get(f"{path}?{query}", headers=OLGA)).json()
                assert [run["id"] for run in page["runs"]] == ids
        assert not (await http.get("/runs?phase=pay_out", headers=ANA)).json()["runs"]
        assert (await http.get("/runs?label=d=e", headers=ANA)).status_code == 403
        assert "NAME=VALUE" in (await http.get("/runs?label=d", headers=OLGA)).text


async def test_a_stream_that_has_seen_the_end_is_not_reopened_by_the_hook_s_event():
    async with service(refunds_with(Mailer())) as http:
        run = await post(http, "/runs", message="Hi")
        path = f"/runs/{run['id']}"
        await post(http, f"{path}/cancel")
        await last_event(http, run, "notified")
        async with http.stream("GET", f"{path}/events") as response:
            *_, before, end = [frame async for frame in frames(response)]
        assert end["data"]["status"] == "cancelled"
        for frame, status in (before, 200), (end, 204):
            again = await http.get(f"{path}/events", headers={"Last-Event-ID": frame["id"]})
            assert again.status_code == status


async def test_asking_for_a_receipt_does_not_put_off_a_hook_that_failed():
    async with service(refunds_with(mailer := Mailer(failures=1))) as http:
        run = await post(http, "/runs", message="Hi")
        await last_event(http, run, "notified")
        await http.get(f"/runs/{run['id']}/commands/unknown")
        await until(lambda: mailer.told == ["waiting", "waiting"])


async def test_a_slow_hook_delays_no_answer_and_a_late_command_is_not_called_lost():
    async with service(refunds_with(mailer := Mailer())) as http:
        run = await post(http, "/runs", message="Hi")
        await last_event(http, run, "notified")
        mailer.free.clear()
        assert (await post(http, f"/runs/{run['id']}/cancel"))["status"] == "cancelled"
        receipt = (await http.get(f"/runs/{run['id']}/commands/late")).json()
        assert receipt["status"] == "dropped" and "has ended" in receipt["reason"]
        mailer.free.set()


@pytest.mark.parametrize("joiner", [ANA, OLGA], ids=["owner", "operator"])
async def test_the_owner_alone_gets_progress_and_the_start_of_a_reply_under_way(joiner):
    joined = asyncio.Event()

    async def scan(ctx: Context) -> str:
        """Read."""
        ctx.progress("3 of 8 pages")
        await asyncio.sleep(0.05)
        return "read"

    async def slowly(request):
        request.on_text("Well, ")
        request.on_text("now. ")
        await joined.wait()
        return Call("scan")

    model = ScriptedModel([QUESTION, slowly, FINISH])
    async with service(single(scan, asks_user=True), model=model, **ACCOUNTS) as http:
        path = f"/runs/{(await post(http, '/runs', ANA, message='Hi'))['id']}"
        async with http.stream("GET", f"{path}/events", headers=ANA) as first:
            early = frames(first)
            await anext(early)
            await http.post(f"{path}/send", json={"message": "Go"}, headers=ANA)
            while "now" not in (await anext(early))["data"].get("text", ""):
                pass
            async with http.stream("GET", f"{path}/events", headers=joiner) as second:
                late = frames(second)
                await anext(late)
                joined.set()
                live = [(f["event"], f["data"]) async for f in late if f["event"] != "run"]
    if joiner is OLGA:
        assert not live
    else:
        assert live[0][1]["text"].startswith("Well, now.") and live[0][1]["restart"]
        assert live[-1] == ("progress", {"text": "3 of 8 pages"})
