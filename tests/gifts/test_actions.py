"""The form and the cards' buttons, and what the owner is told of requests that found nothing."""

import pytest
from gift_shops import product, shop, stock

from phasegate.fsm import Controller
from phasegate.gifts import Shops, workflow
from phasegate.gifts.offline import OfflineModel
from phasegate.gifts.presenter import GiftPresenter
from phasegate.models import Call, Reply

presenter = GiftPresenter()
MORE = [product(title, title, 11) for title in ("Running Belt", "Tiny Camping Lantern")]


class Misreader(OfflineModel):
    """Whenever it is asked to read, it finds running."""

    readings = 0

    async def complete(self, request):
        if request.phase != "collect_profile":
            return await super().complete(request)
        self.readings += 1
        return Reply(calls=(Call("save_profile", {"interests": ["running"], "budget": 999}),))


@pytest.fixture
async def gifts():
    shops = Shops(shop(products=[*stock(), *MORE]))
    async with Controller(workflow, store=":memory:", deps=shops) as controller:
        yield controller


async def act(gifts, action, before=None):
    message, state = presenter.action(action, before)
    return await gifts.start(message, state=state, after=before and before.id)


def form(**fields):
    return {"type": "profile", "fields": fields}


async def test_the_form_is_not_read_as_text():
    model = Misreader()
    fields = {"recipient": "my running coach", "interests": ["Tea", "Turkey"], "budget": "40"}
    async with Controller(workflow, store=":memory:", deps=Shops(shop()), model=model) as gifts:
        run = await act(gifts, form(**fields))
        profile = run.state.profile
        assert (profile.interests, profile.country, profile.currency) == (
            ["tea", "turkey"],
            None,
            "USD",
        )
        assert all("Tea" in card.title for card in run.output.gifts) and not model.readings
        assert "for your running coach" in run.message

        run = await act(gifts, form(**fields | {"budget": None}))
        assert run.message == "What is the most you would like to spend?"
        assert run.state.profile.interests == ["tea", "turkey"]


async def test_what_the_form_lacks_is_asked_for_and_can_come_by_either_way(gifts):
    waiting = await act(gifts, form(interests=["tea"]))
    assert (await act(gifts, form(budget=30), waiting)).status == "completed"
    assert (await gifts.send(waiting.id, "30")).status == "completed"


async def test_a_correction_replaces_only_its_fields(gifts):
    first = await gifts.start("my sister, 30, loves camping, no tents, $80")
    run = await act(gifts, form(recipient="my dad", age="", avoid=[], country="Canada"), first)
    assert run.state.profile.model_dump(exclude_defaults=True) == {
        "recipient": "my dad",
        "relationship": "my dad",
        "gender": "male",
        "country": "CA",
        "interests": ["camping"],
        "budget": 80,
        "currency": "USD",
    }
    assert run.conversation[-2]["content"] == "For: my dad. Country: CA."
    assert (await gifts.start("my dad also likes tea", after=run.id)).state.profile.interests == [
        *("tea", "camping")
    ]


async def test_the_buttons_work_on_a_card_of_an_earlier_round(gifts):
    first = await gifts.start("camping lanterns and tents and stoves, $21")
    later = await gifts.start("now for my dad, who loves fishing, $80", after=first.id)
    assert not any("Lantern" in card.title for card in later.output.gifts)
    run = await act(gifts, {"type": "more_like", "card": "Camping-Lantern"}, later)
    assert run.output.gifts[0].title == "Tiny Camping Lantern"
    assert "Camping-Lantern" not in [card.id for card in run.output.gifts]


async def test_a_partial_result_can_be_answered_like_any_cards(gifts):
    short = await gifts.start("tea, $15")
    assert short.status == "gave_up" and len(short.state.picks) == 2
    chosen = await gifts.start("I like the second", after=short.id)
    assert chosen.output.gifts[0].id == short.state.picks[1].product.id
    later = await gifts.start("make it 80", after=short.id)
    assert "shown before" not in later.message
    run = await act(gifts, {"type": "not_this", "card": "Tea-Pot"}, short)
    assert run.state.ruled_out == ["Tea Pot"] and "no other gifts" in run.message


async def test_not_this_lasts(gifts):
    first = await gifts.start("tea, $80")
    unwanted = first.output.gifts[0]
    run = await act(gifts, {"type": "not_this", "card": unwanted.id}, first)
    assert run.status == "completed" and f"left out “{unwanted.title}”" in run.message
    again = await gifts.start("make it 90", after=run.id)
    assert len(again.output.gifts) == 3 and unwanted.id not in [c.id for c in again.output.gifts]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ([], "has the type"),
        ({"type": "buy"}, "has the type"),
        ({"type": "profile", "fields": []}, "has the type"),
        ({"type": "more_like", "card": 3}, "has the type"),
        ({"type": "not_this", "card": "made-up"}, "not in this conversation"),
        (form(ready=1), "'ready'"),
        (form(age=True), "'age'"),
        (form(age=200), "'age'"),
        (form(budget=-5), "'budget'"),
        (form(budget="NaN"), "'budget'"),
        (form(interests="tea"), "'interests'"),
        (form(interests=["x" * 81]), "'interests'"),
        (form(needed_by="2020-01-01"), "is past"),
        (form(country="Narnia"), "Narnia"),
        (form(budget=10, lowest_price=20), "above the budget"),
    ],
)
def test_a_bad_action_is_refused_with_its_cause(action, cause):
    with pytest.raises(ValueError, match=cause):
        presenter.action(action, None)


@pytest.mark.parametrize(
    ("messages", "unmet"),
    [
        (["camping, $80"], ""),
        (["camping"], ""),
        (["he loves heraldry, $70"], "heraldry, up to 70.00 USD"),
        (["he loves heraldry and camping, $70"], "heraldry, up to 70.00 USD"),
        (["camping, $5"], "camping, up to 5.00 USD"),
        (["camping, $5", "no thanks"], ""),
    ],
)
async def test_what_was_not_found(gifts, messages, unmet):
    run = None
    for message in messages:
        run = await gifts.start(message, after=run and run.id)
    assert presenter.unmet(run.state.model_dump(mode="json")) == unmet
