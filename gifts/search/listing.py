"""What a product's own text says that it is, and who it is for."""

import re
from functools import cache, cached_property, lru_cache

from ..product import Product
from .knowledge import Phrases, nouns
from .words import data, holds, listed, phrases, plain, stems

MOST_TEXT = 2000  # Characters that are read of any one field.
ANY_AGE = (0, 200)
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
        clauses = _CLAUSE.split(_ASIDE.sub("", self.product.title[:MOST_TEXT]))
        return frozenset().union(*(_endings(plain(clause)) for clause in clauses))

    @cached_property
    def kind(self) -> str:
        """The known kind of product that the title ends in, if any."""
        return min(self.heads & nouns(), key=lambda noun: (len(noun), noun), default="")

    @cached_property
    def identities(self) -> set[str]:
        """Keys for finding duplicates: the same product in another colour, size or shop."""
        words = self.title.split()
        kept = [
            word
            for word, following in zip(words, [*words[1:], ""], strict=False)
            if word not in _variants() or f"{word} {following}" in nouns()  # "Green tea".
        ]
        gtin = self.product.gtin.lstrip("0")
        return {" ".join(sorted(kept)) or self.product.title} | ({f"#{gtin}"} if gtin else set())

    @property
    def gender(self) -> str:
        said = [gender for gender, words in _genders().items() if holds(self.name, words)]
        return self.product.gender or (said[0] if len(said) == 1 else "")

    @property
    def ages(self) -> tuple[int, int]:
        """The youngest and the oldest that it is meant for."""
        groups = data("words")["age_groups"]
        said = groups.keys() & (plain(self.product.age_group) or self.name).split()
        spans = [groups[group] for group in said] or [ANY_AGE]
        if self.product.adult:
            return 18, ANY_AGE[1]
        return min(span[0] for span in spans), max(span[1] for span in spans)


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
