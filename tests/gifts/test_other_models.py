"""What code holds to, whatever the model says."""

import pytest
from gift_shops import ask, product, shop, stock
from model_server import ModelServer

from phasegate.fsm import Controller
from phasegate.gifts import Shops, workflow
from phasegate.gifts.cards import unmet_criteria
from phasegate.models import Call, OpenAIModel, ScriptedModel

SEARCH = Call("search_outfitter")


def save(**facts):
    return Call("save_profile", {"interests": ["camping"]} | facts)


def cards(*numbers, text="Good for a night outdoors.", **more):
    each = [{"number": n, "short_description": text, **more} for n in numbers or (1, 2, 3)]
    return Call("format_gift_cards", {"cards": each})


def scripted(*collect, search=(SEARCH,) * 2, format=None):
    script = {"collect_profile": collect, "search": search, "format": format or [cards()]}
    return ScriptedModel(script)


@pytest.mark.parametrize(
    ("message", "invented"),
    [
        ("my dad is 62 and loves camping", 62),
        ("for a 30 year old who loves camping", 30),
        ("Grandpa, 78, loves camping", 78),
        ("he turns fifty and loves camping", 50),
        ("he has loved camping since 2019", 2019),
        ("camping with his 3 kids", 3),
        ("camping, by 20 March", 20),
        ("camping for a 40th birthday", 40),
        ("camping, at least $20", 20),
        ("he loves camping", 50),
        ("he loves camping, $40", 400),
        ("something cheaper for camping", 25),
        ("Mein Vater ist 62 Jahre alt und zeltet gern", 62),
        ("Mein Vater ist 62 und zeltet gern, höchstens 40 €", 62),
    ],
)
async def test_an_invented_budget_is_refused_and_the_user_is_asked(message, invented):
    queries, model = [], scripted(save(budget=invented))
    run = await ask(message, Shops(shop(log=queries)), model)
    assert (run.status, run.state.profile.budget, queries) == ("waiting", None, [])
    assert run.state.profile.interests == ["camping"]
    assert run.message == "What is the most you would like to spend?"


@pytest.mark.parametrize(
    ("message", "amount", "claimed", "currency"),
    [
        ("he is 40, budget 40", 40, None, "USD"),
        ("camping 45", 45, "EUR", "USD"),
        ("eighty bucks", 80, "USD", "USD"),
        ("$30 or $60", 30, None, "USD"),
        ("1.5k", 1500, None, "USD"),
        ("49,99 €", 49.99, "USD", "EUR"),
        ("up to 60, in euros", 60, None, "EUR"),
        ("Mein Vater ist 62, höchstens 40", 40, None, "USD"),
        ("pour mon père, 1 000 euros", 1000, "EUR", "EUR"),
        ("legfeljebb 20000 forint", 20000, "HUF", "HUF"),
        ("父へ、予算は9000円です", 9000, "JPY", "JPY"),
        ("ميزانيتي ٥٠", 50, None, "USD"),
    ],
)
async def test_a_budget_that_the_user_gave_is_accepted(message, amount, claimed, currency):
    shops = Shops(shop(), rates={"USD": 1, "EUR": 1.1, "HUF": 0.003, "JPY": 0.007})
    run = await ask(message, shops, scripted(save(budget=amount, currency=claimed)))
    assert run.status == "completed"
    assert (float(run.state.profile.budget), run.state.profile.currency) == (amount, currency)


async def follow_up(message, report, first="my sister loves camping and tea, no nets, $80"):
    """The run after cards, when the model reports this of the next message."""
    opening = save(budget=80, interests=["camping", "tea"], avoid=["nets"])
    model = scripted(opening, Call("save_profile", report), format=[cards(3, 4, 5), cards()])
    async with Controller(workflow, store=":memory:", deps=Shops(shop()), model=model) as gifts:
        return await gifts.start(message, after=(await gifts.start(first)).id)


@pytest.mark.parametrize(
    ("message", "reported", "budget"),
    [
        ("make it 50", 50, 50),
        ("make it 50", None, 50),
        ("make it 50", 80, 50),
        ("fifty", None, 50),
        ("$20 more", 20, 100),
        ("$20 more", 100, 100),
        ("show me 3 more", None, 80),
        ("option 3 please", None, 80),
        ("she once gave me a $200 coat, but show others", None, 80),
        ("the $45 one is nice, more like that", 45, 80),
        ("I like 2", 2, 80),
        ("$80 was a mistake, make it 20", 80, 20),
        ("last year it was a $200 coat, but now $30 max", 200, 30),
        ("between 30 and 60", 60, 60),
        ("she hates tea", 80, 80),
        ("she hates tea", 20, None),
        ("something more expensive", 80, None),
    ],
)
async def test_code_checks_the_amount_of_a_follow_up(message, reported, budget):
    run = await follow_up(message, {"budget": reported})
    assert run.state.profile.budget == budget
    assert run.status == ("completed" if budget else "waiting")


@pytest.mark.parametrize(
    ("message", "report"),
    [
        ("cheaper", {}),
        ("billiger bitte", {"budget": 79}),
        ("halvempaa, kiitos", {"budget": "cheaper"}),
    ],
)
async def test_code_works_out_what_cheaper_means(message, report):
    expected = (await follow_up("cheaper", {})).state.profile.budget
    assert (await follow_up(message, report)).state.profile.budget == expected < 50


@pytest.mark.parametrize("reported", ["cheaper", 25])
async def test_a_range_that_the_model_could_not_write_is_read_by_the_rules(reported):
    run = await ask("camping, $25-50", Shops(shop()), scripted(save(budget=reported)))
    assert (run.status, run.state.profile.budget) == ("completed", 50)


async def test_an_older_amount_does_not_come_back():
    model = ScriptedModel(
        {"collect_profile": [save(budget=n) for n in (80, 40, 80)], "format": lambda _: cards()}
    )
    async with Controller(workflow, store=":memory:", deps=Shops(shop()), model=model) as gifts:
        run = await gifts.start("camping, $80")
        for message in ("no, $40", "others please"):
            run = await gifts.start(message, after=run.id)
    assert (run.status, run.state.profile.budget) == ("completed", 40)


@pytest.mark.parametrize(
    ("message", "report", "interests", "avoid"),
    [
        ("others", {"interests": [], "avoid": []}, ["camping", "tea"], ["nets"]),
        ("she owns a tent", {"avoid": ["tent"]}, ["camping", "tea"], ["nets", "tent"]),
        ("she hates tea", {"interests": ["camping", "tea"]}, ["camping"], ["nets", "tea"]),
        ("others", {"interests": ["camping", "net"]}, ["camping", "tea"], ["nets"]),
        ("I said no nets!", {"interests": ["camping", "nets"]}, ["camping"], ["nets"]),
        (
            "the net is wrong",
            {"interests": ["net"], "avoid": ["net"]},
            ["camping", "tea"],
            ["nets"],
        ),
        ("she hates fishing", {"interests": ["tea", "fishing"]}, ["tea"], ["nets", "fishing"]),
        ("hm", {"already_has": ["stove", "camping gear"]}, ["camping", "tea"], ["nets", "stove"]),
        ("she has no stove yet", {"interests": ["camping stove"]}, ["camping stove"], ["nets"]),
        ("a net after all", {"interests": ["camping", "net"]}, ["camping", "net"], []),
        ("she is lost without fishing", {"interests": ["fishing"]}, ["fishing"], ["nets"]),
    ],
)
async def test_dislikes_stand_until_the_shopper_lifts_them(message, report, interests, avoid):
    profile = (await follow_up(message, report)).state.profile
    assert (profile.interests, profile.avoid) == (interests, avoid)


@pytest.mark.parametrize("vague", ["gift", "birthday present", "sister", "christmas", "?"])
async def test_a_word_that_names_no_interest_is_not_searched_for(vague):
    model = scripted(save(interests=[vague], budget=40))
    run = await ask("A Christmas present for my sister, $40", Shops(shop()), model)
    assert run.status == "waiting" and run.message.startswith("What do they enjoy?")


@pytest.mark.parametrize("day", ["2020-01-01", "tomorrow", "soon"])
async def test_an_invented_date_is_dropped(day):
    run = await ask("camping, $80", Shops(shop()), scripted(save(budget=80, needed_by=day)))
    assert (run.status, run.state.profile.needed_by) == ("completed", None)


@pytest.mark.parametrize("aside", ["she got back from a trip today", "born on 3 March"])
async def test_a_date_in_a_story_is_no_deadline(aside):
    run = await ask(f"camping, $80, {aside}", Shops(shop()), scripted(save(budget=80)))
    assert (run.status, run.state.profile.needed_by) == ("completed", None)


async def test_rules_read_an_answer_that_the_model_misses():
    model = scripted(*[save(interests=[], budget=80)] * 2)
    async with Controller(workflow, store=":memory:", deps=Shops(shop()), model=model) as gifts:
        run = await gifts.send((await gifts.start("a gift, $80")).id, "camping")
    assert (run.status, run.state.profile.interests) == ("completed", ["camping"])


async def test_rules_read_the_details_that_the_form_leaves_out():
    model = scripted(save(budget=80))
    run = await ask("my son, 9, camps. $80, in 2 weeks, to Canada", Shops(shop()), model)
    profile = run.state.profile
    assert (profile.relationship, profile.age, profile.country) == ("son", 9, "CA")
    assert (profile.needed_by - run.state.today).days == 14
    assert "age" not in model.requests[0].tools[0].parameters["properties"]


async def test_text_in_place_of_the_form_is_not_shown():
    run = await ask("camping, $80", Shops(shop()), scripted('Sure! {"budget": 80'))
    assert run.status == "waiting" and run.message.startswith("What do they enjoy")


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_strict_server_accepts_every_request(api):
    with ModelServer([save(budget=80, needed_by="in 2 weeks"), cards()]) as server:
        model = OpenAIModel("any", base_url=server.url, api_key="key", api=api)
        run = await ask("camping, $80, in two weeks", Shops(shop()), model)
    assert (run.status, server.rejected) == ("completed", [])


async def test_it_cannot_search_or_finish_early():
    queries, model = [], scripted([SEARCH, cards()])
    run = await ask("camping", Shops(shop(log=queries)), model)
    assert (run.status, run.phase, queries) == ("waiting", "collect_profile", [])


@pytest.mark.parametrize("numbers", [(1, 2), (1, 1, 2), (1, 2, 9), (0, 1, 2)])
async def test_too_few_cards_are_made_up_from_the_picks(numbers):
    model = scripted(save(budget=80), format=[cards(*numbers)])
    run = await ask("camping, $80", Shops(shop(products=stock(description="Light. Dry."))), model)
    texts = [card.shortDescription for card in run.output.gifts]
    assert texts == ["Good for a night outdoors."] * 2 + ["Light."] * 3


@pytest.mark.parametrize(
    "bad",
    [
        cards(text=" "),
        cards(text="..."),
        cards(text=None),
        cards(text="A steal at $1.", call_to_action="See https://example.org"),
        cards(text='{"number": 1}'),
        cards(text="On and on " * 30),
        "Here are your gifts!",
        Call("format_gift_cards", {"cards": "all"}),
        Call("go_to_collect_profile"),
    ],
)
async def test_a_card_falls_back_on_the_catalogs_words(bad):
    model = scripted(*[save(budget=80)] * 2, format=lambda _: bad)
    run = await ask("camping, $80", Shops(shop(products=stock(description="Light. Dry."))), model)
    assert {(c.shortDescription, c.callToAction) for c in run.output.gifts} == {
        ("Light.", "Buy now")
    }


async def test_a_script_that_also_searches_still_completes():
    run = await ask(
        "camping, $80", Shops(shop()), ScriptedModel([save(budget=80), SEARCH, cards()])
    )
    assert run.status == "completed"


async def test_facts_come_from_the_catalog_alone():
    made_up = cards(text="Light. " * 99, price=1, purchaseUrl="https://example.org", title="Yacht")
    run = await ask("camping, $80", Shops(shop()), scripted(save(budget=80), format=[made_up]))
    catalog = {p.id: (p.title, p.price, p.url, p.image_url) for p in stock()}
    assert run.status == "completed"
    for card in run.output.gifts:
        assert (card.title, card.price, card.purchaseUrl, card.imageUrl) == catalog[card.id]
        assert len(card.shortDescription) <= 200


async def test_the_model_explains_an_unfamiliar_interest():
    terms = Call("search_outfitter", {"terms": ["tent", "bivouacking hat"]})
    model = scripted(save(budget=80, interests=["bivouacking"]), search=[terms])
    tents = [product(name, f"{name} Tent", 30) for name in ("Dome", "Ridge", "Tunnel")]
    shops = Shops(shop("bare", [product("1", "Teapot", 9)]), shop(products=tents))
    run = await ask("bivouacking, $80", shops, model)
    assert (run.status, list(run.path).count("search"), len(model.requests)) == ("completed", 2, 3)
    assert run.message.endswith("I also looked for: tent.")


async def test_a_familiar_interest_needs_no_model_to_give_up():
    model = scripted(save(budget=5))
    run = await ask("camping, $5", Shops(shop()), model)
    assert (run.status, len(model.requests)) == ("gave_up", 1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda s: s.cards.pop(),
        lambda s: s.cards.__setitem__(0, s.cards[1]),
        lambda s: setattr(s.cards[0], "price", 0.5),
        lambda s: setattr(s.cards[0], "id", "made-up"),
        lambda s: setattr(s.cards[0], "callToAction", ""),
        lambda s: setattr(s.profile, "budget", 1),
        lambda s: setattr(s.profile, "avoid", [s.cards[0].title.split()[-1].lower()]),
    ],
)
async def test_the_criteria_for_done(spoil):
    run = await ask("camping, $80", Shops(shop()), scripted(save(budget=80)))
    state = run.state.model_copy(deep=True)
    assert not unmet_criteria(state)
    spoil(state)
    assert unmet_criteria(state)
