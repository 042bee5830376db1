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
    queries, model = [], scripted(save(budget=invented), "What is your budget?")
    run = await ask(message, Shops(shop(log=queries)), model)
    assert (run.status, run.state.profile.budget, queries) == ("waiting", None, [])
    assert run.state.profile.interests == ["camping"]
    assert "refused" in model.requests[-1].messages[-1].content


@pytest.mark.parametrize(
    ("message", "amount", "claimed", "currency"),
    [
        ("he is 40, budget 40", 40, None, "USD"),
        ("camping 45", 45, "EUR", "USD"),
        ("eighty bucks", 80, "USD", "USD"),
        ("$30-60", 30, None, "USD"),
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


@pytest.mark.parametrize(
    ("follow_up", "amount", "status"),
    [
        ("cheaper", 20, "completed"),
        ("billiger bitte", 20, "completed"),
        ("cheaper", 79, "waiting"),
        ("she hates tea", 20, "waiting"),
        ("she hates tea", 80, "completed"),
    ],
)
async def test_only_cheaper_implies_a_lower_budget(follow_up, amount, status):
    model = scripted(
        save(budget=80), save(budget=amount), "How much?", format=[cards(3, 4, 5), cards()]
    )
    async with Controller(workflow, store=":memory:", deps=Shops(shop()), model=model) as gifts:
        first = await gifts.start("camping, $80")
        assert (await gifts.start(follow_up, after=first.id)).status == status


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_strict_server_accepts_every_request(api):
    with ModelServer([save(budget=80, needed_by="in 2 weeks"), SEARCH, cards()]) as server:
        model = OpenAIModel("any", base_url=server.url, api_key="key", api=api)
        run = await ask("camping, $80, in two weeks", Shops(shop()), model)
    assert (run.status, server.rejected) == ("completed", [])


async def test_it_cannot_search_or_finish_early():
    queries, model = [], scripted([SEARCH, cards()], save(), "All done!")
    run = await ask("camping", Shops(shop(log=queries)), model)
    assert (run.status, run.phase, queries) == ("waiting", "collect_profile", [])


@pytest.mark.parametrize(
    "bad",
    [
        cards(1, 2),
        cards(1, 1, 2),
        cards(1, 2, 9),
        cards(0, 1, 2),
        cards(text=" "),
        cards(text="A steal at $1."),
        cards(call_to_action="See https://example.org"),
        "Here are your gifts!",
    ],
)
async def test_bad_cards_go_back_to_the_model(bad):
    model = scripted(save(budget=80), format=[bad, cards(2, 3, 4, 5)])
    run = await ask("camping, $80", Shops(shop()), model)
    assert (run.status, len(run.output.gifts), len(model.requests)) == ("completed", 4, 4)


async def test_facts_come_from_the_catalog_alone():
    made_up = cards(text="Light. " * 99, price=1, purchaseUrl="https://example.org", title="Yacht")
    run = await ask("camping, $80", Shops(shop()), scripted(save(budget=80), format=[made_up]))
    catalog = {p.id: (p.title, p.price, p.url, p.image_url) for p in stock()}
    assert run.status == "completed"
    for card in run.output.gifts:
        assert (card.title, card.price, card.purchaseUrl, card.imageUrl) == catalog[card.id]
        assert len(card.shortDescription) <= 200


async def test_the_last_search_asks_the_shops_that_the_model_passed_over():
    model = scripted(save(budget=80), search=[Call("search_bare")] * 2)
    shops = Shops(shop("bare", [product("1", "Teapot", 9)]), shop())
    run = await ask("camping, $80", shops, model)
    assert (run.status, list(run.path).count("search"), len(model.requests)) == ("completed", 3, 4)


async def test_a_model_that_keeps_going_back_gets_three_searches():
    model = scripted(*[save(budget=80)] * 9, search=[Call("go_to_collect_profile")] * 9)
    run = await ask("camping, $80", Shops(shop()), model)
    assert run.status in ("gave_up", "paused")
    assert sum(request.phase == "search" for request in model.requests) <= 3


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
