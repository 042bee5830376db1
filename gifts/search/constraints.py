"""The hard constraints: what rules a product out, however well it matches."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal

from ..product import Product, Profile
from .ages import BABY, GROWN_UP, age_of, asks_for_childrens, may_be_a_child
from .knowledge import SECOND, Phrases, Topic, is_familiar, separate, understand
from .listing import Listing
from .relevance import SURE, suits
from .shipping import best_route, money, routes, total, undeliverable
from .shop import Rates
from .words import data, holds, listed, phrases, plain, stems

Constraint = Literal["stock", "country", "date", "currency", "budget", "avoid", "age", "gender"]


def objections(product: Product, profile: Profile, today: date, rates: Rates) -> list[str]:
    """List the constraints that a product breaks, each as a phrase that can follow its title."""
    return list(Constraints(profile, today, rates).broken_by(Listing(product)).values())


@dataclass(frozen=True)
class Ban:
    """A thing to keep away from. It errs on the side of leaving a product out."""

    topic: Topic
    words: Phrases
    in_labels: Phrases  # The stems of the words.
    in_description: Phrases

    def covers(self, item: Listing) -> bool:
        return (
            holds(item.label_stems, self.in_labels)
            or holds(item.description_stems, self.in_description)
            or not self.words.isdisjoint(item.category.leaf)
            or (bool(self.topic.themes) and suits(item, self.topic) >= SURE)
        )


class Constraints:
    """A profile's hard limits, such as budget, age and dislikes, ready to test products against."""

    def __init__(self, profile: Profile, today: date, rates: Rates) -> None:
        self.profile, self.today, self.rates = profile, today, rates
        self.age = age_of(profile)
        self.may_be_a_child = may_be_a_child(profile)
        self.for_a_baby = asks_for_childrens(profile)
        self.avoided = [part for phrase in profile.avoid for part in separate(phrase)]
        self.unfit = _unfit(self.age, profile)
        known = profile.gender in data("words")["genders"] and profile.interests != ["new baby"]
        self.gender = profile.gender if known else None

    def broken_by(self, item: Listing) -> dict[Constraint, str]:
        return dict([*self._purchase(item.product), *self._recipient(item)])

    def is_unfit(self, item: Listing) -> bool:
        """Whether it is of a kind that the recipient is too young for, such as a knife."""
        # A toy hammer that the shop lists for this age is no hammer.
        for_children = item.stated_ages and item.stated_ages[1] < GROWN_UP
        pretend = for_children and holds(item.name, listed("toys"))
        return any(_banned(item, p) for p in self.unfit if not (pretend and p.endswith("tool")))

    def _suits_age(self, item: Listing) -> bool:
        youngest, oldest = item.ages
        if self.age is not None:
            return youngest <= self.age <= oldest and not self.is_unfit(item)
        # With no age to go by, a baby's things must be asked for, and a child's size needs a child.
        if oldest <= BABY:
            return self.for_a_baby
        return (
            oldest >= GROWN_UP
            or self.may_be_a_child
            or not holds(item.name, bans("clothes")[0].words)
        )

    def _purchase(self, product: Product) -> Iterator[tuple[Constraint, str]]:
        profile = self.profile
        if not product.in_stock:
            yield "stock", "is out of stock"
        if best_route(product.shipping, profile, self.today) is None:
            why = undeliverable(product, profile, self.today)
            yield "date" if routes(product.shipping, profile.country) else "country", why
        if profile.budget is None:
            return
        cost = total(product, profile, self.today, self.rates)
        if cost is None:
            yield "currency", f"is priced in {product.currency}, not {profile.currency}"
        elif cost > profile.budget:
            yield "budget", f"is over budget at {money(cost, profile.currency or product.currency)}"

    def _recipient(self, item: Listing) -> Iterator[tuple[Constraint, str]]:
        if avoided := [phrase for phrase in self.avoided if _banned(item, phrase)]:
            yield "avoid", f"is among the things to avoid ({', '.join(avoided)})"
        if not self._suits_age(item):
            yield "age", "does not suit the recipient's age"
        if self.gender and item.gender not in ("", "unisex", self.gender):
            yield "gender", f"is made for {'men' if item.gender == 'male' else 'women'}"


@lru_cache(maxsize=1024)
def bans(phrase: str) -> tuple[Ban, ...]:
    """The bans for a dislike. All words must match: "scented candles" leaves plain candles in."""
    said = frozenset(plain(phrase).split()) | {plain(phrase)}
    found = []
    for topic in understand(phrase):
        names = topic.names | (topic.hints & said)
        labels = names if topic.themes else names | topic.kinds
        described = labels if topic.ingredient else names
        stemmed = frozenset(map(stems, labels)), frozenset(map(stems, described))
        found.append(Ban(topic, labels, *stemmed))
    return tuple(found)


def _banned(item: Listing, phrase: str) -> bool:
    if phrase.startswith(SECOND) and is_familiar(thing := phrase.removeprefix(SECOND)):
        main = understand(thing)[0]
        names = {plain(thing)} if main.themes else main.names | {plain(thing)}
        return not names.isdisjoint(item.heads if item.kind else item.heads | item.category.leaf)
    return bool(bans(phrase)) and all(ban.covers(item) for ban in bans(phrase))


def _unfit(age: int | None, profile: Profile) -> list[str]:
    if age is None:
        return []
    known = data("words")
    unfit = {p for under, ps in known["unfit"].items() if age < int(under) for p in phrases(ps)}
    country = profile.country or (profile.currency or "")[:2]  # "USD" implies "US".
    if age < known["drinking_age"].get(country, 0):
        unfit.add("alcohol")
    return sorted(unfit)
