"""What somebody likes and dislikes, in open vocabulary.

A message is read from left to right. Cues such as "loves" and "no" set a mood, and the runs of
words between cues and filler are phrases. After a cue any phrase counts; with no cue, only the
words that are known to be interests do, so that a name or an aside is not searched for.
"""

import re
from dataclasses import dataclass, field
from functools import cache

from ..search.knowledge import understand, vocabulary
from ..search.words import listed, plain
from .words import DATA, PEOPLE, TOPICS, among, words

_KINDS = ("filler", "gifts", "stops", "fans", "wants", "likes", "dislikes", "negations")
_KIND = {entry: kind for kind in (*_KINDS, "retractions", "verdicts") for entry in words(kind)}
_KIND |= dict.fromkeys([*DATA["meanings"], *(t for t in TOPICS if " " in t)], "word")
_KIND |= dict.fromkeys(DATA["abstains"], "abstains") | dict.fromkeys(".!?;|\n()", "stops")
_KIND |= {",": "comma", "/": "filler", ":": "filler", "+": "filler"}
_KIND |= {"not": "not"}
_FOND, _AGAINST = ("likes", "wants"), ("dislikes", "negations", "not")
_PREPOSITIONS = ("in", "at", "as", "from", "to", "on")


@dataclass
class Likes:
    """The likes and dislikes that one message states."""

    liked: list[str] = field(default_factory=list)
    disliked: list[str] = field(default_factory=list)
    retracted: list[str] = field(default_factory=list)
    wished: list[str] = field(default_factory=list)  # Those of `liked` that were asked for.

    def interests(self) -> list[str]:
        """A product that is asked for comes first: "boots, she hikes" is boots for hiking."""
        things = [phrase for phrase in self.wished if _is_thing(phrase)]
        uses = [phrase for phrase in self.liked if phrase not in things]
        if things and len(uses) == 1 and _is_pastime(uses[0]):
            return [f"{thing} for {uses[0]}" for thing in things]
        looks = [
            phrase for phrase in self.liked if phrase in listed("colours") | {"silver", "gold"}
        ]
        rest = [phrase for phrase in self.liked if phrase not in looks]
        if looks and rest:  # "Jewelry, especially silver" is no wish for a silver fork.
            return [f"{looks[0]} {phrase}" if _is_thing(phrase) else phrase for phrase in rest]
        return self.liked


def _is_thing(phrase: str) -> bool:
    return any(main.known and not main.themes for main in understand(phrase)[:1])


def _is_pastime(phrase: str) -> bool:
    known = any(main.known and main.themes and not main.pet for main in understand(phrase)[:1])
    return known or phrase in words("instruments")


def likes(text: str, asked: bool = False) -> Likes:
    """Read tidy text. `asked` says that it answers a question about interests."""
    found, mood, run = Likes(), "likes" if asked else "opening", list[str]()
    named = False  # Whether a phrase has followed the last cue.
    for token, kind in [*_tokens(text), (".", "stops")]:
        if kind == "word":
            run.append(token)
            continue
        if kind == "abstains":
            found.disliked += DATA["abstains"][token].split()
        if run:
            _file(found, run, _mood_of_run(mood, run, token, named))
        named = named or bool(run)
        mood, run = _next_mood(mood, token, kind, named), []
        named = named and kind in ("filler", "comma", "gifts", "fans")
        if asked and token == "|" and not found.liked:
            mood = "likes"
    return found


def _tokens(text: str) -> list[tuple[str, str]]:
    """Words and marks, each with its kind. The words of a known phrase are one token."""
    parts, tokens, at = re.findall(r"\w+|[.!?;|\n(),/:+]", text), [], 0
    while at < len(parts):
        phrases = (" ".join(parts[at : at + length]) for length in (4, 3, 2))
        token = next((p for p in phrases if p in _KIND or _is_known(p)), parts[at])
        kind = _KIND.get(token) or ("filler" if among(token, PEOPLE) else "word")
        tokens.append((token, kind))
        at += token.count(" ") + 1
    return tokens


def _mood_of_run(mood: str, run: list[str], following: str, named: bool) -> str:
    """Whether a run of words is liked or disliked, which the token after it can change."""
    if mood in (*_AGAINST, "retractions"):
        return mood
    if _KIND.get(following) == "verdicts":
        return "dislikes"
    if _KIND.get(following) == "fans" or following == "loving":
        return "likes"
    if following == "for" and (mood == "opening" or among(run[-1], TOPICS)):
        return "wants"
    # A list of interests often runs on into an aside: "likes tea, works in finance, just moved".
    aside = named and (following in _PREPOSITIONS or run[-1].endswith(("ed", "ly")))
    return "none" if aside or (_KIND.get(following) == "gifts" and mood != "likes") else mood


def _next_mood(mood: str, token: str, kind: str, named: bool) -> str:
    against = mood in _AGAINST
    if kind in _FOND:
        # "Doesn't like tea" has no phrase between its cues; "no tea loves coffee" has.
        return "dislikes" if against and not named else kind
    if kind in (*_AGAINST, "retractions"):
        return kind
    if kind == "comma":  # "Not camping, fishing"; "no, fishing"; but "no tea, coffee or wine".
        if mood in ("not", "negations", "retractions"):
            return "likes" if named else "none"
        return "none" if mood == "opening" or (against and not named) else mood
    if kind in ("stops", "abstains", "verdicts"):
        goes_on = token in ("to", "anything", "everything", "with", "about", "in", "(")
        return mood if goes_on and not named and (against or mood == "likes") else "none"
    return mood


def _file(found: Likes, run: list[str], mood: str) -> None:
    known = [topic for word in run if (topic := _topic(word))]
    if mood in ("none", "opening"):
        found.liked += _phrases(run) if known and _is_compound(run, mood) else known
    elif mood == "retractions":
        found.retracted += _phrases(run)
    elif mood in ("not", "negations"):  # "Not black" and "doesn't cook", but not "can't decide".
        found.retracted += _phrases(run)
        found.disliked += _phrases(run) if mood == "not" else known
    else:
        (found.disliked if mood == "dislikes" else found.liked).extend(_phrases(run))
        found.wished += _phrases(run) if mood == "wants" else []


def _is_compound(run: list[str], mood: str) -> bool:
    """A message that opens with "electric guitar" means both words."""
    described = mood == "opening" and len(run) == 2 and _topic(run[1]) == run[1]
    return described or all(map(_topic, run))


def _phrases(run: list[str]) -> list[str]:
    """A run is one phrase ("coffee table"), unless it is a list with its commas left out."""
    topics = [_topic(word) for word in run]
    is_list = len(run) != 2 or topics[1] in words("activities") or re.search("[^s]s$", run[0])
    if all(topics) and is_list and not words("seasons").intersection(run[:-1]):
        return [topic for topic in topics if topic]
    return [" ".join(DATA["meanings"].get(word, word) for word in run[-4:])]


def _topic(word: str) -> str | None:
    """The interest that a word is known to name: "gardener" and "gardens" name gardening."""
    if word in DATA["meanings"]:
        return str(DATA["meanings"][word])
    if among(word, TOPICS):
        return word
    return _activities().get(_stem(word)) or (word if _is_known(word) else None)


def _is_known(phrase: str) -> bool:
    """Whether search knows it, and it is not as likely to be ordinary talk."""
    worded = phrase.replace(" ", "").isalnum()
    return worded and plain(phrase) in vocabulary() and phrase not in words("everyday")


def _stem(word: str) -> str:
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(ing|ers?|es|s|e)$", "", word))


@cache
def _activities() -> dict[str, str]:
    return {_stem(activity): activity for activity in sorted(words("activities"))}
