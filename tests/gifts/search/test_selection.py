import random
from datetime import date, timedelta
from decimal import Decimal
from itertools import count

import pytest

from phasegate.gifts.product import Product, Profile, Shipping
from phasegate.gifts.search import Offer, delivery, objections, select
from phasegate.gifts.search.knowledge import understand
from phasegate.gifts.search.words import data, phrases

TODAY = date(2030, 3, 1)
IDS = count()


def item(title, price=20, **fields):
    fields = {"id": str(next(IDS)), "currency": "USD", "url": "https://example.com/p", **fields}
    return Product(title=title, price=price, **fields)


def person(*interests, **fields):
    return Profile(interests=list(interests), **{"budget": 50, "currency": "USD", **fields})


def choose(products, profile, rates=None, **more):
    products = [item(p) if isinstance(p, str) else p for p in products]
    offers = [Offer(shop="shop", product=product) for product in products]
    return select(offers, profile, TODAY, rates or {}, **more)


def titles(*args, **kwargs):
    return [pick.product.title for pick in choose(*args, **kwargs).picks]


@pytest.mark.parametrize(
    ("interest", "product"),
    [
        ("hiking", item("Summit Daypack 20L")),
        ("hikes", item("Steel Thermos")),
        ("hiking in the mountains", item("Ridge Backpack", description="Made for hiking.")),
        ("couch", item("Oslo Sofa in Grey")),
        ("jewellery", item("The Aurora", category="Jewelry > Necklaces")),
        ("knives", item("Chef’s Knife, 20 cm")),
        ("wine", item("Set of 4 Wine Glasses")),
        ("plays guitar", item("Woven Guitar Strap")),
        ("cookbooks", item("Weeknights", category="Books > Cooking")),
        ("falconry", item("Elk Gauntlet", description="A thick glove for falconry.")),
        ("juggling", item("Juggle Balls")),
        ("Game of Thrones", item("Game of Thrones Mug")),
        ("pokemon", item("POKÉMON Backpack")),
        ("armchair", item("Wing Chair", description="This armchair is deep.")),
    ],
)
def test_an_interest_finds(interest, product):
    assert titles([product], person(interest)) == [product.title]


@pytest.mark.parametrize(
    ("interest", "product"),
    [
        ("sofa", item("Velvet Cushion", description="Looks great on your sofa. For any sofa.")),
        ("sofa", item("Sofa Cushion", category="Sofas")),
        ("sofa", item("Blanket for Sofa")),
        ("television", item("Oak TV Stand")),
        ("movies", item("Deep Sofa", description="Ideal for movie nights.")),
        ("coffee", item("Oak Coffee Table")),
        ("dog", item("Hot Dog Roller")),
        ("cat", item("Dog Collar", category="Pets")),
        ("fishing", item("Smoked Fish")),
        ("bowling", item("Salad Bowl")),
        ("gardening", item("Garden Salad")),
        ("gardening", item("Toaster", category="Home & Garden > Appliances")),
        ("tennis", item("Diamond Tennis Bracelet")),
        ("Game of Thrones", item("Harbour Board Game")),
        ("mystery books", item("Bread Book")),
        ("falconry", item("Scarf", description="Its print recalls old falconry.")),
    ],
)
def test_an_interest_does_not_find(interest, product):
    assert titles([product], person(interest)) == []


def test_every_word_for_an_entry_calls_up_one():
    for key, entry in (data("interests") | data("things")).items():
        for phrase in phrases(",".join([key, entry.get("names", ""), entry.get("aka", "")])):
            (topic,) = understand(phrase)
            assert topic.known, phrase
            assert topic.themes or topic.kinds, phrase


def test_doubtful_matches_only_make_up_three():
    doubtful = ["Steel Flask", "Brass Compass", "Rope Hammock"]
    sure = ["Dome Tent", "Down Sleeping Bag", "Camp Stove"]
    assert sorted(titles([*doubtful, *sure, "Silk Tie"], person("camping"))) == sorted(sure)
    assert len(titles([*doubtful, sure[0]], person("camping"))) == 3


def test_picks_vary_among_interests_and_kinds():
    tents = [item(f"Camping Tent {n}", category="Camping") for n in range(8)]
    picked = titles([*tents, "Glass Teapot", "Camping Stove"], person("camping", "tea"))
    assert sorted(title[:12] for title in picked) == [
        *("Camping Stov", "Camping Tent", "Camping Tent", "Glass Teapot")
    ]
    assert len(titles(tents, person("camping"))) == 3
    assert len(titles(tents, person("tent"))) == 5


def test_a_detail_ranks_first():
    assert titles(["Gold Necklace", "Silver Necklace"], person("silver necklace"))[0][0] == "S"


def test_another_holiday_ranks_last_unless_it_is_the_occasion():
    aprons = [item("Christmas Baking Apron", 30), item("Linen Baking Apron")]
    assert titles(aprons, person("baking"))[0] == "Linen Baking Apron"
    assert titles(aprons, person("baking", occasion="Christmas"))[0] == "Christmas Baking Apron"


def test_terms_widen_the_search_but_rank_below_interests():
    picked = titles(["Leather Gauntlet", "Falconry Bell"], person("falconry"), terms=["gauntlet"])
    assert picked == ["Falconry Bell", "Leather Gauntlet"]


def test_duplicates_and_variants_leave_the_cheapest():
    products = [
        item("Dome Tent - Red, Large", 40),
        item("Blue Dome Tent", 30),
        item("Tunnel Tent", 45, gtin="00123"),
        item("Two-Person Tunnel Tent", 35, gtin="123"),
    ]
    assert sorted(titles(products, person("tent"))) == ["Blue Dome Tent", "Two-Person Tunnel Tent"]
    assert len(titles(["Green Tea", "Black Tea"], person("tea"))) == 2


def test_shown_gifts_return_only_to_make_up_three():
    tents = [item(f"Tent {n}", id=f"t{n}") for n in range(6)]
    fresh = titles(tents, person("tent"), shown=["t0", "t1", "t2"])
    assert sorted(fresh) == ["Tent 3", "Tent 4", "Tent 5"]
    again = titles(tents, person("tent"), shown=[f"t{n}" for n in range(5)])
    assert (again[0], len(again)) == ("Tent 5", 3)


@pytest.mark.parametrize(
    ("product", "fields", "objection"),
    [
        (item("Tent", in_stock=False), {}, "stock"),
        (item("Tent", "50.01"), {}, "over budget at 50.01 USD"),
        (item("Tent", 48, shipping=[Shipping(cost=5)]), {}, "53.00"),
        (item("Tent", currency="JPY"), {}, "in JPY, not USD"),
        (item("Tent", shipping=[Shipping(country="US")]), {"country": "GB"}, "ship to GB"),
        (item("Tent", shipping=[Shipping(days=3)]), {"needed_by": date(2030, 3, 3)}, "4 Mar"),
        (item("Hoop Earring"), {"avoid": ["EARRINGS"]}, "avoid"),
        (item("Estate Merlot"), {"avoid": ["alcohol"]}, "avoid"),
        (item("Hamper", description="With a bottle of wine."), {"avoid": ["alcohol"]}, "avoid"),
        (item("Glass Teapot"), {"avoid": ["tea"]}, "avoid"),
        (item("Dome Tent"), {"avoid": ["socks and camping gear"]}, "avoid"),
        (item("Weeknights", category="Books > Cooking"), {"avoid": ["cookbooks"]}, "avoid"),
        (item("Knitted Hat"), {"avoid": ["knits"]}, "avoid"),
        (item("Red Wine"), {"age": 8}, "age"),
        (item("Estate Merlot"), {"relationship": "toddler"}, "age"),
        (item("Craft Lager"), {"age": 19}, "age"),
        (item("Steak Knives"), {"age": 8}, "age"),
        (item("Party Game", adult=True), {"age": 17}, "age"),
        (item("Kids' Apron"), {"relationship": "boss"}, "age"),
        (item("Rattle", age_group="infant"), {"age": 9}, "age"),
        (item("Women's Boots"), {"gender": "male"}, "for women"),
        (item("Boots", gender="male"), {"gender": "female"}, "for men"),
    ],
)
def test_a_broken_constraint_is_named(product, fields, objection):
    (found,) = objections(product, person(**fields), TODAY, {})
    assert objection in found


@pytest.mark.parametrize(
    ("product", "fields"),
    [
        (item("Tent", 50), {"country": "GB", "needed_by": TODAY}),
        (item("Tent", shipping=[Shipping(days=3)]), {"needed_by": date(2030, 3, 4)}),
        (item("Steak Board"), {"avoid": ["tea", "", "!"]}),
        (item("Nut-Free Fudge"), {"avoid": ["nuts"]}),
        (item("Beeswax Candle"), {"avoid": ["scented candles"]}),
        (item("Root Beer Kit"), {"age": 8}),
        (item("Craft Lager"), {"age": 19, "country": "GB"}),
        (item("Baby Blue Scarf"), {"age": 40}),
        (item("Boots for Men and Women"), {"gender": "female"}),
    ],
)
def test_no_objection(product, fields):
    assert objections(product, person(**fields), TODAY, {}) == []


def test_only_the_shipping_that_is_in_time_counts():
    tent = item("Tent", 45, shipping=[Shipping(cost=0, days=9), Shipping(cost=10, days=1)])
    assert objections(tent, person(), TODAY, {}) == []
    assert "55.00" in objections(tent, person(needed_by=date(2030, 3, 3)), TODAY, {})[0]


def test_currencies_are_compared_by_rate_or_not_at_all():
    tents = [item("Dome Tent", 48, currency="EUR"), item("Ridge Tent", 3000, currency="JPY")]
    rates = {"USD": Decimal(1), "EUR": Decimal("1.08"), "JPY": Decimal("0.007")}
    assert titles(tents, person("tent"), rates) == ["Ridge Tent"]
    without = choose(tents, person("tent"))
    assert without.picks == []
    assert "EUR or JPY cannot be compared" in without.advice[0]
    assert len(titles([tents[0], "Bell Tent"], person("tent", currency=None))) == 1


@pytest.mark.parametrize(
    ("shipping", "line"),
    [
        ([], "Delivery time and cost unknown"),
        ([Shipping(country="US")], "Ships to US; time and cost unknown"),
        ([Shipping(country="US", cost=4)], "Delivery to US: time unknown, 4.00 USD shipping"),
        ([Shipping(days=2)], "Delivery: by 3 Mar, shipping cost unknown"),
        ([Shipping(cost=0, days=2)], "Delivery: by 3 Mar, free shipping"),
        ([Shipping(country="CA")], "It does not ship to US"),
    ],
)
def test_delivery_promises_only_what_is_known(shipping, line):
    assert delivery(item("Tent", shipping=shipping), person(country="US"), TODAY) == line


def test_the_advised_budget_gives_three():
    tents = [item(f"Tent {price}", price) for price in (40, 70, 90, 200)]
    assert choose(tents, person("tent")).advice[1:] == [
        "The next cheapest match is “Tent 70” at 70.00 USD.",
        "A budget of 90.00 USD would give three gifts.",
    ]
    relaxed = choose(tents, person("tent", budget=90))
    assert (len(relaxed.picks), relaxed.advice) == (3, [])


def test_the_advised_budget_is_rounded_up():
    tents = [item(f"Tent {n}", 100, currency="EUR") for n in range(3)]
    rates = {"EUR": Decimal("1.08001"), "USD": Decimal(1)}
    assert "108.01 USD" in choose(tents, person("tent"), rates).advice[1]


def test_advice_on_date_country_and_interest():
    tents = [
        item("Dome Tent", shipping=[Shipping(country="GB", days=6)]),
        item("Bell Tent", shipping=[Shipping(country="GB", days=9)]),
        item("Ridge Tent", shipping=[Shipping(country="US", days=1)]),
    ]
    advice = choose(tents, person("tent", "falconry", country="GB", needed_by=TODAY)).advice
    assert "nothing for “falconry”" in advice[0]
    assert "7 Mar" in advice[1]
    assert "do not ship to GB, only to US" in advice[2]


def test_advice_when_no_single_change_is_enough():
    (advice,) = choose([item("Red Wine", 90, in_stock=False)], person("wine")).advice
    assert "is out of stock and is over budget at 90.00 USD" in advice


@pytest.mark.parametrize("limit", [{"age": 8}, {"avoid": ["alcohol"]}])
def test_advice_does_not_name_what_is_ruled_out(limit):
    (advice,) = choose([item("Red Wine", 90)], person("wine", **limit)).advice
    assert "Wine" not in advice and ("age" in advice or "to avoid" in advice)


def test_picks_break_nothing_and_do_not_depend_on_order():
    rng = random.Random(0)
    kinds = ["Tent", "Teapot", "Red Wine", "Camping Knife", "Sofa", "Men's Hiking Boots"]
    for _ in range(40):
        ways = [Shipping(country=rng.choice(["US", "GB"]), cost=n, days=9 - n) for n in range(9)]
        products = [
            item(f"{rng.choice(kinds)} {n}", rng.randint(1, 80), shipping=rng.sample(ways, n % 3))
            for n in range(25)
        ]
        profile = person(
            *rng.sample(["camping", "tea", "wine", "hiking"], 2),
            age=rng.choice([8, 30]),
            country="US",
            needed_by=TODAY + timedelta(rng.randint(0, 9)),
        )
        picks = choose(products, profile).picks
        assert not any(objections(pick.product, profile, TODAY, {}) for pick in picks)
        assert choose(products[::-1], profile).picks == picks


def test_fresh_food_is_only_for_those_who_ask_for_food():
    steak = item("Grill Steak", category="Food > Meat")
    assert titles([steak, "BBQ Tongs"], person("bbq")) == ["BBQ Tongs"]
    assert titles([steak, "BBQ Tongs"], person("steak")) == ["Grill Steak"]


def test_equal_matches_are_spread_over_prices():
    mugs = [item(f"Mug {n}", price) for n, price in enumerate([50] * 5 + [30, 15])]
    assert [pick.product.price for pick in choose(mugs, person("mugs")).picks][:3] == [50, 30, 15]


def test_what_is_seldom_for_a_man_only_makes_up_three():
    shoes = ["Bridal Heels", "Penny Loafer", "Rain Boot", "Canvas Sneaker"]
    assert "Bridal Heels" not in titles(shoes, person("shoes", gender="male"))
    assert titles(shoes, person("heels", gender="male")) == ["Bridal Heels"]


@pytest.mark.parametrize(
    ("interest", "wanted", "other"),
    [
        ("reading glasses", item("Round Glasses"), item("Mystery Novel")),
        ("boots for hiking", item("Hiking Boots"), item("Summit Daypack")),
        ("film photography", item("Compact Camera"), item("Home Projector")),
        ("toys", item("Dog Puppet"), item("Rope Dog Toy")),
        ("cats", item("Cat Socks"), item("Cat Palm Plant")),
    ],
)
def test_a_shared_word_is_not_enough(interest, wanted, other):
    assert titles([wanted, other], person(interest)) == [wanted.title]


def test_a_gift_for_a_new_parent_suits_the_baby():
    mother = person("new baby", relationship="wife", gender="female", age=31)
    assert titles(["Baby Boy Bib", "Baby Marbles"], mother) == ["Baby Boy Bib"]
