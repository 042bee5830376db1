"""The widget's form and the cards' buttons. They arrive as fields, so no text is read."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from .english.request import country_named
from .english.words import tidy, words
from .phrases import Phrase, Phrases
from .product import Profile
from .search.shipping import money
from .state import GiftState, Move

_Amount = Annotated[Decimal, Field(gt=0, lt=10**10, decimal_places=2)]


class Fields(BaseModel):
    """The fields of the profile that a shopper may set, with their limits."""

    model_config = ConfigDict(extra="forbid")

    recipient: Phrase | None = None
    relationship: Phrase | None = None
    age: Annotated[int, Field(ge=0, le=120)] | None = None
    gender: Literal["female", "male"] | None = None
    interests: Phrases | None = None
    avoid: Phrases | None = None
    colour: Phrase | None = None
    occasion: Phrase | None = None
    needed_by: date | None = None
    lowest_price: _Amount | None = None
    budget: _Amount | None = None
    currency: Annotated[str, StringConstraints(pattern="^[A-Za-z]{3}$")] | None = None
    country: Phrase | None = None


def first_state(action: object, before: GiftState) -> tuple[str, dict[str, Any]]:
    """The words that stand for an action in the conversation, and the state that carries it out."""
    match action:
        case {"type": "profile", "fields": Mapping() as fields}:
            given = _checked(fields)
            profile = _corrected(before.profile, given)
            return _in_words(given, profile), {"profile": profile, "pressed": Move(act="change")}
        case {"type": "more_like" | "not_this" as button, "card": str(id)}:
            card = next((card for card in reversed(before.every_card) if card.id == id), None)
            if card is None:
                raise ValueError("That card is not in this conversation.")
            if button == "more_like":
                return f"More like “{card.title}”", {"pressed": Move(act="similar", about=[card])}
            return f"Not “{card.title}”", {"pressed": Move(act="others", rejected=[card])}
    raise ValueError(
        'An action has the type "profile" with its "fields", or the type "more_like" or "not_this" '
        'with the id of a "card".'
    )


def _checked(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that were sent. A blank one is None, which clears it."""
    if flags := [name for name, value in fields.items() if isinstance(value, bool)]:
        raise ValueError(f"The field {flags[0]!r:.40} cannot be true or false.")
    sent = {name: None if str(value).strip() == "" else value for name, value in fields.items()}
    try:
        given = Fields.model_validate(sent).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"The field {fault['loc'][0]!r:.40} is wrong: {fault['msg']}.") from None
    # Yesterday is allowed, since it may still be that day where the shopper is.
    if (day := given.get("needed_by")) and day < datetime.now(UTC).date() - timedelta(1):
        raise ValueError(f"The date {day} is past.")
    if name := given.get("country"):
        given["country"] = country_named(name)
        if not given["country"]:
            raise ValueError(f"I do not know the country {name!r}.")
    if code := given.get("currency"):
        given["currency"] = code.upper()
    return given


def _corrected(profile: Profile, given: dict[str, Any]) -> Profile:
    facts = profile.model_dump()
    if given.get("recipient", profile.recipient) != profile.recipient:
        # These were drawn from the old recipient, so they must not outlive it.
        who = given["recipient"] or ""
        last = tidy(who).rpartition(" ")[2]
        gender = next((gender for gender in ("female", "male") if last in words(gender)), None)
        related = who.lower().startswith("my ") or last in words("female", "male", "anyone")
        facts |= {"relationship": who.lower() if related else None, "gender": gender}
        given = {name: v for name, v in given.items() if v != getattr(profile, name)}
    facts |= given
    for name in ("interests", "avoid"):
        facts[name] = list(dict.fromkeys(phrase.lower() for phrase in facts[name] or () if phrase))
    if facts["budget"] and (facts["lowest_price"] or 0) > facts["budget"]:
        if given.get("lowest_price"):
            raise ValueError("The lowest price is above the budget.")
        facts["lowest_price"] = None
    return Profile.model_validate(facts)


def _in_words(given: dict[str, Any], profile: Profile) -> str:
    """As in "For: my dad. Interests: tea, golf. Budget: 40.00 USD."."""
    labels = {"recipient": "for"}
    parts = []
    for name, value in given.items():
        if isinstance(value, Decimal):
            value = money(value, profile.currency or "").strip()
        text = ", ".join(filter(None, value)) if isinstance(value, list) else value
        if text not in (None, "") and name != "currency":
            parts.append(f"{labels.get(name, name).replace('_', ' ').capitalize()}: {text}.")
    return " ".join(parts) or "Gift ideas, please."
