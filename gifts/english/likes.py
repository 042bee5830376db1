"""What somebody likes and dislikes, in open vocabulary.

A message is read from left to right. Cues such as "loves" and "no" set a mood, and the runs of
words between cues and filler are phrases. After a cue any phrase counts; with no cue, only the
words that are known to be interests do, so that a name or an aside is not searched for.
"""

import re
from dataclasses import dataclass, field
from functools import cache

from ..search.knowledge import is_familiar, nouns, understand, vocabulary
from ..search.words import listed, plain
from .words import DATA, PEOPLE, TOPICS, among, mentioned, words

_KINDS = ("filler", "gifts", "stops", "fans", "wants", "likes", "dislikes", "negations")
_OWNS = ("owns", "surely_owns")
_KIND = {
    entry: kind for kind in (*_KINDS, *_OWNS, "retractions", "verdicts") for entry in words(kind)
}
_KIND |= dict.fromkeys([*DATA["meanings"], *(t for t in TOPICS if " " in t)], "word")
_KIND |= dict.fromkeys(DATA["abstains"], "abstains") | dict.fromkeys(".!?;|#\n()", "stops")
_KIND |= {",": "comma", "/": "filler", ":": "filler", "+": "filler"}
_KIND |= {"not": "not"}
_FOND, _AGAINST = ("likes", "wants"), ("dislikes", "negations", "not")
_UNSETTLED = ("none", "opening", "likes")
_PREPOSITIONS = ("in", "at", "as", "from", "to", "on")
_CLAUSE_ENDS = {*".!?;,|\n()", "but", "because", "so", "though", "although"}
_FONDNESS = re.compile(r"collection|habit|obsession|addiction")
_WORN_OUT = re.compile(
    r"\b(broke|broken|lost (his|her|their)|replac\w+|worn out|falling apart|died|upgrade)\b"
)


@dataclass
class Likes:
    """The likes and dislikes that one message states."""

    liked: list[str] = field(default_factory=list)
    disliked: list[str] = field(default_factory=list)
    retracted: list[str] = field(default_factory=list)
    wished: list[str] = field(default_factory=list)  # Those of `liked` that were asked for.
    in_passing: list[str] = field(default_factory=list)  # Named in a story, with no cue.
    owned: list[str] = field(default_factory=list)

    def doubted(self, interests: list[str]) -> list[str]:
        """Products named in passing that these interests would bring up.

        A camper's tent in a story is more likely one that he has than one that he wants.
        """
        topics = [topic for phrase in interests for topic in understand(phrase)[:1]]
        kinds = {kind for t in topics for kind in (t.kinds | t.also | t.named) - t.names}
        return [p for p in self.in_passing if p not in self.liked and plain(p) in kinds]

    def interests(self) -> list[str]:
        """A product that is asked for comes first: "boots, she hikes" is boots for hiking."""
        things = [phrase for phrase in self.wished if is_thing(phrase)]
        uses = [phrase for phrase in self.liked if phrase not in things]
        if things and len(uses) == 1 and _is_pastime(uses[0]):
            return [f"{thing} for {uses[0]}" for thing in things]
        looks = [
            phrase for phrase in self.liked if phrase in listed("colours") | {"silver", "gold"}
        ]
        rest = [phrase for phrase in self.liked if phrase not in looks]
        if looks and rest:  # "Jewelry, especially silver" is no wish for a silver fork.
            return [f"{looks[0]} {phrase}" if is_thing(phrase) else phrase for phrase in rest]
        return self.liked


def is_thing(phrase: str) -> bool:
    return any(main.known and not main.themes for main in understand(phrase)[:1])


def _is_pastime(phrase: str) -> bool:
    known = any(main.known and main.themes and not main.pet for main in understand(phrase)[:1])
    return known or phrase in words("instruments")


def likes(text: str, asked: bool = False) -> Likes:
    """Read tidy text. `asked` says that it answers a question about interests."""
    found, mood, run = Likes(), "likes" if asked else "opening", list[str]()
    named = False  # Whether a phrase has followed the last cue.
    tokens = [*_tokens(text), (".", "stops")]
    for at, (token, kind) in enumerate(tokens):
        if kind == "word":
            run.append(token)
            continue
        if kind == "abstains":
            found.disliked += DATA["abstains"][token].split()
        if kind == "stops" and token == "#" and mood in _OWNS and not run:
            continue  # "A wok and 2 aprons".
        if run and mood in _OWNS and _KIND.get(token) != "fans":
            mood = _file_owned(found, run, mood, token)
        elif run:
            _file(found, run, _mood_of_run(mood, run, token, named), _clause(tokens, at - 1))
        named = named or bool(run)
        mood, run = _next_mood(mood, token, kind, named), []
        if mood == "owns" and _is_not_theirs(tokens, at):
            mood = "none"
        named = named and kind in ("filler", "comma", "gifts", "fans")
        if asked and token == "|" and not found.liked:
            mood = "likes"
    if _WORN_OUT.search(text):  # Then what they own is what they need.
        found.liked, found.owned, found.in_passing = [*found.liked, *found.owned], [], []
    if clear := [phrase for phrase in found.liked if phrase not in found.in_passing]:
        found.liked = [p for p in found.liked if p in clear or not is_thing(p)]
    return found


def _clause(tokens: list[tuple[str, str]], at: int) -> list[tuple[str, str]]:
    """The tokens of the clause that holds this one."""
    start = end = at
    while start and tokens[start - 1][0] not in _CLAUSE_ENDS and at - start < 20:
        start -= 1
    while tokens[end][0] not in _CLAUSE_ENDS and end - at < 20:
        end += 1
    return tokens[start:end]


def _is_not_theirs(tokens: list[tuple[str, str]], at: int) -> bool:
    """As in "I have a tent", "do you have tents?" and "she gave me a tent"."""
    before, token = tokens[at - 1][0], tokens[at][0]
    return token in ("me", "us") or (token in ("have", "own") and before in ("i", "we", "you"))


def _file_owned(found: Likes, run: list[str], mood: str, following: str) -> str:
    """File what somebody has, and return the mood for what comes next."""
    products = [word for word in run if _is_product(word)]
    if _FONDNESS.search(run[-1]):  # "Has a vinyl collection".
        found.liked += filter(None, map(_topic, run))
        return "none"
    if following != "of":  # "A drawer full of" is no sign of drawing.
        found.liked += [topic for word in run if (topic := _topic(word)) and word not in products]
    if products:
        found.owned.append(products[-1])  # Who has a cordless drill needs no drill at all.
    elif mood == "surely_owns" and following != "of" and not any(map(_topic, run)):
        found.owned += _phrases(run)
    # "Has a drawer full of socks" goes on, but "has lost her gloves" is about something else.
    goes_on = products or following in ("of", "and", ",") or mood == "surely_owns"
    return mood if goes_on else "none"


def _is_product(word: str) -> bool:
    """Whether one can own it, as a tent or a kayak, but not a dog, a garden or a sweet tooth."""
    if word in DATA["meanings"] or any(topic.pet for topic in understand(word)):
        return False
    pastime = any(topic.themes and topic.known for topic in understand(word))
    return (plain(word) in nouns() and not pastime) or bool(among(word, words("equipment")))


def _tokens(text: str) -> list[tuple[str, str]]:
    """Words and marks, each with its kind. The words of a known phrase are one token."""
    parts, tokens, at = re.findall(r"\w+|[.!?;|#\n(),/:+]", text), [], 0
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
    if kind in _OWNS:
        lacks = mood == "negations" and not named  # "Doesn't have a tent".
        return "lacks" if lacks else mood if mood == "surely_owns" and not named else kind
    if kind in (*_AGAINST, "retractions"):
        return kind
    against = against or mood in _OWNS
    if kind == "comma":  # "Not camping, fishing"; "no, fishing"; but "no tea, coffee or wine".
        if mood in ("not", "negations", "retractions"):
            return "likes" if named else "none"
        return "none" if mood == "opening" or (against and not named) else mood
    if kind in ("stops", "abstains", "verdicts"):
        goes_on = token in ("to", "anything", "everything", "with", "about", "in", "(", "#")
        goes_on = goes_on and mood not in _OWNS
        return mood if goes_on and not named and (against or mood == "likes") else "none"
    return mood


def _file(found: Likes, run: list[str], mood: str, clause: list[tuple[str, str]]) -> None:
    known = [topic for word in run if (topic := _topic(word))]
    products = [word for word in run if _is_product(word) and not _is_pastime(word)]
    # The mood of "likes tea" carries over a comma, but a new clause may have its own.
    cued = any(kind in (*_FOND, "fans") for _, kind in clause) or mood not in _UNSETTLED
    if not cued and (products or not known) and _has_misgivings(clause, run):
        found.disliked += products  # The clause's other words, such as "headache", are dropped.
    elif mood in ("none", "opening", "lacks"):
        phrases = _phrases(run) if known and _is_compound(run, mood) else known
        found.liked += phrases
        opens_with_it = mood == "opening" and len(clause) <= 5  # "Electric guitar for my son".
        if mood != "lacks" and not opens_with_it and _is_story(clause):
            found.in_passing += phrases or products
    elif mood == "retractions":
        found.retracted += _phrases(run)
    elif mood in ("not", "negations"):  # "Not black" and "doesn't cook", but not "can't decide".
        found.retracted += _phrases(run)
        found.disliked += _phrases(run) if mood == "not" else known or products
    else:
        (found.disliked if mood == "dislikes" else found.liked).extend(_phrases(run))
        found.wished += _phrases(run) if mood == "wants" else []


def _has_misgivings(clause: list[tuple[str, str]], run: list[str]) -> bool:
    """As in "candles give her a headache" and "mugs wouldn't do"."""
    said = [token for token, _ in clause]
    after = said[said.index(run[-1]) :] if run[-1] in said else []
    negated = not words("negations").isdisjoint(after[:4]) and "dont know" not in " ".join(after)
    # "Cacti she can't stand", "I tried a teapot and she hated it".
    telling = [kind for _, kind in clause if kind not in ("filler", "stops")]
    return (
        negated
        or telling[-1:] == ["dislikes"]
        or bool(mentioned(words("misgivings"), " ".join(said)))
    )


def _is_story(clause: list[tuple[str, str]]) -> bool:
    """Whether the clause tells of something, and is neither a list of interests nor a wish."""
    said = {token for token, _ in clause}
    unknown = any(kind == "word" and not (_topic(t) or is_familiar(t)) for t, kind in clause)
    tells = unknown or not said.isdisjoint({"his", "her", "their", "hes", "shes", "with"})
    return tells and said.isdisjoint({"would", "could", "might", "should", "ideally", "especially"})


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
