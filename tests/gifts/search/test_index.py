import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from phasegate.gifts.catalog import CatalogError
from phasegate.gifts.product import Profile
from phasegate.gifts.search import Offer, Query, open_catalog, select

TODAY = date(2030, 3, 1)
COLUMNS = ["title", "price", "availability", "shipping(country:price:max_transit_time)"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("phasegate.gifts.search.index.user_cache_path", lambda name: tmp_path)
    return tmp_path / "catalogs"


@pytest.fixture
def feed(tmp_path, cache):
    def write(*rows):
        lines = ["\t".join(["id", "link", *COLUMNS])]
        for n, fields in enumerate(rows):
            lines.append("\t".join([f"p{n}", f"https://example.com/{n}", *fields]))
        path = tmp_path / "shop #1.tsv"
        path.write_text("\n".join(lines), "utf-8")
        return path

    return write


def row(title, price=20, currency="USD", stock="in_stock", to="US", cost=0, days=2):
    return title, f"{price} {currency}", stock, f"{to}:{cost} {currency}:{days}"


def ask(*interests, rates=None, **fields):
    profile = Profile(interests=list(interests), **{"budget": 50, "currency": "USD", **fields})
    return Query(profile, [], TODAY, rates or {})


async def chosen(shop, query):
    offers = [Offer(shop=shop.name, product=product) for product in await shop.search(query)]
    assert len(offers) <= query.limit
    return select(offers, query.profile, TODAY, query.rates)


def titles(selection):
    return sorted(pick.product.title for pick in selection.picks)


async def test_a_catalog_is_a_shop(feed):
    shop = open_catalog(feed(row("Dome Tent"), row("Teapot", currency="EUR")))
    assert (shop.name, shop.currencies) == ("shop #1", {"USD", "EUR"})
    assert await shop.search(ask("camping")) == [await shop.lookup("p0")]
    assert (await shop.lookup("p0")).title == "Dome Tent"
    assert await shop.lookup("p9") is None


@pytest.mark.parametrize(
    "crowd",
    [
        lambda n: row(f"Tent {n}", 60),
        lambda n: row(f"Tent {n}", 45, cost=10),
        lambda n: row(f"Tent {n}", 40, stock="out_of_stock"),
        lambda n: row(f"Tent {n}", 40, to="GB"),
        lambda n: row(f"Tent {n}", 40, days=30),
        lambda n: row(f"Tent {n}", 40, currency="EUR"),
        lambda n: row(f"Nylon Tent {n}", 40),
        lambda n: row(f"Men's Tent {n}", 40),
        lambda n: row(f"Kids Tent {n}", 40),
        lambda n: row(f"Tent Cover {n}", 40),
    ],
)
async def test_what_fits_is_not_crowded_out(feed, crowd):
    good = ["Bell Tent", "Dome Tent", "Ridge Tent"]
    shop = open_catalog(feed(*map(crowd, range(250)), *(row(title, 9) for title in good)))
    fields = {"country": "US", "needed_by": date(2030, 3, 9), "gender": "female", "age": 30}
    assert titles(await chosen(shop, ask("tent", avoid=["nylon"], **fields))) == good


async def test_every_interest_gets_a_share(feed):
    shop = open_catalog(feed(*(row(f"Camping Tent {n}") for n in range(60)), row("Teapot")))
    assert "Teapot" in titles(await chosen(shop, ask("camping", "tea")))


async def test_the_budget_is_exact_and_converted(feed):
    rows = row("Dome Tent", "0.1", cost="0.2"), row("Bell Tent", 30, "JPY"), row("Tent", 31, "JPY")
    query = ask("tent", budget="0.3", rates={"USD": Decimal(1), "JPY": Decimal("0.01")})
    assert titles(await chosen(open_catalog(feed(*rows)), query)) == ["Bell Tent", "Dome Tent"]


async def test_the_nearest_misses_come_too(feed):
    dear = [row(f"Tent {n}", 100 + n) for n in range(40)]
    late = [row(f"Slow Tent {n}", 10 + n, days=50 - n) for n in range(40)]
    shop = open_catalog(feed(*dear, *late, row("Euro Tent", currency="EUR")))
    advice = " ".join((await chosen(shop, ask("tent", needed_by=date(2030, 3, 8)))).advice)
    earliest = f"{1 + (await shop.lookup('p79')).shipping[0].days} Mar"
    for fact in ("“Tent 0” at 100.00 USD", "budget of 102.00 USD", earliest, "Prices in EUR"):
        assert fact in advice


@pytest.mark.parametrize(
    "text", ['"', "tent* OR NEAR(", "kind:", "'; DROP TABLE words", "\0", "", "ำ", "x " * 5000]
)
async def test_words_are_never_syntax(feed, text):
    shop = open_catalog(feed(row("Teapot")))
    assert titles(await chosen(shop, ask(text, "tea", avoid=[text]))) == ["Teapot"]


async def test_an_index_is_built_once_for_each_version(feed, cache):
    counts = []
    path = feed(row("Dome Tent"))
    old = open_catalog(path, progress=counts.append)
    open_catalog(path, progress=counts.append)
    assert counts == [1]
    new = open_catalog(feed(row("Bell Tent"), row("Teapot")), progress=counts.append)
    assert counts == [1, 2]
    assert len(list(cache.iterdir())) == 1
    assert titles(await chosen(new, ask("tent"))) == ["Bell Tent"]
    assert titles(await chosen(old, ask("tent"))) == ["Dome Tent"]


def test_options_have_their_own_index(feed):
    path = feed(("Tent", "20", "in_stock", ""))
    assert open_catalog(path, currency="EUR").currencies == {"EUR"}
    assert open_catalog(path, currency="GBP").currencies == {"GBP"}


def test_a_damaged_index_is_rebuilt(feed, cache):
    path = feed(row("Tent"))
    open_catalog(path)
    next(cache.iterdir()).write_bytes(b"not a database")
    assert open_catalog(path).currencies == {"USD"}


def test_an_interrupted_build_leaves_nothing(feed, cache):
    def interrupt(count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_catalog(feed(row("Tent")), progress=interrupt)
    assert list(cache.iterdir()) == []


def test_errors_name_the_cause(feed, cache, tmp_path):
    with pytest.raises(CatalogError, match=r"absent\.tsv"):
        open_catalog(tmp_path / "absent.tsv")
    with pytest.raises(CatalogError, match=r"no product that can be bought \(row 2"):
        open_catalog(feed(row("Tent", stock="out_of_stock")))
    cache.rmdir()
    cache.touch()
    with pytest.raises(CatalogError, match="Cannot write the search index"):
        open_catalog(feed(row("Tent")))


def test_a_shop_serves_any_thread_and_loop(feed):
    places = ["US", "GB", "GB", "DE", "DE", "DE"]
    shop = open_catalog(feed(*(row(f"Tent {n}", to=to) for n, to in enumerate(places))))

    def search(country):
        query = ask("tent", country=country)
        return len(asyncio.run(chosen(shop, query)).picks)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(search, ["FR", "US", "GB", "DE"] * 3)) == [0, 1, 2, 3] * 3


def test_processes_may_build_at_once(feed, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Each waits in the middle of its build until both are there.
    code = """import sys; from phasegate.gifts.search import open_catalog
print(*open_catalog(sys.argv[1], progress=lambda count: input("building\\n")).currencies)"""
    command = [sys.executable, "-c", code, feed(row("Tent"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as two:
        assert one.stdout.readline() == two.stdout.readline() == "building\n"
        assert one.communicate("\n")[0] == two.communicate("\n")[0] == "USD\n"


def test_the_index_is_built_again_when_a_sale_ends_and_counts_skipped_rows(tmp_path, cache):
    end = datetime.now(UTC) + timedelta(seconds=2)
    path = tmp_path / "sale.tsv"
    path.write_text(
        "id\ttitle\tlink\tprice\tsale_price\tsale_price_effective_date\n"
        f"a\tTent\thttps://example.com/a\t20.00 USD\t10.00 USD\t"
        f"2020-01-01/{end:%Y-%m-%dT%H:%M:%SZ}\n"
        "b\tStove\thttps://example.com/b\t\t\t\n"
    )
    shop = open_catalog(path)
    on_sale = asyncio.run(shop.lookup("a"))
    time.sleep(max(end.timestamp() - time.time(), 0))
    assert on_sale.price == (10 if on_sale.valid_until else 20) and shop.skipped == 1
    assert asyncio.run(open_catalog(path).lookup("a")).price == 20
