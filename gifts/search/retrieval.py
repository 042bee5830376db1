"""Searching an index: SQL narrows the catalog to likely products, and `judge` scores them.

A probe is one full-text query. A miss is a relevant product that breaks a constraint.
"""

import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from functools import cache
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter

from ..product import Product, Shipping
from .constraints import Constraints, bans
from .knowledge import Topic, Want, wants
from .ranking import ENOUGH, Match, distinct, judge, preferred_words, varied
from .relevance import FAIR, SURE
from .shipping import best_route, convert, fastest_days
from .shop import Query
from .words import plain

SHIPPING = TypeAdapter(tuple[Shipping, ...])
_PATIENCE = 200  # Products to judge for one probe.
_FEW = 5  # With fewer fitting products than this, the nearest misses are added.

_SELECT = """
SELECT product FROM words CROSS JOIN offers ON offers.rowid = words.rowid
WHERE words MATCH :match AND words.rowid BETWEEN :first AND :last AND {} ORDER BY {} LIMIT :patience
"""
_SUITED = """(:age IS NULL OR :age BETWEEN youngest AND oldest)
    AND (:gender IS NULL OR gender IN ('', 'unisex', :gender))"""
_FITTING = _SELECT.format(f"{_SUITED} AND price + postage(route) <= :budget", "words.rowid DESC")
_DEAR = _SELECT.format(f"{_SUITED} AND price + postage(route) > :budget", "price + postage(route)")
_LATE = _SELECT.format(
    f"{_SUITED} AND postage(route) IS NULL AND price <= :budget", "days(route) NULLS LAST, price"
)
_ANY = _SELECT.format("TRUE", "words.rowid")


class Index:
    """An open index. It holds its file open, so a newer version may replace it meanwhile."""

    def __init__(self, file: Path) -> None:
        address = f"{file.absolute().as_uri()}?mode=ro&immutable=1"
        self.db = sqlite3.connect(address, uri=True, check_same_thread=False)
        weakref.finalize(self, self.db.close)
        self._lock = threading.Lock()
        rows = self.db.execute("SELECT currency, first, last FROM currencies")
        self.currencies = {currency: (first, last) for currency, first, last in rows}
        self.skipped, self.valid_until = self.db.execute("SELECT * FROM summary").fetchone()

    def search(self, query: Query) -> list[Product]:
        with self._lock:
            return _Search(self, query).run()

    def lookup(self, id: str) -> Product | None:
        with self._lock:
            row = self.db.execute("SELECT json FROM products WHERE id = ?", [id]).fetchone()
        return Product.model_validate_json(row[0]) if row else None


class _Search:
    """One query's search of an index."""

    def __init__(self, index: Index, query: Query) -> None:
        self.db, self.currencies, self.query = index.db, index.currencies, query
        self.wanted = wants(query.profile.interests, query.terms)
        self.limits = Constraints(query.profile, query.today, query.rates)
        self.judged: dict[int, Match | None] = {}
        self.db.create_function("postage", 1, cache(self._postage))
        self.db.create_function("days", 1, cache(self._days))

    def run(self) -> list[Product]:
        found = [match for want in self.wanted for match in self._fitting(want)]
        best = list(islice(varied(distinct(found)), self.query.limit))
        if len(best) < _FEW and self.wanted:
            best += dict.fromkeys(self._misses())
        return [match.product for match in best[: self.query.limit]]

    def _fitting(self, want: Want) -> list[Match]:
        found: list[Match] = []
        share = max(self.query.limit // len(self.wanted), _FEW)
        probes = _probes(want)
        for word in filter(None, map(plain, preferred_words(self.query.profile))):
            probes.insert(0, _all(f"({' OR '.join(probes)})", _any("{labels about}", [word])))
        for probe in probes:
            for currency in self.currencies:
                matches = self._matches(_FITTING, self._allowed(probe), currency)
                found += _first(share, (match for match in matches if not match.broken), want)
            if sum(match.score >= SURE for match in distinct(found)) >= 2 * share:
                break
        return found

    def _misses(self) -> Iterator[Match]:
        """The cheapest over budget, the earliest of the late, and the cheapest of all."""
        probes = [probe for want in self.wanted for probe in _probes(want)]
        allowed = [self._allowed(probe) for probe in probes]
        for currency in self.currencies:
            yield from self._nearest(_DEAR, allowed, currency)[:ENOUGH]
            yield from sorted(self._nearest(_LATE, allowed, currency), key=self._wait)[:2]
            yield from self._nearest(_ANY, probes, currency)[:1]

    def _nearest(self, sql: str, probes: list[str], currency: str) -> list[Match]:
        """The first misses of each probe, cheapest first; doubtful ones only for want of others."""
        for least in (SURE, FAIR):
            found: list[Match] = []
            for probe in probes:
                matches = self._matches(sql, probe, currency)
                near = (m for m in matches if m.broken and (sql is _ANY or len(m.broken) == 1))
                found += _first(ENOUGH, (match for match in near if match.score >= least))
            if found:
                break
        return distinct(found)

    def _matches(self, sql: str, match: str, currency: str) -> Iterator[Match]:
        first, last = self.currencies[currency]
        budget = self._budget(currency)
        if budget is None and sql is not _ANY:
            return
        if sql in (_FITTING, _LATE):
            last = self._last_within(currency, budget)
        values = {"match": match, "first": first, "last": last, "budget": budget}
        values |= {"age": self.limits.age, "gender": self.limits.gender, "patience": _PATIENCE}
        with closing(self.db.execute(sql, values)) as rows:
            yield from filter(None, (self._judge(number) for (number,) in rows))

    def _judge(self, number: int) -> Match | None:
        if number not in self.judged:
            row = self.db.execute("SELECT json FROM products WHERE rowid = ?", [number]).fetchone()
            product = Product.model_validate_json(row[0])
            self.judged[number] = judge(product, self.wanted, self.limits)
        return self.judged[number]

    def _allowed(self, probe: str) -> str:
        """The probe, excluding banned words, so that banned products do not crowd out the rest."""
        # Tools are left for `judge`, which can tell a toy hammer from a real one.
        unfit = [phrase for phrase in self.limits.unfit if not phrase.endswith("tool")]
        banned = [bans(phrase) for phrase in (*self.limits.avoided, *unfit)]
        words = {word for parts in banned if len(parts) == 1 for word in parts[0].words}
        return f"({probe}) NOT {_any('labels', words)}" if words else probe

    def _budget(self, currency: str) -> float | None:
        """The budget in the given currency, raised slightly to allow for float rounding."""
        profile = self.query.profile
        budget = Decimal("Infinity") if profile.budget is None else profile.budget
        source = profile.currency if profile.currency and profile.budget is not None else currency
        amount = convert(budget, source, currency, self.query.rates)
        return None if amount is None else float(amount) * (1 + 1e-12)

    def _last_within(self, currency: str, budget: float | None) -> int:
        sql = """SELECT rowid FROM offers WHERE currency = ? AND price <= ?
                 ORDER BY price DESC, rowid DESC LIMIT 1"""
        row = self.db.execute(sql, [currency, budget]).fetchone()
        return int(row[0]) if row else 0

    def _shipping(self, route: int) -> tuple[Shipping, ...]:
        row = self.db.execute("SELECT shipping FROM routes WHERE rowid = ?", [route]).fetchone()
        return SHIPPING.validate_json(row[0])

    def _postage(self, route: int) -> float | None:
        way = best_route(self._shipping(route), self.query.profile, self.query.today)
        return float(way.cost or 0) if way else None

    def _days(self, route: int) -> int | None:
        return fastest_days(self._shipping(route), self.query.profile.country)

    def _wait(self, match: Match) -> float:
        days = fastest_days(match.product.shipping, self.query.profile.country)
        return float("inf") if days is None else days


def _first(count: int, matches: Iterable[Match], want: Want | None = None) -> list[Match]:
    """The first matches that make `count` different gifts.

    For a pastime, one kind of product can make only half of them, so that others are found too.
    """
    taken: list[Match] = []
    names: set[str] = set()
    kinds, most = Counter[str](), (count + 1) // 2 if want and want.topic.themes else count
    for match in matches:
        kinds[match.item.kind] += bool(match.item.kind) and names.isdisjoint(match.item.identities)
        if kinds[match.item.kind] > most:
            continue
        count -= names.isdisjoint(match.item.identities)
        names |= match.item.identities
        taken.append(match)
        if not count:
            break
    return taken


def _probes(want: Want) -> list[str]:
    """FTS5 queries for the signs that `relevance` looks for, the strongest first."""
    topic = want.topic
    themed, hinted = _any("labels", topic.themes), _any("labels", topic.hints)
    related, kind = _kinds(topic.also | topic.named), _kinds(topic.kinds)
    signs = [
        _all(kind, themed),
        kind,
        _any("category", topic.themes),
        _all(related, hinted),
        themed,
        _all(related, _any("about", topic.names)),
        _kinds(topic.also),
        _any("labels", topic.kinds),
        _any("about", topic.themes),
    ]
    probes = [sign for sign in signs if sign]
    if want.details:
        probes.insert(0, _all(f"({' OR '.join(probes)})", *map(_mention, want.details)))
    return probes


def _mention(detail: Topic) -> str:
    return _any("{labels about}", detail.hints | detail.kinds)


def _kinds(kinds: Iterable[str]) -> str:
    return _any("kind", (kind.replace(" ", "") for kind in kinds))


def _any(column: str, phrases: Iterable[str]) -> str:
    """An FTS5 query for any of the phrases. They hold no punctuation, so quoting them is safe."""
    quoted = " OR ".join(f'"{phrase}"' for phrase in sorted(phrases))
    return f"({column} : ({quoted}))" if quoted else ""


def _all(*parts: str) -> str:
    return f"({' AND '.join(parts)})" if all(parts) else ""
