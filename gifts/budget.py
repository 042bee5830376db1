"""A budget comes from the user. A model only reports it, and this checks the report."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from .english.numbers import Number, currencies_named, numbers, with_digits
from .english.words import LONGEST, tidy
from .state import GiftState


class Report(NamedTuple):
    """What was read of the budget in the latest messages."""

    amount: Decimal | None
    currency: str | None
    cheaper: bool


class Money(NamedTuple):
    amount: Decimal | None  # None if the user must be asked.
    currencies: tuple[str, ...] = ()  # That the user can have meant, the likeliest first.


def settle(report: Report, state: GiftState, messages: Sequence[str], stands: bool) -> Money:
    """The budget from now on. `stands` says that the user has not withdrawn the saved one."""
    texts = [with_digits(tidy(_ends(message))) for message in messages]
    saved, currency = state.profile.budget, state.profile.currency
    unread = texts[state.messages_read :]
    named = currencies_named(" . ".join(unread if currency else texts))
    named = named or ((currency,) if currency else ())
    latest = [each for each in _sums(unread, saved) if each[0] > 0][::-1]
    for given, text, number in latest:
        if report.amount in (given, number.value):  # For "$20 more" a model may report either.
            meant = number.currencies or named or _foreign(text, number, report.currency)
            return Money(given, meant)
    for given, text, number in latest[:1] if state.messages_read else ():
        # The model overlooked it. A sum that is no budget must not raise the one that stands.
        if _is_clear(text, number) and not (stands and saved and given > saved):
            return Money(given, number.currencies or named)
    if report.cheaper and state.messages_read:
        last = state.last_cards  # With no cards to go by, the user is asked.
        return Money(last.cheaper_budget, (last.currency,)) if last else Money(None)
    earlier = [number for given, _, number in _sums(texts, None) if given == report.amount]
    if saved and (earlier or report.amount in (None, saved)):
        return Money(saved if stands else None, named)
    return Money(report.amount, earlier[-1].currencies or named) if earlier else Money(None)


def _is_clear(text: str, number: Number) -> bool:
    """Whether it can only be money: it is marked as such, or is the whole of an answer."""
    alone = not (text[: number.start] + text[number.end :]).strip(" .!")
    return number.role == "money" or bool(number.currencies) or alone


def _ends(message: str) -> str:
    """Reading blocks the event loop, so the middle of a very long message is passed over."""
    half = LONGEST // 2
    return message if len(message) <= LONGEST else f"{message[:half]} . {message[-half:]}"


def _sums(texts: Sequence[str], budget: Decimal | None) -> Iterator[tuple[Decimal, str, Number]]:
    """The budgets that the messages can set, in order, each with its message and number.

    A number with no cue counts unless its message has a clear sum, so digits do in any language.
    """
    for text in texts:
        found = numbers(text)
        clear = [number for number in found if number.role in ("money", "more", "less")]
        for number in clear or [number for number in found if number.role == "bare"]:
            yield number.applied_to(budget), text, number
        budget = clear[-1].applied_to(budget) if clear else budget


def _foreign(text: str, number: Number, claimed: str | None) -> tuple[str, ...]:
    """A word after the amount may be a currency that the model knows and the word lists do not.

    A small model says "USD" when it does not know, so that claim counts for nothing.
    """
    following = text[number.end :].strip(" .,;!?")
    return (claimed,) if claimed and claimed != "USD" and following else ()
