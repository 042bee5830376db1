"""A budget comes from the user. A model only reports it, and this checks the report."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from .english.numbers import Number, currencies_named, numbers, with_digits
from .english.words import mentioned, tidy, words
from .state import GiftState


def currencies_of(
    amount: Decimal, claimed: str | None, state: GiftState, messages: Sequence[str]
) -> tuple[str, ...] | None:
    """The currencies in which the user can have meant this budget, the likeliest first.

    Empty if they named none; None if they neither gave nor implied the amount.
    """
    texts = [with_digits(tidy(message)) for message in messages]
    unread = " . ".join(texts[state.messages_read :])
    before = (state.profile.currency,) if state.profile.currency else ()
    for text, number in _sums(texts[state.messages_read :]):
        if amount == number.applied_to(state.profile.budget):
            return (
                number.currencies
                or currencies_named(unread)
                or before
                or _foreign(text, number, claimed)
            )
    if amount == state.profile.budget:
        return currencies_named(unread) or before
    last = state.last_cards
    if last and amount < last.dearest and mentioned(words("cheaper"), unread):
        return (last.currency,)
    earlier = [n for _, n in _sums(texts) if n.value == amount and n.role in ("money", "bare")]
    return earlier[0].currencies or before if earlier else None


def _sums(texts: Sequence[str]) -> Iterator[tuple[str, Number]]:
    """The numbers that can be a budget, the latest first.

    One with no cue counts unless its message has a clear sum, so that digits do in any language.
    """
    for text in reversed(texts):
        found = numbers(text)[::-1]
        clear = [number for number in found if number.role in ("money", "more", "less")]
        for number in clear or [number for number in found if number.role == "bare"]:
            yield text, number


def _foreign(text: str, number: Number, claimed: str | None) -> tuple[str, ...]:
    """A word after the amount may be a currency that the model knows and the word lists do not."""
    following = text[number.end :].strip(" .,;!?")
    return (claimed,) if claimed and following else ()
