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
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

LEASE_SECONDS = 8.0


class StoreError(Exception):
    """The store cannot be reached or used. The message is one line and holds no password."""


class Fenced(StoreError):
    """Another driver has taken the run, or the run was deleted."""


class InboxFull(StoreError):
    """The run has as many unread commands as it may. Nothing was stored: try again later."""


@dataclass(frozen=True, slots=True)
class Listing:
    """What can be known of a run without reading its journal. Times are Unix seconds."""

    id: str
    workflow: str
    owner: str | None
    status: str
    created: float
    updated: float


@dataclass(frozen=True, slots=True)
class Claim:
    """A lease just taken, with what its holder needs in order to begin."""

    events: list[str]  # From the position that was asked for.
    inbox: list[str]
    lapsed: bool  # The holder before never let go: it died or froze.


@dataclass(frozen=True, slots=True)
class Write:
    id: str  # The same write again, after a lost reply, succeeds and adds nothing.
    token: str
    position: int
    events: Sequence[str]  # May be empty.
    status: str  # The run's status once this is written.
    consume: int = 0  # How many entries to take off the front of the inbox.
    then: Literal["hold", "release", "end"] = "hold"
    wake_at: float | None = None  # With "release": when the run is due, even with no command.


class Store(ABC):
    """Connects on first use. Every method raises `StoreError` once its own retries run out."""

    @abstractmethod
    async def create(self, listing: Listing, events: Sequence[str]) -> bool:
        """Begin a journal, with no lease. False, and no change, if the id is taken."""

    @abstractmethod
    async def read(self, run_id: str, position: int = 0, wait: float = 0) -> list[str]:
        """The events from `position` on, waiting up to `wait` seconds for the first of them.

        An unknown run has none.
        """

    @abstractmethod
    async def post(self, run_id: str, command: str) -> bool:
        """Add to the inbox. False if the run has ended or is unknown."""

    async def offer(self, run_id: str, command: str, limit: int) -> bool:
        """Like `post`, but raise `InboxFull` if the inbox has `limit` entries and not this one.

        A store that does not override this has no limit.
        """
        return await self.post(run_id, command)

    @abstractmethod
    async def acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        """Take the lease. None if another token holds it, or the run has ended or is unknown."""

    @abstractmethod
    async def renew(self, run_id: str, token: str) -> list[str]:
        """Extend the lease and return the inbox, or raise `Fenced`."""

    @abstractmethod
    async def append(self, run_id: str, write: Write) -> list[str]:
        """Write atomically and return what is left in the inbox, or raise `Fenced`.

        With "release" or "end", a non-empty result means that nothing was written or consumed,
        and that the lease is still held.
        """

    @abstractmethod
    async def release(self, run_id: str, token: str) -> None:
        """Let go whatever the inbox holds, and leave the run due. A stale token does nothing."""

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
        """Runs created in [since, until), newest first. `after` is the last id of a page."""

    @abstractmethod
    async def due(self, workflow: str, limit: int = 100) -> list[str]:
        """Runs that need a driver and have no live lease, the longest overdue first.

        A run needs one while its status is "running", its inbox has entries or its `wake_at`
        has passed.
        """

    @abstractmethod
    async def backlog(self, workflow: str) -> int:
        """About how many runs need a driver or have one. Cheap enough to ask on every start."""

    @abstractmethod
    async def delete(self, run_id: str) -> bool:
        """Remove every trace of a run. False if there was none."""

    @abstractmethod
    async def purge(self, ended_before: float, workflow: str | None = None) -> int:
        """Delete the runs that ended before this time, and say how many."""

    async def snapshot(self, run_id: str) -> str | None:
        """The text last given to `save_snapshot`. It is only a cache, so None is always right."""
        return None

    async def save_snapshot(self, run_id: str, text: str) -> None:  # noqa: B027
        """Replace the run's snapshot, which is deleted with it. An unknown run gets none."""

    async def warnings(self) -> list[str]:
        """The server's settings that weaken the guarantees, a sentence each."""
        return []

    @abstractmethod
    async def aclose(self) -> None: ...
