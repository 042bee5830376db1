"""The widget and the operator's page, in Chromium."""

import asyncio
from pathlib import Path

import pytest
from fastapi import FastAPI, Response
from gift_shops import product, shop, stock
from mcp import Client
from playwright.async_api import expect
from web_browser import IN_CHROMIUM, say, visiting
from web_service import (
    ACCOUNTS,
    QUESTION,
    REFUSAL,
    Screen,
    listening,
    refunds,
    service,
)

from phasegate import gifts
from phasegate.app import create_app
from phasegate.app.web.access import Tokens
from phasegate.app.web.mcp_server import WIDGET, build_server
from phasegate.app.web.service import Service
from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, File, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context

PHONE = {"viewport": {"width": 340, "height": 700}, "is_mobile": True, "has_touch": True}
MARKUP = "<img src=x onerror=document.title=1>"
pytestmark = IN_CHROMIUM


async def test_from_an_empty_page_to_cards_through_one_question(browser):
    async with Controller(gifts.workflow, store=":memory:") as controller:
        host = FastAPI()
        host.mount("/shop/gifts", create_app(controller))
        async with listening(host) as url, visiting(browser, f"{url}/shop/gifts") as page:
            await say(page, "for my dad, who loves camping")
            await expect(page.get_by_role("log")).to_contain_text("like to spend?")
            await page.reload()
            await expect(page.get_by_role("status")).to_have_text("1 of 4 Waiting for your answer")
            await say(page, "$80")
            await expect(page.get_by_role("status")).to_have_text("4 of 4 Done")

            (run,) = await controller.runs()
            for card, shown in zip(
                run.output.gifts, await page.locator(".card").all(), strict=True
            ):
                await expect(shown).to_contain_text(f"${card.price:.2f}")
                link = shown.get_by_role("link", name=card.title)
                await expect(link).to_have_attribute("href", card.purchaseUrl)
            await expect(page.locator(".card img")).to_have_count(0)  # They failed to load.
            await expect(page.locator(".card svg").first).to_be_visible()

            await page.get_by_role("button", name="Cheaper, please").click()
            await expect(page.locator(".cards")).to_have_count(2)
            before = await page.get_by_role("log").inner_text()
            await page.reload()
            await expect(page.locator(".cards")).to_have_count(2)
            assert await page.get_by_role("log").inner_text() == before

            await page.get_by_role("button", name="Start over").click()
            await page.reload()
            await expect(page.get_by_label("Who is it for?")).to_be_visible()


async def test_the_form_by_keyboard_with_the_stepper_and_a_reload_midway(browser):
    answering, asked = asyncio.Event(), []

    async def outfitter(query):
        asked.append(query.profile)
        await answering.wait()
        return stock()

    shops = gifts.Shops(outfitter, timeout=50)
    async with service(gifts.workflow, deps=shops) as http, visiting(browser, http.url) as page:
        for text in ("My sister", "camping, tea", "45.5"):
            await expect(page.get_by_role("button", name="Find gifts")).to_be_disabled()
            await page.keyboard.press("Tab")
            await page.keyboard.type(text)
        for text in ("34", "Birthday"):
            await page.keyboard.press("Tab")
            await page.keyboard.type(text)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("status")).to_have_text("2 of 4 Searching 1 shop…")
        await expect(page.get_by_label("Your message")).to_be_focused()

        await page.reload()
        await expect(page.get_by_role("status")).to_have_text("2 of 4 Searching 1 shop…")
        answering.set()
        await expect(page.locator(".card")).to_have_count(5)
        for _ in range(2):  # "Start over" comes first.
            await page.keyboard.press("Tab")
        await expect(page.get_by_role("link").first).to_be_focused()
    facts = asked[0].recipient, asked[0].age, asked[0].interests, asked[0].occasion.lower()
    assert (facts, asked[0].budget) == (("My sister", 34, ["camping", "tea"], "birthday"), 45.5)


async def test_a_give_up_on_a_dark_phone_with_markup_as_text_and_an_image(browser):
    pictures = FastAPI()
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    pictures.get("/a.svg")(lambda: Response(svg, media_type="image/svg+xml"))
    async with listening(pictures) as cdn:
        only = product("a", f"Camping Tent {MARKUP} {'W' * 80}", 10, image_url=f"{cdn}/a.svg")
        shops = gifts.Shops(shop("<i>shop</i>", [only]))
        async with (
            service(gifts.workflow, deps=shops) as http,
            visiting(browser, http.url, color_scheme="dark", **PHONE) as page,
        ):
            await say(page, f"{MARKUP}. My dad loves camping, $80")
            await expect(page.get_by_role("status")).to_contain_text("without a full result")
            for text in ("I could not find 3 gifts", "Partial results", "<i>shop</i>", only.title):
                await expect(page.get_by_role("log")).to_contain_text(text)
            await expect(page.locator("img")).to_have_class(["loaded"])
            await expect(page.locator("body")).to_have_css("background-color", "rgb(23, 21, 19)")
            assert await page.evaluate("document.documentElement.scrollWidth") == 340

            async def forge(route):
                run = await (await route.fetch()).json()
                run["partial"]["gifts"][0] |= dict.fromkeys(
                    ["purchaseUrl", "imageUrl"], "javascript:1"
                )
                await route.fulfill(json=run)

            await page.route("**/runs/*?*", forge)
            await page.reload()
            await expect(page.locator(".card")).to_have_count(1)
            await expect(page.locator("a, img")).to_have_count(0)


@pytest.mark.slow
async def test_a_lost_answer_and_a_restarted_server_lose_nothing(browser):
    async with Controller(refunds, store=":memory:") as controller, visiting(browser, "") as page:
        async with listening(create_app(controller)) as url:

            async def lose(route):
                await route.fetch()
                await route.abort()

            await page.goto(url)
            await page.route("**/runs", lose, times=1)
            await say(page, "#17")
            await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
            await expect(page.get_by_role("log")).to_contain_text("approval")
        (run,) = await controller.runs()
        await controller.approve(run.id, run.pending[0].id)
        async with listening(create_app(controller), port=int(url.rpartition(":")[2])):
            await expect(page.get_by_role("status")).to_have_text("3 of 3 Waiting")
            await page.get_by_role("button", name="Stop").click()
            await expect(page.get_by_role("log")).to_contain_text("This was cancelled.")
            await expect(page.get_by_role("alert")).to_be_hidden()


async def sign_in(page, token):
    await page.get_by_label("Access token").fill(token)
    await page.keyboard.press("Enter")


@pytest.mark.slow
async def test_a_user_and_an_operator_see_a_refund_through(browser):
    tokens = {"user": Tokens(["ana:first"], ""), "operator": Tokens(["olga:second"], "")}
    async with (
        service(**tokens) as http,
        visiting(browser, http.url) as user,
        visiting(browser, f"{http.url}/operator") as desk,
    ):
        await say(user, f"It broke {MARKUP}")
        await sign_in(user, "first")
        await expect(user.get_by_role("log")).to_contain_text(QUESTION)
        await say(user, "#lost")
        await expect(user.get_by_role("status")).to_have_text("2 of 3 Waiting")

        await sign_in(desk, "first")
        await expect(desk.get_by_role("dialog")).to_contain_text("does not open this page")
        await sign_in(desk, "second")
        await expect(desk.locator("#runs")).to_contain_text(MARKUP)
        await desk.locator("#runs").get_by_role("link", name="<b>memo</b>").click()
        await desk.get_by_role("button", name="Approve").click()
        await expect(user.get_by_role("log")).to_contain_text("whether the last step went through")

        await desk.get_by_label("paid").check()
        await desk.get_by_role("button", name="It happened").click()
        await desk.get_by_label("Its data").fill('"R-1"')
        await desk.get_by_role("button", name="Send the signal").click()

        await expect(user.get_by_role("log")).to_contain_text('"receipt": "R-1"')
        await expect(desk.locator("#count")).to_have_text("0 need a person")
        await expect(desk.locator("#summary")).to_contain_text("completed")
        await expect(desk.get_by_label("Diagram")).to_contain_text("ended here")
        await expect(desk.get_by_label("Timeline")).to_contain_text("olga")
        await expect(desk.get_by_label("Timeline")).to_contain_text(MARKUP)
        await expect(desk.locator("img")).to_have_count(0)


async def test_an_operator_saves_a_file_that_a_user_sent(browser):
    svg = File(b"<svg onload='document.title=1'/>", "image/svg+xml", f"{MARKUP}.svg")
    async with service(operator=Tokens(["olga:second"], "")) as http:
        run = await http.controller.start("", files=[svg], owner="ana")
        async with visiting(browser, f"{http.url}/operator?show=all#{run.id}") as desk:
            await sign_in(desk, "second")
            await expect(desk.locator("#runs")).to_contain_text(MARKUP)
            async with desk.expect_download() as saving:
                await desk.locator("#files").get_by_role("link", name=MARKUP).click()
            assert Path(await (await saving.value).path()).read_bytes() == svg.data
            await expect(desk.locator("img")).to_have_count(0)


async def test_the_widget_shows_a_refusal_and_progress(browser):
    async def scan(ctx: Context) -> str:
        """Take a while."""
        for _ in range(300):
            ctx.progress(f"Reading {MARKUP}")
            await asyncio.sleep(0.1)
        return "read"

    asks = Phase("ask", "Ask.", asks_user=True, tools=[scan], exits=[Exit("done")])
    model = ScriptedModel([QUESTION, Call("scan")])
    flow = Workflow("scan", phases=[asks], hooks=Screen(), model=model)
    async with service(flow) as http, visiting(browser, http.url) as page:
        await say(page, "My card is 4111")
        await expect(page.get_by_role("alert")).to_have_text(REFUSAL)
        await say(page, "Hello")
        await expect(page.get_by_role("log")).to_contain_text(QUESTION)
        await say(page, "This one")
        await expect(page.get_by_role("status")).to_contain_text(f"Reading {MARKUP}")


async def test_a_host_app_s_visitor_is_told_to_sign_in(browser):
    async with service(**ACCOUNTS) as http, visiting(browser, http.url) as page:
        await say(page, "It broke")
        await expect(page.get_by_role("alert")).to_contain_text("Sign in")
        await page.context.add_cookies([{"name": "user", "value": "ana", "url": http.url}])
        await page.get_by_role("button", name="Send").click()
        await expect(page.get_by_role("log")).to_contain_text(QUESTION)


async def test_as_an_mcp_app_in_a_host_s_sandbox(browser):
    async with (
        Controller(gifts.workflow, store=":memory:") as controller,
        Client(build_server(Service(controller))) as mcp,
        visiting(browser, "") as page,
    ):

        async def call_tool(name, arguments):
            return (await mcp.call_tool(name, arguments)).model_dump(
                mode="json", by_alias=True, exclude_none=True
            )

        await page.expose_function("callTool", call_tool)
        await page.set_content(Path(__file__).with_name("mcp_host.html").read_text())
        html = (await mcp.read_resource(WIDGET)).contents[0].text
        shown = [html, "run_gift_workflow", {"userGoal": "for my dad, who loves camping"}]
        await page.evaluate("(given) => showApp(...given)", shown)

        app = page.frame_locator("iframe")
        await expect(app.get_by_role("log")).to_contain_text("like to spend?")
        await say(app, "$80")
        await expect(app.get_by_role("status")).to_have_text("4 of 4 Done")
        await expect(app.locator("html")).to_have_attribute("data-theme", "dark")
        await app.get_by_role("link").first.click()
        await page.wait_for_function("heard.some(({method}) => method === 'ui/open-link')")

        heard = {each["method"]: each["params"] for each in await page.evaluate("heard")}
        assert set(heard["ui/initialize"]) == {"protocolVersion", "appInfo", "appCapabilities"}
        told = heard["ui/update-model-context"]["structuredContent"]
        assert heard["ui/open-link"] == {"url": told["gifts"][0]["purchaseUrl"]}
        assert heard["ui/notifications/size-changed"]["height"] > 500

        await app.get_by_role("button", name="Not this").first.click()
        await expect(app.locator(".results")).to_have_count(2)
        await expect(app.locator(".results").last).not_to_contain_text(told["gifts"][0]["title"])
        await app.get_by_role("button", name="Change").click()
        await app.get_by_label("Budget").fill("45")
        await app.get_by_role("button", name="Update the gifts").click()
        await expect(app.locator(".results")).to_have_count(3)
        await expect(app.get_by_role("region", name="What we understood")).to_contain_text("$45.00")
