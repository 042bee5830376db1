"""The ages that a product is meant for, and the age that a recipient can be taken to have."""

import re

from ..product import Product, Profile
from .knowledge import wants
from .words import data, holds, listed, phrases, plain

Ages = tuple[int, int]  # The youngest and the oldest.
OLDEST = 200
SCHOOL_AGE = 5
BABY = 2  # Goods that end at this age are for babies.
GROWN_UP = 18

_UNIT = r"(?: ?(?P<unit>years?|yrs?|months?|mos?)\b)?"
_RANGE = rf"(?P<low>\d\d?)(?: ?(?:-|–|to) ?(?P<high>\d\d?)\b)?(?P<plus>\+)?{_UNIT}"
_STATED = [
    re.compile(
        rf"\b(?:ages?|(?:children|kids|boys|girls) aged):? {_RANGE}"
        r"(?P<up> ?\+| (?:and|&|or) (?:up|over|older|above))?"
    ),
    re.compile(rf"\b(?:not (?:suitable |intended )?for (?:\w+ )?(?P<up>under)) {_RANGE}"),
    re.compile(rf"(?:\bfor |\(|, | - ){_RANGE}(?P<up> ?\+)?(?= olds?\b|\)|$)"),
]
_FOR_BABIES = re.compile(
    r"\bfor (?:your |a |new )?(baby|babies|newborn|infant|toddler)s?\b(?! and)"
)


def stated_ages(product: Product, name: str) -> Ages | None:
    """The ages in a product's data, or in its text. `name` is its plain title and category."""
    if product.adult:
        return GROWN_UP, OLDEST
    groups = data("words")["age_groups"]
    text = f"{product.title}\n{product.description[:2000]}".lower()
    filed, named = (groups.keys() & each.split() for each in (plain(product.age_group), name))
    # Many feeds give every product the age group "adult", so "Youth Tee" in a title outweighs it.
    said = (named or filed) if filed == {"adult"} else (filed or named)
    if not said and (made_for := _FOR_BABIES.search(text)):
        said = {plain(made_for[1])}
    spans = [groups[group] for group in said]
    span = (min(low for low, _ in spans), max(high for _, high in spans)) if spans else None
    low, high = _in_figures(text)
    if low is None:
        return span
    return low, high or max(span[1] if span else OLDEST, low)


def _in_figures(text: str) -> tuple[int | None, int | None]:
    """As in "ages 3-6", "for 18 months+" or "not suitable for children under 3"."""
    if not re.search(r"\d", text):
        return None, None
    for pattern in _STATED:
        for match in pattern.finditer(text):
            open_ended, about_age = match["plus"] or match["up"], match["unit"] or "age" in match[0]
            # A single figure is no range, and one with no unit may count players.
            if (open_ended or match["high"]) and (about_age or match["up"] == "under"):
                per_year = 12 if (match["unit"] or "").startswith("mo") else 1
                high = max(int(match["high"]) // per_year, 1) if match["high"] else None
                return int(match["low"]) // per_year, high
    return None, None


def age_of(profile: Profile) -> int | None:
    """The age that was given, or the one that "toddler" or "my boss" suggests."""
    if profile.interests == ["new baby"]:  # The parent unwraps it, but it must suit the baby.
        return 0
    if profile.age is not None:
        topics = [want.topic for want in wants(profile.interests)]
        # "Toys for my dog, who is 2" gives no child's age.
        return None if not profile.relationship and any(t.pet for t in topics) else profile.age
    if asks_for_childrens(profile):  # As for a friend's baby.
        return None
    for who in filter(None, (profile.relationship, profile.recipient)):
        for age, words in data("words")["ages"].items():
            # The last word decides in "my boss's kid".
            if any(f" {plain(who)}".endswith(f" {word}") for word in phrases(words)):
                return int(age)
    return None


def asks_for_childrens(profile: Profile) -> bool:
    """Whether the request itself names goods for children: "baby clothes", "kids' books"."""
    groups = [group for group, (_, high) in data("words")["age_groups"].items() if high < GROWN_UP]
    return holds(plain(" ".join([*profile.interests, profile.occasion or ""])), groups)


def may_be_a_child(profile: Profile) -> bool:
    """For a recipient of unknown age: whether anything suggests a child."""
    said = plain(
        " ".join([profile.relationship or "", profile.recipient or "", *profile.interests])
    )
    return asks_for_childrens(profile) or holds(said, listed("often_children") | listed("toys"))
