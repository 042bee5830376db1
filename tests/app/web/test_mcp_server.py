import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from fastapi import FastAPI
from gift_shops import shop
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from trees import World, chief
from web_service import (
    ACCOUNTS,
    QUESTION,
    as_operator,
    as_user,
    client,
    listening,
    refunds,
    service,
)

from phasegate import gifts
from phasegate.app import create_app
from phasegate.fsm import Controller
from phasegate.phases import Budget

TOOL = "run_gift_workflow"


@asynccontextmanager
async def connected(url, headers=None, **given):
    async with (
        client(url, headers=headers) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), **given) as mcp,
    ):
        yield mcp


async def call(mcp, goal, tool=TOOL, **more):
    """The structured result, with the progress that was reported."""
    progress = []

    async def note(*report):
        progress.append(report)

    result = await mcp.call_tool(tool, {"userGoal": goal, **more}, progress_callback=note)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content | {"progress": progress}


async def shop_for_camping(mcp, shops):
    (tool,) = (await mcp.list_tools()).tools
    assert (tool.name, tool.input_schema["required"]) == (TOOL, ["userGoal"])
    assert tool.annotations.read_only_hint
    assert {"status", "gifts", "question", "runId"} <= set(tool.output_schema["properties"])

    asked = await call(mcp, "for my dad, who loves camping")
    assert (asked["status"], asked["gifts"]) == ("waiting", [])
    assert "spend" in asked["question"]

    found = await call(mcp, "$80", runId=asked["runId"])
    assert (found["status"], found["runId"]) == ("completed", asked["runId"])
    assert 3 <= len(found["gifts"]) <= 5 and "debug" not in found
    assert all(card["price"] <= 80 and card["purchaseUrl"] for card in found["gifts"])
    assert found["progress"] == [
        (1, 4, "Understanding your request…"),
        (2, 4, f"Searching {shops}…"),
        (3, 4, "Choosing the best…"),
        (4, 4, "Writing the cards…"),
    ]

    cheaper = await call(mcp, "Cheaper, please", runId=found["runId"])
    assert cheaper["runId"] != found["runId"]
    assert max(c["price"] for c in cheaper["gifts"]) < max(c["price"] for c in found["gifts"])
    return tool, found


async def test_cards_over_stdio_from_a_catalog(tmp_path):
    catalog = Path(gifts.__file__).parent / "samples" / "sample_outfitters.tsv"
    flags = ["mcp", "--catalog", str(catalog), "--store", str(tmp_path / "runs.db")]
    command = str(Path(sys.executable).with_name("phasegate"))
    async with Client(
        StdioServerParameters(command=command, args=flags, env={**os.environ})
    ) as mcp:
        tool, found = await shop_for_camping(mcp, "1 shop")
        (page,) = (await mcp.read_resource(tool.meta["ui"]["resourceUri"])).contents
        assert page.mime_type == "text/html;profile=mcp-app"
        (origin,) = page.meta["ui"]["csp"]["resourceDomains"]
        assert all(card["imageUrl"].startswith(f"{origin}/") for card in found["gifts"])


async def test_a_flag_sets_the_budget_over_stdio(tmp_path):
    flags = ["mcp", "--steps", "1", "--store", str(tmp_path / "runs.db")]
    command = str(Path(sys.executable).with_name("phasegate"))
    async with Client(
        StdioServerParameters(command=command, args=flags, env={**os.environ})
    ) as mcp:
        result = await mcp.call_tool(TOOL, {"userGoal": "camping, $80"})
    assert result.structured_content["status"] == "paused"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_cards_over_http_when_mounted(mode):
    async with Controller(gifts.workflow, store=":memory:") as controller:
        host = FastAPI()
        host.mount("/gifts", create_app(controller, budget=Budget(seconds=90), **ACCOUNTS))
        async with (
            listening(host) as url,
            connected(f"{url}/gifts", as_user("ana"), mode=mode) as mcp,
        ):
            _, found = await shop_for_camping(mcp, "3 shops")
        started = await anext(controller.events(found["runId"]))
        assert (started.owner, started.budget.seconds) == ("ana", 90)
        assert found["sample"]


async def test_a_give_up_is_a_result_with_what_was_found():
    async with (
        service(gifts.workflow, deps=gifts.Shops(shop())) as http,
        connected(http.url) as mcp,
    ):
        result = await call(mcp, "dad loves camping, $15")
        assert (result["status"], result["partial"], len(result["gifts"])) == ("gave_up", True, 2)
        counts = [count for count, _, _ in result["progress"]]
        assert counts == list(range(1, 8))  # It searched three times.


async def test_any_workflow_is_one_tool_behind_the_same_rights():
    tool = "run_refunds_workflow"
    async with service(refunds, max_message=50, **ACCOUNTS) as http:
        assert (await http.post("/mcp", json={})).status_code == 401
        async with connected(http.url, as_user("ana")) as mcp:
            asked = await call(mcp, "It broke", tool)
            assert asked["question"] == QUESTION
            held = await call(mcp, "#17", tool, runId=asked["runId"], debug=True)
            assert held["debug"] == {"path": ["identify", "pay_out"]}
            assert "approval" in held["message"] and "INTERNAL" not in str(held)

            run = await http.controller.get(held["runId"])
            await http.controller.approve(run.id, run.pending[0].id)
            await http.controller.signal(run.id, "receipt", "R-1")
            assert (await call(mcp, "", tool, runId=run.id))["output"] == {"receipt": "R-1"}

        async with connected(http.url, as_operator("olga")) as mcp:
            debug = (await call(mcp, "#18", tool, debug=True))["debug"]
            assert [each["name"] for each in debug["calls"]] == ["find_order"]

        async with connected(http.url, as_user("ben")) as mcp:
            for arguments, why in [
                ({"userGoal": "", "runId": run.id}, "There is no run"),
                ({"userGoal": " "}, "empty"),
                ({"userGoal": "x" * 51}, "50 characters"),
            ]:
                refused = await mcp.call_tool(tool, arguments)
                assert refused.is_error and why in refused.content[0].text


async def test_a_childs_question_is_asked_and_answered_through_the_tool():
    async with service(chief(), deps=World()) as http, connected(http.url) as mcp:
        (tool,) = (await mcp.list_tools()).tools
        asked = await call(mcp, "a;ask city", tool.name)
        assert (asked["status"], asked["question"]) == ("waiting", "Which city?")
        done = await call(mcp, "Lyon", tool.name, runId=asked["runId"])
        assert (done["status"], done["output"]) == ("completed", "A+LYON")
