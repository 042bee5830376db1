"""The service on a shop's site, over HTTP: visitors, limits, the daily cap, totals, retention."""

import asyncio
import shutil
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import timedelta

import pytest
from gift_shops import shop
from web_service import OWNER, as_visitor, post, public, refunds, service

from phasegate import gifts
from phasegate.app.web.look import WORDS
from phasegate.app.web.mcp_server import build_server
from phasegate.app.web.service import Service
from phasegate.app.web.shop.cards import tracked
from phasegate.app.web.shop.retention import delete_old
from phasegate.app.web.shop.visitors import Limit
from phasegate.fsm import Controller
from phasegate.fsm.runtime.stored import StoredRuns
from phasegate.gifts.offline import OfflineModel
from phasegate.gifts.shops import SAMPLES
from phasegate.models import Usage
from phasegate.models.prices import Price
from phasegate.store import open_store

ANA, BEN = as_visitor("ana"), as_visitor("ben")
ASKS, FINDS = "for my dad, who loves camping", "for my dad, who loves camping, $80"
NOON = 1_800_014_400.0


class Clock:
    now = NOON

    def __call__(self):
        return self.now


class Paid(OfflineModel):
    """Each request takes a million tokens, which cost a dollar."""

    name, requests = "paid", 0

    async def complete(self, request):
        self.requests += 1
        return replace(await super().complete(request), usage=Usage(input_tokens=10**6))

    def cost(self, usage):
        return usage.input_tokens / 10**6


class Unpriced(Paid):
    def cost(self, usage):
        return None


def controller(store=":memory:", **given):
    return Controller(gifts.workflow, store=store, deps=gifts.Shops(shop()), **given)


async def start(http, headers, message=ASKS):
    return await http.post("/runs?wait=20", json={"message": message}, headers=headers)


async def days(http):
    return (await http.get("/operator/totals?days=3", headers=OWNER)).json()["days"]


async def test_a_visitor_has_only_their_own_runs_and_is_no_operator_even_on_loopback():
    async with controller() as c, public(c) as http:
        run = await post(http, "/runs", ANA, message=FINDS)
        path, card = f"/runs/{run['id']}", run["output"]["gifts"][0]["id"]
        assert (await http.get("/runs", headers=BEN)).json()["runs"] == []
        action = {"action": {"type": "not_this", "card": card}, "after": run["id"]}
        for headers, where, body, status in [
            (ANA, path, None, 200),
            (BEN, path, None, 404),
            (BEN, f"{path}/events", None, 404),
            (BEN, f"{path}/clicks", {"card": card}, 404),
            (BEN, "/runs", {"message": "cheaper", "after": run["id"]}, 404),
            (BEN, "/runs/actions", action, 404),
            ({}, path, None, 401),
            ({}, "/operator/totals", None, 401),
            ({"Authorization": "Visitor short"}, "/runs", None, 401),
            (ANA, "/operator/runs", None, 403),
            (ANA, "/operator/totals", None, 403),
            (ANA, f"{path}/correct", {"state": {"ready": True}}, 403),
            (ANA, "/mcp", {}, 403),
            (ANA, "/ag-ui", {}, 403),
            (OWNER, path, None, 200),
        ]:
            method = "GET" if body is None else "POST"
            answer = await http.request(method, where, json=body, headers=headers)
            assert answer.status_code == status, (headers, where)
        assert (await http.post("/runs", files={"files": b"x"}, headers=ANA)).status_code == 403
        assert "profile" not in (await http.get(path, headers=OWNER)).json()
        assert "anaxxx" not in "".join(await c.store.read(run["id"]))


async def test_a_burst_stops_at_the_visitor_s_limit_and_new_keys_at_the_address_s():
    clock = Clock()
    async with controller(clock=clock) as c, public(c, visitor_limit=2, address_limit=3) as http:

        async def admitted(callers):
            answers = await asyncio.gather(*(start(http, each) for each in callers))
            assert {answer.status_code for answer in answers} <= {200, 429}
            return sum(answer.is_success for answer in answers)

        keyed = ANA | {"Idempotency-Key": "first"}
        first = await post(http, "/runs", keyed, message=ASKS)
        assert await admitted([ANA] * 5) == 1
        assert await admitted([keyed]) == 1  # A repeat is no new message.
        refused = await http.post(f"/runs/{first['id']}/send", json={"message": "$9"}, headers=ANA)
        assert (refused.json()["detail"], refused.headers["Retry-After"]) == (
            WORDS["too_many"],
            "600",
        )
        assert await admitted([as_visitor(f"new{n}") for n in range(5)]) == 1
        assert await admitted([as_visitor(f"six{n}", f"2001:db8::{n}") for n in range(5)]) == 3
        assert await admitted([as_visitor("far", "203.0.113.9"), OWNER]) == 2
        clock.now += 600
        assert await admitted([ANA]) == 1


def test_a_limit_forgets_those_who_have_gone():
    limit = Limit(2)
    for second in range(5_000):
        limit.count(str(second), second)
    assert len(limit._times) == 601


@pytest.mark.parametrize(
    "store",
    [
        "tmp_path",
        pytest.param("redis_url", marks=pytest.mark.slow),
        pytest.param("postgres_url", marks=pytest.mark.slow),
    ],
)
async def test_the_cap_holds_for_two_servers_and_a_restart_and_lifts_at_midnight(store, request):
    url = request.getfixturevalue(store)
    url, clock, model = url if isinstance(url, str) else url / "shop.db", Clock(), Paid()

    async def server(stack):
        c = await stack.enter_async_context(controller(url, model=model, clock=clock))
        return await stack.enter_async_context(public(c, daily_cost=2))

    async with AsyncExitStack() as stack:
        one, two = await server(stack), await server(stack)
        waiting = (await start(one, ANA)).json()
        assert (await start(two, BEN)).is_success
        async with asyncio.timeout(10):
            while {(await days(one))[0]["cost"], (await days(two))[0]["cost"]} != {2}:
                pass
        assert [(await start(http, ANA)).status_code for http in (one, two)] == [429, 429]
    async with AsyncExitStack() as stack:
        http, path = await server(stack), f"/runs/{waiting['id']}"
        for where, body in (f"{path}/send", {"message": "$80"}), (f"{path}/resume", {}):
            refused = await http.post(where, json=body, headers=ANA)
            assert refused.json()["detail"] == WORDS["closed"]
        assert (refused.headers["Retry-After"], model.requests) == ("43200", 2)

        clock.now += 43_200
        await post(http, f"{path}/send", ANA, message="$80")
        counted = [(day["conversations"], day["cards"], day["cost"]) for day in await days(http)]
        assert counted == [(0, 5, model.requests - 2), (2, 0, 2), (0, 0, 0)]


async def test_a_turn_is_counted_though_its_server_stopped_and_its_worker_knew_no_price():
    async def nobody(run_id):
        pass

    store, model = open_store(":memory:"), Unpriced()
    async with controller(store, model=Paid(), wake=nobody) as c:
        async with public(c) as http:
            run = (await http.post("/runs", json={"message": FINDS}, headers=ANA)).json()
        async with controller(store, model=model) as worker:
            assert (await worker.drive(run["id"])).usage.cost == 0
        async with public(c) as http:
            today = (await days(http))[0]
    assert (today["cards"], today["cost"]) == (5, model.requests)


async def test_a_model_with_no_price_is_refused_until_it_is_given_one():
    async with controller(model=Unpriced()) as c:
        with pytest.raises(ValueError, match=r"price of the model 'paid'.*--price"):
            await public(c).__aenter__()
        async with public(c, price=Price.given((10, 0))) as http:  # The default cap is 10.
            assert [(await start(http, ANA)).status_code for _ in range(2)] == [200, 429]


async def test_the_totals_count_each_thing_once_and_outlast_the_runs():
    async with controller() as c, public(c) as http:
        for _ in range(2):
            run = await post(http, "/runs", ANA | {"Idempotency-Key": "k"}, message=FINDS)
        first, second, *_ = [card["id"] for card in run["output"]["gifts"]]
        for card, status in (first, 204), (first, 204), (second, 204), ("other", 422):
            click = await http.post(f"/runs/{run['id']}/clicks", json={"card": card}, headers=ANA)
            assert click.status_code == status
        more = await post(http, "/runs", ANA, message="something else", after=run["id"])
        for visitor in ANA, BEN:
            await post(http, "/runs", visitor, message="my aunt loves falconry, $30")
        today = (await days(http))[0]
        counts = [today[name] for name in ("conversations", "messages", "cards", "clicks")]
        assert counts == [3, 4, 5 + len(more["output"]["gifts"]), 2]
        ((wish, times),) = today["unmet"].items()
        assert ("falconry" in wish, times) == (True, 2)

        await delete_old(http.service, timedelta(0))
        async with public(c) as restarted:
            assert (await days(restarted))[0] == today
        (ledger,) = await StoredRuns(c.store).runs()
        assert (ledger.id, ledger.status) == (f"gifts-totals-{today['day']}", "waiting")

        await c.store.delete(ledger.id)  # The owner may, and counting goes on.
        await post(http, "/runs", BEN, message=FINDS)
        await days(http)
        async with public(c) as restarted:
            assert (await days(restarted))[0]["cards"] == 5


async def test_retention_takes_abandoned_questions_but_no_approval_and_no_account_s_run():
    clock = Clock()
    clock.now = time.time()  # The store has the real time.
    async with (
        Controller(refunds, store=":memory:", clock=clock) as c,
        public(c, price=Price.given((0, 0))) as http,
    ):
        ended, left, approval, account = [
            (await post(http, "/runs", headers, message=message))["id"]
            for headers, message in [(ANA, "#broken"), (ANA, "Hi"), (ANA, "#17"), (OWNER, "Hi")]
        ]
        for days_later, kept in [(1, {ended, left}), (3, set())]:
            clock.now += days_later * 86_400
            await delete_old(http.service, timedelta(days=2))
            assert {run.id for run in await c.runs()} == kept | {approval, account}


async def test_a_server_with_retain_deletes_by_itself():
    async with controller() as c:
        await c.start(FINDS)
        async with public(c, public=False, retain=timedelta(0)), asyncio.timeout(10):
            while await c.runs():
                await asyncio.sleep(0.01)
        assert await StoredRuns(c.store).runs() == []  # And with no cap there is no ledger.


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("https://s.example/p", "https://s.example/p?src=gift%20finder%26co"),
        (
            "https://s.example/?v=a%2Cb&x#top?",
            "https://s.example/?v=a%2Cb&x&src=gift%20finder%26co#top?",
        ),
        ("https://s.example/p?src=feed&v=1", "https://s.example/p?v=1&src=gift%20finder%26co"),
    ],
)
def test_a_tracked_link_keeps_its_own_query_and_fragment(link, expected):
    assert tracked(link, {"src": "gift finder&co"}) == expected


async def test_a_catalog_that_is_emptied_while_serving_shows_in_health(tmp_path, monkeypatch):
    monkeypatch.setattr("phasegate.app.web.service.REFRESH_SECONDS", 0.02)
    catalog = shutil.copy(SAMPLES / "sample_outfitters.tsv", tmp_path / "products.tsv")
    async with (
        Controller(gifts.workflow, store=":memory:") as c,
        public(c, options={"catalogs": [str(catalog)]}) as http,
    ):
        await post(http, "/runs", ANA, message=FINDS)
        assert (await http.get("/health")).json() == {"status": "ok"}
        catalog.write_text("")
        async with asyncio.timeout(10):  # With no request, so only the refresh can notice.
            while (answer := await http.get("/health")).json()["status"] == "ok":
                await asyncio.sleep(0.02)
        assert (answer.status_code, answer.json()["status"]) == (200, "degraded")
        (problem,) = answer.json()["problems"]
        assert "last good copy" in problem and str(tmp_path) not in problem
        assert (await post(http, "/runs", BEN, message=FINDS))["output"]["gifts"]


async def test_a_catalog_s_warnings_show_in_health_and_leave_it_ok(tmp_path):
    catalog = tmp_path / "products.csv"
    catalog.write_text("title,price,link\nTent,20 USD,https://shop.example/\n")
    async with (
        Controller(gifts.workflow, store=":memory:") as c,
        public(c, options={"catalogs": [str(catalog)]}) as http,
    ):
        await post(http, "/runs", ANA, message=FINDS)
        health = (await http.get("/health")).json()
    assert health["status"] == "ok"
    assert health["warnings"][0].startswith("products.csv: Every product links only to")


async def test_another_workflow_takes_no_action_and_its_tool_offers_none():
    async with service() as http:
        answer = await http.post("/runs/actions", json={"action": {"type": "profile"}})
        assert (answer.status_code, await http.controller.runs()) == (422, [])
        (tool,) = await build_server(Service(http.controller)).list_tools()
    assert list(tool.input_schema["properties"]) == ["userGoal", "runId", "debug", "commandId"]
