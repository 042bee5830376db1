"""The widget's consent card in Chromium."""

from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client
from mcp.types import ElicitResult
from playwright.async_api import expect
from tills import Bank, says_yes, till
from web_browser import IN_CHROMIUM, SMALL_PHONE, say, visiting
from web_service import public

from phasegate.app.web.mcp_server import WIDGET, build_server
from phasegate.app.web.service import Service
from phasegate.fsm import Controller

pytestmark = [*IN_CHROMIUM, pytest.mark.slow]
WORKFLOW = till(
    flow={"means_yes": says_yes},
    approval=True,
    approver="owner",
    describe=lambda _, args: f"Refund <b>${args['amount']}</b>",
)


@asynccontextmanager
async def asked(browser, **device):
    """A visitor's page, with the card for 150 on it."""
    async with (
        Controller(WORKFLOW, store=":memory:", deps=Bank()) as c,
        public(c, price=lambda usage: 0.0) as http,
        visiting(browser, http.url, **device) as page,
    ):
        await say(page, "150")
        page.card = page.get_by_role("region", name="Please confirm")
        page.confirm = page.card.get_by_role("button", name="Confirm")
        await expect(page.card).to_contain_text("Refund <b>$150</b>")
        await expect(page.confirm).to_be_enabled()
        yield page, c, (await c.runs())[0].id, c.dispatcher.deps


async def test_the_visitor_declines_writes_and_confirms(browser):
    async with asked(browser, **SMALL_PHONE) as (page, _, _, bank):
        await page.get_by_role("button", name="Decline").click()
        await expect(page.get_by_role("log")).to_contain_text("How much?")
        await say(page, "90")
        await expect(page.card).to_contain_text("$90")
        await page.reload()
        await expect(page.confirm).to_be_in_viewport()
        await page.confirm.dblclick()
        await expect(page.get_by_role("status")).to_contain_text("Done")
        assert bank.amounts == [90]


async def test_the_first_click_on_a_card_that_has_changed_does_not_count(browser):
    async with asked(browser) as (page, c, run_id, bank):
        await page.confirm.hover()
        await c.send(run_id, "9000")
        await expect(page.card).to_contain_text("$9000")
        await page.confirm.click()
        await expect(page.card).to_contain_text("your click did not count")
        assert not bank.paid
        await page.confirm.click()
        await expect(page.get_by_role("status")).to_contain_text("Done")
        assert bank.amounts == [9000]


@pytest.mark.parametrize("how", ["click", "words"])
async def test_a_page_that_has_missed_the_change_consents_to_nothing(browser, how):
    async with asked(browser) as (page, c, run_id, bank):

        async def change_first(route):
            await c.send(run_id, "9000")
            await route.continue_()

        await page.route(lambda url: "/approve" in url or "/send" in url, change_first, times=1)
        if how == "click":
            await page.confirm.click()
            await expect(page.locator("#error")).to_contain_text("your answer was not recorded")
            await expect(page.card).to_contain_text("$9000")
        else:
            await say(page, "yes")
            await expect(page.get_by_role("log")).to_contain_text("How much?")
        assert not bank.paid


async def test_a_typed_yes_counts(browser):
    async with asked(browser) as (page, _, _, bank):
        await say(page, "yes")
        await expect(page.get_by_role("status")).to_contain_text("Done")
        assert bank.amounts == [150]


async def test_in_a_chat_host_the_card_has_no_buttons_and_the_host_asks(browser):
    answers = [
        ElicitResult(action="cancel"),
        ElicitResult(action="accept", content={"confirm": True}),
    ]

    async def user(context, params):
        return answers.pop(0)

    async with (
        Controller(WORKFLOW, store=":memory:", deps=Bank()) as c,
        Client(build_server(Service(c)), elicitation_callback=user) as mcp,
        visiting(browser, "") as page,
    ):

        async def call_tool(name, arguments):
            result = await mcp.call_tool(name, arguments)
            return result.model_dump(mode="json", by_alias=True, exclude_none=True)

        await page.expose_function("callTool", call_tool)
        await page.set_content(Path(__file__).with_name("mcp_host.html").read_text())
        html = (await mcp.read_resource(WIDGET)).contents[0].text
        given = [html, "run_till_workflow", {"userGoal": "150"}]
        await page.evaluate("(given) => showApp(...given)", given)
        app = page.frame_locator("iframe")
        await expect(app.locator(".consent")).to_contain_text("$150")
        await expect(app.locator(".consent button")).to_have_count(0)
        await app.get_by_role("button", name="Check again").click()
        await expect(app.get_by_role("status")).to_contain_text("Done")
        assert c.dispatcher.deps.amounts == [150]
