"""The tool of collect_profile."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from ..tools import ArgumentError, Context, tool
from .budget import currencies_of
from .english.dates import day_meant
from .english.numbers import with_digits
from .english.words import tidy
from .product import Profile
from .state import GiftState

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, max_length=80)]
Phrases = Annotated[list[Phrase], Field(max_length=20)]
Fact = Literal[
    "recipient", "relationship", "age", "gender", "interests", "avoid", "occasion", "needed_by",
    "budget", "country",
]  # fmt: skip


@tool(idempotent=True)
async def save_profile(
    ctx: Context[GiftState],
    recipient: Phrase | None = None,
    relationship: Phrase | None = None,
    age: Annotated[int, Field(ge=0, le=120)] | None = None,
    gender: Literal["female", "male"] | None = None,
    interests: Phrases | None = None,
    avoid: Phrases | None = None,
    occasion: Phrase | None = None,
    needed_by: Phrase | None = None,
    budget: Annotated[float, Field(ge=0, lt=1e12)] | None = None,
    currency: Annotated[str, Field(pattern="^([A-Za-z]{3})?$")] | None = None,
    country: Annotated[str, Field(pattern="^([A-Za-z]{2})?$")] | None = None,
    forget: list[Fact] | None = None,
) -> str:
    """Save what the user has said about the gift. What is left out stays as it was.

    Args:
        recipient: Who the gift is for, such as "Anna" or "my sister".
        relationship: What they are to the user, such as "sister".
        age: The recipient's age in years.
        gender: Only where the user's words show it.
        interests: The whole list of hobbies and products wished for, as short English phrases.
        avoid: The whole list of things to stay away from, as short English phrases.
        occasion: Such as "birthday".
        needed_by: In English as the user put it ("Friday", "3 Jan", "in 2 weeks"), or YYYY-MM-DD.
        budget: The most that the user said they would spend; the top of a range. Never a guess.
        currency: An ISO 4217 code, only if the user named a currency.
        country: Where to deliver, as an ISO 3166 code of two letters, only if the user said.
        forget: Saved facts that no longer hold. They are cleared first.
    """
    state, shops = ctx.state, ctx.deps
    state.today, state.rates, state.sample = ctx.now.date(), shops.rates, shops.sample
    state.search_tools = list(shops.tool_names.values())
    facts: dict[str, Any] = {
        "recipient": recipient,
        "relationship": relationship,
        "age": age,
        "gender": gender,
        "interests": _distinct(interests),
        "avoid": _distinct(avoid),
        "occasion": occasion,
        "needed_by": needed_by and _day(needed_by, state.today),
        "country": country and country.upper().replace("UK", "GB"),
    }
    money = _money(ctx, Decimal(f"{budget:.2f}".removesuffix(".00")), currency) if budget else {}
    kept = state.profile.model_dump(exclude={*(forget or ())})
    given = {name: value for name, value in facts.items() if value or value == 0}
    state.profile = Profile.model_validate(kept | given | (money or {}))
    if money is None:
        state.ready = False
        return f"The user never gave {budget:g} as a budget, so it was refused. Ask for the budget."
    missing = [name for name in ("budget", "interests") if not getattr(state.profile, name)]
    state.ready, state.messages_read = not missing, len(ctx.user_messages)
    return f"Saved. Now ask the user for the {' and '.join(missing)}." if missing else "Saved."


def _money(ctx: Context[GiftState], amount: Decimal, claimed: str | None) -> dict[str, Any] | None:
    """The budget with its currency, or None if it is not the user's."""
    meant = currencies_of(amount, claimed and claimed.upper(), ctx.state, ctx.user_messages)
    if meant is None:
        return None
    # In a Canadian shop "$" is the Canadian dollar.
    usable = [currency for currency in ctx.deps.currencies if currency in meant or not meant]
    return {"budget": amount, "currency": next(iter([*usable, *meant]), None)}


def _distinct(phrases: list[str] | None) -> list[str]:
    return list(dict.fromkeys(phrase.lower() for phrase in phrases or [] if phrase))


def _day(phrase: str, today: date) -> date:
    if day := day_meant(with_digits(tidy(phrase)), today):
        return day
    raise ArgumentError(
        f"needed_by: expected a day from today ({today}) on, as YYYY-MM-DD; received {phrase!r}. "
        "If the user named none, leave it out."
    )
