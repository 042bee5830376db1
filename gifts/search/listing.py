"""What a product's own text says that it is, and who it is for."""

import re
from functools import cache, cached_property, lru_cache

from ..product import Product
from .ages import OLDEST, SCHOOL_AGE, Ages, stated_ages
from .knowledge import Phrases, nouns
from .words import data, holds, listed, phrases, plain, stems

MOST_TEXT = 2000  # Characters that are read of any one field.
_CLAUSE = re.compile(r"[,:;|()\[\]]|\s[-–—/]\s|\sof\s", re.I)
_ASIDE = re.compile(r"\s(?:with|for|in|by|from|featuring|w/)\s.*", re.I)
_AND = re.compile(r"[&,/]|\sand\s", re.I)


class Listing:
    """A product's text, parsed once for matching and for the constraints."""

    def __init__(self, product: Product) -> None:
        self.product = product
        self.title = plain(product.title[:MOST_TEXT])
        self.category = _category(product.category[:MOST_TEXT])
        self.tags = frozenset(map(plain, (*product.tags, product.brand))) - {""}
        self.name = f"{self.title} | {self.category.text}"
        self.labels = " | ".join([self.name, *sorted(self.tags)])

    @cached_property
    def description(self) -> str:
        return plain(self.product.description[:MOST_TEXT])

    @cached_property
    def label_stems(self) -> str:
        return stems(self.labels)

    @cached_property
    def description_stems(self) -> str:
        return stems(self.description)

    @cached_property
    def heads(self) -> Phrases:
        """What the title calls it: a "Red Sofa Cushion with Tassels" is a (sofa) cushion."""
        return frozenset().union(*_clause_endings(self.product.title))

    @cached_property
    def kind(self) -> str:
        """The known kind of product that the title ends in, if any."""
        return min(self.heads & nouns(), key=lambda noun: (len(noun), noun), default="")

    @cached_property
    def identities(self) -> set[str]:
        """Keys for finding duplicates: the same product in another colour, size or shop."""
        gtin = self.product.gtin.lstrip("0")
        return {identity(self.product.title)} | ({f"#{gtin}"} if gtin else set())

    @property
    def gender(self) -> str:
        said = [gender for gender, words in _genders().items() if holds(self.name, words)]
        return self.product.gender or (said[0] if len(said) == 1 else "")

    @cached_property
    def stated_ages(self) -> Ages | None:
        """The youngest and the oldest that the catalog says it is for, if it does."""
        return stated_ages(self.product, self.name)

    @property
    def ages(self) -> Ages:
        """The ages that it can be offered for. A small child gets only what is meant for one."""
        is_toy = holds(self.name, listed("toys")) and not holds(self.name, listed("pets"))
        return self.stated_ages or (0 if is_toy else SCHOOL_AGE, OLDEST)


def noun_of(title: str) -> str:
    """What to call a product: its narrowest known kind ("chalk bag"), or else its last word."""
    endings = _clause_endings(title)
    known = max(nouns() & frozenset().union(*endings), key=lambda n: (len(n), n), default="")
    return known or min(endings[0], key=len, default=plain(title))


def _clause_endings(title: str) -> list[Phrases]:
    return [_endings(plain(clause)) for clause in _CLAUSE.split(_ASIDE.sub("", title[:MOST_TEXT]))]


def identity(title: str) -> str:
    """A title without its colour and size, so that variants of one product compare equal."""
    words = plain(title[:MOST_TEXT]).split()
    kept = [
        word
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if word not in _variants() or f"{word} {following}" in nouns()  # "Green tea".
    ]
    return " ".join(sorted(kept)) or title


class _Category:
    """A category path. "Clothing > Hats & Scarves" may hold a hat, but does not prove one."""

    def __init__(self, path: str) -> None:
        levels = [level for level in path.split(">") if plain(level)] or [""]
        sole = [plain(level) for level in levels if not _AND.search(level)]
        self.text = " | ".join(map(plain, levels))
        self.sole = " | ".join(sole)  # The levels that name one thing.
        self.levels: Phrases = frozenset().union(*map(_endings, sole))
        self.leaf = _endings(plain(levels[-1])) & self.levels
        # "Books > Cooking" are cooking books.
        self.leaf |= {plain(" ".join(reversed(levels[-2:])))} & nouns()
        parts = map(plain, _AND.split(levels[-1]))
        self.shared: Phrases = frozenset().union(*map(_endings, parts))


_category = lru_cache(maxsize=4096)(_Category)


@lru_cache(maxsize=4096)
def _endings(text: str) -> Phrases:
    """The last one to three words, with and without such words as "set", "blue" and "500ml"."""
    words, found = text.split(), set[str]()
    while words:
        endings = {" ".join(words[-size:]) for size in (1, 2, 3)}
        last = words.pop()
        if last in _variants() or last in listed("trailing") or any(map(str.isdigit, last)):
            found |= endings & nouns()
        else:
            return frozenset(found | endings)
    return frozenset(found)


@cache
def _variants() -> Phrases:
    return listed("colours") | listed("sizes")


@cache
def _genders() -> dict[str, Phrases]:
    return {gender: phrases(words) for gender, words in data("words")["genders"].items()}
