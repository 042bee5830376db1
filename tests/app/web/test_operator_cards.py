"""What the operator's cards say about children, consents and arguments, in Chromium."""

import pytest
import tills
from playwright.async_api import expect
from pydantic import Field
from trees import World, boss, worker
from web_browser import IN_CHROMIUM
from web_desk import approved, button, desk, told

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import tool

pytestmark = [*IN_CHROMIUM, pytest.mark.slow]


async def test_a_child_that_pauses_beside_a_waiting_one_can_be_resumed(browser):
    flow = boss(worker(budget=Budget(steps=2)))
    async with desk(browser, "bill,steps 4", flow, deps=World()) as page:
        card = page.locator(".decision", has_text="Part of this run is paused")
        await expect(card.get_by_role("link")).to_have_text(f"{page.run.id}-2.1")
        await card.get_by_label("steps").fill("4")
        await button(page, "Resume the run").click()
        await expect(card.get_by_role("alert")).to_contain_text("Resumed")
        assert len(page.bank.runs) == 1


async def test_a_parents_task_is_not_shown_as_the_customers_words(browser):
    async with desk(browser, "pay 1,a", boss(), deps=World()) as page:
        await page.get_by_role("link", name=f"{page.run.id}-2.0").first.click()
        await expect(page.locator(".decision .said")).to_have_text("Its parent run asked: pay 1")


async def test_an_approval_says_that_the_customer_has_consented(browser):
    flow = tills.till(approval=True, approver=tills.BOTH)
    async with desk(browser, "150", flow, approved, deps=tills.Bank()) as page:
        await expect(page.locator(".decision")).to_contain_text("The customer has consented")
    async with desk(browser) as page:
        await expect(button(page, "Approve")).to_be_visible()
        await expect(page.locator(".decision")).not_to_contain_text("consented")


async def test_an_argument_with_an_alias_has_one_field_which_corrects_it(browser):
    paid = []

    @tool(approval=True)
    def pay(amount: int = Field(alias="sum"), memo: str = "refund"):
        """Pay."""
        paid.append((amount, memo))

    calls = [Call("pay", {"sum": 150})]
    phase = Phase("pay", tools=[pay], calls=lambda _: calls, exits=[Exit("done")])
    async with desk(browser, workflow=Workflow("wires", phases=[phase])) as page:
        await page.get_by_text("Correct the arguments").click()
        fields = page.locator(".decision").get_by_role("group").get_by_role("textbox")
        await expect(fields).to_have_count(2)
        await page.get_by_label("sum").fill("40")
        await button(page, "Approve").click()
        await expect(told(page)).to_contain_text("sum = 40")
        await page.controller.wait(page.run.id)
        assert paid == [(40, "refund")]
