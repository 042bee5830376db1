"""GiftGenius through the real controller, with its offline model."""

import asyncio
import json
import random
import subprocess
import sys
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from gift_shops import Counting, ask, product, shop, stock

from phasegate.fsm import Controller
from phasegate.gifts import Shop, Shops, workflow
from phasegate.gifts.product import Shipping
from phasegate.gifts.search import selection

HAPPY = ["collect_profile", "search", "filter", "format", "done"]


@pytest.fixture
async def gifts():
    async with Controller(workflow, store=":memory:", deps=Shops(shop())) as controller:
        yield controller


def titles(run):
    return [card.title for card in run.output.gifts]


def test_the_edges():
    assert {phase.name: {exit.to for exit in phase.exits} for phase in workflow.phases} == {
        "collect_profile": {"search", "follow_up", "done"},
        "follow_up": {"search", "collect_profile", "done"},
        "search": {"filter", "collect_profile", "gave_up"},
        "filter": {"format", "search", "collect_profile", "done", "gave_up"},
        "format": {"done", "collect_profile", "filter"},
    }
    assert (workflow.budget.steps, workflow.budget.seconds) == (12, 600)


def test_each_phase_has_its_own_tools():
    shops = Shops(shop("Acme & Co."), shop("Acme & Co."), shop("acme co"), shop("店"))
    assert [list(phase.toolbox(shops)) for phase in workflow.phases] == [
        ["save_profile"],
        ["sort_message"],
        ["search_acme_co", "search_acme_co_2", "search_acme_co__3", "search_shop"],
        ["filter_and_score_gifts"],
        ["format_gift_cards"],
    ]


async def test_the_sample_shops_answer_a_request():
    model = Counting()
    async with Controller(workflow, store=":memory:", model=model) as controller:
        run = await controller.start("for my sister who loves camping, under $80")
    assert (run.status, list(run.path), model.calls) == ("completed", HAPPY, 2)
    cards = json.loads(run.output.model_dump_json())["gifts"]
    assert 3 <= len(cards) <= 5
    for card in cards:
        assert set(card) == {
            *("id", "title", "shortDescription", "price", "currency", "imageUrl", "purchaseUrl"),
            *("callToAction", "shop", "delivery"),
        }
        assert all(card.values()) and card["price"] <= 80 and "example.com" in card["purchaseUrl"]
    assert run.output.sample and "sample data" in run.message and "sister" in run.message


async def test_the_shared_requests_end_as_labelled(shared):
    catalog = shared / "catalogs" / "retail-demo.tsv"
    rows = (line.split("\t") for line in catalog.read_text("utf-8").splitlines())
    category = {row[0]: row[-1] for row in rows}
    requests = list(map(json.loads, (shared / "gift-requests.jsonl").read_text().splitlines()))
    wrong = []
    async with Controller(workflow, store=":memory:") as controller:
        for request in requests:
            run = await controller.start(request["message"], options={"catalogs": [str(catalog)]})
            cards = run.output.gifts if run.status == "completed" else []
            assert all(card.price <= request["budget"] for card in cards)
            assert not any(request.get("avoid", "\0") in card.title.lower() for card in cards)
            fit = all(category[card.id].startswith(tuple(request["fits"])) for card in cards)
            if run.status != request["status"] or not fit:
                wrong.append((request["message"], run.status, [category[c.id] for c in cards]))
    assert len(wrong) <= len(requests) // 10, wrong


async def test_it_asks_and_searches_nothing_until_it_knows():
    queries = []
    async with Controller(workflow, store=":memory:", deps=Shops(shop(log=queries))) as gifts:
        run = await gifts.start("hi")
        assert run.status == "waiting" and "enjoy" in run.message and "spend" in run.message
        run = await gifts.send(run.id, "it's for my dad, he's 62")
        run = await gifts.send(run.id, "camping")
        assert "spend" in run.message and "enjoy" not in run.message and not queries
        run = await gifts.send(run.id, "40")
    assert run.status == "completed"
    profile = run.state.profile
    assert (profile.age, profile.budget, profile.currency) == (62, 40, "USD")


PIECES = """for my sister | dad is 62 | loves camping | not fishing | hates tea | $40 | 30-50 | 0
| 1.5k | fifty quid | $20 more | $90 less | cheaper | by 31 Feb | tomorrow | in Germany | 8 yo | ,
| . | ? | no | actually | now for my son | 45 | in euros | \u202e | ' | 999999999999k | else"""


@pytest.mark.parametrize("seed", range(10))
async def test_any_muddle_of_messages_is_answered(gifts, seed):
    chance, pieces = random.Random(seed), [piece.strip() for piece in PIECES.split("|")]
    run = await gifts.start("camping, " + chance.choice(pieces))
    for _ in range(4):
        message = " ".join(chance.sample(pieces, chance.randint(1, 5)))
        waiting = run.status == "waiting"
        run = await (gifts.send(run.id, message) if waiting else gifts.start(message, after=run.id))
        assert run.status in ("completed", "waiting", "gave_up"), (message, run.reason)
        # The check never refuses a budget that the offline model has read.
        saved = [json.loads(c.arguments) for c in run.calls if c.name == "save_profile"]
        read = saved and isinstance(saved[-1].get("budget"), float)
        assert run.state.profile.budget or not read, message


async def test_another_controller_takes_up_a_waiting_run(tmp_path):
    store = str(tmp_path / "runs.db")
    async with Controller(workflow, store=store) as gifts:
        run = await gifts.start("my sister loves camping")
    async with Controller(workflow, store=store) as gifts:
        assert (await gifts.send(run.id, "eighty")).status == "completed"


async def test_cheaper_gives_new_cards_that_cost_less(gifts):
    first = await gifts.start("she loves camping, $100")
    second = await gifts.start("Cheaper, please", after=first.id)
    assert second.status == "completed" and titles(second) != titles(first)
    prices = [[card.price for card in run.output.gifts] for run in (first, second)]
    assert max(prices[1]) < max(prices[0])


async def test_something_else_gives_other_cards(gifts):
    first = await gifts.start("she loves camping, $100")
    second = await gifts.start("something else", after=first.id)
    assert second.status == "completed" and not {*titles(first)} & {*titles(second)}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("she hates tea", {"interests": ["camping"], "avoid": ["tea"], "budget": 80}),
        ("actually make it 50", {"interests": ["camping", "tea"], "budget": 50}),
        ("65", {"budget": 65}),
        ("I can spend $20 more", {"budget": 100}),
        ("not 80, 60", {"budget": 60}),
        ("not camping, fishing", {"interests": ["fishing", "tea"], "avoid": []}),
        ("fishing instead of tea", {"interests": ["fishing", "camping"], "avoid": []}),
        ("what about fishing?", {"interests": ["fishing"]}),
        ("she also likes fishing", {"interests": ["fishing", "camping", "tea"]}),
        ("she has lost 20 pounds, and hates tea", {"budget": 80, "currency": "USD"}),
        ("she lives in Canada", {"country": "CA", "budget": 80}),
        (
            "now one for my dad, he fishes",
            {"interests": ["fishing"], "gender": "male", "age": None},
        ),
        ("sorry, I meant my brother", {"interests": ["camping", "tea"], "gender": "male"}),
    ],
)
async def test_a_follow_up_changes_the_profile(gifts, message, expected):
    first = await gifts.start("my sister, 30, loves camping and tea, $80")
    second = await gifts.start(message, after=first.id)
    assert second.status == "completed"
    assert second.state.profile.model_dump(include={*expected}) == expected
    assert not any(word in t.lower() for t in titles(second) for word in expected.get("avoid", []))


async def test_taking_back_the_only_interest_does_not_ban_it(gifts):
    run = await gifts.start("not camping", after=(await gifts.start("camping, $80")).id)
    assert (run.status, run.state.profile.interests, run.state.profile.avoid) == ("waiting", [], [])


async def test_a_follow_up_that_asks_for_nothing_gets_a_question(gifts):
    first = await gifts.start("she loves camping, $100")
    run = await gifts.start("hmm", after=first.id)
    assert run.status == "waiting" and "change" in run.message
    assert (await gifts.send(run.id, "cheaper")).status == "completed"


@pytest.mark.parametrize("message", ["something more expensive", "no budget limit"])
async def test_a_higher_budget_is_asked_for_not_guessed(gifts, message):
    first = await gifts.start("she loves camping, $30")
    run = await gifts.start(message, after=first.id)
    assert run.status == "waiting" and "spend" in run.message
    assert "For example" in (await gifts.send(run.id, "lots")).message
    assert (await gifts.send(run.id, "90")).state.profile.budget == 90


async def test_the_currency_can_be_changed_alone(gifts):
    run = await gifts.start("camping, 40 euros")
    run = await gifts.start("dollars then", after=run.id)
    assert (run.status, run.state.profile.currency) == ("completed", "USD")


async def test_it_gives_up_after_three_searches_and_says_what_to_relax(gifts):
    run = await gifts.start("she loves camping, $5")
    assert run.status == "gave_up" and list(run.path).count("search") == 3
    assert "could not find" in run.message and "10.00" in run.message
    assert (await gifts.start("ok, make it 60", after=run.id)).status == "completed"


async def test_it_does_not_pad_with_unrelated_gifts(gifts):
    run = await gifts.start("he only cares about heraldry, $70")
    assert run.status == "gave_up" and not run.state.cards


@pytest.mark.parametrize(("verb", "status"), [("plays", "completed"), ("wants a", "gave_up")])
async def test_a_second_search_widens_a_hobby_but_not_a_wish(verb, status):
    names = ["Studio Headphones", "Bluetooth Speaker", "Soprano Ukulele"]
    shops = Shops(shop(products=[product(name[:4], name, 30) for name in names]))
    assert (await ask(f"he {verb} guitar, $40", shops)).status == status


async def test_a_message_too_long_to_read_is_not_half_read(gifts):
    run = await gifts.start("camping, $80. " + "She is 5 in " * 8000 + "no tents")
    assert run.status == "waiting" and "4,000 characters" in run.message
    assert (await gifts.send(run.id, "fishing, $50")).state.profile.interests == ["fishing"]


async def test_a_deadline_binds_until_it_is_lifted():
    slow = shop(products=stock(shipping=(Shipping(days=6),)))
    async with Controller(workflow, store=":memory:", deps=Shops(slow)) as gifts:
        run = await gifts.start("camping, $80, needed tomorrow")
        assert run.status == "gave_up"
        assert run.state.profile.needed_by - datetime.now(UTC).date() <= timedelta(1)
        assert (await gifts.start("no rush after all", after=run.id)).status == "completed"


@pytest.mark.parametrize("day", ["February 30", "2020-01-01"])
async def test_an_impossible_deadline_is_asked_about_once(gifts, day):
    run = await gifts.start(f"camping gear, $80, needed by {day}")
    assert (run.status, "When is it needed?" in run.message) == ("waiting", True)
    assert (await gifts.send(run.id, "oops")).status == "completed"


@pytest.mark.parametrize(
    ("message", "understood"),
    [
        ("Halloween stuff for my niece, $30 or less", "(halloween;"),
        ("Easter gift for the twins, $30", "(easter;"),
        ("my friend just had a baby, $50", "(new baby;"),
        ("housewarming, they love tea, $50", "(tea;"),
        ("Christmas present for my brother, $50", "What do they enjoy?"),
        ("my aunt's a mechanic. $40", "(mechanic;"),
        ("cap is $50, I saw her today", "What do they enjoy?"),
        ("boots for my wife, she hikes, $180", "(boots for hiking;"),
        ("he is obsessed with Christmas. $20", "(christmas;"),
        ("toys for a spoiled beagle, $20", "(toys, beagle;"),
        ("toys for my dog, $20", "(toys, dog;"),
        ("she loves jewelry, especially silver, $80", "(silver jewelry;"),
        ("Bracelets are out, but she likes jewelry. $100", "(jewelry; no bracelets;"),
        ("flowers for mom, she can't have roses, $80", "(flowers; no roses;"),
    ],
)
async def test_what_is_understood_is_said(gifts, message, understood):
    assert understood in (await gifts.start(message)).message


async def test_a_short_range_is_widened_but_a_short_budget_is_not():
    async def shoes(query):
        stocked = {"Penny Loafer": 50, "Tassel Loafer": 90, "Canvas Sneaker": 20, "Rain Boot": 30}
        return [product(str(price), title, price) for title, price in stocked.items()]

    async with Controller(workflow, store=":memory:", deps=Shops(shoes)) as gifts:
        run = await gifts.start("loafers for my dad, $100")
        assert titles(run) == ["Tassel Loafer", "Penny Loafer", "Rain Boot"]
        assert "also looked for: shoe" in run.message
        assert (await gifts.start("loafers for my dad, $60")).status == "gave_up"


async def test_a_huge_answer_is_judged_off_the_event_loop_and_keeps_its_advice(monkeypatch):
    async def many(query):
        return [product(str(n), f"No. {n} Tent", 400 - n) for n in range(300)]

    threads, judge = set(), selection.shortlist

    def watched(*args):
        threads.add(threading.current_thread())
        return judge(*args)

    monkeypatch.setattr("phasegate.gifts.finding.shortlist", watched)
    async with Controller(workflow, store=":memory:", deps=Shops(many)) as gifts:
        run = await gifts.start("camping, $50")
    assert "“No. 299 Tent” at 101.00 USD" in run.message
    assert threads and threading.current_thread() not in threads


async def test_a_date_of_birth_is_no_deadline(gifts):
    run = await gifts.start("born 3 Jan 1990, loves camping, $80")
    assert run.status == "completed" and run.state.profile.needed_by is None


async def broken(query):
    raise ConnectionError("password=secret")


async def hung(query):
    await asyncio.Event().wait()


async def test_the_user_is_told_of_a_failed_and_a_late_shop():
    run = await ask("camping, $80", Shops(broken, hung, shop(), timeout=0.3))
    assert run.status == "completed" and len(run.output.notices) == 2
    assert "broken could not be searched" in run.message and "secret" not in run.message
    assert "hung did not answer in time" in run.message


async def test_with_no_shop_working_it_blames_the_shops():
    run = await ask("camping, $80", Shops(broken))
    assert run.status == "gave_up" and "try again later" in run.message


async def test_shops_are_searched_in_parallel():
    both = asyncio.Barrier(2)

    async def meet(query):
        await both.wait()
        return stock()

    run = await ask("camping, $80", Shops(meet, meet))
    assert run.status == "completed" and not run.output.notices
    assert len({*titles(run)}) == len(titles(run))


@pytest.mark.parametrize(
    ("budget", "priced_in", "rates", "outcome"),
    [
        ("under 40", "EUR", {}, "EUR"),
        ("$40", "CAD", {}, "CAD"),
        ("40 euros", "USD", {}, None),
        ("40 euros", "USD", {"EUR": "1.08", "USD": 1}, "EUR"),
    ],
)
async def test_currencies(budget, priced_in, rates, outcome):
    run = await ask(f"camping, {budget}", Shops(shop(products=stock(priced_in)), rates=rates))
    if outcome:
        assert (run.status, run.state.profile.currency) == ("completed", outcome)
    else:
        assert run.status == "gave_up" and "give the budget in USD" in run.message
        assert "rate" not in run.message


async def test_a_bare_budget_is_not_compared_with_two_currencies():
    async def mixed(query):
        return [*stock(), product("yen", "Camping Whistle", 1, "JPY")]

    run = await ask("camping, under 80", Shops(mixed))
    assert {card.currency for card in run.output.gifts} == {"USD"} and "JPY" in run.message


async def test_a_huge_answer_is_judged_whole_but_not_kept():
    async def everything(query):
        filler = [product(f"x{n}", f"Bolt {n}", 5, description="steel " * 800) for n in range(300)]
        return filler + stock()

    run = await ask("camping, $80", Shops(everything))
    assert run.status == "completed" and len(run.state.model_dump_json()) < 30_000


@pytest.mark.parametrize("held", ["search", "lookup"])
async def test_a_change_of_mind_midway_goes_back_to_the_profile(held):
    reached, go_on, plain = asyncio.Event(), asyncio.Event(), shop()

    async def wait_then_answer(argument):
        reached.set()
        await go_on.wait()
        return await getattr(plain, held)(argument)

    shops = Shops(replace(plain, **{held: wait_then_answer}))
    async with Controller(workflow, store=":memory:", deps=shops) as gifts:
        run = await gifts.start("she loves camping, $80", wait=False)
        await reached.wait()
        await gifts.send(run.id, "not camping, fishing", wait=False)
        go_on.set()
        run = await gifts.resume(run.id)
    assert run.status == "completed" and list(run.path).count("collect_profile") == 2
    assert all("Fishing" in title for title in titles(run))


@pytest.mark.parametrize("change", [{"in_stock": False}, {"price": Decimal(11)}, None])
async def test_a_card_that_the_catalog_no_longer_bears_out_is_dropped(change):
    plain, looked_up = shop(), []

    async def lookup(id):
        looked_up.append(id)
        found = await plain.lookup(id)
        return found if id != looked_up[0] else change and found.model_copy(update=change)

    run = await ask("camping, $80", Shops(replace(plain, lookup=lookup)))
    assert run.status == "completed" and len(run.output.gifts) == 4
    assert looked_up[0] not in [card.id for card in run.output.gifts]


@pytest.mark.parametrize(("left", "status"), [(3, "completed"), (0, "gave_up")])
async def test_picks_that_vanish_are_replaced_or_else_the_shopper_is_told(left, status):
    cheapest = shop(products=stock()[:left])
    run = await ask("camping, $80", Shops(Shop("gone", shop().search, cheapest.lookup)))
    assert (run.status, run.pending) == (status, [])
    assert {card.id for card in run.state.cards} == {each.id for each in stock()[:left]}


async def test_a_price_in_the_catalogs_own_text_stays_off_the_card():
    run = await ask("camping, $80", Shops(shop(products=stock(description="Was $99! Very light."))))
    assert {card.shortDescription for card in run.output.gifts} == {"Very light."}


async def test_options_name_the_catalogs(tmp_path):
    feed = tmp_path / "feed.tsv"
    rows = [f"{p.id}\t{p.title}\t{p.url}\t{p.price}\tin_stock" for p in stock()]
    feed.write_text("\n".join(["id\ttitle\tlink\tprice\tavailability", *rows]))
    options = {"catalogs": [str(feed)], "currency": "GBP", "model": "someone else's"}
    async with Controller(workflow, store=":memory:") as gifts:
        run = await gifts.start("fishing, 50 quid", options=options)
    assert {(card.shop, card.currency) for card in run.output.gifts} == {("feed", "GBP")}
    assert not run.output.sample


@pytest.mark.parametrize("rate", ["0", "-1", "nan", "inf", "much"])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(ValueError, match="rate for EUR"):
        Shops(shop(), rates={"EUR": rate})


def test_importing_it_loads_nothing_heavy():
    code = (
        "import sys, phasegate.gifts; print({'openai', 'redis', 'babel', 'rich'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
