import asyncio

import pytest
from fastapi import FastAPI
from gift_shops import shop, stock
from pydantic import BaseModel, SecretStr
from web_service import (
    ACCOUNTS,
    QUESTION,
    as_operator,
    as_user,
    client,
    frames,
    listening,
    post,
    refunds,
    service,
)

from phasegate import gifts
from phasegate.app import create_app
from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, ModelError, ScriptedModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.store import StoreError
from phasegate.tools import Context

ANA, BEN, OLGA = as_user("ana"), as_user("ben"), as_operator("olga")


async def nobody(run_id):
    """A queue with no worker."""


async def test_a_run_goes_through_a_question_an_approval_and_a_signal():
    async with service(**ACCOUNTS) as http:
        started = await http.post("/runs", json={"message": "It broke"}, headers=ANA)
        assert started.status_code == 202
        path = started.headers["Location"]
        await http.controller.wait(started.json()["id"])
        run = (await http.get(path, headers=ANA)).json()
        assert (run["question"], run["label"]) == (QUESTION, "Finding your order…")

        run = await post(http, f"{path}/send", ANA, message="#17")
        assert (run["step"], run["steps"], run["label"]) == (2, 3, "Pay out")
        assert run["message"] == "This is waiting for a person's approval."
        await post(http, f"{path}/approve", OLGA, pending=run["pending"][0]["id"])
        run = await post(http, f"{path}/signal", as_operator("bank"), name="receipt", data="R-1")

        assert (run["status"], run["output"]) == ("completed", {"receipt": "R-1"})
        by = {e.type: e.by async for e in http.controller.events(run["id"]) if hasattr(e, "by")}
        assert by == {"said": "ana", "decided": "olga", "signalled": "bank"}
        late = await http.post(f"{path}/send", json={"message": "more"}, headers=ANA)
        assert late.status_code == 409


async def test_reject_resolve_and_cancel():
    async with service() as http:
        run = await post(http, "/runs", message="#17")
        run = await post(http, f"/runs/{run['id']}/reject", pending=run["pending"][0]["id"])
        assert (run["status"], run["message"]) == ("gave_up", "We cannot refund it.")

        run = await post(http, "/runs", message="#lost")
        run = await post(http, f"/runs/{run['id']}/approve", pending=run["pending"][0]["id"])
        assert [each["kind"] for each in run["pending"]] == ["outcome"]
        facts = {"pending": run["pending"][0]["id"], "outcome": "happened", "state": {"paid": True}}
        assert (await post(http, f"/runs/{run['id']}/resolve", **facts))["phase"] == "confirm"

        slow = (await http.post("/runs?wait=0.05", json={"message": "#slow"})).json()
        assert slow["status"] == "running"
        cancelled = await http.post(f"/runs/{slow['id']}/cancel?wait=20")
        assert cancelled.json()["status"] == "cancelled"


async def test_a_key_gives_one_run_for_each_owner():
    async with service(**ACCOUNTS) as http:

        def start(who, message="It broke"):
            headers = who | {"Idempotency-Key": "k"}
            return http.post("/runs", json={"message": message}, headers=headers)

        answers = await asyncio.gather(*(start(ANA) for _ in range(50)))
        assert {answer.status_code for answer in answers} == {202}
        (run_id,) = {answer.json()["id"] for answer in answers}
        assert (await start(ANA, "Another")).status_code == 409
        assert (await start(BEN)).json()["id"] != run_id

        for _ in range(2):
            run = await post(
                http, f"/runs/{run_id}/send", ANA | {"Idempotency-Key": "s"}, message="?"
            )
        assert [line["text"] for line in run["conversation"]].count("?") == 1


async def test_callers_see_only_their_own_runs():
    async with service(**ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="#17")
        path = f"/runs/{run['id']}"
        for method, target, body in [
            ("GET", path, None),
            ("GET", f"{path}/events", None),
            ("POST", f"{path}/send", {"message": "hi"}),
            ("POST", f"{path}/cancel", {}),
            ("POST", f"{path}/resume", {}),
            ("POST", "/runs", {"message": "hi", "after": run["id"]}),
        ]:
            assert (await http.request(method, target, json=body, headers=BEN)).status_code == 404
            assert (await http.request(method, target, json=body)).status_code == 401
        for who, count in [(ANA, 1), (BEN, 0), (OLGA, 1)]:
            assert len((await http.get("/runs", headers=who)).json()["runs"]) == count
        speaking = await http.post(f"{path}/send", json={"message": "hi"}, headers=OLGA)
        assert speaking.status_code == 404


async def test_owning_a_run_gives_no_right_to_decide_on_it():
    async with service(**ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="#17")
        path, pending = f"/runs/{run['id']}", {"pending": run["pending"][0]["id"]}
        for verb, body in {
            "approve": pending,
            "reject": pending,
            "resolve": pending | {"outcome": "retry"},
            "signal": {"name": "receipt", "data": "forged"},
            "resume": {"budget": {"steps": 1000}},
        }.items():
            assert (await http.post(f"{path}/{verb}", json=body, headers=ANA)).status_code == 403
        for page in (
            "/operator/runs",
            "/operator/waiting",
            *(f"/operator{path}{end}" for end in ("", "/journal", "/trace")),
        ):
            assert (await http.get(page, headers=ANA)).status_code == 403
            assert (await http.get(page, headers=OLGA)).status_code == 200
        assert (await http.get(path, headers=ANA)).json() == run


async def test_a_yes_in_place_of_a_name_is_an_error_and_not_a_shared_account():
    async with service(user=lambda request: True) as http:
        assert (await http.get("/runs")).status_code == 500


@pytest.mark.parametrize("message", ["#17", "#broken", "#lost"])
async def test_a_user_sees_no_prompt_tool_traffic_or_error(message):
    async with service(**ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message=message)
        path, seen = f"/runs/{run['id']}", [str(run)]
        if run["pending"]:
            seen.append(
                str(await post(http, f"{path}/approve", OLGA, pending=run["pending"][0]["id"]))
            )
            await post(http, f"{path}/cancel", OLGA, reason="INTERNAL fraud")
        for page in ("/runs", path, f"{path}/events"):
            seen.append((await http.get(page, headers=ANA)).text)
            assert run["id"] in seen[-1]
        assert "INTERNAL" not in "".join(seen)
        assert "INTERNAL" in (await http.get(f"/operator{path}", headers=OLGA)).text


async def test_an_operator_sees_a_run_with_its_secrets_masked():
    class Safe(BaseModel):
        pin: SecretStr | None = None

    async def keep(ctx: Context[Safe], pin: SecretStr) -> str:
        """Keep the PIN."""
        ctx.state.pin = pin
        return "kept"

    leave = Exit("done", message=lambda s: f"Yours is {s.pin.get_secret_value()}.")
    safe = Workflow("safe", Safe, [Phase("keep", "Keep it.", tools=[keep], exits=[leave])])
    model = ScriptedModel([Call("keep", {"pin": "swordfish"})])
    async with service(safe, model=model, **ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="It is swordfish")
        assert run["message"] == "Yours is swordfish."
        pages = ["/runs", "/runs/ID", "/runs/ID/events", "/operator/runs", "/operator/runs/ID"]
        for page in [*pages, "/operator/runs/ID/journal", "/operator/runs/ID/trace"]:
            seen = (await http.get(page.replace("ID", run["id"]), headers=OLGA)).text
            assert "swordfish" not in seen and "****" in seen, page


async def test_options_come_from_the_server_and_bad_input_is_named():
    async with service(options={"region": "eu"}) as http:
        for body, named in [
            ('{"message": "hi", "options": {"catalogs": ["a.csv"]}}', "options"),
            ('{"message": "hi", "state": {"paid": true}}', "state"),
            ('{"message": "hi", "budget": {"steps": 999}}', "budget"),
            ('{"message": "hi", "owner": "ben"}', "owner"),
            ('{"message": "  "}', "empty"),
            ('{"message": "\\ud800"}', "nicode"),
            ('{"message": NaN}', "message"),
            ("{", "JSON"),
        ]:
            answer = await http.post(
                "/runs", content=body, headers={"Content-Type": "application/json"}
            )
            assert (answer.status_code, named in answer.json()["detail"]) == (422, True), body
        assert "Content-Type" in (await http.post("/runs", content='{"message": "hi"}')).text
        assert await http.controller.runs() == []
        run = await post(http, "/runs", message="hi")
        assert (await http.controller.get(run["id"])).options == {"region": "eu"}
        unknown = await http.post(f"/runs/{run['id']}/signal", json={"name": "nope"})
        assert (unknown.status_code, "receipt" in unknown.text) == (422, True)
        assert (await http.get("/runs/no%00such")).status_code == 404


async def test_another_workflow_in_the_store_is_out_of_reach():
    async with service() as http:
        other = Workflow("other", phases=[Phase("idle", exits=[Exit("done", signal="go")])])
        run = await Controller(other, store=http.controller.store).start("hi")
        assert (await http.post(f"/runs/{run.id}/cancel")).status_code == 404
        assert (await http.get("/runs")).json()["runs"] == []


async def test_runs_are_listed_by_page_and_status():
    async with service() as http:
        ids = [(await post(http, "/runs", message=m))["id"] for m in ("a", "#broken", "c")]
        first = (await http.get("/runs?limit=2")).json()
        second = (await http.get(f"/runs?limit=2&after={first['next']}")).json()
        assert [run["id"] for run in first["runs"] + second["runs"]] == ids[::-1]
        assert second["next"] is None
        assert (await http.get("/runs?after=absent")).status_code == 404
        assert [r["id"] for r in (await http.get("/runs?status=failed")).json()["runs"]] == [ids[1]]


async def test_events_are_live_and_resume_from_any_id():
    async with service() as http:
        run = await post(http, "/runs", message="It broke")
        path, live = f"/runs/{run['id']}", []
        async with http.stream("GET", f"{path}/events") as response:
            assert response.headers["Content-Type"].startswith("text/event-stream")
            replies = iter(["I forget", "#17"])
            async for frame in frames(response):
                live.append(frame)
                if frame["data"].get("question"):
                    await http.post(f"{path}/send", json={"message": next(replies)})
                elif frame["data"].get("pending"):
                    await http.post(f"{path}/cancel")
        changes = [frame for frame in live if frame["event"] == "run"]
        assert "".join(f["data"]["text"] for f in live if f["event"] == "text") == QUESTION
        assert [(f["data"]["step"], f["data"]["status"]) for f in changes][-4:] == [
            (2, "running"), (2, "waiting"), (2, "running"), (2, "cancelled"),
        ]  # fmt: skip

        for place, frame in enumerate(changes, 1):
            headers = {"Last-Event-ID": frame["id"]}
            async with http.stream("GET", f"{path}/events", headers=headers) as response:
                assert [each async for each in frames(response)] == changes[place:]
        assert response.status_code == 204
        assert not http.controller.dispatcher.watchers.by_run


async def test_a_listener_that_leaves_is_forgotten():
    async with service() as http:
        run = await post(http, "/runs", message="It broke")
        async with http.stream("GET", f"/runs/{run['id']}/events") as response:
            await anext(frames(response))
        async with asyncio.timeout(10):
            while http.controller.dispatcher.watchers.by_run:
                await asyncio.sleep(0.01)
        assert (await http.controller.get(run["id"])).status == "waiting"


async def test_waiting_on_a_command_outlasts_the_queue():
    """Until a worker takes the message, the journal still ends with the old question."""
    queue = asyncio.Queue()
    async with service(wake=queue.put) as http:
        run = await http.controller.start("It broke")
        sending = asyncio.create_task(post(http, f"/runs/{run.id}/send", message="#17"))
        await http.controller.drive(await queue.get())
        assert (await sending)["phase"] == "pay_out"


async def test_a_long_message_gets_413_and_a_full_queue_429():
    async with service(wake=nobody, max_message=10, max_queue=2) as http:

        def start(message, key):
            return http.post("/runs", json={"message": message}, headers={"Idempotency-Key": key})

        long = await start("x" * 11, "a")
        assert (long.status_code, "10 characters" in long.text) == (413, True)
        answers = [await start("🎁" * 10, key) for key in "abca"]
        assert [answer.status_code for answer in answers] == [202, 202, 429, 202]
        assert answers[2].headers["Retry-After"]
        path = answers[0].headers["Location"]
        assert (await http.post(f"{path}/send", json={"message": "hi"})).status_code == 429
        assert (await http.post(f"{path}/cancel")).status_code == 202


async def test_a_burst_cannot_pass_the_queue_s_limit():
    async with service(wake=nobody, max_queue=5) as http:
        burst = await asyncio.gather(
            *(http.post("/runs", json={"message": "hi"}) for _ in range(40))
        )
        assert {answer.status_code for answer in burst} == {202, 429}
        assert len(await http.controller.runs()) <= 5


@pytest.mark.parametrize("path", ["/runs", "/mcp"])
@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + b"x" * (256 * 1024 + 1),
    ],
    ids=["declared", "chunked"],
)
async def test_a_large_body_is_refused_before_it_has_all_come(path, rest):
    async with service() as http:
        reader, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
        writer.write(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n".encode() + rest)
        answer = await asyncio.wait_for(reader.readuntil(b"}"), 10)
        writer.close()
        assert answer.startswith(b"HTTP/1.1 413") and b"262,144 bytes" in answer


async def test_host_and_origin_are_checked():
    async with service(origins=["https://shop.example/"]) as http:
        for headers, status in [
            ({"Host": "localhost:1"}, 200),
            ({"Host": "[::1]:8000"}, 200),
            ({"Host": "other.example"}, 403),
            ({"Host": "localhost.other.example:80"}, 403),
            ({"Origin": http.url}, 200),
            ({"Origin": "https://shop.example"}, 200),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            assert (await http.get("/runs", headers=headers)).status_code == status, headers
        assert (await http.post("/mcp", headers={"Origin": "https://a.example"})).status_code == 403
        asking = {"Origin": "https://shop.example", "Access-Control-Request-Method": "POST"}
        allowed = (await http.options("/runs", headers=asking)).headers
        assert allowed["Access-Control-Allow-Origin"] == "https://shop.example"
        policy = (await http.get("/")).headers["Content-Security-Policy"]
        assert "frame-ancestors 'self' https://shop.example" in policy
        assert "unsafe" not in policy


async def test_with_no_accounts_a_caller_from_elsewhere_is_refused():
    async with service() as http:  # Uvicorn takes a local proxy's word for the address.
        assert (
            await http.get("/runs", headers={"X-Forwarded-For": "192.0.2.1"})
        ).status_code == 403


@pytest.mark.parametrize(
    "settings",
    [{"origins": ["*"]}, {"hosts": "shop.example"}, {"hosts": ["a:80"]}, {"max_message": 10**6}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError):
        create_app(Controller(refunds, store=":memory:"), **settings)


async def test_health_and_openapi_need_no_account(monkeypatch):
    async with service(**ACCOUNTS) as http:
        assert (await http.get("/health")).json() == {"status": "ok"}
        paths = (await http.get("/openapi.json")).json()["paths"]
        verbs = "send", "signal", "approve", "reject", "resolve", "cancel", "events"
        assert {f"/runs/{{id}}/{verb}" for verb in verbs} <= set(paths)

        async def down(workflow):
            raise StoreError("INTERNAL address")

        monkeypatch.setattr(http.controller.store, "backlog", down)
        answer = await http.get("/health")
        assert (answer.status_code, "INTERNAL" in answer.text) == (503, False)


async def test_mounted_with_no_lifespan_it_expires_waits_and_takes_up_orphans():
    timed = Workflow("timed", phases=[Phase("idle", exits=[Exit("done", after=0.05)])])
    async with Controller(timed, store=":memory:") as controller:
        orphan = await Controller(timed, store=controller.store, wake=nobody).start(
            "hi", wait=False
        )
        host = FastAPI()
        host.mount("/help", create_app(controller))
        async with listening(host) as url, client(url) as http:
            started = await http.post("/help/runs", json={"message": "hi"})
            for path in (started.headers["Location"], f"/help/runs/{orphan.id}"):
                async with http.stream("GET", f"{path}/events") as response:
                    seen = [frame["data"]["status"] async for frame in frames(response)]
                assert seen[-2:] == ["waiting", "completed"]


async def test_a_pause_is_explained_and_can_be_resumed():
    model = ScriptedModel([ModelError("INTERNAL key refused"), QUESTION])
    async with service(model=model, **ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="hi")
        assert (run["status"], run["takes_messages"]) == ("paused", True)
        assert run["message"].startswith("I had to stop")
        assert (await post(http, f"/runs/{run['id']}/resume", ANA))["question"] == QUESTION


async def test_gifts_that_stop_short_show_what_they_had():
    async with service(
        gifts.workflow, deps=gifts.Shops(shop(products=stock())), **ACCOUNTS
    ) as http:
        run = await post(http, "/runs", ANA, message="dad loves camping, $15")
        assert (run["status"], run["output"]) == ("gave_up", None)
        assert sorted(card["price"] for card in run["partial"]["gifts"]) == [10, 15]

        spent = await http.controller.start("camping, $80", owner="ana", budget=Budget(steps=3))
        run = (await http.get(f"/runs/{spent.id}", headers=ANA)).json()
        assert (run["takes_messages"], len(run["partial"]["gifts"])) == (False, 5)
        run = await post(http, f"/runs/{spent.id}/resume", OLGA, budget={"steps": 12})
        assert (run["status"], run["partial"]) == ("completed", None)


async def test_an_approval_is_listed_however_many_questions_are_open():
    async with service() as http:
        run = await http.controller.start("#17")
        for _ in range(25):
            await http.controller.start("It broke")
        (row,) = (await http.get("/operator/waiting")).json()
        assert (row["id"], "pay_back" in row["needs"]) == (run.id, True)
        await http.controller.approve(run.id, run.pending[0].id)
        assert (await http.get("/operator/waiting")).json() == []
