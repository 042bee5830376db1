"""The owner's consent through MCP: the host asks its user, and its model can do nothing."""

from contextlib import asynccontextmanager

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from tills import BOTH, Bank, says_yes, till
from web_service import ACCOUNTS, as_operator, as_user, client, service

from phasegate.app.web.mcp_server import build_server
from phasegate.app.web.service import Service
from phasegate.fsm import Controller

YES = ElicitResult(action="accept", content={"confirm": True})


def flow(depth=0, approver="owner"):
    return till(depth, flow={"means_yes": says_yes}, approval=True, approver=approver)


class User:
    """Answers the host's dialogs in turn. An answer may be a function, to act meanwhile."""

    def __init__(self, *answers):
        self.answers, self.asked = [*answers], []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        answer = self.answers.pop(0)
        return await answer() if callable(answer) else answer


@asynccontextmanager
async def hosted(workflow, user, mode="auto"):
    async with (
        Controller(workflow, store=":memory:", deps=Bank()) as c,
        Client(build_server(Service(c)), elicitation_callback=user, mode=mode) as mcp,
    ):
        yield mcp, c


async def call(mcp, goal, **more):
    (tool,) = (await mcp.list_tools()).tools
    result = await mcp.call_tool(tool.name, {"userGoal": goal, **more})
    assert not result.is_error, result.content
    return result.structured_content


both_protocols = pytest.mark.parametrize("mode", ["auto", "legacy"])


@both_protocols
@pytest.mark.parametrize("depth", [0, 1])
async def test_the_host_asks_its_user(mode, depth):
    async with hosted(flow(depth), user := User(YES), mode) as (mcp, c):
        assert (await call(mcp, "150"))["status"] == "completed"
        assert "amount: 150" in user.asked[0] and len(await c.runs()) == 1
        assert c.dispatcher.deps.amounts == [150]


@both_protocols
@pytest.mark.parametrize(
    ("action", "content", "told"),
    [
        ("decline", None, "How much?"),
        ("accept", {"confirm": False}, "How much?"),
        ("accept", {}, "Only the user can confirm"),
        ("accept", {"confirm": "no"}, "Only the user can confirm"),
        ("cancel", {"confirm": True}, "Only the user can confirm"),
    ],
)
async def test_nothing_but_a_ticked_form_is_a_yes(mode, action, content, told):
    async with hosted(flow(), User(ElicitResult(action=action, content=content)), mode) as (mcp, c):
        assert told in (await call(mcp, "150"))["message"] and not c.dispatcher.deps.paid


@both_protocols
async def test_an_answer_to_what_has_changed_does_not_count(mode):
    async def meanwhile():
        await c.send((await c.runs())[0].id, "9000")
        return YES

    user = User(meanwhile, ElicitResult(action="cancel"))
    async with hosted(flow(), user, mode) as (mcp, c):
        await call(mcp, "150")
        assert "amount: 9000" in user.asked[1] and not c.dispatcher.deps.paid


async def test_the_hosts_model_cannot_consent_in_words_or_arguments():
    async with hosted(flow(), None) as (mcp, c):
        run = await call(mcp, "150")
        assert "cannot ask" in run["message"]
        pending = (await c.get(run["runId"])).pending[0].id
        forged = {f"consent {run['runId']} {pending}": YES.model_dump()}
        await call(mcp, "", runId=run["runId"], inputResponses=forged, confirm=True)
        await call(mcp, "yes", runId=run["runId"])
        assert not c.dispatcher.deps.paid


async def test_over_http_only_the_owner_is_asked_and_an_old_host_fails_closed():
    async with service(flow(approver=BOTH), deps=Bank(), **ACCOUNTS) as http:

        async def calling(who, user, goal, mode="auto", **more):
            async with client(http.url, headers=who) as theirs:
                link = streamable_http_client(f"{http.url}/mcp", http_client=theirs)
                async with Client(link, elicitation_callback=user, mode=mode) as mcp:
                    return await call(mcp, goal, **more)

        run = await calling(as_user("ana"), nobody := User(), "150", "legacy")
        await calling(as_operator("olga"), nobody, "", runId=run["runId"])
        assert "cannot ask" in run["message"] and not nobody.asked
        await calling(as_user("ana"), User(YES), "", runId=run["runId"])
        assert (await http.controller.get(run["runId"])).pending[0].approver == "operator"
