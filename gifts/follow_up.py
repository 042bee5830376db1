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
from .prompts import KINDS
from .search import objections
from .search.knowledge import is_familiar
from .state import GiftState, Move, Seen, Unsure
from .wishes import named_in

# A pattern, unlike an enum, is not listed to the model, so the prompt can offer only what applies.
_KIND = {"type": "string", "pattern": f"^({'|'.join(KINDS)})$"}
FORM = {"type": "object", "properties": {"kind": _KIND}, "required": ["kind"]}
_WANTS_MORE = re.compile(r"(?<!need )\b(anything|something|more|others?|else)\b")
_ASKS_A_FACT = re.compile(r"\b(how|what|when)\b(?! about)")
_OF_THE_RECIPIENT = re.compile(r"\b(s?hes?|they|my|no)\b")


def is_follow_up(state: GiftState) -> bool:
    """Whether the next message comments on a result. Otherwise it makes or completes a request."""
    answers = questions.missing(state.profile) or state.question == questions.WHEN
    return state.messages_read > 0 and not (answers or state.under_way)


async def follow_up(ctx: Context[GiftState], proposed: Profile, change: Move, ask: bool) -> None:
    """Act on `state.said`. If it only changes the request, `proposed` is the new profile.

    With `ask`, a message that the rules are unsure of is left for the model to sort.
    """
    state, heard = ctx.state, _hear(ctx.state)
    cheaper_in_form = change.cheaper
    if heard.move.count and not heard.gives_amount:  # "Pull up 4 more" counts cards, not money.
        proposed = proposed.model_copy(update={"budget": state.profile.budget})
    if ask and not heard.cheaper:  # A small model writes "cheaper" in the form for no reason.
        change.cheaper = False
    if heard.no_such_card:
        start(state, questions.NO_SUCH_CARD)
    elif heard.sure and heard.move.act != "change":
        await _carry_out(ctx, heard.move, heard, proposed)
    elif not heard.cards and (change.cheaper or _is_change(heard, state.profile, proposed, ask)):
        if not change.cheaper and (unwanted := _only_rules_out(state, proposed)):
            change.act, change.rejected = "others", unwanted
        await carry_out(ctx, change, proposed)
    elif ask:
        state.unsure = Unsure(proposed=proposed, change=change, cards=heard.cards)
        state.unsure.cheaper_in_form = cheaper_in_form
    elif heard.move.act in ("unclear", "change"):
        start(state, questions.NOT_UNDERSTOOD)
    else:
        await _carry_out(ctx, heard.move, heard, proposed)


def _only_rules_out(state: GiftState, proposed: Profile) -> list[Seen]:
    """The last cards that a new dislike covers, if that is all the change: "he has a hammock"."""
    rest = proposed.model_copy(update={"avoid": state.profile.avoid})
    if not state.last_cards or rest != state.profile:
        return []
    dislikes, picks = Profile(avoid=proposed.avoid), state.last_cards.picks
    return [Seen.of(pick) for pick in picks if objections(pick.product, dislikes, state.today, {})]


def _hear(state: GiftState) -> Heard:
    return hear(state.said, state.last_cards, state.seen, bool(state.offered_budget))


def _is_change(heard: Heard, old: Profile, new: Profile, by_model: bool) -> bool:
    """Whether a message plainly changes the request, and is no question or closing line."""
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


async def _carry_out(ctx: Context[GiftState], move: Move, heard: Heard, proposed: Profile) -> None:
    """Carry out a move with what else its message says: "not the first, and under $30"."""
    profile = ctx.state.profile.model_copy(deep=True)
    if heard.gives_amount and proposed.budget not in (None, profile.budget):
        profile.budget, profile.currency, move.cheaper = proposed.budget, proposed.currency, False
    else:
        move.cheaper |= heard.cheaper
    for name in () if heard.sure else ("interests", "avoid"):
        known = [*profile.interests, *profile.avoid]
        new = [phrase for phrase in getattr(proposed, name) if phrase not in known]
        getattr(profile, name).extend(named_in(heard.rest, new))
    await carry_out(ctx, move, profile)


async def _sort_message(ctx: Context[GiftState], kind: str) -> str:
    """Say what kind of message it is."""
    state, heard = ctx.state, _hear(ctx.state)
    unsure, state.unsure = state.unsure, None
    if unsure is None:
        return "There is nothing to sort."
    kind = _cross_checked(kind, heard, unsure, state)
    move = _move(kind, heard.cards, state)
    if kind == "change" and unsure.proposed != state.profile:
        await carry_out(ctx, unsure.change, unsure.proposed)
    elif move or heard.move.act not in ("unclear", "change"):
        await _carry_out(ctx, move or heard.move, heard, unsure.proposed)
    else:
        state.reply = questions.NOT_UNDERSTOOD
    return "Noted."


def _cross_checked(kind: str, heard: Heard, unsure: Unsure, state: GiftState) -> str:
    """Correct the model's choice where its own form, or the message's words, contradict it."""
    if kind == "take" and _WANTS_MORE.search(heard.rest):  # "The mug is right, anything else?"
        return "similar"
    if kind == "take" and heard.move.act == "ask" and _ASKS_A_FACT.search(state.said.lower()):
        return "question"
    if kind == "take" and heard.move.owned and _OF_THE_RECIPIENT.search(heard.rest):
        return "owned"
    if state.offered_budget and not heard.cards:
        remark = len(state.said.split()) <= 5 and "?" not in state.said and not heard.is_question
        agrees = kind == "no" and heard.move.act == "agree"  # "Alright, why not".
        return "yes" if agrees or (kind == "question" and remark) else kind
    no_change = kind == "change" and unsure.proposed == state.profile and not heard.cards
    return "more" if no_change or (kind == "cheaper" and not unsure.cheaper_in_form) else kind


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
        moves["cheaper"] = Move(act="change", cheaper=True)
    if state.offered_budget:
        moves |= {"yes": Move(act="agree"), "no": Move(act="close")}
    return moves.get(kind)


sort_message = replace(tool(_sort_message, name="sort_message", idempotent=True), parameters=FORM)
