"""What the service owes its callers under strain: true answers, and a bounded cost."""

import asyncio

import pytest
from mcp import Client
from web_service import QUESTION, frames, post, service

from phasegate.app.web import following, mcp_server, receipts
from phasegate.app.web.service import Service
from phasegate.fsm import Controller, Workflow
from phasegate.fsm.commands import MOST_UNREAD
from phasegate.models import ScriptedModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.store import Listing, StoreError

TALK = Phase("talk", "Talk.", asks_user=True, exits=[Exit("done", offer="Finished.")])
chat = Workflow(
    "chat", phases=[TALK], model=ScriptedModel(lambda _: "And then?"), budget=Budget(steps=999)
)


async def nobody(run_id):
    """A queue with no worker."""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(following, "RECHECK_SECONDS", 0.05)
    monkeypatch.setattr(receipts, "DUE_SECONDS", 0)


async def receipt(http, run):
    return (await http.get(f"/runs/{run['id']}/commands/{run['command']}")).json()


async def talked(http, turns, text="More"):
    run = await http.controller.start("Hi")
    for _ in range(turns):
        await http.controller.send(run.id, text)
    return run.id


async def test_the_loser_of_two_decisions_gets_409_now_or_the_reason_later():
    queue = asyncio.Queue()
    async with service(wake=queue.put) as http:
        run = await http.controller.start("#17")
        path, body = f"/runs/{run.id}", {"pending": run.pending[0].id}
        winner = await http.post(f"{path}/approve?wait=0.15", json=body)
        late = (await http.post(f"{path}/reject", json=body)).json()
        assert (winner.status_code, (await receipt(http, late))["status"]) == (202, "queued")

        loser = asyncio.create_task(http.post(f"{path}/reject?wait=20", json=body))
        for _ in range(3):
            await queue.get()
        await http.controller.drive(run.id)
        assert ((await loser).status_code, "Already" in (await loser).text) == (409, True)
        assert (await receipt(http, winner.json()))["status"] == "applied"
        dropped = await receipt(http, late)
        assert (dropped["status"], "Already" in dropped["reason"]) == ("dropped", True)


@pytest.mark.parametrize("wake", [None, nobody])
async def test_a_command_that_the_store_loses_is_an_error(wake, monkeypatch):
    async def forgotten(*_, **__):
        return True

    async with service(wake=wake) as http:
        run = await http.controller.start("It broke")
        monkeypatch.setattr(http.controller.store, "offer", forgotten)
        answer = await http.post(f"/runs/{run.id}/send?wait=20", json={"message": "#17"})
        assert (answer.status_code, "lost" in answer.text) == (503, True)
        assert await http.controller.store.due("refunds") == []  # Looking left no trace.


async def test_a_store_s_error_does_not_deny_that_a_command_was_stored(monkeypatch):
    async def down(*_, **__):
        raise StoreError("INTERNAL address")

    async with service() as http:
        run = await http.controller.start("It broke")
        for method, path in (("offer", f"/runs/{run.id}/send"), ("create", "/runs")):
            monkeypatch.setattr(http.controller.store, method, down)
            answer = await http.post(path, json={"message": "#17"})
            assert (answer.status_code, "may or may not" in answer.text) == (503, True)
            assert "INTERNAL" not in answer.text and "Retry-After" not in answer.headers


async def test_an_mcp_caller_can_ask_what_became_of_a_message(monkeypatch):
    monkeypatch.setattr(mcp_server, "PATIENCE", 0.1)
    async with (
        service(wake=nobody) as http,
        Client(mcp_server.build_server(Service(http.controller))) as mcp,
    ):
        run = await http.controller.start("It broke")
        await http.controller.cancel(run.id, wait=False)
        asking = {"userGoal": "#17", "runId": run.id}
        sent = (await mcp.call_tool("run_refunds_workflow", asking)).structured_content
        check = {**asking, "userGoal": "", "commandId": sent["commandId"]}
        checked = (await mcp.call_tool("run_refunds_workflow", check)).structured_content
        assert (checked["status"], checked["question"]) == ("running", None)

        monkeypatch.setattr(mcp_server, "PATIENCE", 20)
        await http.controller.drive(run.id)
        result = await mcp.call_tool("run_refunds_workflow", check)
        assert result.is_error and "cancelled" in result.content[0].text


async def test_a_full_inbox_gets_429_and_still_takes_a_cancel(caplog):
    async with service(wake=nobody) as http:
        run = await http.controller.start("It broke")
        for _ in range(MOST_UNREAD):
            await http.controller.send(run.id, "Hello?", wait=False)
        for _ in range(2):
            answer = await http.post(f"/runs/{run.id}/send", json={"message": "Hello?"})
            assert (answer.status_code, answer.headers["Retry-After"]) == (429, "5")
        assert caplog.text.count("has not read") == 1
        assert (await http.post(f"/runs/{run.id}/cancel")).status_code == 202


async def test_a_crowd_that_waits_on_one_run_shares_one_watcher():
    queue = asyncio.Queue()
    async with service(wake=queue.put) as http:
        run = await http.controller.start("It broke")
        crowd = asyncio.gather(*(post(http, f"/runs/{run.id}/send", message=m) for m in "?" * 20))
        for _ in range(20):
            await queue.get()
        await http.get("/health")  # The last of them has now begun to wait.
        assert len(http.controller.dispatcher.watchers.by_run[run.id]) == 1
        await http.controller.drive(run.id)
        assert {answer["question"] for answer in await crowd} == {QUESTION}


async def test_listings_page_past_an_unreadable_run(caplog):
    async with service() as http:
        older = await http.controller.start("#17")
        now = older.created.timestamp() + 0.001
        await http.controller.store.create(Listing("x", "refunds", None, "waiting", now, 1), ["{"])
        await asyncio.sleep(0.01)
        newer = await http.controller.start("#18")
        for path in ("/runs", "/operator/runs"):
            first = (await http.get(f"{path}?limit=1")).json()
            for after in (first["next"], "x"):
                second = (await http.get(f"{path}?limit=1&after={after}")).json()
                assert [run["id"] for run in first["runs"] + second["runs"]] == [newer.id, older.id]
        waiting = (await http.get("/operator/waiting")).json()
        assert [row["id"] for row in waiting] == [older.id, newer.id]
        assert "cannot be read" in (await http.get("/runs/x")).json()["detail"]
        assert caplog.text.count("Run x cannot be read") == 1


@pytest.mark.parametrize(("turns", "text"), [(40, "More"), (15, "x" * 9_000)], ids=["long", "big"])
async def test_a_new_stream_sends_a_large_conversation_once(turns, text):
    async with service(chat) as http:
        await http.controller.cancel(run_id := await talked(http, turns, text))
        async with http.stream("GET", f"/runs/{run_id}/events") as response:
            (only,) = [frame["data"] async for frame in frames(response)]
        assert only == (await http.get(f"/runs/{run_id}")).json()


async def test_a_client_can_ask_for_only_the_new_messages():
    async with service(chat) as http:
        path = f"/runs/{await talked(http, 30)}"
        known, words = (await http.get(path)).json()["conversation"][:10], iter("ab")
        async with http.stream("GET", f"{path}/events?conversation_from=10") as response:
            async for run in (f["data"] async for f in frames(response) if f["event"] == "run"):
                assert run["conversation_from"] == len(known)
                known += run["conversation"]
                if run["question"] and (word := next(words, None)):
                    await http.post(f"{path}/send", json={"message": word})
                elif run["question"]:
                    await http.post(f"{path}/cancel")
        assert (len(known), known) == (66, (await http.get(path)).json()["conversation"])
        (listed,) = (await http.get("/runs?conversation_from=-1")).json()["runs"]
        assert (listed["conversation_from"], listed["conversation"]) == (65, known[-1:])


async def test_an_operator_can_ask_for_only_the_end_of_a_run():
    async with service(chat) as http:
        path = f"/operator/runs/{(run_id := await talked(http, 5))}"
        assert (await http.get(f"{path}/trace")).json()["earlier"] == 0
        await http.controller.send(run_id, "The newest")
        trace = (await http.get(f"{path}/trace?last=4")).json()
        assert trace["earlier"] and "The newest" in trace["html"]
        whole = (await http.get(f"{path}/journal")).json()
        end = (await http.get(f"{path}/journal?start=20")).json()
        assert end["events"] and end == whole | {"events": whole["events"][20:]}


async def test_runs_that_the_workflow_refuses_show_no_cause_and_do_not_fill_the_queue():
    async with service(wake=nobody, max_queue=2) as http:
        older = Workflow("refunds", phases=[TALK], model=chat.model)
        old = Controller(older, store=http.controller.store, wake=nobody)
        runs = [await old.start("Hi", wait=False) for _ in range(3)]
        assert (await http.post("/runs", json={"message": "Hi"})).status_code == 202
        refused = await http.post(f"/runs/{runs[0].id}/send", json={"message": "More"})
        assert (refused.status_code, "talk" in refused.text) == (409, False)
        cancelled = await http.post(f"/runs/{runs[0].id}/cancel", json={})
        assert cancelled.json()["status"] == "cancelled"
