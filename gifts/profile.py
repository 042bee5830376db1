"""The tool of collect_profile, and the small form that the model is shown for it."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from ..tools import Context, tool
from . import questions
from .budget import Report, settle
from .english.dates import day_meant
from .english.draft import Draft
from .english.numbers import with_digits
from .english.words import LONGEST, tidy
from .product import Profile
from .state import GiftState
from .wishes import products_among, wishes

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, max_length=80)]
Phrases = Annotated[list[Phrase], Field(max_length=20)]
Fact = Literal[
    "recipient", "relationship", "age", "gender", "interests", "avoid", "occasion", "needed_by",
    "budget", "country",
]  # fmt: skip
DETAILS = ("recipient", "relationship", "age", "gender", "occasion", "needed_by", "country")
_DUE = re.compile(r"\b(by|before|until|due|needed|arrives?|delivered)\b", re.I)

# A model is asked only for what rules read badly: given more fields, a small one invents values.
# "already_has" is a field of its own, since a model seldom lists owned things under "avoid".
# The length limits stop a model from writing without end when a server enforces this schema.
PHRASES = {"type": "array", "items": {"type": "string", "maxLength": 40}, "maxItems": 6}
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

    saved = state.profile.model_dump(mode="json", exclude_defaults=True)
    draft = Draft(saved).hear_all(ctx.user_messages, state.messages_read)
    draft.forget(forget or ())
    unread = ctx.user_messages[state.messages_read :]
    said = " . ".join(message for message in unread if len(message) <= LONGEST)
    given = {
        "recipient": recipient,
        "relationship": relationship,
        "age": age,
        "gender": gender,
        "occasion": occasion,
        "needed_by": needed_by if needed_by and tidy(needed_by) in tidy(said) else None,
        "country": country and country.upper().replace("UK", "GB"),
    }
    facts: dict[str, Any] = {name: draft.facts.get(name) for name in DETAILS}
    facts |= {name: value for name, value in given.items() if value or value == 0}
    unwanted = [*(avoid or ()), *products_among(already_has or ())]
    facts["interests"], facts["avoid"] = wishes(interests or [], unwanted, draft, said)

    same = all({*facts[name]} == {*saved.get(name, ())} for name in ("interests", "avoid"))
    report = _report(budget, currency, draft, wishes_changed=not same)
    facts |= _money(ctx, report, stands=bool(draft.facts.get("budget")))

    question = ""
    if (phrase := facts["needed_by"]) and phrase != saved.get("needed_by"):
        day = day_meant(with_digits(tidy(phrase)), state.today)
        facts["needed_by"] = day or saved.get("needed_by")
        # A past date with no word such as "by" is part of a story, and is passed over.
        question = questions.WHEN if not day and _DUE.search(said) else ""
    if unread and len(unread[-1]) > LONGEST and not (interests or budget):
        question = questions.TOO_LONG

    state.profile, state.messages_read = Profile.model_validate(facts), len(ctx.user_messages)
    state.question = question or questions.about_missing(state.profile, state.question)
    state.ready = not state.question
    # With no new message, the model took format's "change of mind" exit by mistake.
    state.plain_cards = not unread
    refused = " The budget was refused." if report.amount and not facts["budget"] else ""
    return f"Saved.{refused}" + ("" if state.ready else f" To ask the user: {state.question}")


def _report(
    budget: float | str | None, code: str | None, draft: Draft, wishes_changed: bool
) -> Report:
    """What the model says of the budget. A small one also writes "cheaper" by mistake."""
    amount, cheaper = None if isinstance(budget, str) else budget, draft.cheaper
    if budget == "cheaper" and draft.repriced:
        # It set out to write a range such as "15-35", but the form allows no other string.
        amount = draft.facts.get("budget")
    elif budget == "cheaper" and not wishes_changed:
        cheaper = True
    exact = Decimal(f"{amount:.2f}".removesuffix(".00")) if amount else None
    return Report(exact, code and code.upper(), cheaper)


def _money(ctx: Context[GiftState], report: Report, stands: bool) -> dict[str, Any]:
    amount, meant = settle(report, ctx.state, ctx.user_messages, stands)
    if amount is None:
        return {"budget": None, "currency": ctx.state.profile.currency}
    # In a Canadian shop "$" is the Canadian dollar.
    usable = [currency for currency in ctx.deps.currencies if currency in meant or not meant]
    return {"budget": amount, "currency": next(iter([*usable, *meant]), None)}


# It accepts more than the form shows, for the offline model and for scripts.
save_profile = replace(tool(_save_profile, name="save_profile", idempotent=True), parameters=FORM)
