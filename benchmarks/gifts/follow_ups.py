"""Measures how many follow-ups do as asked, on the sample shops.

    python benchmarks/gifts/follow_ups.py CASES [--model NAME --base-url URL]

The model reads only the follow-ups. The first request, the searches and the cards' texts are left
to the offline rules, so that every model is asked about the same cards.
"""

import argparse
import asyncio
import json
import re
from collections import Counter
from pathlib import Path
from statistics import median

from phasegate.fsm import Controller
from phasegate.gifts import workflow
from phasegate.gifts.moves import GOODBYE
from phasegate.gifts.offline import OfflineModel
from phasegate.gifts.questions import NOT_UNDERSTOOD
from phasegate.models import OpenAIModel


class Reader(OfflineModel):
    """The offline model, except that a real one reads the message while `reading` is set."""

    def __init__(self, real):
        self.real, self.reading, self.requests = real, False, 0

    async def complete(self, request):
        if self.real and self.reading and request.phase in ("collect_profile", "follow_up"):
            self.requests += 1
            return await self.real.complete(request)
        return await super().complete(request)


def does_as_asked(case, before, run):
    old, new = before.state, run.state
    titles = [card.title for card in new.cards]
    earlier = [card.title for card in old.seen]
    meant = next((title for title in earlier if re.search(case.get("card", "$^"), title)), None)
    same = new.profile == old.profile
    kept = (new.profile.interests, new.profile.budget) == (
        old.profile.interests,
        old.profile.budget,
    )
    fresh = {*titles}.isdisjoint(earlier) and bool(titles or "no other" in run.message)
    if run.status != "completed" or run.message == NOT_UNDERSTOOD:
        return False
    match case["does"]:
        case "more":
            return same and fresh
        case "choose":
            return same and titles == [meant]
        case "answer":
            return same and not titles and bool(re.search(case["says"], run.message))
        case "similar":
            return same and fresh and bool(new.like) and new.like.title == meant
        case "rule out":
            return kept and fresh and meant in new.ruled_out
        case "close":
            return same and run.message == GOODBYE
        case "new person":
            interests = ", ".join(new.profile.interests)
            forgotten = {*old.profile.interests}.isdisjoint(new.profile.interests)
            person = new.profile.relationship == case["person"] and new.profile.age is None
            return person and forgotten and bool(re.search(case["interest"], interests))
        case "cheaper":
            prices = [card.price for card in old.cards]
            somewhat = median(prices) / 2 <= new.profile.budget < max(prices)
            return somewhat and bool(titles) and new.profile.interests == old.profile.interests
        case "agree":
            return new.profile.budget == old.offered_budget and len(titles) >= 3
    raise ValueError(f"No such label: {case['does']!r}")


async def measure(cases, real):
    model, passed, counts = Reader(real), Counter(), Counter()
    async with Controller(workflow, store=":memory:", model=model) as gifts:
        for case in cases:
            before, model.reading = None, False
            for message in case["after"]:
                before = await gifts.start(message, after=before and before.id)
            model.reading = True
            run = await gifts.start(case["message"], after=before.id)
            right = does_as_asked(case, before, run)
            counts[case["does"]] += 1
            passed[case["does"]] += right
            if not right:
                calls = [call.arguments for call in run.calls[:2]]
                print(
                    f"{case['message']!r} ({case['does']}): {run.message[:120]} {calls}", flush=True
                )
    for kind, count in counts.items():
        print(f"{passed[kind]:3} of {count:3} {kind}")
    print(f"{passed.total():3} of {counts.total():3} in all, with {model.requests} requests")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    given = parser.parse_args()
    lines = given.cases.read_text("utf-8").splitlines()
    real = OpenAIModel(given.model, given.base_url) if given.model else None
    asyncio.run(measure([*map(json.loads, lines)], real))
