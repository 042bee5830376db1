"""Moving a run from one store to another, using only the `Store` protocol.

A run that has not ended takes five steps:

1. Take its lease in the source.
2. Seal it there, by appending an event that no phasegate can read. A lease would lapse if the move
   were killed, but a seal lasts, so nothing can drive the run in the source from now on.
3. Have the target adopt it, with its files and without the seal, and compare the journals.
4. End it in the source. That is refused while its inbox has a command that the target has not been
   given, and afterwards the source takes no command.
5. Delete it from the source.

A move that was interrupted finds the seal, and goes on from step 3. A run that has ended cannot
change, so it needs only the copy and the deletion, unless its `on_rest` hook is still due.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from secrets import token_hex

from .blob_store import BLOB_BYTES
from .protocol import InboxFull, Store, StoreError
from .records import Extras, Listing, Remainder, Write

TOKEN = "phasegate-move"  # Fixed, so that a second try need not wait for the first's lease.
SEAL = '{"type": "moving_to_another_store"'
SEALED, MOVED = "moving", "moved"  # The source's status after steps 2 and 4.


@dataclass(frozen=True, slots=True)
class Standing:
    """What a move must know of a journal. Its caller reads that, since events are opaque here."""

    status: str
    has_ended: bool
    wake_at: float | None
    phase: str
    tags: Sequence[str]
    files: Sequence[str]  # Their digests.
    files_of: Callable[[Sequence[str]], list[str]]  # The same for the commands of an inbox.


Reader = Callable[[list[str]], Standing]


async def check_apart(source: Store, target: Store) -> None:
    """Refuse one store or bucket under two names, where deleting a run would delete its copy."""
    name = "phasegate-move-probe"
    # A large event, and a valid one, in case a kill leaves it behind for `phasegate runs` to read.
    first = {"type": "started", "format": 1, "workflow": name, "phase": "", "message": ""}
    events = [json.dumps(first) + " " * BLOB_BYTES]
    await target.delete(name)
    await target.create(Listing(name, name, None, "cancelled", 0, 0), events)
    try:
        await source.backlog(name)  # So that an outage is not taken for the fault below.
        await target.read(name)
        with suppress(StoreError):
            await source.delete(name)
            if await target.read(name) == events:
                return
    finally:
        await target.delete(name)
    raise StoreError("The source and the target are the same store, or share their blobs.")


async def move_run(
    source: Store, target: Store, listing: Listing, read: Reader, *, copy: bool = False
) -> None:
    """Move one run or, with `copy`, copy it. `StoreError` says why it is still in the source."""
    if listing.status == MOVED:
        if copy:
            raise StoreError("It was moved already. Repeat that move to finish it.")
    elif (events := await _journal(source, target, listing, copy)) is None:
        pass  # Only its deletion is left to do.
    elif not events:
        raise StoreError("It has no events, or was deleted meanwhile.")
    else:
        standing = read(_unsealed(events))
        extras = await _extras(source, target, listing.id, events, standing)
        if standing.has_ended and not await _is_open(source, listing.id, len(events), standing):
            listing = await _afresh(source, listing)
            await _deliver(target, listing, events, Remainder(ended=listing.updated, extras=extras))
        else:
            await _hand_over(source, target, listing, events, standing, extras, copy)
    if not copy:
        await source.delete(listing.id)


async def _is_open(source: Store, run_id: str, position: int, ended: Standing) -> bool:
    """Whether an ended run still needs a driver, to call its `on_rest` hook."""
    if ended.wake_at is None or not await source.acquire(run_id, TOKEN, position):
        return False
    await source.release(run_id, TOKEN)
    return True


async def _journal(source: Store, target: Store, listing: Listing, copy: bool) -> list[str] | None:
    try:
        return await source.read(listing.id)
    except StoreError:
        # A deletion begins with the large events, so if cut short it leaves a run unreadable.
        # Its copy is known by its listing, which has the same times to the microsecond.
        if not copy and listing == await _find(target, listing) and await target.read(listing.id):
            return None
        raise


async def _extras(
    source: Store, target: Store, run_id: str, events: list[str], run: Standing
) -> Extras:
    # A target that has the run has its files too, and the source may have begun to delete them.
    arrived = await _check_free(target, run_id, events)
    files = {} if arrived else await _files(source, target, run_id, run.files)
    return Extras(files, sorted({*run.tags, *await source.tags_of(run_id)}), run.phase)


async def _files(
    source: Store, target: Store, run_id: str, digests: Iterable[str]
) -> dict[str, bytes]:
    files = {}
    for digest in digests:
        data = await source.file(run_id, digest)
        if data is None or sha256(data).hexdigest() != digest:
            raise StoreError(f"One of its files is missing or damaged ({digest}).")
        files[digest] = data
    if files:
        await target.attach(run_id, {})  # One that keeps no files says so before the run is sealed.
    return files


async def _hand_over(
    source: Store,
    target: Store,
    listing: Listing,
    events: list[str],
    run: Standing,
    extras: Extras,
    copy: bool,
) -> None:
    run_id, position = listing.id, len(events)
    claim = await source.acquire(run_id, TOKEN, position)
    if claim is None or claim.events:
        await source.release(run_id, TOKEN)
        raise StoreError("A driver is at work on it. Stop the source's workers, and try again.")
    try:
        unread = await _files(source, target, run_id, run.files_of(claim.inbox))
    except StoreError:
        await source.release(run_id, TOKEN)
        raise
    if events[-1].startswith(SEAL):
        listing = replace(listing, status=run.status, updated=json.loads(events[-1])["updated"])
    else:
        listing = await _afresh(source, listing)
        if not copy:
            seal = f'{SEAL}, "updated": {listing.updated!r}}}'
            await source.append(run_id, Write(token_hex(8), TOKEN, position, [seal], SEALED))
            events, position = [*events, seal], position + 1
    inbox, extras = claim.inbox, replace(extras, files={**extras.files, **unread})
    try:
        if unread and await target.read(run_id):  # They may have come since an earlier try.
            await target.attach(run_id, unread)
        await _deliver(target, listing, events, Remainder(inbox, run.wake_at, extras=extras))
    finally:
        if copy:  # Unlike `release`, this does not make a waiting run due.
            status = SEALED if events[-1].startswith(SEAL) else listing.status
            rest = Write(token_hex(8), TOKEN, position, [], status, 0, "release", run.wake_at)
            if await source.append(run_id, rest):
                await source.release(run_id, TOKEN)
    while not copy:
        end = Write(token_hex(8), TOKEN, position, [], MOVED, len(inbox), "end")
        if not (late := await source.append(run_id, end)):
            break
        if files := await _files(source, target, run_id, run.files_of(late)):
            await target.attach(run_id, files)
        await _post(target, run_id, late)
        inbox = [*inbox, *late]


async def _deliver(target: Store, listing: Listing, events: list[str], rest: Remainder) -> None:
    journal = _unsealed(events)
    await target.adopt(listing, journal, rest)
    if not await _check_free(target, listing.id, events):
        raise StoreError("The target did not keep it.")
    await _post(target, listing.id, rest.inbox)


async def _check_free(target: Store, run_id: str, events: list[str]) -> bool:
    """Whether the target has this run already. It raises if the target has another of that id."""
    theirs, ours = await target.read(run_id), _unsealed(events)
    # Once a run is sealed, the target may rightly have gone on with it.
    if theirs and ours != (theirs[: len(ours)] if len(ours) < len(events) else theirs):
        raise StoreError("The target has a run with this id and another journal.")
    return bool(theirs)


async def _post(target: Store, run_id: str, commands: Sequence[str]) -> None:
    """Post those that the inbox lacks. If the run has taken one already, it drops the repeat."""
    for command in commands:
        try:
            await target.offer(run_id, command, 0)
        except InboxFull:
            await target.post(run_id, command)


def _unsealed(events: list[str]) -> list[str]:
    return events[:-1] if events[-1].startswith(SEAL) else events


async def _afresh(store: Store, listing: Listing) -> Listing:
    """The run may have been driven since it was listed."""
    return await _find(store, listing) or listing


async def _find(store: Store, listing: Listing) -> Listing | None:
    since, until = listing.created, math.nextafter(listing.created, math.inf)
    page = await store.listings(workflow=listing.workflow, since=since, until=until, limit=1000)
    return next((each for each in page if each.id == listing.id), None)
