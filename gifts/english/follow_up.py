"""What a message that follows cards is meant to do.

The rules are sure only where they can account for every word. Otherwise they make a guess, which
is used if there is no real model to ask.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..state import Act, LastCards, Move, Seen
from .dates import DEADLINE
from .numbers import numbers, with_digits
from .references import MARK, NO_SUCH_CARD, marked
from .words import either, mentioned, tidy, words

_CLAUSES = re.compile(r"(?<=[!?;,])|(?<=\.)(?!\d)|\b(?:but|so|though|and(?! @))\b| - ")
_COUNT = re.compile(
    r"(?:(?<=show me )|(?<=give me )|(?<=show )|(?<=see ))(?:another )?"
    r"(\d+)\b(?! ?(?:dol|eur|buck))"
    r"|(?<![$€£\d.,@])\b(?:another (\d)\b(?= ?$| [a-z]*(?:s|please)\b(?<!dollars))"
    r"|(?:\d (?:or|to) )?(\d)(?= (?:more|extra)\b))"
)
_OPENING = r"^(?:(?:and|ok|okay|hmm|oh|also|wait|thanks|sorry) )*"
_QUESTION = re.compile(
    rf"{_OPENING}(?:is|are|was|does|do|will|would|can|could|how|hows|what|whats|which|when|where"
    r"|why|tell me)\b"
)
# These are questions in form only.
_REQUEST = re.compile(
    rf"{_OPENING}(?:(?:can|could|would|will|do) (?:you|i|we)\b"
    r"(?! (?:tell|know|ask|return|ship|deliver))"
    r"|(?:is|are) there|(?:how|what) about|what (?:else|other|if)|do (?:it|that)\b"
    r"|what (?:do|have|would) you (?:have|got|get|buy)\b)"
)
_SIMILAR = re.compile(
    r"\b(?:similar|same (?:as|kind|sort|style)|more of|another|lines of)\b"
    r"|(?:^|\b(?:more|something|anything|others?|ones?|things|stuff|ideas|else|any) )like\b"
)
_OWNS = re.compile(
    r"\b(?:has|owns?|already|got|bought|gave|(?:they|we) have)\b"
    rf"(?! (?:\w+ )?{either(words('wants'))} @)"  # "Has always wanted the mug".
)
DELIVERY = re.compile(r"\b(arriv|deliver|ship|postage)")
# Turns of phrase that the rules for clauses would misread, each with a plainer one.
_PLAINER = {
    r"\b(anything|everything|any|all) but\b": r"\1 except",
    r"\b(nothing|less) like(?= @)": "not",
    r"\b((?:like|prefer|take|want) @\d+) (?:to|over|instead of|\w+ than) @\d+": r"\1",
}
_IT = re.compile(r"\b(?:it|(?:that|this)(?: one)?)\b")
_CUES = ("closing", "agreeing", "choosing", "rejecting", "others", "cheaper", "negations")


@dataclass(frozen=True)
class Heard:
    """The rules' reading of a follow-up."""

    move: Move
    sure: bool
    cards: list[Seen]  # All that it points at.
    rest: str  # The clauses that point at no card.
    gives_amount: bool  # It holds an amount that is neither a card's number nor a count.
    no_such_card: bool
    cheaper: bool
    is_question: bool  # A real one, unlike "can you find a mug?".


def hear(message: str, last: LastCards | None, earlier: Sequence[Seen], offered: bool) -> Heard:
    """Read a follow-up. `offered` is True if the last reply proposed a budget."""
    recent = last.cards if last else []
    cards = [*recent, *(card for card in reversed(earlier) if card not in recent)]
    text = re.sub(r"\ba couple(?: of)?(?= more)", "2", with_digits(tidy(message)))
    count = _COUNT.search(text)
    text = marked(_COUNT.sub("", text), recent, cards)
    missing, text = NO_SUCH_CARD in text, text.replace(NO_SUCH_CARD, "")
    for turn, plainer in _PLAINER.items():
        text = re.sub(turn, plainer, text)
    focus = last and (last.in_focus or (recent[0] if len(recent) == 1 else None))
    if focus in cards and not MARK.search(text) and not offered and _is_about_it(text):
        text = _IT.sub(f"@{cards.index(focus)}", text, count=1)

    clauses = [" ".join(part.split()) for part in _CLAUSES.split(text) if re.search(r"\w", part)]
    pointed = _cards(text, cards)
    move = _about_cards(clauses, cards) if pointed else Move(act=_act(text, clauses, offered))
    if count and move.act in ("others", "similar", "unclear"):
        move.act = "similar" if move.act == "similar" else "others"
        move.count = int(next(filter(None, count.groups()))[:3]) or None
    plain = MARK.sub("", text)
    amounts = [n for n in numbers(plain) if n.role in ("money", "more", "less", "bare")]
    is_question = move.act == "ask" and any(map(_asks, clauses))
    asked = is_question and bool(pointed or DELIVERY.search(text))
    sure = move.act != "unclear" and (asked or not _unexplained(plain, bool(pointed)))
    rest = " . ".join(clause for clause in clauses if not MARK.search(clause))
    return Heard(
        move,
        sure,
        pointed,
        rest,
        gives_amount=bool(amounts),
        no_such_card=missing and not pointed,
        cheaper=_says("cheaper", text),
        is_question=is_question,
    )


def _is_about_it(text: str) -> bool:
    """Whether "it" is the card last spoken of, as it is not in "make it 50"."""
    cued = _asks(text) or _SIMILAR.search(text) or _OWNS.search(text) or "take" in text.split()
    return bool(cued) and not re.search(r"\b(it|that) (is )?all\b|\d", text)


def _cards(text: str, cards: Sequence[Seen]) -> list[Seen]:
    return [cards[at] for at in dict.fromkeys(map(int, MARK.findall(text)))]


def _says(name: str, text: str) -> bool:
    return bool(mentioned(words(name), text))


def _asks(clause: str) -> bool:
    in_time = MARK.search(clause) and DEADLINE.search(clause)  # "Can I get the mug by Friday?"
    return bool(_QUESTION.match(clause) and (in_time or not _REQUEST.match(clause)))


def _unexplained(text: str, about_cards: bool) -> list[str]:
    """The words that no rule of this module accounts for."""
    text = re.sub(rf"\b{either(words(*_CUES))}\b", " ", text)
    if about_cards:
        text = _OWNS.sub(" ", _SIMILAR.sub(" ", text))
    return [word for word in re.findall(r"\w+", text) if word not in words("glue")]


def _act(text: str, clauses: list[str], offered: bool) -> Act:
    """What a message does that points at no card."""
    open_ended = re.sub(rf"\b{either(words('closing'))}\b", " ", text)
    bare = not _unexplained(text, about_cards=False)
    others = set(mentioned(words("others"), open_ended))
    declines = mentioned(words("negations") | {"no", "nope"}, text.replace("why not", ""))
    if _says("cheaper", text):
        return "change"
    # "More" and "again" are too common to count in a sentence that is not wholly understood.
    if others - {"more", "again"} or (others and bare):
        wants_none = re.search(r"\b(?:dont|do not|no) (?:need|want)\b.*\b(?:else|more|other)", text)
        return "close" if wants_none else "others"
    closes = open_ended != text and not re.search(r"\b(but|more)\b|\?", open_ended)
    if offered and _says("agreeing", text) and not declines and ("yes" in text or not closes):
        return "agree"
    if (closes and (bare or not mentioned(words("negations"), open_ended))) or (
        offered and bare and declines
    ):
        return "close"
    asks = map(_QUESTION.match if text.endswith("?") else _asks, clauses)
    return "ask" if any(asks) else "unclear"


def _about_cards(clauses: list[str], cards: Sequence[Seen]) -> Move:
    """Each clause says one thing of its cards, or else of those in the clause before."""
    said: dict[str, list[Seen]] = {}
    subject: list[Seen] = []
    for clause in clauses:
        own = _cards(clause, cards)
        verdict = _verdict(clause, bool(own))
        subject = own or subject
        # "I like the first, but not wool" says nothing against the first.
        asks_of_it = verdict == "ask" and _IT.search(clause)
        if verdict and (own or asks_of_it or not _unexplained(clause, about_cards=True)):
            said.setdefault(verdict, []).extend(subject)
    rejected, owned = said.get("reject", []), said.get("owned", [])
    text = " ".join(clauses)
    for act in ("ask", "similar", "choose"):
        about = [card for card in said.get(act, []) if card not in (*rejected, *owned)]
        if about:
            vague = re.search(r"\b(some|any)thing\b", text)  # "Something comparable to the mug".
            more = act == "choose" and (vague or _says("others", text) or _says("cheaper", text))
            move = {"act": "similar" if more else act, "rejected": rejected, "owned": owned}
            return Move.model_validate(move | {"about": [*{c.title: c for c in about}.values()]})
    return Move(act="others" if rejected or owned else "unclear", rejected=rejected, owned=owned)


def _verdict(clause: str, has_card: bool) -> str | None:
    negated = _says("negations", clause)
    if _SIMILAR.search(clause) and not (negated or _says("rejecting", clause)):
        return "similar"
    if _asks(clause) or (has_card and re.search(r"\?$", clause) and not _says("choosing", clause)):
        return "reject" if _REQUEST.match(clause) and _says("rejecting", clause) else "ask"
    if _OWNS.search(clause) or re.search(r"(nt|not) have\b", clause):
        return None if negated else "owned"
    if has_card and (negated or _says("rejecting", clause)):
        return "reject"
    alone = has_card and not _unexplained(MARK.sub("", clause), about_cards=True)
    if _says("cheaper", clause) and re.search(r"\btoo\b", clause):
        return "reject"
    return "choose" if not negated and (alone or _says("choosing", clause)) else None
