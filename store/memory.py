"""The store's protocol in plain objects, for tests. Nothing awaits, so each change is atomic."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from .blob_store import NEW, Backend, Packed, fenced, first_due, inbox_full, no_such_page
from .protocol import LEASE_SECONDS
from .records import Claim, Listing, Remainder, Search, Write


@dataclass(slots=True)
class _Run:
    listing: Listing  # As it was created.
    status: str
    updated: float
    due: float = math.inf
    ended: float = math.inf
    token: str | None = None
    lease: float = 0
    lapsed: bool = False
    last_write: str | None = None
    releases: set[str] = field(default_factory=set)  # Ids of the writes that gave up the lease.
    inbox: list[str] = field(default_factory=list)
    journal: Packed = field(default_factory=Packed)
    tags: frozenset[str] = frozenset()
    phase: str | None = None
    news: str | None = None
    watched: float = 0  # Until when.


class MemoryStore(Backend):
    """A store in this object's memory, for tests. Its arguments are those of `SQLiteStore`."""

    def __init__(
        self,
        *,
        blobs: str | None = None,
        clock: Callable[[], float] = time.time,
        lease: float = LEASE_SECONDS,
    ) -> None:
        super().__init__(blobs)
        self._clock, self._lease = clock, lease
        self._runs: dict[str, _Run] = {}
        self._index: dict[tuple[str, str | None], set[str]] = {}  # Ids, by `_terms`.

    async def _create(self, listing: Listing, packed: Packed, rest: Remainder = NEW) -> bool:
        due = first_due(listing, rest, self._clock())
        run = _Run(listing, listing.status, listing.updated, inbox=[*rest.inbox], journal=packed)
        run.due, run.ended = (math.inf if at is None else at for at in (due, rest.ended))
        run.tags, run.phase = frozenset(rest.extras.tags), rest.extras.phase
        if created := self._runs.setdefault(listing.id, run) is run:
            self._enter(run)
        return created

    def _enter(self, run: _Run) -> None:
        for term in _terms(run):
            self._index.setdefault(term, set()).add(run.listing.id)

    def _leave(self, run: _Run) -> None:
        for term in _terms(run):
            self._index[term].remove(run.listing.id)
            if not self._index[term]:
                del self._index[term]

    def _set_phase(self, run: _Run, phase: str | None) -> None:
        if run.phase != phase:
            self._leave(run)
            run.phase = phase
            self._enter(run)

    async def _read(self, run_id: str, position: int) -> list[str]:
        return self._journal(run_id).entries[position:]

    async def _lengths(self, run_ids: list[str]) -> list[int]:
        return [len(self._journal(run_id).entries) for run_id in run_ids]

    async def _blob(self, run_id: str, digest: str) -> str | None:
        return self._journal(run_id).blobs.get(digest)

    async def _put_blob(
        self, run_id: str, name: str, text: str, in_bucket: bool = False, token: str | None = None
    ) -> None:
        self._journal(run_id).blobs[name] = text
        self._journal(run_id).in_bucket |= in_bucket

    def _journal(self, run_id: str) -> Packed:
        return self._runs[run_id].journal if run_id in self._runs else Packed()

    def _live(self, run_id: str) -> _Run | None:
        run = self._runs.get(run_id)
        return run if run and run.ended == math.inf else None

    def _held(self, run_id: str, token: str) -> _Run:
        run = self._runs.get(run_id)
        if not run or run.token != token:
            raise fenced(run_id)
        return run

    async def _post(self, run_id: str, command: str, limit: int | None) -> bool:
        if run := self._live(run_id):
            if limit is not None and len(run.inbox) >= limit and command not in run.inbox:
                raise inbox_full(run_id, limit)
            if limit is None or len(run.inbox) < limit:
                run.inbox.append(command)
            run.due = min(run.due, self._clock())
        return run is not None

    async def _acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        run, now = self._live(run_id), self._clock()
        if not run or (run.token not in (None, token) and run.lease > now):
            return None
        if run.token != token:
            run.lapsed = run.token is not None
        run.token, run.lease = token, now + self._lease
        return Claim(run.journal.entries[position:], list(run.inbox), run.lapsed, run.watched > now)

    async def renew(self, run_id: str, token: str) -> list[str]:
        run = self._held(run_id, token)
        run.lease = self._clock() + self._lease
        return list(run.inbox)

    async def _append(self, run_id: str, write: Write, packed: Packed) -> list[str]:
        if run_id in self._runs and write.id in self._runs[run_id].releases:
            return []
        run, now = self._held(run_id, write.token), self._clock()
        if run.last_write != write.id and len(run.journal.entries) != write.position:
            raise fenced(run_id)
        run.lease = now + self._lease
        if run.last_write == write.id:
            return list(run.inbox)
        left = run.inbox[write.consume :]
        if write.then == "hold" or not left:
            _write(run, write, packed, now)
            if write.events or write.phase is not None:
                self._set_phase(run, write.phase)
        return left

    async def release(self, run_id: str, token: str) -> None:
        if (run := self._runs.get(run_id)) and run.token == token:
            run.token, run.news, run.due = None, None, min(run.due, self._clock())

    async def reopen(self, run_id: str) -> bool:
        if run := self._runs.get(run_id):
            run.ended = math.inf
        return run is not None

    async def listings_by(self, search: Search) -> list[Listing]:
        start = (-math.inf if search.since is None else search.since, "")
        end = (math.inf if search.until is None else search.until, "")
        if search.after is not None:
            if search.after not in self._runs:
                raise no_such_page(search.after)
            end = min(end, _place(self._runs[search.after].listing))
        found = [
            run
            for run in self._indexed(search)
            if search.workflow in (None, run.listing.workflow)
            if search.status in (None, run.status) and search.owner in (None, run.listing.owner)
            if run.tags.issuperset(search.tags) and start <= _place(run.listing) < end
            if search.phase is None or run.phase in (None, search.phase)
        ]
        found.sort(key=lambda run: _place(run.listing), reverse=True)
        page = found[: max(search.limit, 0)]
        return [replace(run.listing, status=run.status, updated=run.updated) for run in page]

    def _indexed(self, search: Search) -> list[_Run]:
        """The runs under whichever of the search's tags and phase has the fewest."""
        choices = [[self._index.get(("tag", tag), ())] for tag in search.tags]
        if search.phase is not None:
            choices.append([self._index.get(("phase", p), ()) for p in (search.phase, None)])
        if not choices:
            return [*self._runs.values()]
        fewest = min(choices, key=lambda sets: sum(map(len, sets)))
        return [self._runs[run_id] for ids in fewest for run_id in ids]

    async def tags_of(self, run_id: str) -> list[str]:
        return [*self._runs[run_id].tags] if run_id in self._runs else []

    async def index_phase(self, run_id: str, position: int, phase: str) -> None:
        if (run := self._runs.get(run_id)) and len(run.journal.entries) == position:
            self._set_phase(run, phase)

    async def put_news(self, run_id: str, token: str, text: str) -> None:
        if (run := self._runs.get(run_id)) and run.token == token:
            run.news = text

    async def news_of(self, run_ids: Sequence[str]) -> list[str | None]:
        return [run.news if run else None for run in map(self._runs.get, run_ids)]

    async def mark_watched(self, run_id: str, seconds: float) -> None:
        if run := self._runs.get(run_id):
            run.watched = self._clock() + seconds

    def _of(self, workflow: str | None) -> list[_Run]:
        return [run for run in self._runs.values() if workflow in (None, run.listing.workflow)]

    async def due(self, workflow: str, limit: int = 100) -> list[str]:
        now, runs = self._clock(), sorted(self._of(workflow), key=lambda run: run.due)
        free = [run for run in runs if run.due <= now and (run.token is None or run.lease <= now)]
        return [run.listing.id for run in free[: max(limit, 0)]]

    async def backlog(self, workflow: str) -> int:
        return sum(run.due <= self._clock() for run in self._of(workflow))

    async def _in_bucket(self, run_id: str) -> bool | None:
        return self._runs[run_id].journal.in_bucket if run_id in self._runs else None

    async def _delete(self, run_id: str, ended_before: float | None) -> bool:
        run = self._runs.get(run_id)
        if not run or (ended_before is not None and run.ended >= ended_before):
            return False
        self._leave(self._runs.pop(run_id))
        return True

    async def _ended(self, before: float, workflow: str | None, limit: int) -> list[str]:
        return [run.listing.id for run in self._of(workflow) if run.ended < before][:limit]

    async def aclose(self) -> None:
        """Do nothing: the runs stay, so that the store can be used again, as a file can."""


def _write(run: _Run, write: Write, packed: Packed, now: float) -> None:
    run.journal.entries += packed.entries
    run.journal.blobs |= packed.blobs
    run.journal.in_bucket |= packed.in_bucket
    del run.inbox[: write.consume]
    run.status, run.updated, run.last_write = write.status, now, write.id
    if write.then != "hold":
        run.releases.add(write.id)
        run.news = None
        run.token, run.due = None, math.inf if write.wake_at is None else write.wake_at
    if write.status == "running" and (write.then == "hold" or write.wake_at is None):
        run.due = min(run.due, now) if write.then == "hold" else now
    if write.then == "end":
        run.ended, run.due = now, math.inf


def _terms(run: _Run) -> list[tuple[str, str | None]]:
    return [("phase", run.phase), *(("tag", tag) for tag in run.tags)]


def _place(listing: Listing) -> tuple[float, str]:
    return listing.created, listing.id
