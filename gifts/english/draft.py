"""A profile as it takes shape over several messages: answers, corrections and second thoughts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Self

from ..search.knowledge import has_accessories, is_familiar, not_again
from ..search.words import listed
from .dates import DUE
from .request import REPORTS, Reading, read
from .tokens import is_thing
from .words import DATA, LONGEST, WEAK_CUES, among, either, mentioned, words

READ_BY_RULES = ("colour", "lowest_price")  # `save_profile` has no argument for these.
_PERSONAL = ("recipient", "relationship", "age", "gender")


class Draft:
    """The profile that the English rules have read so far, updated message by message."""

    def __init__(self, saved: dict[str, Any], told_interest: bool = False) -> None:
        self._told_interest = told_interest  # A model has found a new one in the messages.
        budget = {"budget": Decimal(saved["budget"])} if "budget" in saved else {}
        self.saved: dict[str, Any] = saved | budget
        self.facts: dict[str, Any] = {"interests": [], "avoid": []} | self.saved
        self.cheaper = False  # Lower prices were asked for, with no amount.
        self.avoided_before: list[str] = saved.get("avoid", [])  # For the present recipient.
        self.disliked: list[str] = []  # In the messages heard.
        self.doubts: dict[str, bool] = {}  # As in `Likes`.
        self.new_person = False  # The gift is now for somebody else.
        self.repriced = False  # Some message gave an amount or a currency.

    def missing(self) -> tuple[str, ...]:
        return tuple(name for name in ("budget", "interests") if not self.facts.get(name))

    def changes(self) -> dict[str, Any]:
        """What differs from the saved profile, as the arguments of `save_profile`."""
        facts = {name: value for name, value in self.facts.items() if value not in (None, [])}
        changed = {name: value for name, value in facts.items() if value != self.saved.get(name)}
        changed = {name: value for name, value in changed.items() if name not in READ_BY_RULES}
        if self.repriced and "budget" in facts:  # Even the same amount: the currency may be new.
            changed["budget"] = float(facts["budget"])
        changed |= {"budget": "cheaper"} if self.cheaper else {}
        forget = [name for name in self.saved if name not in facts]
        return changed | ({"forget": forget} if forget else {})

    def hear_all(self, messages: Sequence[str], start: int) -> Self:
        """Read the messages from `start` on. One that is too long is skipped whole."""
        for index, message in enumerate(messages[start:], start):
            if len(message) <= LONGEST:
                self.hear(message, first=index == 0)
        return self

    def forget(self, names: Sequence[str]) -> None:
        """Clear saved facts, unless a message has just replaced them."""
        for name in names:
            if self.facts.get(name) == self.saved.get(name):
                self.facts[name] = [] if name in ("interests", "avoid") else None
        if "avoid" in names:
            self.avoided_before = []

    def hear(self, message: str, first: bool) -> None:
        missing = self.missing()
        reading = read(
            message,
            asked_budget=not first and ("budget" in missing or len(message.split()) <= 3),
            asked_interests=not first and "interests" in missing,
        )
        follows = not first and not missing
        if follows and not self._is_for_another(reading):
            reading = _without_small_talk(reading)
        self._hear_person(reading, follows)
        self._hear_likes(reading)
        self._hear_event(reading)
        self._hear_budget(reading)
        self._note(reading, "age", "occasion", "needed_by", "country", "colour", "lowest_price")
        if reading.says("no_deadline") and not reading.needed_by:
            self.facts["needed_by"] = None

    def _is_for_another(self, reading: Reading) -> bool:
        old, new = self.facts.get("relationship"), reading.relationship
        return bool(
            old and new and not _same_person(old, new) and _is_introduced(new, reading.text)
        )

    def _note(self, reading: Reading, *names: str) -> None:
        told = {name: getattr(reading, name) for name in names}
        self.facts |= {name: value for name, value in told.items() if value is not None}

    def _hear_person(self, reading: Reading, follows: bool) -> None:
        old, new = self.facts.get("relationship"), reading.relationship
        has_wish = self._told_interest or bool(reading.likes.liked)
        if follows and new and not _is_introduced(new, reading.text, has_wish):
            return  # Somebody else comes up: "my wife says he likes golf".
        other_gender = reading.gender and self.facts.get("gender") not in (None, reading.gender)
        fresh_start = follows and has_wish and not reading.says("adding")
        differs = not _same_person(old, new) if old else other_gender or fresh_start
        if new and differs and _is_introduced(new, reading.text, has_wish and follows):
            self.facts |= dict.fromkeys(_PERSONAL)
            if has_wish or not re.search(r"\b(actually|meant|sorry|not)\b", reading.text):
                self.facts |= {"interests": [], "avoid": [], "occasion": None, "colour": None}
                self.avoided_before, self.disliked, self.new_person = [], [], True
        if new and not self.facts.get("relationship"):
            self.facts |= {"relationship": new, "recipient": new}
        if not self.facts.get("gender") and (new or has_wish or not follows):
            self._note(reading, "gender")

    def _hear_likes(self, reading: Reading) -> None:
        likes, interests = reading.likes, self.facts["interests"]
        # "Not camping" takes an interest back. To avoid the word would rule out far more.
        taken_back = [phrase for phrase in likes.retracted if _listed(phrase, interests)]
        disliked = [phrase for phrase in likes.disliked if phrase not in taken_back]
        new = [phrase for phrase in likes.interests() if phrase != reading.colour or not interests]
        if new and reading.says("replacing") and not (reading.says("adding") or taken_back):
            interests = []
        # With nothing else to go by, a new guitar suggests things for a guitar.
        interests = [*new, *interests] or [p for p in likes.owned if has_accessories(p)]
        disliked += not_again(likes.owned, interests)
        interests = _but(interests, [*disliked, *likes.retracted])
        avoid = [*_but(self.facts["avoid"], likes.liked), *disliked]
        self.doubts |= likes.doubts
        self.disliked = _few([*_but(self.disliked, likes.liked), *disliked])
        self.facts |= {"interests": _few(interests), "avoid": _few(avoid)}

    def _hear_event(self, reading: Reading) -> None:
        """Some events say what to buy, as a baby shower does and a birthday does not."""
        if not self.facts["interests"]:
            implied = [DATA["events"][event] for event in mentioned(DATA["events"], reading.text)]
            self.facts["interests"] = _but(implied[:1], self.facts["avoid"])

    def _hear_budget(self, reading: Reading) -> None:
        if reading.budget:
            budget = reading.budget.applied_to(self.facts.get("budget"))
            self.facts["budget"], self.repriced = budget if budget > 0 else None, True
            self.cheaper = False
        elif reading.says("cheaper") and self.saved:
            self.cheaper = True
        elif reading.says("dearer"):
            self.facts["budget"] = None
        elif reading.names_currency:
            self.repriced = True


def _is_introduced(person: str, text: str, has_wish: bool = False) -> bool:
    """Whether the text makes this person the recipient: "for my dad", or "my dad likes wine"."""
    if re.search(rf"\b(for|now|meant|about|next|its) (\w+ ){{0,3}}{person}", text):
        return True
    whose = rf"\b(get|buy) (a|my|our) {person}\b|\b{person}s {either(words('occasions'))}\b"
    subject = rf"(\b(my|our) (\w+ ){{0,3}}|(^|[:,.] )(and |also |ok )?){person}\b(?! {REPORTS})"
    return has_wish and bool(re.search(subject, text) or re.search(whose, text))


def _same_person(one: str, other: str | None) -> bool:
    """`one` may come from the form, as in "my running coach"."""
    names = {one.removeprefix("my "), other}
    synonyms = any(names <= {*group.split()} for group in DATA["same_person"])
    return synonyms or f" {one}".endswith(f" {other}")


def _without_small_talk(reading: Reading) -> Reading:
    """Drop what is doubtful, since a misread follow-up spoils a good request."""
    likes, text = reading.likes, reading.text
    about_them = re.search(r"\b(s?hes?|they|my)\b", text)
    offhand = [phrase for phrase in likes.in_passing if is_thing(phrase) or not about_them]
    if not re.search(r"\b(about|show me|looking for|wants)\b", text):
        offhand += [phrase for phrase in likes.wished if not is_familiar(phrase)]  # "Maybe later".
    if not about_them and re.search(r"\b(i|id|we) (\w+ )?(like|love|prefer)\b", text):
        offhand += [phrase for phrase in likes.liked if not is_familiar(phrase)]
    liked, disliked = [p for p in likes.liked if p not in offhand], likes.disliked
    if not mentioned(words("dislikes") - WEAK_CUES, text):  # "Not bad", "no luck".
        disliked = [p for p in disliked if is_familiar(p) or p in listed("colours")]
    # "I will come back tomorrow" sets no deadline.
    due = len(text.split()) <= 4 or reading.occasion or DUE.search(text) or "need" in text
    clear = replace(likes, liked=liked, disliked=disliked, in_passing=[])
    return replace(reading, likes=clear, needed_by=reading.needed_by if due else None)


def _listed(phrase: str, phrases: list[str]) -> bool:
    parts = frozenset(phrase.split(" for "))
    return any(among(p, parts) or among(part, frozenset([p])) for p in phrases for part in parts)


def _but(phrases: list[str], unwanted: list[str]) -> list[str]:
    return [phrase for phrase in phrases if not _listed(phrase, unwanted)]


def _few(phrases: list[str]) -> list[str]:
    return [phrase for phrase in dict.fromkeys(phrases) if len(phrase) <= 80][:20]
