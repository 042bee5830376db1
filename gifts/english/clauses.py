"""What a clause does: it lists wishes, tells a story, or speaks against something."""

from collections.abc import Iterator

from ..search.knowledge import is_familiar
from .tokens import AGAINST, OWNS, Token, topic_of
from .words import mentioned, words

Clause = list[Token]
_ENDS = {*".!?;,:|\n()", "but", "because", "so", "though", "although", "until"}
_LONGEST = 40  # Tokens.
_THEY = {"he", "she", "they", "hes", "shes", "theyre"}
_TELLING = {*_THEY, "his", "her", "their", "him", "them", "is", "are", "was", "were", "with"}
_HOPING = {"would", "could", "might", "should", "ideally", "especially", "perfect", "be"}


def clauses_of(tokens: list[Token]) -> Iterator[Clause]:
    """The clause of each token. A mark belongs to the clause that it ends."""
    start = 0
    for at, (token, _) in enumerate(tokens):
        if token in _ENDS or at - start == _LONGEST:
            yield from [tokens[start:at]] * (at + 1 - start)
            start = at + 1


def has_verb(clause: Clause) -> bool:
    """Whether it seems to be a sentence, unlike "old maps" or "a scarf for her"."""
    said = [token for token, _ in clause]
    pairs = zip(["", *said], said, strict=False)
    return any(token in _TELLING and before != "for" for before, token in pairs)


def is_story(clause: Clause) -> bool:
    """Whether the clause tells of something, and is neither a list of interests nor a wish."""
    if against(clause) is not None:
        return True
    unknown = any(kind == "word" and not (topic_of(t) or is_familiar(t)) for t, kind in clause)
    return (unknown or has_verb(clause)) and _HOPING.isdisjoint(token for token, _ in clause)


def against(clause: Clause) -> Clause | None:
    """What follows the clause's first cue of a dislike, if it has one."""
    cues = [at for at, (_, kind) in enumerate(clause) if kind in AGAINST]
    return clause[cues[0] + 1 :] if cues else None


def has_misgivings(clause: Clause, run: list[str]) -> bool:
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


def takes_back(clause: Clause) -> bool:
    """Whether it speaks against what was just named: "he has one", "she hates them"."""
    said, kinds = {token for token, _ in clause}, {kind for _, kind in clause}
    owns, negated = not kinds.isdisjoint(OWNS), "negations" in kinds or "no" in said
    points_back = not said.isdisjoint({"one", "ones", "them", "those", "that"})
    if any(kind == "word" and topic_of(token) for token, kind in clause) or (owns and negated):
        return False
    if owns:
        return points_back or ("word" not in kinds and not said.isdisjoint(_THEY))
    return points_back and not kinds.isdisjoint(AGAINST)
