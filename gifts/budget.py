"""Checks the budget that a model reports against the amounts that the user really wrote."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from .english.numbers import Number, currencies_named, is_limit, numbers, with_digits
from .english.words import LONGEST, tidy
from .state import GiftState


class Report(NamedTuple):
    """What was read of the budget in the latest messages."""

    amount: Decimal | None
    currency: str | None
    cheaper: bool


class Money(NamedTuple):
    """A budget, with the currencies that it may be in."""

    amount: Decimal | None  # None if the user must be asked.
    currencies: tuple[str, ...] = ()  # That the user can have meant, the likeliest first.
    cheaper: bool = False  # The amount is still to be lowered, going by the last cards.


class Sum(NamedTuple):
    """An amount in a message."""

    total: Decimal  # The budget that it would set.
    text: str
    number: Number


def settle(report: Report, state: GiftState, messages: Sequence[str], stands: bool) -> Money:
    """Decide the budget after the latest messages. `stands` is False if the user withdrew it."""
    texts = [with_digits(tidy(_ends(message))) for message in messages]
    saved, currency = state.profile.budget, state.profile.currency
    unread = texts[state.messages_read :]
    named = currencies_named(" . ".join(unread if currency else texts))
    named = named or ((currency,) if currency else ())
    latest = [each for each in _sums(unread, saved) if each.total > 0][::-1]
    if chosen := _choose(latest, report.amount, saved if stands else None, state.messages_read > 0):
        given, text, number = chosen
        return Money(given, number.currencies or named or _foreign(text, number, report.currency))
    if report.cheaper and state.messages_read:
        last = state.last_cards  # With no cards to go by, the user is asked.
        return Money(saved or last.dearest, (last.currency,), True) if last else Money(None)
    earlier = [number for given, _, number in _sums(texts, None) if given == report.amount]
    if saved and (earlier or report.amount in (None, saved)):
        return Money(saved if stands else None, named)
    return Money(report.amount, earlier[-1].currencies or named) if earlier else Money(None)


def _choose(
    sums: list[Sum], reported: Decimal | None, standing: Decimal | None, follow_up: bool
) -> Sum | None:
    """The sum that sets the budget, if any does. `sums` has the latest first."""
    plain = next((each for each in sums if _is_plain_budget(each)), None)
    # For "$20 more" a model may report the change or the total.
    meant = next((each for each in sums if reported in (each.total, each.number.value)), None)
    if meant:
        # It may have picked the wrong one from "a $200 coat last year, now $30 max".
        misread = plain and plain.total < meant.total and not _is_plain_budget(meant)
        return plain if misread else meant
    # It may have overlooked an amount. Code alone can lower a budget, but never raises one.
    return plain if follow_up and plain and plain.total <= (standing or plain.total) else None


def _is_plain_budget(each: Sum) -> bool:
    """Whether the amount is clearly a budget: "under 30", or a message that is only "30"."""
    text, number = each.text, each.number
    return is_limit(number, text) or not (text[: number.start] + text[number.end :]).strip(" .!")


def _ends(message: str) -> str:
    """Keep only the start and end of a very long message, since parsing blocks the event loop."""
    half = LONGEST // 2
    return message if len(message) <= LONGEST else f"{message[:half]} . {message[-half:]}"


def _sums(texts: Sequence[str], budget: Decimal | None) -> Iterator[Sum]:
    """The budgets that the messages can set, in order.

    A bare number counts unless its message also has a clear amount of money. That lets a budget in
    digits work in any language.
    """
    for text in texts:
        found = numbers(text)
        clear = [number for number in found if number.role in ("money", "more", "less")]
        for number in clear or [number for number in found if number.role == "bare"]:
            yield Sum(number.applied_to(budget), text, number)
        budget = clear[-1].applied_to(budget) if clear else budget


def _foreign(text: str, number: Number, claimed: str | None) -> tuple[str, ...]:
    """Accept the model's currency if a word that our lists do not know follows the amount.

    A small model says "USD" when it does not know, so that answer is ignored.
    """
    following = text[number.end :].strip(" .,;!?")
    return (claimed,) if claimed and claimed != "USD" and following else ()
