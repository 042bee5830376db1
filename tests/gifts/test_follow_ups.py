"""What a shopper writes after cards: read by the offline rules, and by a model."""

import pytest
from gift_shops import product, shop

from phasegate.fsm import Controller
from phasegate.gifts import Shops, workflow
from phasegate.gifts.offline import OfflineModel
from phasegate.models import Call, Reply

FIRST = "my nephew, 19, loves camping, $60"
CARDS = ["Camping Hammock", "Camping Stove", "Camping Lantern", "Camping Stool", "Camping Mug"]
PRICES = dict(zip(CARDS, [47, 45, 44, 43, 12.99], strict=True))
OTHERS = {"Camping Tarp": 30, "Camping Shovel": 28, "Camping Pillow": 26, "Camp Fire Starter": 25}
OTHERS |= {"Little Camping Stove": 24, "Little Camping Hammock": 23}
WINE = {"Red Wine": 20, "White Wine": 25, "Wine Decanter": 28.95}


def stocked(prices, **more):
    return [product(title, title, price, **more) for title, price in prices.items()]


@pytest.fixture
async def talk():
    """Sends a message after the five CARDS, or after an earlier run. OTHERS are on sale by then."""
    stock, models = stocked(PRICES, description="Made of steel."), [OfflineModel()]

    class Switched(OfflineModel):
        async def complete(self, request):
            return await models[-1].complete(request)

    async def outfitter(query):
        return stock

    async with Controller(
        workflow, store=":memory:", deps=Shops(outfitter), model=Switched()
    ) as gifts:

        async def say(message, before=None, model=None):
            models.append(model or OfflineModel())
            before = before or say.first
            if before.status == "waiting":
                return await gifts.send(before.id, message)
            return await gifts.start(message, after=before.id)

        say.first = await gifts.start(FIRST)
        say.cards = titles(say.first)
        assert sorted(say.cards) == sorted(CARDS)
        stock += stocked(OTHERS | WINE)
        yield say


def titles(run):
    return [card.title for card in run.state.cards]


def unchanged(run, talk):
    return run.state.profile == talk.first.state.profile


@pytest.mark.parametrize(
    ("message", "count"),
    [
        ("show me 3 more", 3),
        ("two more please", 2),
        ("pull up 4 more", 4),
        ("what else?", 5),
        ("a couple more?", 2),
    ],
)
async def test_more_cards_are_new_and_leave_the_budget(talk, message, count):
    run = await talk(message)
    assert unchanged(run, talk) and len(titles(run)) == count and {*titles(run)} <= {*OTHERS}


@pytest.mark.parametrize(
    ("message", "places"),
    [
        ("I like 2", [1]),
        ("option 3 please", [2]),
        ("4", [3]),
        ("go with the last one, thanks", [4]),
        ("I'll take 1 and 3", [0, 2]),
        ("I prefer the first to the second", [0]),
        ("I like the third more than the first", [2]),
    ],
)
async def test_a_card_is_chosen_by_its_place(talk, message, places):
    run = await talk(message)
    assert unchanged(run, talk) and run.status == "completed"
    assert [card.title for card in run.output.gifts] == [talk.cards[at] for at in places]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("How much is the hammock?", "“Camping Hammock” costs 47.00 USD."),
        ("which is cheapest?", "“Camping Mug” costs 12.99 USD."),
        ("Is the mug OK for kids?", "I can't tell: the catalog gives no age for “Camping Mug”."),
        ("is the stove safe for a 6 year old?", "I would not give “Camping Stove” at that age."),
        ("when would the stool arrive?", "Delivery time and cost unknown"),
        ("what is the lantern made of?", "“Made of steel.” Beyond that, I can't tell."),
        ("Are these OK for kids?", "I can't tell"),
        ("do you gift wrap?", "I can't tell"),
        ("do you ship to Canada?", "Delivery"),
        ("does it cost $5 to ship?", "Delivery"),
        ("can I get the stool by Friday?", "Delivery"),
        ("I like the mug, is it ok for kids?", "no age for “Camping Mug”"),
        ("how much is the tent?", "I can't tell"),
        ("what's the difference between 1 and 2?", "“Made of steel.”"),
    ],
)
async def test_a_question_is_answered_from_the_catalog(talk, question, answer):
    run = await talk(question)
    assert (run.status, run.output.gifts) == ("completed", [])
    assert answer in run.message and unchanged(run, talk)


async def test_the_cards_can_still_be_named_after_an_answer_and_a_later_round(talk):
    asked = await talk("How much is the hammock?")
    assert titles(await talk("I'll take it", asked)) == ["Camping Hammock"]
    assert titles(await talk("the second", await talk("thanks", asked))) == [talk.cards[1]]
    assert "12.99" in (await talk("how much was the mug?", await talk("others"))).message


async def test_a_card_s_name_may_be_a_letter_off(talk):
    assert titles(await talk("I'll take the hamock")) == ["Camping Hammock"]


async def test_more_like_a_card_puts_its_kind_first(talk):
    place = ["first", "second", "third", "fourth", "fifth"][talk.cards.index("Camping Stove")]
    run = await talk(f"more like the {place}")
    assert titles(run)[0] == "Little Camping Stove" and unchanged(run, talk)


async def test_an_owned_card_rules_out_its_kind_for_good(talk):
    run = await talk(f"he already has number {talk.cards.index('Camping Hammock') + 1}")
    for each in (run, await talk("make it 100", run)):
        assert titles(each) and not any("Hammock" in title for title in titles(each))


async def test_a_new_dislike_takes_out_its_card_until_it_is_taken_back(talk):
    run = await talk("he already has a hammock")
    assert "left out “Camping Hammock”" in run.message and {*titles(run)} <= {*OTHERS}
    assert not (await talk("sorry, he also wants a hammock", run)).state.ruled_out


async def test_a_rejected_card_is_never_used_to_make_up_three(talk):
    assert "Camping Mug" in titles(await talk("make it 24"))
    run = await talk("make it 24", await talk("not the mug"))
    assert run.status == "gave_up" and "Only two gifts fit" in run.message


@pytest.mark.parametrize(
    "message",
    [
        "anything but the mug",
        "I like them all but the mug",
        "nothing like the mug",
        "less like the mug",
    ],
)
async def test_a_card_that_is_spoken_against_is_not_chosen(talk, message):
    run = await talk(message)
    assert run.state.ruled_out == ["Camping Mug"] and not run.state.like


async def test_a_card_s_number_is_no_budget_when_no_card_was_shown():
    async with Controller(workflow, store=":memory:", deps=Shops(shop())) as gifts:
        first = await gifts.start("camping, $8")
        for message, budget in ("I like 2", 8), ("option 3", 8), ("40", 40):
            assert (await gifts.start(message, after=first.id)).state.profile.budget == budget


async def test_one_message_can_say_several_things(talk):
    run = await talk("not the mug, more like the stove but under $29")
    assert (run.state.ruled_out, run.state.profile.budget) == (["Camping Mug"], 29)
    assert titles(run)[0] == "Little Camping Stove"


@pytest.mark.parametrize(
    "message", ["thanks", "No thanks, nothing else", "Thanks! He'll love unwrapping it"]
)
async def test_a_closing_line(talk, message):
    run = await talk(message)
    assert (run.status, run.output.gifts) == ("completed", [])
    assert "welcome" in run.message and unchanged(run, talk)


@pytest.mark.parametrize(
    "message",
    [
        "my dad likes wine",
        "next: dad likes wine",
        "one for my dad, he drinks wine",
        "what would you get a dad who likes wine",
        "My dad's birthday is coming up too. He likes wine.",
    ],
)
async def test_a_new_person_keeps_only_the_budget(talk, message):
    run = await talk(message, await talk("he hates wine glasses"))
    profile = run.state.profile
    assert (profile.relationship, profile.age, profile.budget) == ("dad", None, 60)
    assert (profile.interests, profile.avoid, {*titles(run)}) == (["wine"], [], {*WINE})


async def test_somebody_who_is_only_quoted_is_no_new_person(talk):
    profile = (await talk("my wife says he likes fishing")).state.profile
    assert (profile.relationship, profile.interests) == ("nephew", ["fishing", "camping"])


async def test_it_says_when_there_are_no_others(talk):
    second = await talk("show others")
    third = await talk("show others", second)
    assert sorted(titles(second) + titles(third)) == sorted(OTHERS)
    last = await talk("show others", third)
    assert (last.status, last.output.gifts) == ("completed", []) and "no other" in last.message


async def test_cheaper_is_somewhat_cheaper(talk):
    run = await talk("cheaper")
    assert run.state.profile.budget == 35 and len(titles(run)) == 5


async def test_cheaper_gives_way_if_too_few_gifts_are_that_cheap():
    shops = Shops(shop(products=stocked(PRICES)))
    async with Controller(workflow, store=":memory:", deps=shops) as gifts:
        first = await gifts.start(FIRST)
        run = await gifts.start("cheaper", after=first.id)
        assert run.state.profile.budget == 44 and "shown before" in run.message
        # The same amount is a firm limit when the shopper names it.
        assert (await gifts.start("make it 35", after=first.id)).status == "gave_up"


async def test_it_says_when_there_is_nothing_cheaper():
    shops = Shops(shop(products=stocked(dict.fromkeys(CARDS, 20))))
    async with Controller(workflow, store=":memory:", deps=shops) as gifts:
        run = await gifts.start("cheaper", after=(await gifts.start(FIRST)).id)
    assert "nothing cheaper" in run.message and run.state.profile.budget == 20


async def test_it_says_when_a_wish_or_a_likeness_finds_nothing(talk):
    assert "no good match for “tents”" in (await talk("do you have any tents?")).message
    assert "no other close match for “Camping Mug”" in (await talk("more like the mug")).message


async def test_a_message_that_changed_nothing_is_not_read_again(talk):
    run = await talk("$20 more", await talk("I like 7"))
    assert run.state.profile.budget == 80


async def test_yes_takes_the_budget_that_was_proposed(talk):
    short = await talk("now for my dad, who likes wine, $22")
    assert "A budget of 28.95 USD would give three" in short.message
    assert {*titles(await talk("yes please", short))} == {*WINE}
    assert "welcome" in (await talk("no thanks", short)).message


@pytest.mark.parametrize(
    "message",
    [
        "yes please",
        "I like 7",
        "the hammock looks flimsy",
        "he doesn't have the first one",
        "he has always wanted the hammock",
        "something more romantic",
        "maybe later",
        "not bad",
        "thanks! I'd love to see a few more before I decide",
        "my wife will kill me",
        "he lives on the 12th floor",
        "I will come back tomorrow",
        "@0 @77",
    ],
)
async def test_what_the_rules_do_not_understand_changes_nothing(talk, message):
    run = await talk(message)
    assert run.status == "waiting" and "nothing has changed" in run.message
    assert unchanged(run, talk) and not run.state.ruled_out
    assert titles(await talk("I like 1", run)) == talk.cards[:1]


class Small(OfflineModel):
    """Fills in the whole form, as a real model does, and then sorts the message as told."""

    def __init__(self, kind, **form):
        self.form = {
            "interests": ["camping"],
            "already_has": [],
            "avoid": [],
            "budget": None,
        } | form
        self.kind, self.prompts = kind, {}

    async def complete(self, request):
        self.prompts[request.phase] = request.messages[0].content
        if request.phase == "collect_profile":
            return Reply(calls=(Call("save_profile", self.form),))
        if request.phase == "follow_up":
            return Reply(calls=(Call("sort_message", {"kind": self.kind}),) * bool(self.kind))
        return await super().complete(request)


@pytest.mark.parametrize(
    ("message", "kind", "reply"),
    [
        ("the hammock looks flimsy", "reject", "I have left out “Camping Hammock”"),
        ("the hammock is in his shed", "owned", "no hammock"),
        ("the hammock speaks to me", "take", "Good choice: “Camping Hammock”"),
        ("the hammock speaks to me, got anything else?", "take", "like “Camping Hammock”"),
        ("the hammock is how much again?", "take", "costs 47.00 USD"),
        ("lose the hammock, he has one", "take", "no hammock"),
        ("what do you have along with the stove", "similar", "like “Camping Stove”"),
        ("I wonder about the hammock", "question", "47.00 USD"),
        ("keep looking", "more", "5 more gift ideas"),
        ("swap these", "change", "5 more gift ideas"),
        ("merci", "bye", "welcome"),
        ("hmm", "yes", "nothing has changed"),
        ("hmm", "take", "nothing has changed"),
        ("hmm", None, "nothing has changed"),
    ],
)
async def test_a_model_sorts_what_the_rules_are_unsure_of(talk, message, kind, reply):
    run = await talk(message, model=Small(kind))
    assert run.status == "completed" and reply in run.message


@pytest.mark.parametrize(("in_form", "budget"), [("cheaper", 35), (None, 60)])
async def test_cheaper_counts_only_if_the_model_says_so_twice(talk, in_form, budget):
    run = await talk("ouch", model=Small("cheaper", budget=in_form))
    assert run.state.profile.budget == budget


@pytest.mark.parametrize(
    ("message", "kind", "agreed"),
    [
        ("deal", "question", True),
        ("alright, why not", "no", True),
        ("with shipping?", "question", False),
        ("forget it", "no", False),
    ],
)
async def test_the_answer_to_an_offer_is_checked_against_its_words(talk, message, kind, agreed):
    short = await talk("now for my dad, who likes wine, $22")
    run = await talk(message, short, Small(kind, interests=["wine"]))
    assert (run.state.profile.budget > 22) == agreed


async def test_the_model_sees_the_cards_and_is_offered_only_what_applies(talk):
    model = Small("reject")
    await talk("the hammock looks flimsy", model=model)
    assert all(title in prompt for title in CARDS for prompt in [*model.prompts.values()][:2])
    assert "owned:" in model.prompts["follow_up"] and "bye:" not in model.prompts["follow_up"]


@pytest.mark.parametrize(
    "slip",
    [
        {"budget": "cheaper"},
        {"budget": 15},
        {"interests": []},
        {"already_has": ["Camping Stove"]},
        {"interests": ["camping", "Camping Mug"]},
    ],
)
async def test_a_slip_in_the_form_does_not_turn_a_goodbye_into_a_search(talk, slip):
    run = await talk("merci, au revoir", model=Small("bye", **slip))
    assert "welcome" in run.message and unchanged(run, talk)


async def test_the_rules_overrule_a_model_where_they_are_sure(talk):
    model = Small("bye", interests=["mug"], budget=3)
    run = await talk("show me 3 more", model=model)
    assert len(titles(run)) == 3 and unchanged(run, talk) and "follow_up" not in model.prompts


async def test_a_model_does_not_carry_interests_over_to_a_new_person(talk):
    run = await talk("my dad has a cellar", model=Small(None, interests=["camping", "wine"]))
    assert (run.state.profile.relationship, run.state.profile.interests) == ("dad", ["wine"])


async def test_an_amount_that_code_cannot_check_is_asked_for(talk):
    run = await talk("plutôt cinquante", model=Small("change", budget=50))
    assert (run.status, run.message) == ("waiting", "What is the most you would like to spend?")
    assert (await talk("50", run)).state.profile.budget == 50
