"""The owner's totals, and the cost that the daily cap is compared with.

Each day (UTC) has a ledger. A server notes there that a run was `Asked` something. Whichever server
then finds the run at rest notes that it has `Answered`, with what it cost and showed. So a turn is
counted even if a worker drove it, or the server that took the request has stopped.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from ....fsm import UnknownRun
from ....fsm.fold import FINAL
from ....fsm.runtime.listing import Unreadable
from ....models import Usage
from ..service import Service
from .cards import cards_of
from .ledger import Ledger

LONGEST_UNMET = 200  # Characters.
ONE_DAY = timedelta(days=1)


class Asked(BaseModel):
    """A run was started, or was sent a command."""

    kind: Literal["asked"] = "asked"
    run: str
    command: str = ""  # Empty for a start.
    first: bool = False  # It begins a conversation.
    cost: float = 0  # Of the run until then.


class Answered(BaseModel):
    """The run as it stood once it had taken that command and come to rest."""

    kind: Literal["answered"] = "answered"
    run: str
    command: str
    position: int = 0
    cost: float = 0
    cards: int = 0
    unmet: str = ""


class Clicked(BaseModel):
    """A card's link was opened."""

    kind: Literal["clicked"] = "clicked"
    run: str
    card: str


Entry = Annotated[Asked | Answered | Clicked, Field(discriminator="kind")]
ENTRIES = TypeAdapter(list[Entry])


class DayTotals(BaseModel):
    """One day's totals."""

    day: date
    conversations: int
    messages: int
    cards: int
    clicks: int
    cost: float = Field(description="In US dollars.")
    unmet: dict[str, int] = Field(description="What was asked for and not found, and how often.")


class Day:
    """The entries of one day. Taking an entry twice, or out of order, changes nothing."""

    def __init__(self, day: date, ledger: Ledger) -> None:
        self.day, self.ledger = day, ledger
        self.unwritten: list[Entry] = []
        self._asked: dict[tuple[str, str], Asked] = {}
        self._answered: set[tuple[str, str]] = set()
        self._earlier_cost: dict[str, float] = {}  # What each run had cost before this day.
        self._latest: dict[str, Answered] = {}
        self._clicks: set[tuple[str, str]] = set()

    def note(self, entry: Entry) -> None:
        """Count an entry at once. `write` stores it."""
        if self._take(entry):
            self.unwritten.append(entry)

    async def read(self) -> None:
        for entry in ENTRIES.validate_python(await self.ledger.read()):
            self._take(entry)

    async def write(self, now: float) -> None:
        batch = ENTRIES.dump_python(self.unwritten)
        if batch and await self.ledger.write(batch, now):
            del self.unwritten[: len(batch)]

    def _take(self, entry: Entry) -> bool:
        """False if it is known already."""
        run = entry.run
        if isinstance(entry, Clicked):
            new = (run, entry.card) not in self._clicks
            self._clicks.add((run, entry.card))
        elif isinstance(entry, Asked):
            new = self._asked.setdefault((run, entry.command), entry) is entry
            self._earlier_cost[run] = min(entry.cost, self._earlier_cost.get(run, entry.cost))
        else:
            new = (run, entry.command) not in self._answered
            self._answered.add((run, entry.command))
            self._latest[run] = max(entry, self._latest.get(run, entry), key=lambda e: e.position)
        return new

    @property
    def unanswered(self) -> set[tuple[str, str]]:
        return self._asked.keys() - self._answered

    @property
    def cost(self) -> float:
        earlier = self._earlier_cost
        return sum(max(last.cost - earlier.get(run, 0), 0) for run, last in self._latest.items())

    def totals(self) -> DayTotals:
        return DayTotals(
            day=self.day,
            conversations=sum(asked.first for asked in self._asked.values()),
            messages=len(self._asked),
            cards=sum(last.cards for last in self._latest.values()),
            clicks=len(self._clicks),
            cost=self.cost,
            unmet=Counter(last.unmet for last in self._latest.values() if last.unmet),
        )


@dataclass
class Totals:
    """Keeps the ledgers of today and yesterday up to date, and reads the older ones."""

    service: Service
    cost_of: Callable[[Usage], float]

    def __post_init__(self) -> None:
        controller = self.service.controller
        self._store, self._clock = controller.store, controller.dispatcher.clock
        self._recent: dict[date, Day] = {}
        self._older: dict[date, DayTotals] = {}
        self._syncing, self._syncs = asyncio.Lock(), 0

    @property
    def today(self) -> date:
        return datetime.fromtimestamp(self._clock(), UTC).date()

    def note(self, entry: Entry, day: date | None = None) -> None:
        if (day := day or self.today) >= self.today - ONE_DAY:
            self._day(day).note(entry)

    async def cost_today(self) -> float:
        await self.sync()
        return self._day(self.today).cost

    async def of_last(self, days: int) -> list[DayTotals]:
        """Today first."""
        await self.sync()
        return [await self._totals(self.today - back * ONE_DAY) for back in range(days)]

    async def sync(self) -> None:
        """Read the other servers' entries, count the finished turns, and store our entries."""
        begun = self._syncs
        async with self._syncing:
            if self._syncs > begun + 1:  # A whole sync has run since this call, and will do.
                return
            today = self.today
            for day in sorted({today, today - ONE_DAY, *self._recent}):
                entries = self._day(day)
                await entries.read()
                await self._settle(entries)
                await entries.write(self._clock())
                if day < today - ONE_DAY:
                    del self._recent[day]
            self._syncs += 1

    async def _settle(self, day: Day) -> None:
        if not (unanswered := day.unanswered):
            return
        name, limit = self.service.workflow.name, self.service.max_queue
        at_work = await self._store.listings(workflow=name, status="running", limit=limit)
        busy = {listing.id for listing in at_work}  # One query, in place of reading each of them.
        for run, command in unanswered:
            if run not in busy and (answer := await self._answer(run, command)):
                day.note(answer)

    async def _answer(self, run: str, command: str) -> Answered | None:
        try:
            fold = await self.service.reader.read(run)
        except UnknownRun:
            return Answered(run=run, command=command)
        except Unreadable:
            return None
        taken = not command or command in fold.commands.taken or fold.status in FINAL
        if fold.status == "running" or not taken:
            return None
        unmet = ""
        with suppress(ValueError):  # A state that this code cannot read must not stop the count.
            unmet = fold.mask.text(self.service.presenter.unmet(fold.state))[:LONGEST_UNMET]
        return Answered(
            run=run,
            command=command,
            position=fold.position,
            cost=self.cost_of(fold.usage),
            cards=len(cards_of(self.service.draw(fold, False).view, self.service.presenter)),
            unmet=unmet,
        )

    def _day(self, day: date) -> Day:
        if day not in self._recent:
            self._recent[day] = self._blank(day)
        return self._recent[day]

    def _blank(self, day: date) -> Day:
        return Day(day, Ledger(self._store, f"{self.service.workflow.name}-totals", str(day)))

    async def _totals(self, day: date) -> DayTotals:
        if day in self._recent:
            return self._recent[day].totals()
        if day not in self._older:
            await (entries := self._blank(day)).read()
            self._older[day] = entries.totals()
        return self._older[day]
