"""What the controller needs of a store. Events and commands are opaque JSON text here.

The protocol:

1. A run has a journal, an inbox, a listing and at most one lease.
2. A driver takes the lease with a random token. The lease lapses `LEASE_SECONDS` after its last
   renewal or append. Anyone may then take it; until someone does, the old token still works.
3. An append names the token and the journal's length. If either is stale, nothing is written.
4. Commands are posted to the inbox, and leave it in the append that records them.
5. An append that lets go of the run, or ends it, is written only if it leaves the inbox empty.
   An ended run takes no more commands. So no command is ever stranded.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from secrets import token_hex

from .records import Census, Claim, Extras, Listing, Remainder, Search, Write
from .summaries import ListedSummaries, Summaries

LEASE_SECONDS = 8.0


class StoreError(Exception):
    """The error for a store that cannot be reached or used.

    Its message is one line and holds no password.
    """


class Fenced(StoreError):
    """The error for a write by a driver that no longer holds the run's lease.

    Another driver has taken the run, or the run was deleted. Nothing was written.
    """


class InboxFull(StoreError):
    """The error for a command to a run whose inbox is full. Nothing was stored: try again later."""


class Store(ABC):
    """The storage for runs: each one's journal of events, inbox of commands, listing and lease.

    Get one from `open_store`, or subclass this to use another database and check the result with
    `phasegate.store.contract.StoreContract`. A store connects on first use. Every method raises
    `StoreError` once its own retries run out.
    """

    @abstractmethod
    async def create(self, listing: Listing, events: Sequence[str]) -> bool:
        """Create a run with its first events and no lease. False, and no change, if it exists."""

    @abstractmethod
    async def read(self, run_id: str, position: int = 0, wait: float = 0) -> list[str]:
        """Return a run's events from `position` on.

        If there are none yet, wait up to `wait` seconds for the first. An unknown run has none.
        """

    @abstractmethod
    async def post(self, run_id: str, command: str) -> bool:
        """Add a command to the end of a run's inbox. False if the run has ended or is unknown."""

    async def offer(self, run_id: str, command: str, limit: int) -> bool:
        """Add a command as `post` does, unless the inbox already has `limit` commands.

        Then raise `InboxFull`, or return True if this command is among them.
        A store that does not override this has no limit.
        """
        return await self.post(run_id, command)

    @abstractmethod
    async def acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        """Take a run's lease, and return its inbox and its events from `position` on.

        None if another token holds a live lease, or the run has ended or is unknown. The same
        token may take it again, and is told the same `lapsed`.
        """

    @abstractmethod
    async def renew(self, run_id: str, token: str) -> list[str]:
        """Extend the lease and return the inbox, or raise `Fenced`."""

    @abstractmethod
    async def append(self, run_id: str, write: Write) -> list[str]:
        """Apply a write atomically, and return the commands left in the inbox.

        Raise `Fenced` if its token or position is stale. An append also extends the lease.
        With "release" or "end", a non-empty result means that nothing was written or consumed,
        and that the lease is still held.
        """

    @abstractmethod
    async def release(self, run_id: str, token: str) -> None:
        """Give up the lease without writing, even if the inbox has commands.

        The run becomes due, so that another driver takes it. A stale token does nothing.
        """

    @abstractmethod
    async def listings(
        self,
        *,
        workflow: str | None = None,
        status: str | None = None,
        owner: str | None = None,
        since: float | None = None,
        until: float | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> list[Listing]:
        """List the runs that match every filter given, newest first and then by descending id.

        `since` (inclusive) and `until` (exclusive) bound the time of creation. For the next page,
        pass the last id of this one as `after`; an unknown id raises `StoreError`.
        """

    @abstractmethod
    async def due(self, workflow: str, limit: int = 100) -> list[str]:
        """Return the ids of runs that need a driver and have no live lease, longest overdue first.

        A run needs one while its inbox has entries, its `wake_at` has passed, or its status is
        "running". A running run that was released with a `wake_at` is waiting for its children,
        and should be left out until then. To list it all the same only wastes work.
        """

    @abstractmethod
    async def backlog(self, workflow: str) -> int:
        """Count the runs that need a driver or have one. It may be rough, and must be cheap."""

    @abstractmethod
    async def delete(self, run_id: str) -> bool:
        """Delete a run and all that is stored for it. False if there was no such run."""

    @abstractmethod
    async def purge(self, ended_before: float, workflow: str | None = None) -> int:
        """Delete the runs that ended before this Unix time, and return how many."""

    async def reopen(self, run_id: str) -> bool:
        """Undo a write's "end", so that the run takes commands again and `purge` passes it by.

        Release 0.1.0 ended runs that still had an unknown outcome, and this lets a person resolve
        it. False if the run is unknown or, as by default, the store cannot do this.
        """
        return False

    async def snapshot(self, run_id: str) -> str | None:
        """Return the text last given to `save_snapshot`. It is a cache, so None is always safe."""
        return None

    async def save_snapshot(self, run_id: str, text: str) -> None:  # noqa: B027
        """Replace the run's snapshot, which is deleted with it. An unknown run gets none."""

    async def create_with(self, listing: Listing, events: Sequence[str], extras: Extras) -> bool:
        """As `create`, with files, tags and a phase. The run must never exist without them.

        This default refuses files, and keeps neither tags nor phase.
        """
        if extras.files:
            raise StoreError(f"{type(self).__name__} keeps no files.")
        return await self.create(listing, events)

    async def attach(
        self, run_id: str, files: Mapping[str, bytes], token: str | None = None
    ) -> None:
        """Add files to a run, each under its digest. They are deleted with it.

        An unknown run gets none. A driver passes its `token`: a store that is short of room should
        still take what a tool has returned. A store that does not override this refuses all files.
        """
        raise StoreError(f"{type(self).__name__} keeps no files.")

    async def file(self, run_id: str, digest: str) -> bytes | None:
        """Return one of a run's files, or None if it has no such file."""
        return None

    async def listings_by(self, search: Search) -> list[Listing]:
        """As `listings`, also by tags and phase. The caller checks each run against its journal.

        So it may list too many, but never too few. This default ignores tags and phase.
        """
        names = ("workflow", "status", "owner", "since", "until", "after", "limit")
        return await self.listings(**{name: getattr(search, name) for name in names})

    async def tags_of(self, run_id: str) -> list[str]:
        """Return the tags that a run was created with, in any order."""
        return []

    async def index_phase(self, run_id: str, position: int, phase: str) -> None:  # noqa: B027
        """Record a run's phase, if its journal still has the length `position`."""

    def summaries(self) -> Summaries:
        """Return what an operator's inbox and search go by. The caller keeps the object.

        This default holds them in memory, and lists every run to see which have changed.
        """
        return ListedSummaries(self.listings)

    async def put_news(self, run_id: str, token: str, text: str) -> None:  # noqa: B027
        """Replace the run's news, a text about its work under way, if `token` holds the lease.

        It need not be durable. It is deleted when the lease is given up, and with the run.
        """

    async def news_of(self, run_ids: Sequence[str]) -> list[str | None]:
        """Return the news of each of these runs, or None for a run that has none."""
        return [None] * len(run_ids)

    async def mark_watched(self, run_id: str, seconds: float) -> None:  # noqa: B027
        """Have `acquire` say for this long that the run is watched. It need not be durable."""

    async def adopt(self, listing: Listing, events: Sequence[str], rest: Remainder) -> None:
        """Create a run that comes from another store. A run that has its id already is kept.

        This default takes several steps, which a repeat completes, and the run counts as updated
        and ended now. Override it to take one step, and to keep those times.
        """
        run_id, token = listing.id, "phasegate-move"
        created = await self.create_with(listing, events, rest.extras)
        if not created and await self.read(run_id) != list(events):
            return
        if not (claim := await self.acquire(run_id, token, len(events))):
            return
        for command in rest.inbox:
            if command not in claim.inbox:
                await self.post(run_id, command)
        write = Write(token_hex(8), token, len(events), [], listing.status, wake_at=rest.wake_at)
        write = replace(write, then="release" if rest.ended is None else "end")
        if claim.events or await self.append(run_id, write):
            await self.release(run_id, token)

    async def census(self, workflow: str, statuses: Sequence[str]) -> Census:
        """Count a workflow's runs with each of these statuses, and those that are due.

        This default lists them all, and cannot tell `overdue`. Override it if there are many.
        """
        runs, after = dict.fromkeys(statuses, 0), None
        while page := await self.listings(workflow=workflow, after=after, limit=1000):
            after = page[-1].id
            for status in runs:
                runs[status] += sum(listing.status == status for listing in page)
        due = await self.due(workflow, sum(runs.values()))
        return Census(runs, len(due), None if due else 0)

    async def warnings(self) -> list[str]:
        """Describe the server's settings that weaken the guarantees, a sentence each."""
        return []

    @abstractmethod
    async def aclose(self) -> None:
        """Close the store's connections. If it is used again, it connects again."""
