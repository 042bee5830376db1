"""Runs that release 068f999 stored go on in today's workflow. Never rewrite their journals."""

from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from gift_shops import shop

from phasegate.fsm import Controller
from phasegate.gifts import Shops, workflow
from phasegate.store import Listing, open_store


@asynccontextmanager
async def holding(name):
    lines = (Path(__file__).parent / "journals" / f"1-{name}.jsonl").read_text().splitlines()
    store = open_store(":memory:")
    await store.create(Listing("old", "gifts", None, "waiting", 0, 0), lines)
    async with Controller(workflow, store=store, deps=Shops(shop())) as controller:
        yield controller


@pytest.mark.parametrize("name", ["question", "refused-budget"])
async def test_a_question_is_answered(name):
    async with holding(name) as gifts:
        run = await gifts.resume("old")
        assert run.status == "waiting" and run.message.endswith("like to spend?")
        assert "enjoy" not in run.message
        run = await gifts.send("old", "40")
    assert run.status == "completed"
    assert (run.state.profile.budget, run.state.profile.interests) == (40, ["camping"])


async def test_a_review_is_approved():
    async with holding("review") as gifts:
        run = await gifts.approve("old", (await gifts.get("old")).pending[0].id)
    assert run.status == "completed" and len(run.output.gifts) == 5


async def test_cards_are_followed_up():
    async with holding("cards") as gifts:
        first, second = await gifts.get("old"), await gifts.start("cheaper", after="old")
    prices = [max(card.price for card in run.output.gifts) for run in (first, second)]
    assert prices[1] < prices[0] and second.state.profile.relationship == "sister"
