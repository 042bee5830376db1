"""Two operators and a fickle customer act at random, on Redis, with a worker in its own process.

An operator reads a card, rests the pointer on a button, and later clicks whatever is there by then.
The bank's ledger is a file that only the worker writes.
"""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import payments
import pytest
from playwright.async_api import Error
from web_browser import IN_CHROMIUM, visiting
from web_service import ACCOUNTS, as_user, client, listening

from phasegate.app import create_app
from phasegate.app.queue import queue_waker
from phasegate.app.web import pages
from phasegate.fsm import Controller

pytestmark = IN_CHROMIUM
TOOK_EFFECT = {
    "Approved": "approve",
    "Rejected": "reject",
    "Recorded as having happened": "happened",
    "It was set to run again": "retry",
}
NO_EFFECT = re.compile("was not recorded|did not count")
# What the card says once it has an answer to the click. If none comes, how the card stood.
ANSWER = """async (card) => {
  const result = card.querySelector(".result");
  for (let tries = 0; card.isConnected && tries < 1200; tries++) {
    const text = result.textContent;
    if (result.matches(".good") || /recorded|count/.test(text)) return text;
    await new Promise((wake) => setTimeout(wake, 50));
  }
  const pointed = [...document.querySelectorAll(":hover")].at(-1)?.outerHTML.slice(0, 80);
  return `No answer. On the page: ${card.isConnected}. ${result.className}. Pointer on ${pointed}`;
}"""


@dataclass
class Click:
    operator: str
    run: str
    amount: int  # As the operator read it, or corrected it.
    meant: str
    told: str

    @property
    def verdict(self):
        return next((v for words, v in TOOK_EFFECT.items() if self.told.startswith(words)), None)


class Operator:
    hesitations = (0.2, 0.7, 0.7, 0.7, 2)  # Seconds between aiming and clicking.

    def __init__(self, name, page, seed):
        self.name, self.page, self.random = name, page, random.Random(f"{seed} {name}")
        self.looking_at, self.clicks = None, []

    async def work(self, is_done):
        while not await is_done():
            if target := await self.open_a_run():
                await self.decide(*target)

    async def open_a_run(self):
        """One of the oldest, so that the two often meet."""
        page = self.page
        with suppress(Error):  # The list is empty, or the colleague has been quicker.
            if await page.locator("#update").is_enabled():
                await page.locator("#update").click(timeout=2000)
            rows = page.locator("#runs a:not(.gone)")
            place = self.random.randrange(max(min(await rows.count(), 3), 1))
            await rows.nth(place).click(timeout=2000)
            run = page.url.partition("#")[2]
            await page.locator("#run:visible #title", has_text=run).wait_for(timeout=10_000)
            cards = await page.locator(".decision:not(.over, .calm)").element_handles()
            return cards and (run, cards[0])

    async def decide(self, run, card):
        chance, text = self.random, await card.inner_text()
        amount = int(re.search(r"amount\s+(\d+)", text)[1])
        if "idempotency key" in text:
            meant = chance.choice(["It happened", "It happened", "run it again"])
        else:
            meant = chance.choice(["Approve"] * 4 + ["Reject"])
        try:
            if meant == "It happened":
                await (await card.query_selector("[type=checkbox]")).check(timeout=2000)
            elif meant == "Approve" and chance.random() < 0.15:
                await (await card.query_selector("summary")).click(timeout=2000)
                await (await card.query_selector("input")).fill(str(amount + 1), timeout=2000)
            button = await card.query_selector(f"button:has-text('{meant}')")
            await button.scroll_into_view_if_needed(timeout=2000)
            # A button names a corrected amount, which may have been typed at an earlier visit.
            if corrected := re.search(r"amount = (\d+)", await button.inner_text()):
                amount = int(corrected[1])
            box = await button.bounding_box()
            place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        except (Error, TypeError):  # It went out of date while the form was being filled in.
            return
        await self.page.mouse.move(*place)
        self.looking_at = run
        await asyncio.sleep(chance.choice(self.hesitations))
        await self.page.mouse.click(*place, click_count=chance.choice([1, 1, 1, 2]))
        self.clicks.append(Click(self.name, run, amount, meant, await card.evaluate(ANSWER)))
        self.looking_at = None


async def change_mind(http, operators, amounts, chance):
    """Mostly on a run that an operator is about to decide."""
    while True:
        await asyncio.sleep(chance.uniform(0.3, 3))
        if run := chance.choice(operators).looking_at:
            await http.post(f"/runs/{run}/send", json={"message": f"sorry, {next(amounts)}"})


async def act(browser, url, ledger, runs, seed):
    """All clicks, and each journaled decision as its run, its operator and its verdict."""
    chance, workflow = random.Random(seed), payments.payments
    amounts = (100 * n + chance.choice([0] * 9 + [payments.UNLUCKY]) for n in count(1))
    command = [
        Path(sys.executable).with_name("phasegate"),
        "worker",
        f"{payments.__file__}:payments",
    ]
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        worker = subprocess.Popen([*command, "--store", url], env={**os.environ, "LEDGER": ledger})
        stack.callback(lambda: (worker.kill(), worker.wait()))
        wake = await enter(queue_waker(url, workflow.name))
        controller = await enter(Controller(workflow, store=url, wake=wake))
        address = await enter(listening(create_app(controller, **ACCOUNTS)))
        http = await enter(client(address, headers=as_user("ana")))
        ids = []
        for _ in range(runs):
            message = {"message": f"Please refund {next(amounts)}"}
            ids.append((await http.post("/runs?wait=60", json=message)).json()["id"])
        operators = []
        for name in "olga", "pia":
            device = {"viewport": {"width": 1280, "height": 1000}}
            staff = {"extra_http_headers": {"Cookie": f"staff={name}"}}
            page = await enter(visiting(browser, f"{address}/operator", **device, **staff))
            operators.append(Operator(name, page, seed))

        async def is_done():
            busy = await controller.store.backlog(workflow.name)
            return not (busy or (await controller.worklist.waiting()).total)

        customer = asyncio.create_task(change_mind(http, operators, amounts, chance))
        stack.callback(customer.cancel)
        async with asyncio.timeout(120 + 15 * runs):
            await asyncio.gather(*(each.work(is_done) for each in operators))
        assert not customer.done()
        decisions = [
            (run, event.by, event.verdict)
            for run in ids
            async for event in controller.events(run)
            if event.type == "decided"
        ]
    return [click for each in operators for click in each.clicks], decisions


def unseen_payments(ledger, clicks):
    """The payments that no click meant, with that amount before the operator's eyes."""
    paid = Counter(tuple(json.loads(line)) for line in ledger.read_text().splitlines())
    return paid - Counter((c.run, c.amount) for c in clicks if c.verdict in ("approve", "retry"))


@pytest.mark.parametrize(
    "runs", [pytest.param(15, marks=pytest.mark.slow), pytest.param(200, marks=pytest.mark.optin)]
)
async def test_every_payment_was_seen_and_every_click_answered(browser, redis_url, tmp_path, runs):
    ledger = tmp_path / "ledger"
    clicks, decisions = await act(browser, redis_url, str(ledger), runs, seed=19)
    print(f"{len(ledger.read_text().splitlines())} payments, {len(clicks)} clicks:")
    for told, times in Counter(re.sub(r"\d+|olga|pia", "…", c.told) for c in clicks).most_common():
        print(f"{times:5} {told}")
    unseen = unseen_payments(ledger, clicks)
    assert not unseen, "\n".join(str(c) for c in clicks if c.run in dict(unseen.keys()))
    assert [c for c in clicks if not (c.verdict or NO_EFFECT.search(c.told))] == []
    said = [(c.run, c.operator, c.verdict) for c in clicks if c.verdict]
    assert Counter(said) == Counter(decisions) and len({run for run, *_ in said}) == runs


@pytest.mark.optin
async def test_a_page_that_replaces_its_cards_fails_that(browser, redis_url, tmp_path, monkeypatch):
    def unprotected(name, read=pages._read):
        if name == "operator/cards.js":
            adding = "for (const [key, make] of wanted) {"
            assert adding in read(name)
            return read(name).replace(adding, f"tidy(); {adding}")
        return read(name) + "isSteady = () => true;" * (name == "operator/steady.js")

    monkeypatch.setattr(pages, "_read", unprotected)
    monkeypatch.setattr(Operator, "hesitations", [3])  # Time for a card to change, mostly.
    ledger = tmp_path / "ledger"
    clicks, _ = await act(browser, redis_url, str(ledger), 25, seed=19)
    paid = {tuple(json.loads(line)) for line in ledger.read_text().splitlines()}
    never_shown = paid - {(c.run, c.amount) for c in clicks}
    print(f"{len(never_shown)} of {len(paid)} payments had an amount that no operator had read")
    assert never_shown and unseen_payments(ledger, clicks)
