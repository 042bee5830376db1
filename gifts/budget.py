"""A budget comes from the user. A model only reports it, and this checks the report."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from .english.numbers import Number, currencies_named, numbers, with_digits
from .english.words import LONGEST, mentioned, tidy, words
from .state import GiftState


def currencies_of(
    amount: Decimal, claimed: str | None, state: GiftState, messages: Sequence[str]
) -> tuple[str, ...] | None:
    """The currencies in which the user can have meant this budget, the likeliest first.

    Empty if they named none; None if they neither gave nor implied the amount.
    """
    texts = [with_digits(tidy(_ends(message))) for message in messages]
    saved = state.profile.budget
    unread = " . ".join(texts[state.messages_read :])
    before = (state.profile.currency,) if state.profile.currency else ()
    for given, text, number in reversed([*_sums(texts[state.messages_read :], saved)]):
        if amount == given:
            named = number.currencies or currencies_named(unread) or before
            return named or _foreign(text, number, claimed)
    if amount == saved:
        return currencies_named(unread) or before
    last = state.last_cards
    if last and amount < last.dearest and mentioned(words("cheaper"), unread):
        return (last.currency,)
    earlier = [number for given, _, number in _sums(texts, None) if given == amount]
    return (earlier[-1].currencies or before) if earlier else None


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
    """A word after the amount may be a currency that the model knows and the word lists do not."""
    following = text[number.end :].strip(" .,;!?")
    return (claimed,) if claimed and following else ()
