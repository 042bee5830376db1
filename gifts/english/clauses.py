"""What a clause does: it lists wishes, tells a story, or speaks against something."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from ..search.knowledge import is_familiar
from .tokens import AGAINST, FOND, OWNS, Token, topic_of
from .words import mentioned, words

Clause = list[Token]
_ENDS = {*".!?;,:|\n()", "but", "because", "so", "though", "although", "until"}
_LONGEST = 40  # Tokens.
_THEY = {"he", "she", "they", "hes", "shes", "theyre"}
_TELLING = _THEY | {"his", "her", "their", "him", "them"}
_TELLING |= {"is", "are", "was", "were", "would", "with"}
_DESCRIBING = {"is", "hes", "shes", "theyre", "in", "at", "on", "to", "from", "by", "as", "for"}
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
    pairs = pairwise(["", *said])
    return any(token in _TELLING and before != "for" for before, token in pairs)


def is_story(clause: Clause) -> bool:
    """Whether the clause tells of something, and is neither a list of interests nor a wish."""
    if _is_against(clause):
        return True
    unknown = [kind == "word" and not (topic_of(t) or is_familiar(t)) for t, kind in clause]
    hopes = [at for at, (token, _) in enumerate(clause) if token in _HOPING]
    if hopes:  # "A tent would be nice", but not "a tent would be overkill".
        return any(unknown[hopes[0] :]) and any(topic_of(token) for token, _ in clause[: hopes[0]])
    return any(unknown) or has_verb(clause)


def _is_against(clause: Clause) -> bool:
    return any(kind in AGAINST for _, kind in clause)


def ends_fondly(clause: Clause) -> bool:
    """As in "jewellery she loves" and "tea is his favourite"."""
    return bool(clause) and clause[-1][1] in FOND and not _is_against(clause)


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
    """Whether it may speak against what was just named: "he has one", "she hates them"."""
    said, kinds = {token for token, _ in clause}, {kind for _, kind in clause}
    owns, negated = not kinds.isdisjoint(OWNS), "negations" in kinds or "no" in said
    points_back = not said.isdisjoint({"one", "ones", "them", "those", "that"})
    if any(kind == "word" and topic_of(token) for token, kind in clause) or (owns and negated):
        return False
    if owns:
        return points_back or ("word" not in kinds and not said.isdisjoint(_THEY))
    if _is_against(clause):  # A bare denial, such as "not any more", needs no pointer.
        rest = {token for token, kind in clause if kind not in AGAINST}
        return points_back or rest <= {*_THEY, "any", "more", "anymore", "thanks", "really"}
    return points_back and has_verb(clause) and is_story(clause) and kinds.isdisjoint(FOND)


def doubts_in(clause: Clause, settled: set[str]) -> dict[str, bool]:
    """The words and pairs of words that are not `settled`, each with whether it is likely unwanted.

    In an aside, that is likely of all but what describes a person or a place: "finds wool itchy",
    but not "is a classic guy" or "lives in the mountains".
    """
    if not is_story(clause) and not _HOPING.isdisjoint(token for token, _ in clause):
        return {}
    loose = [t for t, kind in clause if kind == "word" and settled.isdisjoint({t, topic_of(t)})]
    # In "she wears silver" only the object is unexplained, so nothing speaks against it.
    telling = len(loose) > 1 or loose == [clause[0][0]]
    aside = is_story(clause) and (len(loose) > 2 or (telling and has_verb(clause)))
    doubts, describes = dict[str, bool](), False
    for is_word, tokens in groupby(clause, _is_word):
        run = [token for token, _ in tokens]
        if not is_word:
            describes = not _DESCRIBING.isdisjoint(run)
            continue
        likely = _is_against(clause) or (aside and not describes)
        doubts |= {word: likely and {*run} <= {*loose} for word in run if word in loose}
        doubts |= {" ".join(pair): True for pair in pairwise(run) if likely and {*pair} & {*loose}}
    return doubts


def _is_word(token: Token) -> bool:
    return token[1] == "word"
