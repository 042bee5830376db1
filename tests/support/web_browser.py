"""Chromium, with third-party cookies blocked. It reaches only this machine."""

import shutil
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
IN_CHROMIUM = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
    pytest.mark.asyncio(loop_scope="module"),
]
SMALL_PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=20_000)


@asynccontextmanager
async def chromium(*host_rules):
    rules = ", ".join([*host_rules, "MAP * ~NOTFOUND", "EXCLUDE 127.0.0.1"])
    flags = [f"--host-resolver-rules={rules}", "--no-proxy-server"]
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*flags, "--test-third-party-cookie-phaseout"]
        )


@pytest_asyncio.fixture(name="browser", scope="module", loop_scope="module")
async def browser_fixture():
    async with chromium() as browser:
        yield browser


@asynccontextmanager
async def visiting(browser, url, **device):
    """A page that must raise no error and break no policy."""
    async with await browser.new_context(locale="en-US", **device) as context:
        page, faults = await context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        if url:
            await page.goto(url)
        yield page
        # A chat host's policy may well keep the sample shops' images out.
        assert not [fault for fault in faults if "the image 'https://sample" not in str(fault)]


async def say(page, text):
    await page.get_by_label("Your message").fill(text)
    await expect(page.get_by_role("button", name="Send", exact=True)).to_be_enabled()
    await page.get_by_label("Your message").press("Enter")
