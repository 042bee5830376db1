"""What to relax when too few gifts fit."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_UP, Decimal

from .constraints import Constraint, Constraints
from .knowledge import Want
from .ranking import ENOUGH, Match, distinct
from .relevance import SURE
from .shipping import arrival, fastest_days, money


def advise(
    matches: Sequence[Match], picks: Sequence[Match], wanted: Sequence[Want], limits: Constraints
) -> list[str]:
    if not wanted:
        return ["Name an interest to search for."]
    misses = _misses(matches, picks)
    advice = [
        *_budget(_only("budget", misses), len(picks), limits),
        *_date(_only("date", misses), limits),
        *_country(_only("country", misses), limits),
        *_currency(_only("currency", misses), limits),
    ]
    # What the shopper ruled out, or a child must not have, is not even named.
    nameable = [miss for miss in misses if miss.broken.keys().isdisjoint({"avoid", "age"})]
    if misses and not (advice or nameable):
        advice.append(_all_ruled_out(misses))
    elif nameable and not advice:
        nearest = min(nameable, key=lambda miss: (len(miss.broken), miss.cost))
        faults = " and ".join(nearest.broken.values())
        advice.append(f"The nearest match, “{nearest.product.title}”, {faults}.")
    if picks:
        count = "one gift fits" if len(picks) == 1 else "two gifts fit"
        advice.insert(0, f"Only {count}; another interest would widen the search.")
    return [*_unsold(matches, wanted), *advice]


def enough_budget(matches: Sequence[Match], picks: Sequence[Match]) -> Decimal | None:
    """The budget that would give three gifts, rounded up to a cent as the advice has it."""
    dear, needed = _only("budget", _misses(matches, picks)), ENOUGH - len(picks)
    if len(dear) < needed:
        return None
    return dear[needed - 1].cost.quantize(Decimal("0.01"), ROUND_UP)


def _misses(matches: Sequence[Match], picks: Sequence[Match]) -> list[Match]:
    picked = {name for pick in picks for name in pick.item.identities}
    misses = [match for match in matches if match.broken and not match.item.identities & picked]
    return [miss for miss in misses if miss.score >= SURE] or misses


def _only(constraint: Constraint, misses: Sequence[Match]) -> list[Match]:
    return distinct(miss for miss in misses if miss.broken.keys() == {constraint})


def _unsold(matches: Sequence[Match], wanted: Sequence[Want]) -> Iterator[str]:
    found = {label for match in matches for label in match.scores}
    if unsold := [f"“{w.label}”" for w in wanted if not w.suggested and w.label not in found]:
        yield f"The shops searched have nothing for {' or '.join(unsold)}; try another interest."


def _all_ruled_out(misses: Sequence[Match]) -> str:
    if any("age" in miss.broken for miss in misses):
        return "Some matches do not suit the recipient's age."
    return "Some matches are among the things to avoid."


def _budget(dear: list[Match], have: int, limits: Constraints) -> Iterator[str]:
    if not dear:
        return
    currency = limits.profile.currency or dear[0].product.currency
    first, needed = dear[0], ENOUGH - have
    which = "next cheapest" if have else "cheapest"
    price = money(first.cost, currency)
    if (first.product.price, first.product.currency) != (first.cost, currency):
        price += " in all"
    yield f"The {which} match is “{first.product.title}” at {price}."
    if len(dear) >= needed:
        yield f"A budget of {money(dear[needed - 1].cost, currency)} would give three gifts."


def _date(late: list[Match], limits: Constraints) -> Iterator[str]:
    if late:
        days = min(fastest_days(m.product.shipping, limits.profile.country) or 0 for m in late)
        other = "another match could arrive"
        yield f"The earliest that {other} is {arrival(limits.today, days)}; try a later date."


def _country(far: list[Match], limits: Constraints) -> Iterator[str]:
    if far:
        served = sorted({way.country for m in far for way in m.product.shipping if way.country})
        places = ", ".join(served[:6]) + (" and elsewhere" if len(served) > 6 else "")
        yield f"Some matches do not ship to {limits.profile.country}, only to {places}."


def _currency(foreign: list[Match], limits: Constraints) -> Iterator[str]:
    if foreign:
        theirs = " or ".join(sorted({match.product.currency for match in foreign}))
        yield (
            f"Prices in {theirs} cannot be compared with a budget in {limits.profile.currency}: "
            f"please give the budget in {theirs}."
        )
