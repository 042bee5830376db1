"""GiftGenius's widget in Chromium: the form, the buttons, and what goes wrong on a network."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from gift_shops import shop, stock
from playwright.async_api import expect
from web_browser import IN_CHROMIUM, SMALL_PHONE, say, visiting
from web_service import public

from phasegate import gifts
from phasegate.fsm import Controller

pytestmark = IN_CHROMIUM
ASKS, FINDS = "for my dad, who loves camping", "for my dad, who loves camping, $80"


@asynccontextmanager
async def shopping(browser, search=None, **device):
    """The widget of a public service, with its `controller` and `http` client."""
    async with (
        Controller(gifts.workflow, store=":memory:", deps=gifts.Shops(search or shop())) as c,
        public(c) as http,
        visiting(browser, http.url, **device) as page,
    ):
        page.controller, page.http = c, http
        yield page


def button(page, name):
    return page.get_by_role("button", name=name)


async def fill_in(page, **fields):
    for name, text in fields.items():
        await page.locator(f"[name={name}]").fill(text)


async def rounds(page, count):
    await expect(page.locator(".user")).to_have_count(count)
    await expect(button(page, "Change")).to_be_enabled()


async def lose_the_answer(route):
    await route.fetch()
    await route.abort()


async def test_the_form_sends_fields_and_start_over_clears_it(browser):
    queries = []
    async with shopping(browser, shop(log=queries)) as page:
        fields = {"recipient": "my running coach", "interests": "Camping, Turkey", "age": "7"}
        await fill_in(page, **fields, budget="50")
        await button(page, "Find gifts").click()
        await rounds(page, 1)
        first = queries[0].profile
        assert [each.lower() for each in first.interests] == ["camping", "turkey"]
        assert (first.country, first.age, first.budget) == (None, 7, 50)

        await page.get_by_label("Your message").fill("half a thought")
        await button(page, "Start over").click()
        for field in await page.locator("input, textarea").all():
            await expect(field).to_have_value("")
        await fill_in(page, recipient="my aunt", interests="fishing", budget="40")
        await button(page, "Find gifts").click()
        await rounds(page, 1)
        assert (queries[-1].profile.age, queries[-1].profile.interests) == (None, ["fishing"])


@pytest.mark.slow
async def test_a_partial_result_has_the_buttons_too(browser):
    async with shopping(browser) as page:
        await say(page, "my aunt loves tea, $15")
        await expect(page.locator(".card")).to_have_count(2)
        await button(page, "Not this: Tea Pot").click()
        await expect(page.get_by_role("log")).to_contain_text("I have left out “Tea Pot”")


@pytest.mark.slow
async def test_the_profile_is_corrected_and_cards_are_answered_on_a_small_phone(browser):
    async def in_reach():
        await expect(page.get_by_label("Your message")).to_be_in_viewport(ratio=1)
        await expect(button(page, "Start over")).to_be_in_viewport(ratio=1)
        assert await page.evaluate("main.scrollWidth") == 375

    queries = []
    async with shopping(browser, shop(log=queries), **SMALL_PHONE) as page:
        await expect(page.get_by_label("Your message")).to_be_in_viewport(ratio=1)
        await say(page, "for my dad, 61, who loves tea")
        understood = page.get_by_role("region", name="What we understood")
        await expect(understood).to_contain_text("dad · Age 61 · tea")
        await page.set_viewport_size({"width": 667, "height": 375})
        await expect(understood).to_be_hidden()  # It makes room for the keyboard.
        await page.get_by_label("Your message").blur()
        await expect(button(page, "Change")).to_be_in_viewport(ratio=1, timeout=5000)
        await page.set_viewport_size(SMALL_PHONE["viewport"])
        await button(page, "Change").click()  # In place of an answer to the question.
        await expect(page.get_by_label("What do they enjoy?")).to_have_value("tea")
        await in_reach()
        await fill_in(page, interests="camping", budget="90", age="", avoid="tent")
        await fill_in(page, needed_by="2020-01-01")
        await button(page, "Update the gifts").click()
        await expect(page.get_by_role("alert")).to_contain_text("is past")
        await expect(button(page, "Update the gifts")).to_be_in_viewport(ratio=1)
        await fill_in(page, needed_by="")
        await page.locator("#country").select_option(label="Canada")
        await button(page, "Update the gifts").click()
        await rounds(page, 2)
        await expect(understood).to_contain_text(
            "dad · camping · Not: tent · Budget $90.00 · Canada"
        )
        assert (queries[-1].profile.relationship, queries[-1].profile.age) == ("dad", None)
        assert [run.status for run in await page.controller.runs()] == ["completed", "cancelled"]

        latest = page.locator(".results").last
        for count, name in (3, "Not this"), (4, "More like this"):
            title = await latest.get_by_role("heading").first.inner_text()
            await button(latest, f"{name}: {title}").click()
            await rounds(page, count)
            await expect(page.locator(".user").last).to_contain_text(title)
            await expect(page.locator(".results")).to_have_count(count - 1)
            await expect(latest).not_to_contain_text(title)
            await in_reach()

        await say(page, "thanks")
        await rounds(page, 5)
        await expect(page.locator(".results")).to_have_count(3)
        await expect(page.locator(".notice:visible")).to_have_count(0)
        await expect(page.get_by_role("status")).not_to_contain_text("without")
        await page.reload()
        await rounds(page, 5)
        await expect(page.locator(".notice:visible")).to_have_count(0)
        await in_reach()


@pytest.mark.slow
@pytest.mark.parametrize("under_way", ["the request", "the search"])
async def test_start_over_wins_over_a_reply_under_way(browser, under_way):
    searching, going_on = asyncio.Event(), asyncio.Event()

    async def outfitter(query):
        if query.profile.interests == ["camping"]:
            searching.set()
            await asyncio.Event().wait()
        return stock()

    async def late(route):
        answer = await route.fetch()
        await going_on.wait()
        await route.fulfill(response=answer)

    async with shopping(browser, outfitter) as page:
        if under_way == "the request":
            await page.route("**/runs", late, times=1)
        await say(page, FINDS)
        await asyncio.wait_for(searching.wait(), 20)
        if under_way == "the search":
            await expect(page.get_by_role("status")).to_contain_text("Searching")
        async with page.expect_response("**/cancel?*"):
            await button(page, "Start over").click()
            await say(page, "my aunt loves fishing, $60")
            await rounds(page, 1)
            going_on.set()
        for _ in range(2):
            await expect(page.locator(".user")).to_have_text(["my aunt loves fishing, $60"])
            await expect(page.locator(".card", has_text="Fishing")).to_have_count(5)
            await page.reload()
        assert [run.status for run in await page.controller.runs()] == ["completed", "cancelled"]


@pytest.mark.slow
async def test_a_reload_restores_a_long_conversation_and_tries_again(browser):
    async with shopping(browser) as page:
        for count in range(1, 13):
            await say(page, FINDS if count == 1 else f"make it ${80 + count}")
            await rounds(page, count)
        before = await page.get_by_role("log").inner_text()
        third = (await page.controller.runs())[-3]
        await page.route(f"**/runs/{third.id}?*", lambda route: route.abort())
        await page.reload()
        await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        await page.get_by_label("Your message").fill("cheaper")
        await expect(button(page, "Send")).to_be_disabled()  # It would begin a new conversation.
        await page.unroute_all()
        await rounds(page, 12)
        await expect(page.get_by_role("alert")).to_be_hidden()
        assert await page.get_by_role("log").inner_text() == before

        for run in await page.controller.runs():  # As --retain does.
            await page.controller.delete(run.id)
        await button(page, "Send").click()
        await expect(page.get_by_role("alert")).to_contain_text("no longer kept")
        await expect(page.get_by_label("Who is it for?")).to_be_visible()


@pytest.mark.slow
async def test_a_message_whose_reply_was_lost_is_sent_once_also_over_a_reload(browser):
    async with shopping(browser) as page:
        for count, (path, message) in enumerate([("**/runs", ASKS), ("**/send?*", "$80")], 1):
            await page.route(path, lose_the_answer)
            await say(page, message)
            await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
            await page.unroute_all(behavior="wait")
            await page.reload()
            await rounds(page, count)
        await page.route("**/runs/actions", lose_the_answer, times=1)
        await button(page, "Not this").first.click()
        await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        await rounds(page, 3)
        await expect(page.get_by_role("alert")).to_be_hidden()
        last, _ = await page.controller.runs()
        assert [line["role"] for line in last.conversation] == ["user", "assistant"] * 3


@pytest.mark.slow
async def test_a_message_waits_for_a_server_that_is_down(browser):
    async with (
        Controller(gifts.workflow, store=":memory:", deps=gifts.Shops(shop())) as c,
        visiting(browser, "") as page,
    ):
        async with public(c) as http:
            await page.goto(http.url)
            await say(page, FINDS)
            await rounds(page, 1)
        await say(page, "something else")
        await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        async with public(c, port=int(http.url.rpartition(":")[2])):
            await expect(page.locator(".results")).to_have_count(2)
            await expect(page.get_by_role("alert")).to_be_hidden()
