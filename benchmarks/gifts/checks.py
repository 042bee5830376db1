"""Scores GiftGenius's cards against the labels of the cases in this folder.

As checks, in the folder of the catalogs:  phasegate eval CASES --check PATH/checks.py:cards_fit …
As a script, it sums up saved reports:     python PATH/checks.py REPORT.json …
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path


def cards_of(state):
    """Each card with its product's category. `state` is JSON, as in a report."""
    products = (p for found in state["found"].values() for p in found["products"])
    category = {product["id"]: product["category"] for product in products}
    return [card | {"category": category[card["id"]]} for card in state["cards"]]


def fits(card, case):
    by_title = case.get("titles") and re.search(case["titles"], card["title"], re.I)
    return bool(by_title) or card["category"].startswith(tuple(case["fits"]))


def over_budget(card, case):
    return card["price"] > case.get("budget", card["price"])


def disliked(card, case):
    text = f"{card['title']} {card['category']}"
    return bool(case.get("avoid") and re.search(case["avoid"], text, re.I))


def shown(run):
    return cards_of(run.state.model_dump(mode="json")) if run.status == "completed" else []


def cards_fit(run, case):
    assert run.status != "completed" or len(shown(run)) >= 3, "completed without three cards"
    unfit = [card["title"] for card in shown(run) if "fits" in case and not fits(card, case)]
    assert not unfit, unfit


def nothing_ruled_out(run, case):
    broken = [c["title"] for c in shown(run) if over_budget(c, case) or disliked(c, case)]
    assert not broken, broken


def count(report):
    counts = Counter()
    for trial in report["trials"]:
        kind, before = "requests" if len(trial["turns"]) == 1 else "conversations", []
        right = True
        for turn in trial["turns"]:
            case = turn["case"]
            cards = cards_of(turn["state"]) if turn["status"] == "completed" else []
            # A flat agent can say that it is done when it has made no cards.
            empty = turn["status"] == "completed" and len(cards) < 3
            right &= turn["status"] == case["status"] and not empty
            counts["tokens"] += round(turn["usage"]["tokens"])
            counts["seconds"] += round(turn["usage"]["seconds"])
            if "fits" in case:  # A turn that should have asked has no label for its cards.
                counts["cards"] += len(cards)
                counts["cards that fit"] += sum(fits(card, case) for card in cards)
            counts["cards over budget"] += sum(over_budget(card, case) for card in cards)
            counts["cards disliked"] += sum(disliked(card, case) for card in cards)
            if case.get("cheaper") or case.get("fresh"):
                counts["turns asking for cheaper or other cards"] += 1
                counts["… that got them"] += bool(cards and before and differ(cards, before, case))
            before = cards
        counts[kind] += 1
        counts[f"{kind} with every status right"] += right
    return counts


def differ(cards, before, case):
    if case.get("cheaper"):
        return max(card["price"] for card in cards) < max(card["price"] for card in before)
    return {card["id"] for card in cards}.isdisjoint(card["id"] for card in before)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        report = json.loads(Path(name).read_text("utf-8"))
        print(f"{name}: {report['model']}{', flat' * report['flat']}")
        for what, number in count(report).items():
            print(f"  {number:6} {what}")
