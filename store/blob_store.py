"""What the stores share: large events and files kept apart, waiting readers, and retention.

An event over `BLOB_BYTES` is stored as a blob, and the journal holds "@store:<sha256>" or
"@bucket:<sha256>" in its place. A blob in the store itself is written atomically with its event.
A blob in a bucket is uploaded before its event is written. It is removed before its run is, so
that an interrupted deletion can be repeated.

A file is a blob named "file-<digest>". It holds the file in base64, or "@bucket" if it is there.
"""

from abc import abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256

from .bucket import Bucket
from .polling import Poller
from .protocol import Fenced, InboxFull, Store, StoreError
from .records import Claim, Extras, Listing, Remainder, Search, Write

BLOB_BYTES = 64 * 1024
# A snapshot is kept as a blob of this name, so that older versions delete it with its run too.
SNAPSHOT = "snapshot"
NEW = Remainder()  # That of a run that has just been started.
IN_BUCKET = "@bucket"


class Full(StoreError):
    """The store has no room, and refused a write."""


@dataclass(slots=True)
class Packed:
    """Events as the journal holds them."""

    entries: list[str] = field(default_factory=list)
    blobs: dict[str, str] = field(default_factory=dict)  # For the store itself, by digest.
    in_bucket: bool = False


def first_due(listing: Listing, rest: Remainder, now: float) -> float | None:
    """When a run that is being adopted needs a driver."""
    return now if listing.status == "running" or rest.inbox else rest.wake_at


class Backend(Store):
    """The base of the bundled stores. They supply the abstract methods, which see packed events."""

    def __init__(self, blobs: str | None) -> None:
        self._bucket = Bucket(blobs) if blobs else None
        self.poller = Poller(self._lengths)

    async def create(self, listing: Listing, events: Sequence[str]) -> bool:
        return await self._begin(listing, events, NEW)

    async def create_with(self, listing: Listing, events: Sequence[str], extras: Extras) -> bool:
        return await self._begin(listing, events, Remainder(extras=extras))

    async def adopt(self, listing: Listing, events: Sequence[str], rest: Remainder) -> None:
        if not await self._read(listing.id, 0):  # Or blobs would be uploaded for another's run.
            await self._begin(listing, events, rest)

    async def _begin(self, listing: Listing, events: Sequence[str], rest: Remainder) -> bool:
        run_id, files = listing.id, rest.extras.files
        if files and await self._in_bucket(run_id) is not None:
            return False  # A repeated start must not send its files again.
        packed = await self._pack(run_id, events, files)
        try:
            created = await self._create(listing, packed, rest)
        except Full:
            await self._clear_if_absent(run_id, packed)
            raise
        if created:
            self.poller.tell(run_id, len(events))
        return created

    async def attach(
        self, run_id: str, files: Mapping[str, bytes], token: str | None = None
    ) -> None:
        packed = await self._pack(run_id, (), files)
        for name, text in packed.blobs.items():
            await self._put_blob(run_id, name, text, packed.in_bucket, token)
        await self._clear_if_absent(run_id, packed)

    async def file(self, run_id: str, digest: str) -> bytes | None:
        text = await self._blob(run_id, name := _file_name(digest))
        if text != IN_BUCKET:
            return None if text is None else b64decode(text)
        if not self._bucket:
            raise _needs_bucket(run_id)
        return await self._bucket.get(run_id, name)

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
        search = Search(workflow=workflow, status=status, owner=owner, since=since, until=until)
        return await self.listings_by(replace(search, after=after, limit=limit))

    @abstractmethod
    async def listings_by(self, search: Search) -> list[Listing]: ...

    async def read(self, run_id: str, position: int = 0, wait: float = 0) -> list[str]:
        position = max(position, 0)
        entries = await self._read(run_id, position)
        if not entries and wait > 0:
            await self.poller.wait(run_id, position, wait)
            entries = await self._read(run_id, position)
        return await self._unpack(run_id, entries)

    async def post(self, run_id: str, command: str) -> bool:
        return await self._post(run_id, command, None)

    async def offer(self, run_id: str, command: str, limit: int) -> bool:
        return await self._post(run_id, command, limit)

    async def snapshot(self, run_id: str) -> str | None:
        return await self._blob(run_id, SNAPSHOT)

    async def save_snapshot(self, run_id: str, text: str) -> None:
        await self._put_blob(run_id, SNAPSHOT, text)

    async def acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        claim = await self._acquire(run_id, token, position)
        try:
            if claim and claim.events:
                return replace(claim, events=await self._unpack(run_id, claim.events))
            return claim
        except StoreError:
            await self.release(run_id, token)  # Another process may be able to read it.
            raise

    async def append(self, run_id: str, write: Write) -> list[str]:
        packed = await self._pack(run_id, write.events)
        try:
            inbox = await self._append(run_id, write, packed)
        except Fenced:
            await self._clear_if_absent(run_id, packed)
            raise
        if write.then == "hold" or not inbox:
            self.poller.tell(run_id, write.position + len(write.events))
        return inbox

    async def _clear_if_absent(self, run_id: str, packed: Packed) -> None:
        """Take back what was uploaded for a run that has been deleted, or was never created."""
        if self._bucket and packed.in_bucket and await self._in_bucket(run_id) is None:
            await self._bucket.clear(run_id)

    async def delete(self, run_id: str) -> bool:
        return await self._remove(run_id, None)

    async def _remove(self, run_id: str, ended_before: float | None) -> bool:
        if not self._bucket:
            if await self._in_bucket(run_id):
                raise _needs_bucket(run_id)
            return await self._delete(run_id, ended_before)
        await self._bucket.clear(run_id)
        found = await self._delete(run_id, ended_before)
        await self._bucket.clear(run_id)  # Its driver may have written meanwhile.
        return found

    async def purge(self, ended_before: float, workflow: str | None = None) -> int:
        count = 0
        while run_ids := await self._ended(ended_before, workflow, 100):
            for run_id in run_ids:
                count += await self._remove(run_id, ended_before)
        return count

    async def _pack(
        self, run_id: str, events: Sequence[str], files: Mapping[str, bytes] = NEW.extras.files
    ) -> Packed:
        packed = Packed()
        for digest, data in files.items():
            if self._bucket:
                await self._bucket.put(run_id, _file_name(digest), data)
                packed.in_bucket = True
            text = IN_BUCKET if self._bucket else b64encode(data).decode()
            packed.blobs[_file_name(digest)] = text
        for event in events:
            data = event.encode()
            # JSON never starts with "@"; other text that does must not pass for a reference.
            if len(data) <= BLOB_BYTES and not event.startswith("@"):
                packed.entries.append(event)
                continue
            digest = sha256(data).hexdigest()
            if self._bucket:
                await self._bucket.put(run_id, digest, data)
                packed.in_bucket = True
            else:
                packed.blobs[digest] = event
            packed.entries.append(f"@{'bucket' if self._bucket else 'store'}:{digest}")
        return packed

    async def _unpack(self, run_id: str, entries: list[str]) -> list[str]:
        return [await self._fetch(run_id, e) if e.startswith("@") else e for e in entries]

    async def _fetch(self, run_id: str, reference: str) -> str:
        place, _, digest = reference.partition(":")
        if place == "@store":
            text, where = await self._blob(run_id, digest), "the store"
        elif self._bucket:
            data, where = await self._bucket.get(run_id, digest), self._bucket.url
            text = None if data is None else data.decode(errors="replace")
        else:
            raise _needs_bucket(run_id)
        if text is None or sha256(text.encode()).hexdigest() != digest:
            fault = "missing from" if text is None else "damaged in"
            raise StoreError(f"A large event of run {run_id!r} is {fault} {where} ({digest}).")
        return text

    @abstractmethod
    async def _create(self, listing: Listing, packed: Packed, rest: Remainder = NEW) -> bool: ...

    @abstractmethod
    async def _read(self, run_id: str, position: int) -> list[str]: ...

    @abstractmethod
    async def _lengths(self, run_ids: list[str]) -> list[int]: ...

    @abstractmethod
    async def _post(self, run_id: str, command: str, limit: int | None) -> bool: ...

    @abstractmethod
    async def _acquire(self, run_id: str, token: str, position: int) -> Claim | None: ...

    @abstractmethod
    async def _append(self, run_id: str, write: Write, packed: Packed) -> list[str]: ...

    @abstractmethod
    async def _blob(self, run_id: str, digest: str) -> str | None: ...

    @abstractmethod
    async def _put_blob(
        self, run_id: str, name: str, text: str, in_bucket: bool = False, token: str | None = None
    ) -> None:
        """Add or replace a blob, if the run exists. `token` is as for `attach`."""

    @abstractmethod
    async def _in_bucket(self, run_id: str) -> bool | None:
        """Whether the run has anything in an object store. None if there is no such run."""

    @abstractmethod
    async def _delete(self, run_id: str, ended_before: float | None) -> bool:
        """Delete a run. Given a time, only if it ended before then: a new run may have its id."""

    @abstractmethod
    async def _ended(self, before: float, workflow: str | None, limit: int) -> list[str]: ...


def _file_name(digest: str) -> str:
    return f"file-{digest}"


def fenced(run_id: str) -> Fenced:
    return Fenced(f"Run {run_id!r} was taken by another driver, or deleted.")


def inbox_full(run_id: str, limit: int) -> InboxFull:
    return InboxFull(f"Run {run_id!r} has {limit} commands that it has not read. Try again later.")


def no_such_page(after: str) -> StoreError:
    return StoreError(f"Cannot list the runs after {after!r}: there is no such run.")


def newer_layout(name: str, found: object) -> StoreError:
    return StoreError(
        f"{name} was written by a newer phasegate (layout {found}). Upgrade to use it."
    )


def _needs_bucket(run_id: str) -> StoreError:
    return StoreError(f"Run {run_id!r} has data in an object store. Name it with `blobs`.")
