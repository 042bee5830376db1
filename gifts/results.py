"""What the user gets when a run ends."""

from pydantic import BaseModel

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
    opening = f"Here are {len(state.cards)} gift ideas{_request(state)}."
    sample = ["They are sample data, not real products."] if state.sample else []
    widened = state.rounds > 1 and state.terms
    wider = [f"Few matched, so I also looked for: {', '.join(state.terms)}."] if widened else []
    return " ".join([opening, *wider, *state.notices, *sample])


def giving_up(state: GiftState) -> str:
    if not state.filtered:  # No search is left for a changed request, or the model is stuck.
        return "I could not finish searching. Please ask again, and I will start afresh."
    if all(found.problem and not found.products for found in state.found.values()):
        return " ".join(
            ["I could not search for gifts.", *state.notices, "Please try again later."]
        )
    opening = f"I could not find {FEWEST} gifts{_request(state)}."
    sample = ["I searched only the sample shops."] if state.sample else []
    return " ".join([opening, *state.advice, *state.notices, *sample])


def _request(state: GiftState) -> str:
    """What was understood, so that the user can see a misreading."""
    profile = state.profile
    who = (profile.relationship or "").removeprefix("my ")
    facts = [", ".join(profile.interests)]
    if profile.avoid:
        facts.append(f"no {' or '.join(profile.avoid)}")
    if profile.budget:
        facts.append(f"up to {money(profile.budget, profile.currency or '')}".strip())
    if profile.needed_by:
        facts.append(f"by {profile.needed_by.day} {profile.needed_by:%b}")
    if profile.country:
        facts.append(f"to {profile.country}")
    whom = "" if who in _NO_RELATION else f" for your {who}"
    return f"{whom} ({'; '.join(facts)})"
