"""Deciding what a follow-up means: by the rules where they are sure, or else by the model.

The model has already filled in the profile's form. If that does not settle it, the phase
`follow_up` puts one more small question to it.
"""

import re
from dataclasses import replace

from ..tools import Context, tool
from . import questions
from .english.follow_up import Heard, hear
from .moves import carry_out, start
from .product import Profile
from .search.knowledge import is_familiar
from .state import GiftState, Move, Seen, Unsure
from .wishes import named_in

CHOICES = ("question", "take", "similar", "reject", "owned", "more", "cheaper", "yes", "bye")
CHOICES += ("change",)
# A pattern, unlike an enum, is not listed to the model, so the prompt can offer only what applies.
FORM = {
    "type": "object",
    "properties": {
        "kind": {"type": "string", "pattern": f"^({'|'.join(CHOICES)})$"},
        "gift": {"type": "integer"},
    },
    "required": ["kind"],
}
_OF_THE_RECIPIENT = re.compile(r"\b(s?hes?|they|my|no)\b")


def is_follow_up(state: GiftState) -> bool:
    """Whether the next message comments on a result. Otherwise it makes or completes a request."""
    answers = questions.missing(state.profile) or state.question == questions.WHEN
    return state.messages_read > 0 and not (answers or state.under_way)


async def follow_up(ctx: Context[GiftState], proposed: Profile, change: Move, ask: bool) -> None:
    """Act on the last message. `proposed` is the profile if it is just a `change` of the request.

    With `ask`, a message that the rules are unsure of is left for the model to sort.
    """
    state, heard = ctx.state, _hear(ctx)
    if heard.no_such_card:
        start(state, questions.NO_SUCH_CARD)
    elif heard.sure and heard.move.act != "change":
        await carry_out(ctx, heard.move, _beside(heard, state, proposed))
    elif _is_plain_change(heard, state.profile, proposed, ask):
        await carry_out(ctx, change, proposed)
    elif ask:
        state.unsure = Unsure(proposed=proposed, change=change, cards=heard.cards)
    elif heard.move.act in ("unclear", "change"):
        start(state, questions.NOT_UNDERSTOOD)
    else:
        await carry_out(ctx, heard.move, _beside(heard, state, proposed))


def _hear(ctx: Context[GiftState]) -> Heard:
    state = ctx.state
    return hear(ctx.user_messages[-1], state.last_cards, state.seen, bool(state.offered_budget))


def _is_plain_change(heard: Heard, old: Profile, new: Profile, by_model: bool) -> bool:
    """Whether the message changes the request, and is not about a card or a question."""
    if heard.cards:
        return False
    if heard.gives_amount and new.budget not in (None, old.budget):
        return True
    added = [p for p in (*new.interests, *new.avoid) if p not in (*old.interests, *old.avoid)]
    if heard.move.act == "close":  # "Thanks, he will love unwrapping it" names no interest.
        return any(map(is_familiar, added)) and bool(_OF_THE_RECIPIENT.search(heard.rest))
    # A small model drops an interest or makes up an amount for no reason, so that is no change.
    doubtful = {"interests": old.interests} if by_model and new.interests else {}
    if by_model and new.budget is None:
        new = new.model_copy(update={"budget": old.budget})
    return not heard.is_question and bool(added or new.model_copy(update=doubtful) != old)


def _beside(heard: Heard, state: GiftState, proposed: Profile) -> Profile:
    """The profile with what else a message about cards says: "not the first, and under $30"."""
    profile, last = state.profile.model_copy(deep=True), state.last_cards
    if heard.gives_amount and proposed.budget:
        profile.budget, profile.currency = proposed.budget, proposed.currency
    elif heard.cheaper and last:
        profile.budget, profile.currency = last.cheaper_budget, last.currency
    if not heard.sure:
        for name in ("interests", "avoid"):
            known = [*profile.interests, *profile.avoid]
            new = [phrase for phrase in getattr(proposed, name) if phrase not in known]
            getattr(profile, name).extend(named_in(heard.rest, new))
    return profile


async def _sort_message(ctx: Context[GiftState], kind: str, gift: int | None = None) -> str:
    """Say what kind of message it is."""
    state, heard = ctx.state, _hear(ctx)
    unsure, state.unsure = state.unsure, None
    if unsure is None:
        return "There is nothing to sort."
    last = state.last_cards.cards if state.last_cards else []
    cards = heard.cards or [card for number, card in enumerate(last, 1) if number == gift]
    move = _move(kind, cards, state) or heard.move
    if kind == "cheaper":
        heard = replace(heard, cheaper=True)
    if kind == "change" and unsure.proposed != state.profile:
        await carry_out(ctx, unsure.change, unsure.proposed)
    elif move.act in ("unclear", "change") and not heard.cheaper:
        state.reply = questions.NOT_UNDERSTOOD
    else:
        await carry_out(ctx, move, _beside(heard, state, unsure.proposed))
    return "Noted."


def _move(kind: str, cards: list[Seen], state: GiftState) -> Move | None:
    """The move for the model's choice, or None if that makes no sense here."""
    moves = {
        "question": Move(act="ask", about=cards),
        "more": Move(act="others"),
        "reject": Move(act="others", rejected=cards),
        "bye": Move(act="close"),
    }
    if cards:
        moves["take"] = Move(act="choose", about=cards)
        moves["similar"] = Move(act="similar", about=cards)
        moves["owned"] = Move(act="others", owned=cards)
    if state.last_cards:
        moves["cheaper"] = Move(act="change")
    if state.offered_budget:
        moves["yes"] = Move(act="agree")
    return moves.get(kind)


sort_message = replace(tool(_sort_message, name="sort_message", idempotent=True), parameters=FORM)
