"""Catalogs that change: feeds on a real HTTP server, and local files."""

import asyncio
import gzip
import json
import logging
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from phasegate.app.commands.catalog import catalog
from phasegate.app.shops import preload
from phasegate.fsm import Controller
from phasegate.gifts import workflow
from phasegate.gifts.catalog import CatalogError
from phasegate.gifts.feeds import fetching, keeper
from phasegate.gifts.shops import catalog_health, image_origins, open_shops, refresh_catalogs

TOKEN = "tok3n-abcdefghijklmnop"
THINGS = ["Dome Tent", "Camping Stove", "Sleeping Bag", "Camping Lantern", "Hammock", "Compass"]
HEADER = "id,title,price,stock,link,image\n"


def products(price=20, count=6, in_stock=6):
    rows = (
        f"p{n},{title},{price} USD,{int(n < in_stock)},https://shop.example.com/{n},"
        f"https://img.example.com/{n}.jpg\n"
        for n, title in enumerate(THINGS[:count])
    )
    return (HEADER + "".join(rows)).encode()


class Feed(BaseHTTPRequestHandler):
    def do_GET(self):
        feed = self.server
        if self.path.startswith("/moved"):
            self.send_response(302)
            self.send_header("Location", "/products.csv")
            self.end_headers()
            return
        feed.requests.append(self.headers)
        feed.asked.set()
        feed.may_answer.wait(30)
        self.send_response(feed.status, f"Token {TOKEN}")
        self.send_header("Content-Length", str(len(feed.body) + feed.missing))
        self.end_headers()
        self.wfile.write(feed.body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def clock(monkeypatch):
    """The keeper's clock, which a test can put forward."""
    clock = SimpleNamespace(ahead=0, strftime=time.strftime, gmtime=time.gmtime)
    clock.time = lambda: time.time() + clock.ahead
    monkeypatch.setattr(keeper, "time", clock)
    return clock


@pytest.fixture
def feed():
    with ThreadingHTTPServer(("127.0.0.1", 0), Feed) as feed:
        feed.body, feed.status, feed.missing, feed.requests = products(), 200, 0, []
        feed.asked, feed.may_answer = threading.Event(), threading.Event()
        feed.may_answer.set()
        feed.address = f"127.0.0.1:{feed.server_port}"
        feed.url = f"http://{feed.address}/products.csv?key={TOKEN}"
        feed.options = {"catalogs": [feed.url], "refresh": "15m"}
        threading.Thread(target=feed.serve_forever, args=[0.01], daemon=True).start()
        yield feed
        feed.may_answer.set()
        feed.shutdown()


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "shop.csv").write_bytes(products())
    return SimpleNamespace(path=path, options={"catalogs": [str(path)]})


async def price(options, id="p0"):
    """What a run that begins now would see."""
    async with open_shops(options, None) as shops:
        (shop,) = shops.by_name.values()
        product = await shop.lookup(id)
        return product and product.price


async def test_a_feed_is_fetched_when_it_is_due(feed, clock, cache):
    assert await price(feed.options) == 20
    feed.body, clock.ahead = products(25), 800
    await refresh_catalogs(feed.options)
    assert (await price(feed.options), len(feed.requests)) == (20, 1)
    clock.ahead = 901
    await refresh_catalogs(feed.options)
    assert (await price(feed.options), len(feed.requests)) == (25, 2)
    assert catalog_health(feed.options) == []
    assert image_origins(feed.options) == ["https://img.example.com"]
    (index,) = cache.rglob("*.sqlite")
    clock.ahead = 2000
    await refresh_catalogs(feed.options)
    assert (list(cache.rglob("*.sqlite")), len(feed.requests)) == ([index], 3)  # It was unchanged.


async def test_a_run_starts_a_download_and_does_not_wait_for_it(feed, clock):
    await price(feed.options)
    feed.body, clock.ahead = products(25), 901
    feed.may_answer.clear()
    feed.asked.clear()
    assert await asyncio.gather(*(price(feed.options) for _ in range(5))) == [20] * 5
    assert await asyncio.to_thread(feed.asked.wait, 30)
    await refresh_catalogs(feed.options)
    feed.may_answer.set()
    async with asyncio.timeout(30):
        while await price(feed.options) != 25:
            await asyncio.sleep(0.01)
    assert len(feed.requests) == 2


def test_a_server_starts_without_a_hung_feed(feed, clock, monkeypatch):
    monkeypatch.setattr(keeper, "BRIEFLY", 0.01)
    preload(workflow, feed.options)
    feed.body, clock.ahead = products(25), 901
    feed.may_answer.clear()
    (shop,) = preload(workflow, feed.options).by_name.values()
    assert asyncio.run(shop.lookup("p0")).price == 20
    feed.may_answer.set()
    (shop,) = preload(workflow, feed.options, patient=True).by_name.values()
    assert asyncio.run(shop.lookup("p0")).price == 25


async def test_first_runs_share_one_download(feed):
    assert await asyncio.gather(*(price(feed.options) for _ in range(4))) == [20] * 4
    assert len(feed.requests) == 1


BAD_FILES = [
    (b"", "is empty"),
    (HEADER.encode(), "has no products in it"),
    (products(25, count=2), "has shrunk from 6 usable rows to 2"),
    (products(25).replace(b" USD", b" ???", 5), "has shrunk from 6 usable rows to 1"),
    (products(25, in_stock=0), "has no product that can be bought"),
    (b"<html>Back soon</html>", "is a web page"),
]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *(({"body": body}, cause) for body, cause in BAD_FILES),
        ({"status": 404}, "answers with HTTP 404 Not Found"),
        ({"missing": 100}, "broke off before its end"),
        ({"missing": 5_000_000_000}, "is past the limit of 4 GB"),
        ({"body": gzip.compress(products())[:-9]}, "is a damaged gzip file"),
        ({"body": f"There is no key {TOKEN}".encode()}, "has no title column"),
        ({"body": f'{{"error": key {TOKEN}}}'.encode()}, "is not valid JSON"),
    ],
)
async def test_a_bad_feed_leaves_the_last_good_copy(feed, clock, caplog, cache, change, cause):
    caplog.set_level(logging.INFO)
    await refresh_catalogs(feed.options)
    vars(feed).update(change)
    for clock.ahead in (901, 902, 1300):
        await refresh_catalogs(feed.options)
    assert (await price(feed.options), len(feed.requests)) == (20, 3)
    (problem,) = catalog_health(feed.options)
    assert problem.startswith("The last good copy, from 20")
    assert f"is in use because the feed at 127.0.0.1 {cause}" in problem
    assert caplog.messages == [problem]
    assert TOKEN[:10] not in problem + next(cache.rglob("record.json")).read_text()

    feed.body, feed.status, feed.missing, clock.ahead = products(30), 200, 0, 1700
    await refresh_catalogs(feed.options)
    assert (await price(feed.options), catalog_health(feed.options)) == (30, [])
    assert caplog.messages[1:] == ["Back in use: the feed at 127.0.0.1."]


async def test_a_feed_that_has_never_worked(feed, monkeypatch):
    monkeypatch.setattr(fetching, "SILENT_SECONDS", 0.05)
    feed.may_answer.clear()
    await refresh_catalogs(feed.options)
    problem = "the feed at 127.0.0.1 does not answer in time"
    assert catalog_health(feed.options) == [f"There is no catalog to search, because {problem}."]
    async with Controller(workflow, store=":memory:") as gifts:
        run = await gifts.start("camping, $50", options=feed.options)
        assert run.status == "paused" and problem in run.reason
        assert TOKEN not in run.model_dump_json()
        monkeypatch.setattr(fetching, "SILENT_SECONDS", 30)
        feed.may_answer.set()
        run = await gifts.resume(run.id)
    assert {card.shop for card in run.output.gifts} == {"127.0.0.1"}


async def test_a_password_a_redirect_and_gzip(feed):
    feed.body = gzip.compress(products())
    assert await price({"catalogs": [f"http://me:word@{feed.address}/moved"]}) == 20
    assert feed.requests[0]["Authorization"] == "Basic bWU6d29yZA=="


@pytest.mark.parametrize(("content", "cause"), [(None, "does not exist"), *BAD_FILES])
async def test_a_bad_file_leaves_the_last_good_copy(file, caplog, content, cause):
    await price(file.options)
    file.path.unlink()
    if content is not None:
        file.path.write_bytes(content)
    keeper._keeper.cache_clear()  # As after a restart.
    assert await price(file.options) == 20
    (problem,) = catalog_health(file.options)
    assert f"because shop.csv {cause}" in problem and caplog.messages == [problem]
    file.path.write_bytes(products(30))
    assert (await price(file.options), catalog_health(file.options)) == (30, [])


async def test_selling_out_is_not_shrinking(file):
    await price(file.options)
    file.path.write_bytes(products(25, in_stock=1))
    assert (await price(file.options), await price(file.options, "p1")) == (25, None)


async def test_the_owner_can_accept_a_shorter_catalog(feed, clock):
    await price(feed.options)
    feed.body, clock.ahead = products(25, count=2), 901
    await refresh_catalogs(feed.options)
    catalog(feed.url)
    await refresh_catalogs(feed.options)
    assert await price(feed.options) == 20
    catalog(feed.url, accept=True)
    await refresh_catalogs(feed.options)
    assert (await price(feed.options), catalog_health(feed.options)) == (25, [])


async def test_the_cache_may_be_cleared_or_unwritable(file, cache):
    await price(file.options)
    shutil.rmtree(cache)
    assert await price(file.options) == 20
    (next(cache.rglob("record.json")).with_suffix(".part")).mkdir()  # So that writing fails.
    file.path.write_bytes(products(25))
    assert await price(file.options) == 20
    assert "cannot be copied to the cache folder" in catalog_health(file.options)[0]


async def test_warnings_are_logged_once_and_are_no_ill_health(file, caplog):
    file.path.write_text("id,Name,Preis\np0,Café,5", "cp1252")
    options = file.options | {"shop_url": "shop.example.com", "currency": "EUR"}
    options |= {"columns": {"price": "Preis"}, "encoding": "cp1252"}
    assert [await price(options), await price(options)] == [5, 5]
    assert caplog.text.count("Every product links only to the shop's home page") == 1
    assert catalog_health(options) == []


async def test_one_name_for_several_catalogs_whose_ids_clash(file, tmp_path):
    file.path.write_bytes(products(count=2))
    other = tmp_path / "other.csv"
    other.write_bytes(products(count=2).replace(b"Dome Tent", b"Sleeping Bag"))
    options = {"catalogs": [file.path, other], "shop_name": "Fern & Co"}
    async with Controller(workflow, store=":memory:") as gifts:
        run = await gifts.start("camping, $50", options=options)
    assert {card.title for card in run.output.gifts} == set(THINGS[:3])
    assert {card.shop for card in run.output.gifts} == {"Fern & Co"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"catalogs": [f"ftp://127.0.0.1/{TOKEN}"]}, "must begin with http"),
        ({"catalogs": [f"http://me:a/{TOKEN}@127.0.0.1/"]}, "must begin with http"),
        ({"catalogs": f"http://127.0.0.1/{TOKEN}"}, "must be a list"),
        ({"refresh": "0m"}, "--refresh takes"),
        ({"refresh": "daily"}, "--refresh takes"),
        ({"columns": "price=Preis"}, "must map fields"),
    ],
)
async def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message) as error:
        await price(options)
    assert TOKEN not in str(error.value)


async def test_a_file_that_has_never_worked_is_named_in_full(file):
    file.path.unlink()
    with pytest.raises(CatalogError) as error:
        await price(file.options)
    assert str(error.value) == f"{file.path} does not exist"


@pytest.mark.slow
def test_the_gifts_command_refreshes_and_falls_back(feed):
    def gifts():
        flags = ["--catalog", feed.url, "--refresh", "0.001", "--shop-name", "Fern", "--json"]
        main = "from phasegate.app.cli import main; main()"
        command = [sys.executable, "-c", main, "gifts", "camping, $50", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert TOKEN not in done.stdout + done.stderr
        cards = json.loads(done.stdout)["output"]["gifts"]
        return {(card["shop"], card["price"]) for card in cards}, done.stderr

    assert gifts()[0] == {("Fern", 20)}
    feed.body = products(25, in_stock=5)
    assert gifts()[0] == {("Fern", 25)}
    feed.status = 503
    cards, log = gifts()
    assert cards == {("Fern", 25)} and "HTTP 503" in log
