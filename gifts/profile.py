"""The tool of collect_profile, and the small form that the model is shown for it."""

from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field

from ..tools import Context, tool
from . import questions
from .budget import Money, Report, settle
from .doubts import newest
from .english.dates import DUE, day_meant
from .english.draft import READ_BY_RULES, Draft
from .english.numbers import with_digits
from .english.words import LONGEST, tidy
from .follow_up import follow_up, is_follow_up
from .moves import carry_out, start
from .phrases import PHRASES, Phrase, Phrases
from .product import Profile
from .state import GiftState, Move
from .wishes import products_among, wishes, without_colour, without_titles

Fact = Literal[
    "recipient", "relationship", "age", "gender", "interests", "avoid", "occasion", "needed_by",
    "budget", "country", "colour", "lowest_price",
]  # fmt: skip
DETAILS = ("recipient", "relationship", "age", "gender", "occasion", "needed_by", "country")

# A model is asked only for what rules read badly: given more fields, a small one invents values.
# "already_has" is a field of its own, since a model seldom lists owned things under "avoid".
CHEAPER = {"type": "string", "pattern": "^cheaper$"}
FORM = {
    "type": "object",
    "properties": {
        "interests": PHRASES,
        "already_has": PHRASES,
        "avoid": PHRASES,
        "budget": {"anyOf": [{"type": "number"}, CHEAPER, {"type": "null"}]},
        "currency": {"type": "string", "pattern": "^[A-Z]{3}$"},
    },
    "required": ["interests", "already_has", "avoid", "budget"],
}


async def _save_profile(
    ctx: Context[GiftState],
    recipient: Phrase | None = None,
    relationship: Phrase | None = None,
    age: Annotated[int, Field(ge=0, le=120)] | None = None,
    gender: Literal["female", "male"] | None = None,
    interests: Phrases | None = None,
    avoid: Phrases | None = None,
    occasion: Phrase | None = None,
    needed_by: Phrase | None = None,
    budget: Annotated[float, Field(ge=0, lt=1e12)] | Literal["cheaper"] | None = None,
    currency: Annotated[str, Field(pattern="^([A-Za-z]{3})?$")] | None = None,
    country: Annotated[str, Field(pattern="^([A-Za-z]{2})?$")] | None = None,
    forget: list[Fact] | None = None,
    already_has: Phrases | None = None,
) -> str:
    """Save the form."""
    state, shops = ctx.state, ctx.deps
    state.today, state.rates, state.sample = ctx.now.date(), shops.rates, shops.sample
    state.search_tools = list(shops.tool_names.values())

    unread = ctx.user_messages[state.messages_read :]
    if state.pressed or not unread:
        return await _without_reading(ctx)

    said = " . ".join(message for message in unread if len(message) <= LONGEST)
    # The offline model and scripts pass only what has changed, and cannot be asked more.
    filled_in = None not in (interests, avoid, already_has)
    titles = state.last_cards.titles if state.last_cards and filled_in else []
    liked, disliked, owned = (
        without_titles(phrases or (), titles, said) for phrases in (interests, avoid, already_has)
    )
    saved = state.profile.model_dump(mode="json", exclude_defaults=True)
    told = any(phrase.lower() not in state.profile.interests for phrase in liked)
    draft = Draft(saved, told).hear_all(ctx.user_messages, state.messages_read)
    draft.forget(forget or ())
    given = {
        "recipient": recipient,
        "relationship": relationship,
        "age": age,
        "gender": gender,
        "occasion": occasion,
        "needed_by": needed_by if needed_by and tidy(needed_by) in tidy(said) else None,
        "country": country and country.upper().replace("UK", "GB"),
    }
    facts: dict[str, Any] = {name: draft.facts.get(name) for name in (*DETAILS, *READ_BY_RULES)}
    facts |= {name: value for name, value in given.items() if value or value == 0}
    liked, facts["avoid"] = wishes(liked, [*disliked, *products_among(owned, liked)], draft, said)
    facts["interests"] = without_colour(liked, facts["colour"])

    same = all({*facts[name]} == {*saved.get(name, ())} for name in ("interests", "avoid"))
    report = _report(budget, currency, draft, wishes_changed=not same)
    money = settle(report, state, ctx.user_messages, stands=bool(draft.facts.get("budget")))
    facts |= {"budget": money.amount, "currency": _currency(money, ctx)}
    facts["needed_by"], question = _deadline(facts["needed_by"], said, state)
    readable = len(unread[-1]) <= LONGEST
    if not (readable or interests or budget):
        question = questions.TOO_LONG

    proposed, follows = Profile.model_validate(facts), is_follow_up(state)
    change = Move(act="change", new_person=draft.new_person, cheaper=money.cheaper)
    change.doubts = draft.doubts
    state.messages_read, state.plain_cards = len(ctx.user_messages), False
    if question:
        state.profile, state.doubts = proposed, newest(state.doubts | draft.doubts)
        start(state, question)
    elif follows and readable:
        state.said = said[-LONGEST:]
        await follow_up(ctx, proposed, change, ask=filled_in)
    else:
        await carry_out(ctx, change, proposed)
    refused = " The budget was refused." if report.amount and not state.profile.budget else ""
    return f"Saved.{refused}{_next(state)}"


async def _without_reading(ctx: Context[GiftState]) -> str:
    """Go on with no message to read. Whatever the model has written in the form is ignored."""
    state = ctx.state
    move, state.pressed, state.messages_read = state.pressed, None, len(ctx.user_messages)
    if move:
        if state.profile.budget and not state.profile.currency:
            state.profile.currency = next(iter(ctx.deps.currencies), None)
        await carry_out(ctx, move, state.profile)
    elif not state.question:
        # A model that takes format's "change of mind" exit for no reason would take it again.
        state.plain_cards = state.under_way
        start(state)
    return f"Saved.{_next(state)}"


def _next(state: GiftState) -> str:
    return f" To ask the user: {state.question}" if state.question and not state.reply else ""


def _report(
    budget: float | str | None, code: str | None, draft: Draft, wishes_changed: bool
) -> Report:
    """What the model says of the budget. A small one also writes "cheaper" by mistake."""
    amount, cheaper = None if isinstance(budget, str) else budget, draft.cheaper
    if budget == "cheaper" and draft.repriced:
        # It set out to write a range such as "15-35", but the form allows no other string.
        amount = draft.facts.get("budget")
    elif amount and amount == draft.facts.get("lowest_price"):
        amount = draft.facts.get("budget")
    elif budget == "cheaper" and not wishes_changed:
        cheaper = True
    exact = Decimal(f"{amount:.2f}".removesuffix(".00")) if amount else None
    return Report(exact, code and code.upper(), cheaper)


def _currency(money: Money, ctx: Context[GiftState]) -> str | None:
    if money.amount is None:
        return ctx.state.profile.currency
    # In a Canadian shop "$" is the Canadian dollar.
    meant = money.currencies
    usable = [currency for currency in ctx.deps.currencies if currency in meant or not meant]
    return next(iter([*usable, *meant]), None)


def _deadline(phrase: str | None, said: str, state: GiftState) -> tuple[date | None, str]:
    """The day that the gift is needed by, and the question to ask if it cannot be that day."""
    saved = state.profile.needed_by
    if not phrase or phrase == str(saved):
        return (saved if phrase else None), ""
    day = day_meant(with_digits(tidy(phrase)), state.today)
    # A past date with no word such as "by" is part of a story, and is passed over.
    return day or saved, questions.WHEN if not day and DUE.search(said) else ""


# It accepts more than the form shows, for the offline model and for scripts.
save_profile = replace(tool(_save_profile, name="save_profile", idempotent=True), parameters=FORM)
