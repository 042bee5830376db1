"""Unknown outcomes on the operator's page, in Chromium."""

import pytest
from payments import paying
from playwright.async_api import expect
from web_browser import IN_CHROMIUM
from web_desk import aim, approved, button, desk, told

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase

pytestmark = [*IN_CHROMIUM, pytest.mark.slow]


async def test_an_unknown_outcome_shows_its_key_and_warns_beforehand(browser):
    async with desk(browser, "13", before=approved) as page:
        card = page.locator(".decision").first
        for text in "amount13", "the bank hung up", page.run.pending[0].idempotency_key:
            await expect(card).to_contain_text(text)
        await expect(card.locator(".forecast.warn")).to_contain_text("confirm needs: paid")
        await card.get_by_role("checkbox").check()
        await expect(card.locator(".forecast:not(.warn)")).to_contain_text("move on to confirm")
        await button(page, "It happened: record that with paid = true").click()
        await expect(button(page, "Send the signal")).to_be_visible()
        assert page.bank.attempts == [13]


async def test_run_it_again_does_not_run_on_a_state_that_the_card_did_not_show(browser):
    async with desk(browser, "13", before=approved) as page:
        press = await aim(page, button(page, "run it again"))
        await page.controller.correct(page.run.id, {"receipt": "R-2"})
        await expect(page.get_by_label("receipt").last).to_have_value("R-2")
        await press()
        await expect(told(page)).to_contain_text("your answer was not recorded")
        assert page.bank.attempts == [13]
        await button(page, "run it again").last.click()
        await expect(told(page, 1)).to_contain_text("set to run again")


async def test_an_outcome_shows_what_its_look_up_found(browser):
    def found_but_unfit(ctx, _):
        ctx.state.paid_amount = "thirteen"
        return "receipt 17"

    async with desk(browser, "13", paying(look_up=found_but_unfit), approved) as page:
        card = page.locator(".decision")
        await expect(card).to_contain_text("It happened, says a look-up")


async def test_a_call_that_the_run_has_left_behind_is_not_offered_to_run_again(browser):
    def wire():
        """Pay."""
        raise ConnectionError("the bank hung up")

    leave = [Exit("done", when=lambda _: False), Exit("confirm", signal="skip")]
    phases = [
        Phase("pay", tools=[wire], calls=lambda _: [Call("wire")], exits=leave),
        Phase("confirm", exits=[Exit("done", signal="receipt")]),
    ]
    flow = Workflow("wires", phases=phases)
    async with desk(browser, workflow=flow, before=lambda c, r: c.signal(r.id, "skip")) as page:
        assert page.run.phase == "confirm"
        await expect(button(page, "It did not")).to_have_text(["It did not: record that"])


async def test_a_cancel_warns_of_an_outcome_which_is_resolved_after_the_end(browser):
    async with desk(browser, "13", before=approved) as page:
        await button(page, "Cancel the run…").click()
        dialog = page.get_by_role("dialog")
        await expect(dialog).to_contain_text("may have taken effect")
        await dialog.get_by_label("Reason").fill("Fraud")
        await button(page, "Cancel the run for good").click()
        await expect(dialog).to_contain_text("The run was cancelled. A call may have")
        await page.reload()
        await expect(page.locator("#runs")).to_contain_text("unknown outcome")
        await expect(button(page, "It did not")).to_have_text(["It did not: record that"])
        await page.get_by_role("checkbox").check()
        await button(page, "It happened").click()
        await expect(page.locator("#count")).to_have_text("0 need a person")
        run = await page.controller.get(page.run.id)
        assert (run.status, run.state.paid, "Fraud" in run.reason) == ("cancelled", True, True)
