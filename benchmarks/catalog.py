"""Import time, peak memory and search time on generated catalogs.

    python benchmarks/catalog.py [SIZE ...]      (default: 100000; add 1000000 for linearity)

Each size is measured in a process of its own, with an empty cache. The exit status is 1 if a target
is missed.
"""

import asyncio
import csv
import os
import random
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from decimal import Decimal
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path

from phasegate.gifts.product import Profile
from phasegate.gifts.search import Query, open_catalog
from phasegate.gifts.search.knowledge import nouns, themes
from phasegate.gifts.search.words import listed

TARGETS = {"import_s": 30, "peak_mb": 300, "search_ms": 50}  # At 100,000 products.
SEARCHES = 200
COLUMNS = "id title description link image_link price availability product_type brand"


class Zipf:
    """Draws the n-th word 1/n as often as the first, as real text does."""

    def __init__(self, words, rng):
        self.words, self.rng = list(words), rng
        self.weights = list(accumulate(1 / rank for rank in range(1, len(self.words) + 1)))

    def __call__(self, count=1):
        return " ".join(self.rng.choices(self.words, cum_weights=self.weights, k=count))


def vocabulary():
    """Kinds of product and interests, commonest first. Requests favour the same ones."""
    rng = random.Random(1)
    return rng.sample(sorted(nouns()), len(nouns())), rng.sample(sorted(themes()), len(themes()))


def generate(path, size):
    rng = random.Random(2)
    kinds, interests = vocabulary()
    syllables = [a + b for a in "bcdfghklmnprstvz" for b in "aeiou"]
    invented = ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(50_000)]
    kind, interest = Zipf(kinds, rng), Zipf(interests, rng)
    word, brand = Zipf(invented, rng), Zipf(invented[-2000:], rng)
    text = Zipf(["the", "and", "for", "with", "a", "your", *invented], rng)
    colours = sorted(listed("colours"))
    with path.open("w", newline="") as file:
        rows = csv.writer(file, delimiter="\t")
        rows.writerow(
            [*COLUMNS.split(), "shipping(country:price:max_handling_time:max_transit_time)"]
        )
        for n in range(size):
            what, theme = kind(), interest()
            title = f"{word(2)} {rng.choice(colours)} {theme if n % 3 == 0 else ''} {what}"
            about = f"This {what} {text(25)} {kind()} {text(15)} for {interest()} {text(10)}."
            links = [f"https://example.com/p/{n}", f"https://example.com/i/{n}.jpg"]
            price = f"{1 + rng.lognormvariate(3.6, 1):.2f} USD"
            stock = "in_stock" if n % 20 else "out_of_stock"
            countries = ["US", *rng.sample(["CA", "GB", "DE", "AU"], rng.randint(0, 2))]
            terms = f"{rng.choice([0, 4.95, 9.95])} USD:{rng.randint(0, 2)}:{rng.randint(1, 8)}"
            row = [n, title.title(), about, *links, price, stock, f"{theme} > {what}", brand()]
            rows.writerow([*row, ",".join(f"{to}:{terms}" for to in countries)])


def queries():
    rng, today = random.Random(3), date.today()
    kind, interest = (Zipf(words, rng) for words in vocabulary())
    for _ in range(SEARCHES):
        profile = Profile(
            interests=[rng.choice([interest, interest, kind])() for _ in range(rng.randint(1, 3))],
            avoid=[kind()] if rng.random() < 0.3 else [],
            age=rng.choice([None, None, 8, 35]),
            budget=Decimal(rng.choice([10, 25, 50, 50, 100, 300])),
            currency="USD",
            country=rng.choice([None, "US", "GB"]),
            needed_by=rng.choice([None, None, today + timedelta(days=7)]),
        )
        yield Query(profile, [], today, {})


async def search_times(shop):
    times, found = [], []
    for query in queries():
        start = time.perf_counter(), time.process_time()
        found.append(len(await shop.search(query)))
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    wall, cpu = ([1000 * seconds for seconds in column] for column in zip(*times, strict=True))
    return {
        "search_ms": statistics.median(wall),
        "search_cpu_ms": statistics.median(cpu),
        "search_p95_ms": statistics.quantiles(wall, n=20)[-1],
        "results": statistics.mean(found),
    }


def measure(path):
    os.environ["XDG_CACHE_HOME"] = str(path.parent)
    start, cpu = time.perf_counter(), time.process_time()
    open_catalog(path)
    figures = {"import_s": time.perf_counter() - start, "import_cpu_s": time.process_time() - cpu}
    start = time.perf_counter()
    shop = open_catalog(path)
    figures["reopen_ms"] = 1000 * (time.perf_counter() - start)
    figures |= asyncio.run(search_times(shop))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures["peak_mb"] = peak / (2**20 if sys.platform == "darwin" else 2**10)
    figures["file_mb"] = path.stat().st_size / 2**20
    figures["index_mb"] = sum(f.stat().st_size for f in path.parent.rglob("*.sqlite")) / 2**20
    return figures


def run(size):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "generated.tsv")
        generate(path, size)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(measure, path).result()


def missed(results):
    base = results.get(100_000)
    for size, figures in results.items() if base else ():
        if size == 100_000:
            yield from (
                f"{name} over {most}" for name, most in TARGETS.items() if base[name] > most
            )
        elif size > 100_000:
            for name in ("import_cpu_s", "peak_mb"):
                growth = figures[name] / base[name] / (size / 100_000)
                print(f"{name} for each product at {size:,}: {growth:.2f} times that at 100,000")
                if growth > 1.2:  # Allows for noise.
                    yield f"{name} grows faster than the catalog"


def main():
    results = {}
    for size in map(int, sys.argv[1:] or ["100000"]):
        results[size] = run(size)
        print(
            f"{size:,} products:", *(f"{k}={v:.1f}" for k, v in results[size].items()), flush=True
        )
    sys.exit("; ".join(missed(results)) or 0)


if __name__ == "__main__":
    main()
