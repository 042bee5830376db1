"""A profile as it takes shape over several messages: answers, corrections and second thoughts."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Self

from .request import Reading, read
from .words import DATA, LONGEST, among, mentioned

_PERSONAL = ("recipient", "relationship", "age", "gender")


class Draft:
    """The profile that the English rules have read so far, updated message by message."""

    def __init__(self, saved: dict[str, Any]) -> None:
        budget = {"budget": Decimal(saved["budget"])} if "budget" in saved else {}
        self.saved: dict[str, Any] = saved | budget
        self.facts: dict[str, Any] = {"interests": [], "avoid": []} | self.saved
        self.cheaper = False  # Lower prices were asked for, with no amount.
        self.avoided_before: list[str] = saved.get("avoid", [])  # For the present recipient.
        self.disliked: list[str] = []  # In the messages heard.
        self.new_person = False  # The gift is now for somebody else.
        self.repriced = False  # Some message gave an amount or a currency.

    def missing(self) -> tuple[str, ...]:
        return tuple(name for name in ("budget", "interests") if not self.facts.get(name))

    def changes(self) -> dict[str, Any]:
        """What differs from the saved profile, as the arguments of `save_profile`."""
        facts = {name: value for name, value in self.facts.items() if value not in (None, [])}
        changed = {name: value for name, value in facts.items() if value != self.saved.get(name)}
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
        self._hear_person(reading)
        self._hear_likes(reading)
        self._hear_event(reading)
        self._hear_budget(reading)
        self._note(reading, "age", "occasion", "needed_by", "country")
        if reading.says("no_deadline") and not reading.needed_by:
            self.facts["needed_by"] = None

    def _note(self, reading: Reading, *names: str) -> None:
        told = {name: getattr(reading, name) for name in names}
        self.facts |= {name: value for name, value in told.items() if value is not None}

    def _hear_person(self, reading: Reading) -> None:
        old, new = self.facts.get("relationship"), reading.relationship
        if old and new and old != new and re.search(rf"\b(for|now|meant)\b.*\b{new}", reading.text):
            corrected = re.search(r"\b(actually|meant|sorry|not)\b", reading.text)
            self.facts |= dict.fromkeys(_PERSONAL)
            if not corrected:
                self.facts |= {"interests": [], "avoid": [], "occasion": None}
                self.avoided_before, self.disliked, self.new_person = [], [], True
        if new and not self.facts.get("relationship"):
            self.facts |= {"relationship": new, "recipient": new}
        if not self.facts.get("gender"):
            self._note(reading, "gender")

    def _hear_likes(self, reading: Reading) -> None:
        likes, interests = reading.likes, self.facts["interests"]
        # "Not camping" takes an interest back. To avoid the word would rule out far more.
        taken_back = [phrase for phrase in likes.retracted if _listed(phrase, interests)]
        disliked = [phrase for phrase in likes.disliked if phrase not in taken_back]
        if likes.liked and reading.says("replacing") and not (reading.says("adding") or taken_back):
            interests = []
        interests = _but([*likes.interests(), *interests], [*disliked, *likes.retracted])
        avoid = [*_but(self.facts["avoid"], likes.liked), *disliked]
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


def _listed(phrase: str, phrases: list[str]) -> bool:
    parts = frozenset(phrase.split(" for "))
    return any(among(p, parts) or among(part, frozenset([p])) for p in phrases for part in parts)


def _but(phrases: list[str], unwanted: list[str]) -> list[str]:
    return [phrase for phrase in phrases if not _listed(phrase, unwanted)]


def _few(phrases: list[str]) -> list[str]:
    return [phrase for phrase in dict.fromkeys(phrases) if len(phrase) <= 80][:20]
