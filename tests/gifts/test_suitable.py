"""Cards that a person would give: nothing owned or unfit, and shortfalls owned up to."""

import pytest
from gift_shops import ask, product, shop

from phasegate.gifts import Shops
from phasegate.gifts.english.draft import Draft
from phasegate.gifts.search import open_catalog
from phasegate.gifts.search.listing import Listing


def shelf(*titles, price=20, **more):
    return [product(title, title, price, **more) for title in titles]


async def picks(message, *shelves):
    run = await ask(message, Shops(shop(products=[each for one in shelves for each in one])))
    return {pick.product.title for pick in run.state.picks}, run.message


@pytest.mark.parametrize(
    ("message", "interests", "avoid"),
    [
        ("dad likes DIY, mom got him a hammer last year", ["diy"], ["hammer"]),
        ("into tools, already has 3 hammers and a cordless drill", ["tools"], ["hammers", "drill"]),
        ("loves cooking. She has a wok and two aprons", ["cooking"], ["wok", "aprons"]),
        ("she has a drawer full of socks, loves hiking", ["hiking"], ["socks"]),
        ("likes home decor, candles give her a headache", ["home decor"], ["candles"]),
        ("loves plants, but cacti she can't stand", ["plants"], ["cacti"]),
        ("he plays guitar and just bought a guitar", ["guitar"], ["second guitar"]),
        ("likes camping, doesn't have a tent yet", ["camping", "tent"], []),
        ("likes camping, a hammock would be ideal", ["camping", "hammock"], []),
        ("he would love to have a hammock", ["hammock"], []),
        ("a hoddie for my brother", ["hoodie"], []),
        ("she loves pins", ["pins"], []),
        ("a leather-free belt", ["belt"], ["leather"]),
        ("likes camping and has a tent, I'm broke", ["camping"], ["tent"]),
        ("she has a dog and a garden", ["dog", "gardening"], []),
        ("he has a huge vinyl collection", ["vinyl"], []),
        ("she loves books and has hundreds of books", ["books"], []),
        ("she has headphones but they broke", ["headphones"], []),
    ],
)
def test_what_is_owned_or_unwanted(message, interests, avoid):
    facts = Draft({}).hear_all([message], 0).facts
    assert (facts["interests"], facts["avoid"]) == (interests, avoid)


@pytest.mark.parametrize(
    ("message", "name", "value"),
    [
        ("$30 to $60", "lowest_price", 30),
        ("nothing under $30, up to 80", "lowest_price", 30),
        ("nothing under $30, up to 80", "budget", 80),
        ("at least 20, max 50", "lowest_price", 20),
        ("her favourite colour is purple", "colour", "purple"),
        ("a hoodie, in navy if possible", "colour", "navy"),
        ("loves green tea, red wine and black coffee", "colour", None),
        ("a scarf, not pink", "colour", None),
        ("my sister on the 12th floor", "needed_by", None),
        ("her party is on the 12th and she likes tea", "needed_by", "on the 12th"),
        ("my sister has a 2 year old", "age", None),
        ("my wife, who teaches children", "age", None),
    ],
)
def test_details(message, name, value):
    assert Draft({}).hear_all([message], 0).facts.get(name) == value


@pytest.mark.parametrize(
    ("message", "who", "gender"),
    [
        ("mom got him a hammer last year", None, "male"),
        ("my sister already bought her a teapot", None, "female"),
        ("dad gave her earrings", None, "female"),
        ("my wife says he likes golf", None, "male"),
        ("my son got him a mug; grandpa likes coffee", "grandpa", "male"),
        ("my kids want to get their dad a tent", "dad", "male"),
        ("my wife says she likes golf", "wife", "female"),
        ("my sister got her degree", "sister", "female"),
        ("my dad got a hammer last year", "dad", "male"),
        ("for my dad got him a hammer last year", "dad", "male"),
        ("my dad, got him a hammer last year", "dad", "male"),
        ("its my dads birthday got him a hammer last year", "dad", "male"),
    ],
)
def test_who_gives_or_tells_is_not_the_recipient(message, who, gender):
    facts = Draft({}).hear_all([message], 0).facts
    assert (facts.get("relationship"), facts.get("gender")) == (who, gender)


CAMPING = shelf("Camping Lantern", "Camping Spork", "Red Tent", "Camp Stove", "Camping Hammock")


@pytest.mark.parametrize(
    ("aside", "unwanted"),
    [
        ("he's all set for lanterns", "Camping Lantern"),
        ("lanterns fill his garage", "Camping Lantern"),
        ("I thought of a lantern, but he has one", "Camping Lantern"),
        ("Lantern? He's got two", "Camping Lantern"),
        ("a spork is what his sister is bringing", "Camping Spork"),
        ("he never carries red", "Red Tent"),
        ("he liked lanterns once, but not any more", "Camping Lantern"),
        ("red really isn't his colour", "Red Tent"),
        ("a lantern would be overkill", "Camping Lantern"),
        ("he likes hiking and inherited a lantern", "Camping Lantern"),
        ("he is at the camp every weekend", None),
        ("a lantern would be nice", None),
    ],
)
async def test_a_product_that_is_named_but_not_wished_for_is_left_out(aside, unwanted):
    found, message = await picks(f"My dad loves camping, $50. {aside}", CAMPING)
    assert {product.title for product in CAMPING} - found == {unwanted} - {None}
    assert ("could not tell whether" in message) == bool(unwanted)


async def test_a_product_in_a_story_suggests_its_pastime():
    stock = shelf("Fishing Rod", "Fishing Reel", "Fishing Net")
    assert len((await picks("he stands about in waders all day, $50", stock))[0]) == 3
    assert not (await picks("he wants waders, $50", stock))[0]


async def test_who_has_a_guitar_gets_things_for_it():
    extras = ("Guitar Strap", "Guitar Tuner", "Guitar Stand")
    found, _ = await picks("he plays guitar and has a guitar, $50", shelf("Folk Guitar", *extras))
    assert found == {*extras}


@pytest.mark.parametrize(
    ("age", "expected"),
    [(2, {"Toy Hammer"}), (8, {"Tape Measure"}), (30, {"Cutting Pliers", "Tape Measure"})],
)
async def test_a_child_gets_only_what_suits_the_age(age, expected):
    real = shelf("Cutting Pliers", "Tape Measure", category="Tools")
    toy = shelf("Toy Hammer", description="For ages 2-5.", tags=("tools",))
    found, _ = await picks(f"my daughter, {age}, hammers and tools, $50", real, toy)
    assert found == expected


@pytest.mark.parametrize(
    ("title", "more", "ages"),
    [
        ("Robot Kit", {"description": "Ages 8+."}, (8, 200)),
        ("Blocks (18 months+)", {}, (1, 200)),
        ("Marble Run", {"description": "Not suitable for children under 3 years."}, (3, 200)),
        ("Youth Tee", {"age_group": "adult"}, (6, 17)),
        ("Soft Book", {"description": "Crinkly pages for babies."}, (0, 2)),
        ("Single Malt", {"description": "Aged 12 years."}, None),
        ("Rum", {"description": "Aged 8-12 years in oak."}, None),
        ("Card Game", {"description": "For 2-4 players."}, None),
    ],
)
def test_the_ages_that_a_catalog_states(title, more, ages):
    assert Listing(product("1", title, 9, **more)).stated_ages == ages


@pytest.mark.parametrize("who", ["my friend", "my sister", "someone"])
async def test_an_adult_gets_nothing_of_a_childs(who):
    adults = ("Atlas Book", "Poetry Book", "Crew T-Shirt")
    stock = shelf("Baby's First Book", "Kids' Joke Book", "Youth T-Shirt", *adults)
    assert (await picks(f"{who} likes books and t-shirts, $50", stock))[0] == {*adults}


async def test_a_childs_things_are_offered_when_asked_for():
    stock = shelf("Baby Book", "Baby Bath Book", "Baby Animal Book")
    assert len((await picks("baby books for my friend, $50", stock))[0]) == 3


TEA = shelf("Teapot", "Blue Tea Mug", "Tea Caddy", price=35) + shelf("Wedding Tea", price=9)


@pytest.mark.parametrize(
    ("wish", "said"),
    [
        ("$30 to $40", None),
        ("$36 to $40", "These cost less than 36.00 USD."),
        ("$40, she loves blue", "are not listed in blue."),
        ("$40, for her wedding", None),
        ("$40, for her birthday", "the occasion (birthday), so I did not use it."),
    ],
)
async def test_a_preference_is_used_or_said_not_to_be(wish, said):
    run = await ask(f"my aunt likes tea, {wish}", Shops(shop(products=TEA)))
    assert [said in notice for notice in run.output.notices] == [True] * bool(said)
    titles = [card.title for card in run.output.gifts]
    assert ("Wedding Tea" in titles) == ("$30" not in wish) or said
    assert titles[0] == "Blue Tea Mug" or "blue" not in wish
    assert titles[0] == "Wedding Tea" or "wedding" not in wish


async def test_a_preference_gives_way_before_a_weak_match_is_used():
    scarves = shelf("Silk Scarf", "Wool Scarf", "Plaid Scarf")
    throws = shelf("Red Wool Blanket", price=60, category="Scarves")
    found, message = await picks("a red scarf, $50 to $100", scarves, throws)
    assert found == {scarf.title for scarf in scarves} and "not listed in red" in message
    assert "Red Wool Blanket" in (await picks("a red scarf, $100", throws))[0]


async def test_a_weak_match_is_called_one():
    _, message = await picks("camping, $50", shelf("Dome Tent", "Camp Stove", "Steel Flask"))
    assert message.endswith("“Steel Flask” is only a weak match.")


@pytest.mark.parametrize(
    ("interest", "title", "category", "matches"),
    [
        ("music", "Threadless Headset", "Bicycle parts", False),
        ("music", "Sealed Headset", "Cycling", False),
        ("drums", "Brake Drum", "Car parts", False),
        ("cycling", "Threadless Headset", "Bicycle parts", True),
        ("music", "Wireless Headset", "Electronics", True),
        ("hammock", "Rope Hammock", "Gardening", True),
    ],
)
async def test_a_word_in_another_sense_is_no_match(interest, title, category, matches):
    found, _ = await picks(f"he loves {interest}, $100", shelf(title, category=category))
    assert bool(found) == matches


async def test_a_catalog_full_of_one_kind_still_gives_variety_and_colour(tmp_path):
    rows = [(f"Camping Lantern No. {n}", 49) for n in range(60)]
    rows += [("Dome Tent", 20), ("Camp Stove", 15), ("Red Camping Mug", 5)]
    feed = tmp_path / "feed.csv"
    feed.write_text("title,price\n" + "".join(f"{title},{price}\n" for title, price in rows))
    shops = Shops(open_catalog(feed, shop_url="https://example.com", currency="USD"))
    titles = [card.title for card in (await ask("camping, $50", shops)).output.gifts]
    assert len(titles) == 5 and sum("Lantern" in title for title in titles) == 2
    assert (await ask("camping, in red, $50", shops)).output.gifts[0].title == "Red Camping Mug"
