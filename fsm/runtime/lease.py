"""One driver's hold on one run: its lease, its inbox and its appends."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from ...models import File
from ...models.base import without_keys
from ...phases.events import Event, Returned
from ...phases.exit import ENDS
from ...phases.files import references
from ...store import Claim, Fenced, Store, StoreError, Write
from ...tools.state.codec import Codec
from .. import events as ev
from ..commands import admit
from ..fold import FINAL, Fold
from ..journal import decode, encode
from .observer import Observer

RENEW_SECONDS = 1.0  # Also how soon a cancel from another process is seen.
NEVER = 1e12  # As a Unix time.

Then = Literal["hold", "release", "end"]


class Lease:
    """The right to write to one run. Events count in the fold at once, and `flush` stores them."""

    def __init__(
        self, store: Store, fold: Fold, clock: Callable[[], float], observer: Observer
    ) -> None:
        self.store, self.fold, self.clock, self.observer = store, fold, clock, observer
        self.token = secrets.token_hex(12)
        self.inbox: list[ev.Command] = []
        self._unwritten: list[tuple[Event, str]] = []  # Each with its stored form.
        self._consumed = 0
        self._files: list[File] = []  # Returned by tools, and not yet stored.
        self.owes_notice = False  # A rest then leaves the run due: see `notifier.py`.
        self.taken = False  # The store has given it.
        self.watched = False  # By any process, when the lease was taken.
        self._time = asyncio.get_running_loop().time
        self._marked = self._renewed = self._time()

    async def acquire(self) -> Claim | None:
        claim = await self.store.acquire(self.fold.id, self.token, self.fold.position)
        if claim:
            self.fold.extend(map(decode, claim.events))
            self._receive(claim.inbox)
            self.taken, self.watched = True, claim.watched
            self.skip_time()
        return claim

    def now(self) -> float:
        return round(self.clock() * 1000) / 1000  # As round(x, 3), in a fraction of the time.

    def skip_time(self) -> None:
        self._marked = self._time()

    @property
    def unrecorded_seconds(self) -> float:
        return self._time() - self._marked

    def _stamp(self, event: Event, now: float | None) -> tuple[Event, str]:
        event.at = self.now() if now is None else now
        # Less than a millisecond is left to add up, and goes to a later event.
        seconds = self.unrecorded_seconds
        event.worked = round(seconds, 3) if seconds > 0.001 else 0
        self._marked += event.worked
        clean = without_keys(line := encode(event))
        return event if clean == line else decode(clean), clean

    def record(self, event: Event, now: float | None = None) -> Event:
        """Fold an event, and give it back as it will be stored."""
        if isinstance(event, Returned) and event.files:
            self._files += event.files
            event.files = references(event.files)
        event, line = self._stamp(event, now)
        self.fold.apply(event)
        self._unwritten.append((event, line))
        return event

    def take_commands(self, codec: Codec | None) -> None:
        for command in self.inbox:
            self.record(admit(self.fold, command, driving=True, codec=codec))
        self._consumed += len(self.inbox)
        self.inbox = []

    async def flush(self) -> None:
        """Write what is unwritten, and read the inbox."""
        if self._unwritten:
            self._receive(await self._append(self._unwritten, self.fold.status))
            self._written()
        else:
            self._receive(await self.store.renew(self.fold.id, self.token))

    async def close(self, event: ev.Rested | ev.Moved, now: float) -> bool:
        """Let go with this event. False, with nothing written, if a command has come."""
        resting = isinstance(event, ev.Rested)
        status = event.status if isinstance(event, ev.Rested) else ENDS[event.to]
        # A wake-up that found nothing to do leaves no trace.
        news = not (resting and (status, event.reason) == (self.fold.status, self.fold.reason))
        last = self._stamp(event, now)
        events = [*self._unwritten, last] if news else []
        owes = self.owes_notice or bool(status in FINAL and self.fold.children.live)
        owes = owes or bool(self.fold.children.outbox)
        then: Then = "end" if status in FINAL and not (owes or self.fold.unsettled) else "release"
        wake_at = now if owes else self._earliest(now, vars(event).get("wake_at"))
        phase = None if resting else vars(event)["to"]  # The fold has yet to make the move.
        self._receive(await self._append(events, status, then, wake_at, phase))
        if self.inbox:
            self._marked -= event.worked
            return False
        if news:
            self.fold.apply(last[0])
        self._unwritten = events
        self._written()
        return True

    async def park(self, now: float) -> bool:
        """Let go of a run that has not rested, until another run of its tree posts to it.

        False, with nothing written, if a command has come.
        """
        fold = self.fold
        if fold.status != "running":
            wake_at = fold.due_at
        else:
            wake_at = (None if fold.held else self._earliest(now, None)) or NEVER
        self._receive(await self._append(self._unwritten, fold.status, "release", wake_at))
        if not self.inbox:
            self._written()
        return not self.inbox

    def _earliest(self, now: float, own: float | None) -> float | None:
        """The next timer. A child's that is already due waits for room, which a report brings."""
        theirs = (wake_at for wake_at in self.fold.children.timers.values() if wake_at > now)
        return min(filter(None, [own, *theirs]), default=None)

    async def settle(self, retry_at: float | None) -> None:
        """Let go of a run that was already at rest. With `retry_at`, it is due again by then."""
        fold, ended = self.fold, self.fold.status in FINAL
        wake_at = min(filter(None, [retry_at, fold.wake_at]), default=None)
        while True:
            if ended:
                self.take_commands(None)  # Each is dropped, unless it resolves an outcome.
            due = self.now() if fold.children.outbox else wake_at
            then: Then = "end" if ended and not (due or fold.unsettled) else "release"
            self._receive(await self._append(self._unwritten, fold.status, then, due))
            if not self.inbox:
                return self._written()
            if not ended:
                return await self.abandon()

    async def _append(
        self,
        events: list[tuple[Event, str]],
        status: str,
        then: Then = "hold",
        wake_at: float | None = None,
        phase: str | None = None,
    ) -> list[str]:
        if self._files:
            files = {file.digest: file.data for file in self._files}
            await self.store.attach(self.fold.id, files, self.token)
            self._files = []
        position = self.fold.position - len(self._unwritten)
        write = Write(
            id=f"{self.token}:{position}:{len(events)}",
            token=self.token,
            position=position,
            events=[line for _, line in events],
            status=status,
            consume=self._consumed,
            then=then,
            wake_at=wake_at,
            phase=phase or self.fold.visit.phase,
        )
        return await self.store.append(self.fold.id, write)

    def _written(self) -> None:
        events, self._unwritten, self._consumed = self._unwritten, [], 0
        self.observer.written([event for event, _ in events])

    def _receive(self, inbox: list[str]) -> None:
        self._renewed = self._time()
        self.inbox = [c for c in map(decode, inbox) if isinstance(c, ev.Command)]

    async def keep_alive(self, alert: asyncio.Event) -> None:
        """Renew the lease while appends do not. Set `alert` if the driver should look."""
        while True:
            await asyncio.sleep(max(self._renewed + RENEW_SECONDS - self._time(), 0.01))
            if self._time() - self._renewed < RENEW_SECONDS * 0.9:
                continue
            try:
                if await self.store.renew(self.fold.id, self.token):
                    alert.set()
            except Fenced:
                alert.set()
            except StoreError:
                pass  # The work goes on. If the outage lasts, the next append reports it.
            self._renewed = self._time()

    async def must_stop(self) -> bool:
        """Whether a cancel has come, or the run is lost. It takes nothing from the inbox."""
        try:
            inbox = map(decode, await self.store.renew(self.fold.id, self.token))
            return ev.Cancelled in map(type, inbox)
        except StoreError as error:
            return isinstance(error, Fenced)

    async def abandon(self) -> None:
        """Let go in the middle, for anyone to take up. If that fails, the lease lapses."""
        with suppress(StoreError):
            with suppress(Fenced):
                await self.flush()
            await self.release()

    async def release(self) -> None:
        with suppress(StoreError):
            await self.store.release(self.fold.id, self.token)
