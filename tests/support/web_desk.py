"""Opens a run on the operator's page, and presses its buttons as a person would."""

from contextlib import asynccontextmanager

import pytest
from payments import Bank, payments
from playwright.async_api import expect
from web_browser import visiting
from web_service import service

PHONE = {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True}
TALL = {"viewport": {"width": 1280, "height": 1500}}


@asynccontextmanager
async def desk(browser, message="150", workflow=payments, before=None, device=TALL, **settings):
    """A page with a run open. It has the `controller`, the `run` and the `bank`."""
    bank = settings.pop("deps", Bank())
    async with service(workflow, deps=bank, **settings) as http:
        run = await http.controller.start(message)
        run = await before(http.controller, run) if before else run
        async with visiting(browser, f"{http.url}/operator#{run.id}", **device) as page:
            page.controller, page.run, page.bank = http.controller, run, bank
            yield page


def approved(controller, run):
    return controller.approve(run.id, run.pending[0].id)


def button(page, name):
    return page.get_by_role("button", name=name)


def told(page, place=0):
    return page.locator(".decision").nth(place).get_by_role("alert")


async def middle(locator):
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def aim(page, target, by="mouse"):
    """Get ready to press, and give a function that presses whatever is there by then."""
    await expect(target).to_be_enabled()
    place = await middle(target)
    if by == "keyboard":
        await target.focus()
        return lambda: page.keyboard.press("Enter")
    if by == "touch":
        return lambda: page.touchscreen.tap(*place)
    await page.mouse.move(*place)
    return lambda: page.mouse.click(*place)


every_way = pytest.mark.parametrize("by", ["mouse", "keyboard", "touch"])


def device_for(by):
    return PHONE if by == "touch" else TALL
