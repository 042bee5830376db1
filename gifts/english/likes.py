"""What somebody likes and dislikes, in open vocabulary.

A message is read from left to right. Cues such as "loves" and "no" set a mood, and the runs of
words between cues and filler are phrases. After a cue any phrase counts; with no cue, only the
words that are known to be interests do, so that a name or an aside is not searched for.
"""

import re
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from ..search.knowledge import covers, is_familiar
from ..search.words import listed
from .clauses import (
    Clause,
    clauses_of,
    doubts_in,
    ends_fondly,
    has_misgivings,
    has_verb,
    is_story,
    takes_back,
)
from .tokens import (
    AGAINST,
    FOND,
    OWNS,
    Token,
    is_pastime,
    is_product,
    is_thing,
    tokens_of,
    topic_of,
)
from .words import DATA, PEOPLE, TOPICS, among, words

_UNSETTLED = ("none", "opening", "likes")
_GOES_ON = ("in", "at", "as", "from", "to", "on", "is", "are")
_FONDNESS = re.compile(r"collection|habit|obsession|addiction")
_WORN_OUT = re.compile(
    r"\b((?<!im )broke|broken|lost (his|her|their)|replac(e|ing|ement)|worn out|falling apart|died"
    r"|upgrade)\b"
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
    # The other words, which may name something unwanted. True where that is likely.
    doubts: dict[str, bool] = field(default_factory=dict)

    def interests(self) -> list[str]:
        """A product that is asked for comes first: "boots, she hikes" is boots for hiking."""
        things = [phrase for phrase in self.wished if is_thing(phrase)]
        uses = [phrase for phrase in self.liked if phrase not in things]
        if things and len(uses) == 1 and is_pastime(uses[0]):
            return [f"{thing} for {uses[0]}" for thing in things]
        looks = [
            phrase for phrase in self.liked if phrase in listed("colours") | {"silver", "gold"}
        ]
        rest = [phrase for phrase in self.liked if phrase not in looks]
        if looks and rest:  # "Jewelry, especially silver" is no wish for a silver fork.
            return [f"{looks[0]} {phrase}" if is_thing(phrase) else phrase for phrase in rest]
        return self.liked


def likes(text: str, asked: bool = False) -> Likes:
    """Read tidy text. `asked` says that it answers a question about interests."""
    found, mood, run = Likes(), "likes" if asked else "opening", list[str]()
    named = False  # Whether a phrase has followed the last cue.
    tokens = tokens_of(text)
    clauses = list(clauses_of(tokens))
    for at, (token, kind) in enumerate(tokens):
        if kind == "word":
            run.append(token)
            continue
        if kind == "abstains":
            found.disliked += DATA["abstains"][token].split()
        if kind == "stops" and token == "#" and mood in OWNS and not run:
            continue  # "A wok and 2 aprons".
        if run and mood in OWNS and kind != "fans":
            mood = _file_owned(found, run, mood, token)
        elif run:
            clause = clauses[at - 1]
            _file(found, run, _mood_of_run(mood, run, (token, kind), clause, named), clause)
            if mood == "likes" and named and _takes_an_object(run, token):
                mood = "none"
        named = named or bool(run)
        mood, run = _next_mood(mood, token, kind, named), []
        if mood == "owns" and _is_not_theirs(tokens, at):
            mood = "none"
        named = named and kind in ("filler", "comma", "gifts", "fans")
        if asked and token == "|" and not found.liked:
            mood = "likes"
    distinct = [clause for clause, _ in groupby(clauses) if clause]
    _note_needs(found, distinct)
    _note_doubts(found, distinct)
    return found


def _note_needs(found: Likes, clauses: list[Clause]) -> None:
    """What is owned and worn out is needed: "she has headphones but they broke"."""
    for before, clause in pairwise([[], *clauses]):
        if _WORN_OUT.search(" ".join(token for token, _ in clause)):
            own = [token for token, _ in clause if is_product(token)]
            worn = own or [token for token, _ in before]
            found.liked += [phrase for phrase in found.owned if phrase in worn]
            found.owned = [phrase for phrase in found.owned if phrase not in worn]
            found.in_passing = [phrase for phrase in found.in_passing if phrase not in worn]


def _note_doubts(found: Likes, clauses: list[Clause]) -> None:
    """Doubt every word that is no plain wish.

    A camper's tent in a story is more likely one that he has than one that he wants.
    """
    unsure = {p for p in found.liked if found.liked.count(p) <= found.in_passing.count(p)}
    for before, clause in pairwise(clauses):
        if takes_back(clause):
            unsure |= {token for token, _ in before if is_product(token)}
    has_clear_wish = not unsure.issuperset(found.liked)
    dropped = {phrase for phrase in unsure if has_clear_wish and is_thing(phrase)}
    interests = list(dict.fromkeys(found.liked))[:20]  # Each is compared with all the others.
    dropped |= {p for p in interests if p in unsure and any(covers(i, p) for i in interests)}
    found.in_passing = [p for p in found.in_passing if p in unsure or p not in found.liked]
    found.liked = [phrase for phrase in found.liked if phrase not in dropped]
    found.wished = [phrase for phrase in found.wished if phrase in found.liked]
    understood = [*found.liked, *filter(is_familiar, [*found.disliked, *found.retracted])]
    settled = {*understood, *" ".join(understood).split()}
    for clause in clauses:
        found.doubts |= doubts_in(clause, settled)


def _takes_an_object(run: list[str], following: str) -> bool:
    """Whether a list of interests has run on into a story: "likes tea and inherited a teapot"."""
    determiner = following in ("a", "an", "the", "his", "her") or among(following, PEOPLE)
    return bool(determiner) and not is_familiar(" ".join(run))


def _is_not_theirs(tokens: list[Token], at: int) -> bool:
    """As in "I have a tent", "do you have tents?" and "she gave me a tent"."""
    before, token = tokens[at - 1][0], tokens[at][0]
    return token in ("me", "us") or (token in ("have", "own") and before in ("i", "we", "you"))


def _file_owned(found: Likes, run: list[str], mood: str, following: str) -> str:
    """File what somebody has, and return the mood for what comes next."""
    products = [word for word in run if is_product(word)]
    if _FONDNESS.search(run[-1]):  # "Has a vinyl collection".
        found.liked += filter(None, map(topic_of, run))
        return "none"
    if not following.endswith("of"):  # "A drawer full of" is no sign of drawing.
        found.liked += [topic for word in run if (topic := topic_of(word)) and word not in products]
    if products:
        found.owned.append(products[-1])  # Who has a cordless drill needs no drill at all.
    elif mood == "surely_owns" and following != "of" and not any(map(topic_of, run)):
        found.owned += _phrases(run)
    # "Has a drawer full of socks" goes on, but "has lost her gloves" is about something else.
    goes_on = products or following in ("of", "and", ",") or mood == "surely_owns"
    return mood if goes_on else "none"


def _mood_of_run(mood: str, run: list[str], after: Token, clause: Clause, named: bool) -> str:
    """Whether a run of words is liked or disliked, which the token after it can change."""
    following, kind = after
    if mood in (*AGAINST, "retractions"):
        return mood
    if kind == "verdicts":
        return "dislikes"
    if kind == "fans" or following == "loving":
        return "likes"
    if mood in ("none", "opening") and ends_fondly(clause) and all(map(topic_of, run)):
        return "likes"
    names_gift = mood == "opening" or among(run[-1], TOPICS)
    if following == "for" and names_gift and not has_verb(clause[: clause.index(after)]):
        return "wants"
    # A list of interests often runs on into an aside: "likes tea, works in finance, just moved".
    aside = named and (following in _GOES_ON or run[-1].endswith(("ed", "ly")))
    return "none" if aside or (kind == "gifts" and mood != "likes") else mood


def _next_mood(mood: str, token: str, kind: str, named: bool) -> str:
    against = mood in AGAINST
    if kind in FOND:
        # "Doesn't like tea" has no phrase between its cues; "no tea loves coffee" has.
        return "dislikes" if against and not named else kind
    if kind in OWNS:
        lacks = mood == "negations" and not named  # "Doesn't have a tent".
        return "lacks" if lacks else mood if mood == "surely_owns" and not named else kind
    if kind in (*AGAINST, "retractions"):
        return kind
    against = against or mood in OWNS
    if kind == "comma":  # "Not camping, fishing"; "no, fishing"; but "no tea, coffee or wine".
        if mood in ("not", "negations", "retractions"):
            return "likes" if named else "none"
        return "none" if mood == "opening" or (against and not named) else mood
    if kind in ("stops", "abstains", "verdicts"):
        goes_on = token in ("to", "anything", "everything", "with", "about", "in", "(", "#")
        goes_on = goes_on and mood not in OWNS
        return mood if goes_on and not named and (against or mood == "likes") else "none"
    return mood


def _file(found: Likes, run: list[str], mood: str, clause: Clause) -> None:
    known = [topic for word in run if (topic := topic_of(word))]
    products = [word for word in run if is_product(word) and not is_pastime(word)]
    # The mood of "likes tea" carries over a comma, but a new clause may have its own.
    fan = any(token == run[-1] and kind == "fans" for (token, _), (_, kind) in pairwise(clause))
    cued = fan or any(kind in FOND for _, kind in clause) or mood not in _UNSETTLED
    if not cued and mood == "likes" and has_verb(clause):
        mood = "none"
    if not cued and (products or not known) and has_misgivings(clause, run):
        found.disliked += products  # The clause's other words, such as "headache", are dropped.
    elif mood in ("none", "opening", "lacks"):
        phrases = _phrases(run) if known and _is_compound(run, mood) else known
        found.liked += phrases
        # As in "electric guitar for my son".
        opens_with_it = mood == "opening" and len(clause) <= 5 and topic_of(run[-1])
        if mood != "lacks" and is_story(clause) and (has_verb(clause) or not opens_with_it):
            found.in_passing += phrases or products
    elif mood == "retractions":
        found.retracted += _phrases(run)
    elif mood in ("not", "negations"):  # "Not black" and "doesn't cook", but not "can't decide".
        found.retracted += _phrases(run)
        found.disliked += _phrases(run) if mood == "not" else known or products
    else:
        (found.disliked if mood == "dislikes" else found.liked).extend(_phrases(run))
        found.wished += _phrases(run) if mood == "wants" else []


def _is_compound(run: list[str], mood: str) -> bool:
    """A message that opens with "electric guitar" means both words."""
    opens = mood == "opening" or among(run[0], frozenset(DATA["ages"]))
    described = bool(opens) and len(run) == 2 and topic_of(run[1]) == run[1]
    return described or all(map(topic_of, run))


def _phrases(run: list[str]) -> list[str]:
    """A run is one phrase ("coffee table"), unless it is a list with its commas left out."""
    topics = [topic_of(word) for word in run]
    is_list = len(run) != 2 or topics[1] in words("activities") or re.search("[^s]s$", run[0])
    if all(topics) and is_list and not words("seasons").intersection(run[:-1]):
        return [topic for topic in topics if topic]
    return [" ".join(DATA["meanings"].get(word, word) for word in run[-4:])]
