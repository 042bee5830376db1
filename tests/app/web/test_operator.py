"""The operator's page, in Chromium."""

import re

import pytest
from payments import Bank, paying, payments
from playwright.async_api import expect
from trees import World, chief
from web_browser import IN_CHROMIUM, visiting
from web_desk import PHONE, aim, approved, button, desk, device_for, every_way, middle, told
from web_service import service

from phasegate.app.web import pages
from phasegate.app.web.access import Tokens
from phasegate.fsm import Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import tool

pytestmark = [*IN_CHROMIUM, pytest.mark.slow]


@every_way
async def test_a_press_meant_for_150_does_not_pay_9000(browser, by):
    async with desk(browser, device=device_for(by)) as page:
        press = await aim(page, button(page, "Approve"), by)
        await page.controller.send(page.run.id, "sorry, 9000")
        await expect(told(page)).to_have_text("This changed because the customer wrote.")
        await expect(button(page, "Approve").last).to_be_enabled()
        await press()
        await expect(told(page)).to_contain_text("your approval was not recorded")
        assert page.bank.attempts == []

        await button(page, "Show what it needs now").click()
        await expect(page.locator(".decision")).to_contain_text(["Pay $9000"])
        await (await aim(page, button(page, "Approve"), by))()
        await expect(told(page)).to_have_text("Approved.")
        assert page.bank.attempts == [9000]


async def test_a_lost_race_is_named_and_the_reason_is_kept(browser):
    async with desk(browser) as page:
        c, run, other = page.controller, page.run, await page.controller.start("40")
        await page.get_by_label("Reason").fill("Too much")
        for each in other, run:
            await page.locator(f"#runs a[href='#{each.id}']").click()
            await expect(page.locator(".decision")).to_contain_text(each.pending[0].description)
        press = await aim(page, button(page, "Reject"))

        async def colleague_first(route):
            await c.approve(run.id, run.pending[0].id, by="pia")
            await route.continue_()

        await page.route("**/reject?*", colleague_first)
        late = "Already approved by pia; your rejection was not recorded."
        for _ in range(2):  # The server refuses the first press, and the page the second.
            await press()
            await expect(button(page, "Send the signal")).to_be_enabled()
            await expect(told(page)).to_have_text(late)
        await button(page, "Show what it needs now").click()
        await expect(page.locator(".decision h2")).to_contain_text(["signal", "Approval"])
        await expect(page.get_by_label("Reason")).to_have_value("Too much")
        assert (await c.get(run.id)).pending[0].kind == "signal"


@every_way
async def test_run_it_again_twice_runs_it_once(browser, by):
    async with desk(browser, "13", before=approved, device=device_for(by)) as page:
        again = button(page, "run it again")
        await again.scroll_into_view_if_needed()
        press = await aim(page, again, by)
        await press()
        await press()
        await expect(again.nth(1)).to_be_enabled()  # It has failed again.
        await press()
        await expect(told(page)).to_contain_text("set to run again")
        await expect(told(page)).to_contain_text("Your further click did nothing")
        assert page.bank.attempts == [13, 13]


async def test_rejecting_a_review_twice_leaves_the_next_review(browser):
    leave = Exit("done", offer="Finished.", verify=lambda _: ["It is too short."], rounds=1)
    model = ScriptedModel(lambda _: Call("go_to_done"))
    flow = Workflow("essays", phases=[Phase("write", "Write.", exits=[leave])], model=model)
    async with desk(browser, workflow=flow) as page:
        press = await aim(page, button(page, "Reject"))
        await press()
        await expect(button(page, "Reject").nth(1)).to_be_enabled()
        await press()
        await expect(told(page)).to_contain_text("The work was sent back.Your further click did")
        events = [event.type async for event in page.controller.events(page.run.id)]
        assert events.count("decided") == 1


async def test_a_button_that_appears_under_the_pointer_ignores_the_press(browser):
    async with desk(browser, "150") as page:
        place, run = await middle(button(page, "Approve")), await page.controller.start("Hello")
        await page.goto(f"{page.url.partition('#')[0]}#{run.id}")
        await expect(page.locator("#idle")).to_be_visible()
        await page.mouse.move(*place)
        await page.controller.send(run.id, "9000")
        await expect(button(page, "Approve")).to_be_enabled()
        await page.mouse.dblclick(*place)
        await expect(told(page)).to_contain_text("your click did not count")

        # A touch gives no warning, so it is ignored only for a moment, as here after a new view.
        await page.evaluate("location.hash = ''")
        await page.evaluate(PRESS_AT_ONCE, run.id)
        await expect(told(page)).to_contain_text("your click did not count")
        assert page.bank.attempts == []
        await button(page, "Approve").click()
        await expect(told(page)).to_have_text("Approved.")


PRESS_AT_ONCE = """async (id) => {
  const found = () => document.querySelector("button.deciding");
  while (found()) await new Promise(requestAnimationFrame);
  location.hash = id;
  while (!found()) await new Promise(requestAnimationFrame);
  found().click();
}"""


@pytest.mark.parametrize("by", ["mouse", "touch"])
async def test_a_row_opens_its_own_run_however_the_list_has_changed(browser, by):
    async with service(payments, deps=Bank()) as http:
        c = http.controller
        asked, first, second = [await c.start(text) for text in ("Hello", "1 mug", "2 mugs")]
        async with visiting(browser, f"{http.url}/operator", **device_for(by)) as page:
            rows = page.locator("#runs a")
            await expect(rows).to_contain_text([f"{first.id[:8]}just now1 mug", "2 mugs"])
            press = await aim(page, rows.first, by)
            await c.cancel(first.id)
            await c.send(asked.id, "3 mugs")
            await expect(rows).to_contain_text(["settled", "2 mugs", "3 mugs"])
            await press()
            await expect(page.locator("#title")).to_contain_text(first.id)
            await (page.locator("#back") if by == "touch" else page.locator("#update")).click()
            await expect(rows).to_contain_text([asked.id[:8], second.id[:8]])
            await expect(rows).to_have_count(2)


async def test_a_linked_run_opens_with_its_decision_in_view_and_in_focus_on_a_dark_phone(browser):
    long = f"{'My kettle ' * 500}{'W' * 200} 150"
    async with desk(browser, long, device={**PHONE, "color_scheme": "dark"}) as page:
        await expect(page.get_by_role("heading", name="Approval needed")).to_be_focused()
        await expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
        for _ in range(6):
            await page.keyboard.press("Tab")
            if await button(page, "Approve").evaluate("each => each === document.activeElement"):
                break
        await expect(button(page, "Approve")).to_be_focused()
        await expect(page.locator(".phasegate-run")).to_have_css("color", "rgb(230, 233, 239)")
        assert await page.evaluate("document.documentElement.scrollWidth") == 390


async def test_a_long_argument_does_not_push_the_amount_out_of_sight(browser):
    def pay(memo: str, amount: int):
        """Pay."""

    calls = [Call("pay", {"memo": "Only $5, as agreed. " * 40, "amount": 9000})]
    tools = [tool(pay, approval=True)]
    flow = Workflow(
        "memos", phases=[Phase("pay", tools=tools, calls=lambda _: calls, exits=[Exit("done")])]
    )
    async with desk(browser, workflow=flow, device=PHONE) as page:
        await expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
        await expect(page.locator(".decision dd", has_text="9000")).to_be_in_viewport(ratio=0.9)


async def test_a_note_that_covers_a_button_does_not_fade_from_under_a_click(browser, monkeypatch):
    def exposed(name, read=pages._read):
        return read(name) + "window.announce = announce;" * (name == "operator/cards.js")

    monkeypatch.setattr(pages, "_read", exposed)
    async with desk(browser, device={"viewport": {"width": 1000, "height": 800}}) as page:
        await expect(button(page, "Reject")).to_be_enabled()
        box = await button(page, "Reject").bounding_box()
        await page.set_viewport_size({"width": 1000, "height": int(box["y"] + box["height"]) + 20})
        await page.clock.install()
        await page.evaluate("announce('9f3c41d0', 'Approved.', true)")
        press = await aim(page, button(page, "Dismiss"))
        await page.clock.fast_forward(11_000)
        await press()
        await expect(button(page, "Dismiss")).to_have_count(0)
        await expect(told(page)).to_have_text("")


async def test_filters_are_in_the_address_and_signing_out_forgets_the_token(browser):
    async with service(payments, deps=Bank(), operator=Tokens(["olga:secret"], "")) as http:
        c = http.controller
        await c.start("A kettle, 150")
        await c.cancel((await c.start("Another kettle", labels={"order": "A-17"})).id)
        async with visiting(browser, f"{http.url}/operator") as page:
            await page.get_by_label("Access token").fill("secret")
            await page.keyboard.press("Enter")
            await expect(page.locator("#count")).to_have_text("1 needs a person")
            await page.get_by_label("Search").press_sequentially("kettle")
            await expect(page.locator("#count")).to_have_text("2 found")
            await page.get_by_label("Show").select_option("cancelled")
            await expect(page).to_have_url(re.compile(r"\?q=kettle&show=cancelled$"))
            await page.reload()
            await expect(page.locator("#runs a")).to_contain_text(["Another kettle"])
            await expect(page.get_by_label("Search")).to_have_value("kettle")
            await page.go_back()
            await expect(page.locator("#count")).to_have_text("2 found")
            await button(page, "Sign out").click()
            await expect(page.get_by_label("Access token")).to_be_visible()
            await expect(page.locator("#runs a")).to_have_count(0)


async def test_a_spent_budget_is_raised_the_state_corrected_and_the_arguments_too(browser):
    def spent(c, _):
        return c.start("150", budget=Budget(steps=0))

    async with desk(browser, before=spent) as page:
        await button(page, "Resume the run").click()
        await expect(told(page)).to_contain_text("Raise a limit first")
        await page.get_by_label("steps").fill("9")
        await button(page, "Resume the run with steps = 9").click()

        await expect(button(page, "Approve")).to_be_visible()
        await button(page, "Correct the state").click()
        await page.get_by_role("dialog").get_by_label("receipt").fill("R-1")
        await button(page, "Save the state with receipt = R-1").click()
        await expect(page.get_by_role("dialog")).to_contain_text("Saved with receipt = R-1.")
        await button(page, "Close").click()
        await expect(told(page, 1)).to_contain_text("local corrected the run")
        await button(page, "Show what it needs now").last.click()

        await page.get_by_text("Correct the arguments").click()
        await expect(page.get_by_label("amount")).to_have_value("150")
        for text, fault in ("1,5", "must be a number"), ("0", "greater than 0"):
            await page.get_by_label("amount").fill(text)
            await button(page, "Approve").click()
            await expect(told(page)).to_contain_text(fault)
        await page.get_by_label("amount").fill(str(huge := 2**60 + 1))
        await button(page, f"Approve: run pay with amount = {huge}").click()
        await expect(told(page)).to_have_text(f"Approved with amount = {huge}.")
        assert page.bank.attempts == [huge]


async def test_a_consent_has_no_buttons_and_is_not_in_the_inbox(browser):
    async with desk(browser, workflow=paying(approver="owner")) as page:
        await expect(page.locator(".decision")).to_contain_text("Only the customer can confirm")
        await expect(page.locator(".decision").get_by_role("button")).to_have_count(0)
        await expect(page.locator("#count")).to_have_text("0 need a person")


async def test_a_late_refusal_reaches_an_operator_who_has_moved_on(browser):
    async def nobody(run_id):
        pass

    def queued(c, run):
        return c.approve(run.id, run.pending[0].id, by="pia", wait=False)

    async with desk(browser, before=queued, wake=nobody) as page:
        await button(page, "Reject").click()
        await expect(told(page)).to_contain_text("not yet confirmed")
        await page.evaluate("location.hash = ''")
        await page.controller.drive(page.run.id)
        await expect(page.locator("#announced")).to_contain_text("Already approved by pia")


async def test_a_lost_answer_is_not_passed_off_as_a_refusal(browser):
    async def lose(route):
        await route.fetch()
        await route.abort()

    async with desk(browser) as page:
        await page.route("**/approve?*", lose)
        await button(page, "Approve").click()
        await expect(told(page)).to_contain_text("Already approved by local")
        await expect(told(page)).not_to_contain_text("not recorded")


async def test_a_tree_is_shown_and_its_leaves_are_settled(browser):
    async with desk(browser, "pay 1,a;pay 2", chief(), deps=World()) as page:
        await expect(page.locator("details.child details.child")).to_have_count(3)
        first, second = await page.locator(".decision").all()
        await second.get_by_label("Reason").fill("Too much")
        await first.get_by_text("Correct the arguments").click()
        await first.get_by_label("amount").fill("7")
        await button(first, "Approve").click()
        await expect(told(page)).to_have_text("Approved with amount = 7.")
        await expect(second.get_by_label("Reason")).to_have_value("Too much")
        await second.get_by_role("link").click()
        await expect(page.locator("#title")).to_contain_text(f"{page.run.id}-2.1-2.0")
        await button(page, "Reject").click()
        await expect(page.locator("#title")).to_contain_text("gave up")
        assert (await page.controller.wait(page.run.id)).output == "paid 7+A"
