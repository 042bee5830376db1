"""The hard constraints: what rules a product out, however well it matches."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal

from ..product import Product, Profile
from .knowledge import Phrases, Topic, separate, understand
from .listing import Listing
from .relevance import SURE, suits
from .shipping import best_route, money, routes, total, undeliverable
from .shop import Rates
from .words import data, holds, phrases, plain, stems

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
        if profile.interests == ["new baby"]:  # The parent unwraps it, but it must suit the baby.
            profile = profile.model_copy(update={"age": 0, "gender": None})
        self.age = profile.age if profile.age is not None else _implied_age(profile)
        self.avoided = [part for phrase in profile.avoid for part in separate(phrase)]
        self.unfit = _unfit(self.age, profile)
        self.gender = profile.gender if profile.gender in data("words")["genders"] else None

    def broken_by(self, item: Listing) -> dict[Constraint, str]:
        return dict([*self._purchase(item.product), *self._recipient(item)])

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
            yield "currency", f"is priced in {product.currency}, with no rate to {profile.currency}"
        elif cost > profile.budget:
            yield "budget", f"is over budget at {money(cost, profile.currency or product.currency)}"

    def _recipient(self, item: Listing) -> Iterator[tuple[Constraint, str]]:
        if avoided := [phrase for phrase in self.avoided if _banned(item, phrase)]:
            yield "avoid", f"is among the things to avoid ({', '.join(avoided)})"
        if self.age is not None:
            youngest, oldest = item.ages
            if not youngest <= self.age <= oldest or any(_banned(item, p) for p in self.unfit):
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
    return bool(bans(phrase)) and all(ban.covers(item) for ban in bans(phrase))


def _implied_age(profile: Profile) -> int | None:
    """The age that "toddler" or "my boss" suggests. The last word decides in "my boss's kid"."""
    for who in filter(None, (profile.relationship, profile.recipient)):
        for age, words in data("words")["ages"].items():
            if any(f" {plain(who)}".endswith(f" {word}") for word in phrases(words)):
                return int(age)
    return None


def _unfit(age: int | None, profile: Profile) -> list[str]:
    if age is None:
        return []
    known = data("words")
    unfit = {p for under, ps in known["unfit"].items() if age < int(under) for p in phrases(ps)}
    country = profile.country or (profile.currency or "")[:2]  # "USD" implies "US".
    if age < known["drinking_age"].get(country, 0):
        unfit.add("alcohol")
    return sorted(unfit)
