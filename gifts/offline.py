"""The model that GiftGenius uses when none is named: rules, behind the same interface and gate.

Like any model it sees only the request, and keeps nothing from one to the next.
"""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from ..models import Call, Message, Model, Reply, Request, Usage
from .cards import PRICE_OR_LINK
from .english.draft import Draft
from .english.words import LONGEST, TOPICS, among, words
from .search.knowledge import broader, vocabulary
from .search.words import plain
from .state import FEWEST

QUESTIONS = {
    ("budget",): "What is the most you would like to spend?",
    ("interests",): "What do they enjoy? A hobby or two, or a kind of product, is enough.",
    ("budget", "interests"): "What do they enjoy, and what is the most you would like to spend?",
}
EXAMPLES = {"budget": "$50", "interests": "cooking, music or the outdoors"}
WHAT_NOW = (
    'What would you like to change? You can give a new budget or interest, or say "cheaper" or '
    '"something else".'
)
WHEN = 'That date is past, or is not in the calendar. When is it needed? You can say "no rush".'
_DUE = re.compile(r"\b(by|before|until|due|needed|arrives?|delivered)\b", re.I)
_LOVES = re.compile(r"\b(loves|likes|adores|lover)\b", re.I)
_PLAYS = re.compile(r"\b(play|learn|practi|drummer|(guitar|bass|pian|violin)ist)", re.I)


class OfflineModel(Model):
    name = "offline"
    provider = "phasegate"

    async def complete(self, request: Request) -> Reply:
        answer = _answer(request)
        if isinstance(answer, list):
            return Reply(calls=tuple(answer), usage=Usage())
        if request.on_text:
            request.on_text(answer)
        return Reply(answer, usage=Usage())

    def cost(self, usage: Usage) -> float:
        return 0.0


def _answer(request: Request) -> str | list[Call]:
    system = request.messages[0].content
    view = json.JSONDecoder().raw_decode(system.partition("\nState:")[2].lstrip())[0]
    tools = [tool.name for tool in request.tools]
    draft = _draft(view, request.messages)
    if "save_profile" in tools:
        return _collect(draft, request.messages)
    if draft.changes() and "go_to_collect_profile" in tools:
        return [Call("go_to_collect_profile")]
    if "format_gift_cards" in tools:
        return [Call("format_gift_cards", {"cards": _cards(view, request.messages)})]
    shortfall, said = " ".join(view.get("shortfall", ())), " ".join(_said(request.messages))
    wider = [term for each in draft.facts["interests"] for term in _wider(each, shortfall, said)]
    terms = {"terms": list(dict.fromkeys(wider))[:20]} if shortfall and wider else {}
    return [Call(name, terms) for name in tools if not name.startswith("go_to_")] or "Noted."


def _draft(view: dict[str, Any], messages: Sequence[Message]) -> Draft:
    """The saved profile, with the messages that it does not yet reflect."""
    cheaper = view.get("last_cards", {}).get("cheaper_budget")
    draft = Draft(view["profile"], cheaper and Decimal(cheaper))
    for index, text in list(enumerate(_said(messages)))[view["user_messages_in_profile"] :]:
        if len(text) <= LONGEST and not text.startswith("[controller]"):
            draft.hear(text, first=index == 0)
    return draft


def _said(messages: Sequence[Message]) -> list[str]:
    return [message.content for message in messages if message.role == "user"]


def _collect(draft: Draft, messages: Sequence[Message]) -> str | list[Call]:
    last = messages[-1]
    if len(last.content) > LONGEST:
        return f"That is more than I can read. Please put it in {LONGEST:,} characters or fewer."
    if missing := draft.missing():
        if QUESTIONS[missing] not in messages[-2].content:
            return QUESTIONS[missing]
        examples = ", and ".join(EXAMPLES[name] for name in missing[::-1])
        return f"I need a little more to go on. {QUESTIONS[missing]} For example: {examples}."
    if not draft.understood:
        return WHAT_NOW
    changes = draft.changes()
    if last.role == "tool":  # The profile was not accepted.
        if "needed_by:" not in last.content:
            return QUESTIONS["budget",]
        if _DUE.search(" ".join(_said(messages))) and all(m.content != WHEN for m in messages):
            return WHEN
        changes.pop("needed_by", None)  # Such as a date of birth.
    return [Call("save_profile", changes)]


def _wider(interest: str, shortfall: str, said: str) -> Iterator[str]:
    """Terms for a second search: a wallet for "ostrich wallet", but no wars for "star wars"."""
    head = interest.rpartition(" ")[2]
    if head != interest and among(head, TOPICS) and plain(interest) not in vocabulary():
        yield head
    if among(head, words("instruments")):
        # Someone who plays the guitar is glad of other musical gifts. Someone who wants one is not.
        yield from ["music"] if _PLAYS.search(said) else []
    elif "cheapest match" not in shortfall and ("Only" in shortfall or _LOVES.search(said)):
        # The range is short, not the budget: other shoes will do beside the only two loafers.
        yield from sorted(broader(plain(interest)) & TOPICS)


def _cards(view: dict[str, Any], messages: Sequence[Message]) -> list[dict[str, Any]]:
    replies = " ".join(message.content for message in messages[1:])
    refused = {int(number) for number in re.findall(r"Gift (\d) [^\n]*?: leave it out", replies)}
    sound = [gift for gift in view["gifts"] if gift["number"] not in refused]
    return [
        {"number": gift["number"], "short_description": _describe(gift)}
        for gift in (sound if len(sound) >= FEWEST else view["gifts"])
    ]


def _describe(gift: dict[str, Any]) -> str:
    """The catalog's own first sentence, since rules have nothing true to add."""
    sentences = re.split(r"(?<=[.!?])\s+", gift["description"].strip())
    kind = gift["category"].rpartition(">")[2].strip()
    others = [f"{gift['title']}, from the {kind} range." if kind else gift["title"], "A gift idea."]
    return next(text for text in [*sentences, *others] if text and not PRICE_OR_LINK.search(text))
