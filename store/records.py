"""The plain data that a `Store` takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Listing:
    """A summary of a run, which a store can give without reading its journal.

    Attributes:
        id: The run's id.
        workflow: The name of its workflow.
        owner: Whom it belongs to, if anyone.
        status: Its status as of the last write.
        created: When it was created, in Unix seconds.
        updated: When it was last written to, in Unix seconds.
    """

    id: str
    workflow: str
    owner: str | None
    status: str
    created: float
    updated: float


@dataclass(frozen=True, slots=True)
class Claim:
    """The result of taking a run's lease: what the new driver needs in order to begin.

    Attributes:
        events: The journal, from the position that was asked for.
        inbox: The commands not yet recorded, oldest first.
        lapsed: Whether the previous holder lost the lease without releasing it, as in a crash.
        watched: Whether the time that `Store.mark_watched` gave for the run has yet to pass.
    """

    events: list[str]
    inbox: list[str]
    lapsed: bool
    watched: bool = False


@dataclass(frozen=True, slots=True)
class Write:
    """One atomic change to a run, as given to `Store.append`.

    Attributes:
        id: Identifies the write. Repeated after a lost reply, it succeeds and adds nothing.
        token: The token with which the lease was taken.
        position: The length that the journal must have before the write.
        events: The events to add. There may be none.
        status: The run's status after the write.
        consume: How many commands to remove from the front of the inbox.
        then: Whether to "hold" the lease, "release" it, or release it and "end" the run.
        wake_at: With "release", the Unix time at which the run is due even with no command.
        phase: The run's phase after the write. With None, it is unknown if events are added.
    """

    id: str
    token: str
    position: int
    events: Sequence[str]
    status: str
    consume: int = 0
    then: Literal["hold", "release", "end"] = "hold"
    wake_at: float | None = None
    phase: str | None = None


@dataclass(frozen=True, slots=True)
class Extras:
    """What a run is created with besides its events, as given to `Store.create_with`.

    Attributes:
        files: The bytes of each file, by digest.
        tags: Digests by which a `Search` finds the run. They never change.
        phase: Its phase, if that is known.
    """

    files: Mapping[str, bytes] = field(default_factory=dict)
    tags: Sequence[str] = ()
    phase: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    """The arguments of `Store.listings` and two more filters, as given to `Store.listings_by`.

    Attributes:
        tags: The run must have all of these.
        phase: The run must be in this phase, unless the store does not know its phase.
    """

    workflow: str | None = None
    status: str | None = None
    owner: str | None = None
    since: float | None = None
    until: float | None = None
    after: str | None = None
    limit: int = 50
    tags: Sequence[str] = ()
    phase: str | None = None


@dataclass(frozen=True, slots=True)
class Remainder:
    """What a run has besides its listing and its journal, as given to `Store.adopt`.

    Attributes:
        inbox: The commands not yet recorded, oldest first.
        wake_at: The Unix time at which the run is due even with no command.
        ended: The Unix time at which it ended, if it has.
        extras: Its files, tags and phase.
    """

    inbox: Sequence[str] = ()
    wake_at: float | None = None
    ended: float | None = None
    extras: Extras = Extras()


@dataclass(frozen=True, slots=True)
class Census:
    """The numbers of a workflow's runs, as given by `Store.census`.

    Attributes:
        runs: How many have each status.
        due: How many need a driver and have no live lease.
        overdue: For how many seconds the first of those has needed one. None if that is unknown.
    """

    runs: dict[str, int]
    due: int
    overdue: float | None
