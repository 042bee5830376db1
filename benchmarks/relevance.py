"""How well the gifts fit: the real workflow, with the offline model, over labelled requests.

    python benchmarks/relevance.py [--catalog FILE] [--verbose] [REQUESTS.jsonl ...]

A request has a `message`, the `status` that its run should reach, the `budget` that no card may
pass, the category prefixes that `fits` lists, and a pattern that no title may hold (`avoid`). The
requests beside this file are model-labelled, for retail-demo.tsv. The exit status is 1 if under 85%
of a set's cards fit, or a constraint is broken.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from phasegate.fsm import Controller
from phasegate.gifts import Product, workflow
from phasegate.gifts.catalog import read_catalog

HERE = Path(__file__).resolve().parent
TARGET = 0.85


def broken(request, products):
    """Checked here from the labels and the catalog, not by the code under test."""
    if not 3 <= len({product.title for product in products}) == len(products) <= 5:
        yield "not three to five different cards"
    for product in products:
        if product.price > request.get("budget", product.price):
            yield f"over budget: {product.title}"
        if "avoid" in request and re.search(request["avoid"], product.title, re.I):
            yield f"to be avoided: {product.title}"


def faults(request, run, products):
    """Each way in which the run falls short, as (what to count, detail)."""
    if run.status != request["status"]:
        gave_up = run.status == "gave_up" and request["status"] == "completed"
        yield "wrongly given up" if gave_up else "other wrong ends", f"{run.status}: {run.message}"
    for product in products:
        if not product.category.startswith(tuple(request.get("fits", ()))):
            yield "unfitting", f"{product.title} ({product.category})"
    for detail in broken(request, products) if run.status == "completed" else ():
        yield "constraints broken", detail


async def measure(controller, catalog, file, verbose):
    known = {row.id: row for row in read_catalog(catalog) if isinstance(row, Product)}
    counts = Counter()
    for request in map(json.loads, file.read_text().splitlines()):
        run = await controller.start(request["message"], options={"catalogs": [str(catalog)]})
        products = (
            [known[card.id] for card in run.output.gifts] if run.status == "completed" else []
        )
        counts.update(requests=1, cards=len(products), possible=request["status"] == "completed")
        for fault, detail in faults(request, run, products):
            counts[fault] += 1
            if verbose:
                print(f"  {fault}: {request['message']} -> {detail}")
    return counts


def report(file, counts):
    fitting = counts["cards"] - counts["unfitting"]
    share = fitting / max(counts["cards"], 1)
    print(
        f"{file.name}: {counts['requests']} requests;",
        f"{fitting} of {counts['cards']} cards fit ({share:.1%});",
        f"{counts['wrongly given up']} of {counts['possible']} wrongly given up;",
        f"{counts['other wrong ends']} other wrong ends;",
        f"{counts['constraints broken']} constraints broken",
    )
    return share >= TARGET and not counts["constraints broken"]


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("requests", nargs="*", type=Path)
    retail = HERE.parents[1] / "shared" / "catalogs" / "retail-demo.tsv"
    parser.add_argument("--catalog", type=Path, default=retail)
    parser.add_argument("--verbose", action="store_true", help="list each shortfall")
    args = parser.parse_args()
    if not args.catalog.is_file():
        sys.exit(f"{args.catalog} is absent; name the catalog with --catalog.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        async with Controller(workflow, store=f"sqlite:///{folder}/runs.db") as controller:
            passed = [
                report(file, await measure(controller, args.catalog, file, args.verbose))
                for file in args.requests or sorted(HERE.glob("relevance-*.jsonl"))
            ]
    return all(passed)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
