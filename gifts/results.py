"""What the user gets when a run ends."""

from decimal import Decimal

from pydantic import BaseModel

from .search.caveats import quoted
from .search.shipping import money
from .state import FEWEST, Card, GiftState

_NO_RELATION = {"", "myself", "self", "boy", "girl", "guy", "man", "woman", "lady", "couple"}


class Gifts(BaseModel):
    """A run's output."""

    gifts: list[Card]
    sample: bool  # The products are made up.
    notices: list[str]  # Such as a shop that did not answer.


def output(state: GiftState) -> Gifts:
    return Gifts(gifts=state.cards, sample=state.sample, notices=state.notices)


def presenting(state: GiftState) -> str:
    count, more = len(state.cards), " more" * state.only_new
    ideas = f"is one{more} gift idea" if count == 1 else f"are {count}{more} gift ideas"
    opening = f"{_left_out(state)}Here {ideas}{_request(state)}."
    sample = ["They are sample data, not real products."] if state.sample else []
    widened = state.rounds > 1 and state.terms and not state.like
    wider = [f"Few matched, so I also looked for: {', '.join(state.terms)}."] if widened else []
    return " ".join([opening, *wider, *state.notices, *sample])


def no_others(state: GiftState) -> str:
    if state.ceiling:
        return f"I have nothing cheaper{_request(state)}. Another interest may find more."
    opening = f"{_left_out(state)}I have no other gifts{_request(state)}."
    return " ".join([opening, "A higher budget or another interest may find more.", *state.notices])


def shops_failed(state: GiftState) -> bool:
    return all(found.problem and not found.products for found in state.found.values())


def giving_up(state: GiftState) -> str:
    if not state.filtered:  # No search is left for a changed request, or the model is stuck.
        return "I could not finish searching. Please ask again, and I will start afresh."
    if shops_failed(state):
        return " ".join(
            ["I could not search for gifts.", *state.notices, "Please try again later."]
        )
    opening = f"I could not find {FEWEST} gifts{_request(state)}."
    sample = ["I searched only the sample shops."] if state.sample else []
    return " ".join([opening, *state.advice, *state.notices, *sample])


def unmet(state: GiftState) -> str:
    """What was searched for in vain, as in "falconry, up to 40.00 USD", or else ""."""
    if not state.filtered or state.only_new or state.like or shops_failed(state):
        return ""
    enough = len(state.picks) >= state.fewest
    wanted = state.unmatched if enough else state.profile.interests
    budget = money(state.profile.budget or Decimal(0), state.profile.currency or "").strip()
    return f"{', '.join(wanted)}, up to {budget}" if wanted else ""


def _left_out(state: GiftState) -> str:
    return f"I have left out {quoted(state.left_out)}. " if state.left_out else ""


def _request(state: GiftState) -> str:
    """What was understood, so that the user can see a misreading."""
    profile = state.profile
    who = (profile.relationship or "").removeprefix("my ")
    facts = [f"like “{state.like.title}”" if state.like else ", ".join(profile.interests)]
    if profile.age is not None and profile.age < 18:
        facts.append(f"age {profile.age}")
    if profile.avoid:
        facts.append(f"no {' or '.join(profile.avoid)}")
    if profile.budget:
        start = f"{profile.lowest_price:,.2f}" if profile.lowest_price else "up"
        facts.append(f"{start} to {money(profile.budget, profile.currency or '')}".strip())
    if profile.needed_by:
        facts.append(f"by {profile.needed_by.day} {profile.needed_by:%b}")
    if profile.country:
        facts.append(f"to {profile.country}")
    whom = "" if who in _NO_RELATION else f" for your {who}"
    return f"{whom} ({'; '.join(facts)})"
