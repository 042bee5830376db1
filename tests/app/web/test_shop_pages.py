"""The widget on a shop's own pages, in Chromium with third-party cookies blocked."""

import asyncio
import csv
import os
import re
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from gift_shops import shop, stock
from playwright.async_api import expect
from web_browser import IN_CHROMIUM, SMALL_PHONE, chromium, say, visiting
from web_service import listening, public

from phasegate import gifts
from phasegate.app.web.look import WORDS, Look
from phasegate.fsm import Controller

GUIDE = (Path(__file__).parents[3] / "docs/shop.md").read_text()
SHOP, FINDER = "www.fernandfinch.example", "gifts.example.net"
pytestmark = [*IN_CHROMIUM, pytest.mark.slow]


def from_the_guide(words):
    """The first block of code that has these words."""
    return next(b for b in re.findall(r"^```\w+\n(.*?)^```", GUIDE, re.S | re.M) if words in b)


def storefront(tag):
    """A shop whose every page has `tag()`, and styles that would wreck an unguarded widget."""
    app = FastAPI()
    head = '<meta name="viewport" content="width=device-width"><title>Shop</title>'
    head += "<style>button, iframe { display: none }</style>"
    app.get("/{path:path}")(lambda path: HTMLResponse(f"<!doctype html>{head}<h1>Shop</h1>{tag()}"))
    return app


def write_shopify_export(path):
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["Handle", "Title", "Body (HTML)", "Published", "Variant Price"])
        rows.writerows(
            [p.id.lower(), p.title, "<p>Well made.</p>", "TRUE", p.price] for p in stock()
        )


@asynccontextmanager
async def https_proxy(url, folder):
    """The address of a reverse proxy on loopback, which stands in for the guide's Caddy."""
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
        await asyncio.gather(pipe(reader, requests), pipe(answers, writer))

    server = await asyncio.start_server(relay, "127.0.0.1", ssl=tls)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()


@asynccontextmanager
async def following_the_guide(folder):
    """Run the guide's commands in a shell, and give the server's address."""
    *setup, serve = from_the_guide("phasegate serve").replace("\\\n", "").splitlines()
    # The port is the one change, since 8000 may be taken. `exec` lets the test stop the server.
    script = [from_the_guide("phasegate catalog"), *setup, f"exec env {serve} --port 0"]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    process = await asyncio.create_subprocess_exec(
        "sh", "-ec", "\n".join(script), cwd=folder, env=env, stderr=subprocess.PIPE
    )
    try:
        opening = await asyncio.wait_for(process.stderr.readuntil(b"openapi.json\n"), 90)
        yield re.search(r"http://127[\d.:]+", opening.decode())[0]
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def test_two_visitors_of_a_shop_that_followed_the_guide(tmp_path):
    write_shopify_export(tmp_path / "products.csv")
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        servers = {
            FINDER: await enter(following_the_guide(tmp_path)),
            SHOP: await enter(listening(storefront(lambda: from_the_guide("<script")))),
        }
        rules = [f"MAP {h} {await enter(https_proxy(u, tmp_path))}" for h, u in servers.items()]
        browser = await enter(chromium(*rules))

        async def shopper(request, **device):
            url = f"https://{SHOP}/"
            page = await enter(visiting(browser, url, ignore_https_errors=True, **device))
            await page.get_by_role("button", name="Need a gift idea?").click()
            widget = page.frame_locator("iframe")
            await expect(widget.get_by_role("heading", name="Fern & Finch")).to_be_visible()
            async with page.expect_response("**/runs") as started:
                await say(widget, request)
            await expect(widget.locator(".card")).to_have_count(5)
            await expect(widget.locator(".card", has_text="Fern & Finch")).to_have_count(5)
            return page, widget, await started.value

        ana, anas, anas_start = await shopper("my dad loves camping, $80")
        ben, bens, bens_start = await shopper("my aunt loves fishing, $60", **SMALL_PHONE)

        set_cookie = "() => (document.cookie = 'a=1; SameSite=None; Secure', document.cookie)"
        assert await ana.frames[1].evaluate(set_cookie) == ""
        assert await ana.context.cookies() == []

        for page, widget, own, others in (ana, anas, "Camping", "aunt"), (ben, bens, "Fish", "dad"):
            await page.goto(f"https://{SHOP}/another-page")
            await expect(widget.locator(".card", has_text=own)).to_have_count(5)
            await expect(widget.locator("body")).not_to_contain_text(others, use_inner_text=True)
        as_ben = {"Authorization": bens_start.request.headers["authorization"]}
        fetch = "async ([path, headers]) => (await fetch(path, { headers })).status"
        for start, status in (bens_start, 200), (anas_start, 404):
            assert (
                await ben.frames[1].evaluate(fetch, [start.headers["location"], as_ben]) == status
            )
        assert await ben.frames[1].evaluate(fetch, ["operator/runs", {}]) == 401
        for name in "Start over", "Send":
            await expect(bens.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)

        buy = anas.get_by_role("link", name="Buy now").first
        await expect(buy).to_have_css("background-color", "rgb(31, 111, 84)")
        async with ana.expect_popup() as opened, ana.expect_response("**/clicks"):
            await buy.click()
        link = rf"https://{SHOP}/products/camping-\w+\?utm_source=giftgenius"
        await expect(await opened.value).to_have_url(re.compile(link))
        await bens.get_by_role("button", name="Start over").click()
        await say(bens, "my nephew loves falconry, $20")
        await expect(bens.get_by_role("log")).to_contain_text("could not find")

        owner = await enter(visiting(browser, f"https://{FINDER}/totals", ignore_https_errors=True))
        await owner.get_by_label("Access token").fill((tmp_path / "owner-token").read_text())
        await owner.keyboard.press("Enter")
        await expect(owner.locator("dd")).to_have_text(["3", "3", "10", "1", "$0.00"])
        await expect(owner.locator("#unmet")).to_contain_text("falconry")


async def test_in_the_page_with_the_shop_s_look_and_polite_limits(browser):
    words = {"title": "<b>Gifts</b>", "buy": "To the shop", "too_many": "Slow down, please."}
    look = Look({"background": "#102030", "accent": "#fd0"}, words)
    inline = from_the_guide("data-into")
    pages = storefront(lambda: "<p>Text" * 80 + inline.replace(f"https://{FINDER}", http.url))
    async with (
        Controller(gifts.workflow, store=":memory:", deps=gifts.Shops(shop())) as c,
        listening(pages) as url,
        public(c, origins=[url], look=look, visitor_limit=2) as http,
        visiting(browser, url) as page,
    ):
        widget = page.frame_locator("#gift-finder iframe")
        await expect(widget.get_by_role("heading", level=1)).to_have_text("<b>Gifts</b>")
        await say(widget, "my dad loves camping, $80")
        buy = widget.get_by_role("link", name="To the shop").first
        await expect(buy).to_have_css("color", "rgb(0, 0, 0)")
        await expect(widget.locator("body")).to_have_css("background-color", "rgb(16, 32, 48)")
        await expect(widget.locator("body")).to_have_css("color", "rgb(243, 238, 231)")

        await page.evaluate("scrollTo(0, 0)")
        await page.goto(f"{url}/next")
        await expect(widget.locator(".card")).to_have_count(5)
        assert await page.evaluate("scrollY") == 0  # Restoring has not moved the shop's page.

        await page.route(
            "**/runs", lambda r: r.fulfill(status=403, json={"detail": "--flag"}), times=1
        )
        await say(widget, "cheaper")
        await expect(widget.get_by_role("alert")).to_have_text(WORDS["trouble"])
        http.service.site = replace(http.service.site, daily_cost=0)
        for refusal in WORDS["closed"], "Slow down, please.":
            await widget.get_by_role("button", name="Send").click()
            await expect(widget.get_by_role("alert")).to_have_text(refusal)
            await expect(widget.get_by_label("Your message")).to_have_value("cheaper")


async def test_the_button_waits_for_the_server_and_stays_off_a_site_that_is_not_allowed(browser):
    pages = storefront(lambda: f'<script src="{http.url}/embed.js"></script>')
    async with (
        Controller(gifts.workflow, store=":memory:") as c,
        listening(pages) as url,
        listening(pages) as other,
        public(c, origins=[url]) as http,
        visiting(browser, url) as page,
    ):
        await page.route("**/?embed=*", lambda route: route.abort(), times=1)
        await page.get_by_role("button", name="Find a gift").click()
        widget = page.frame_locator("iframe")
        await widget.get_by_label("Who is it for?").wait_for()
        await expect(page.get_by_role("alert")).to_have_count(0)
        # Real key presses, which `fill` does not make. Tab leads from Close into the frame.
        await page.keyboard.press("Tab")
        await expect(widget.get_by_label("Who is it for?")).to_be_focused(timeout=5000)
        await page.keyboard.type("my dad")
        await expect(widget.get_by_label("Who is it for?")).to_have_value("my dad", timeout=5000)
        await page.keyboard.press("Escape")
        await expect(page.get_by_role("button", name="Find a gift")).to_be_focused()

        async with page.expect_console_message(lambda m: f"--allow-origin {other}" in m.text):
            await page.goto(other)
        await expect(page.locator("phasegate-widget")).to_have_count(0)
