"""`phasegate move`: take runs from one store to another. The steps are in `store/move.py`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from ..terminal.plain import say
from .preflight import one_line, require_file, warn_if_empty

if TYPE_CHECKING:
    from ...store import Listing, Store
    from ...store.move import Standing

AT_ONCE = 8
COPY_WARNING = (
    "Warning: the runs are now in both stores. If both are driven, each makes a run's remaining"
    " calls, so a payment could be made twice."
)


def move(
    source: Annotated[str, Option("--from", metavar="STORE", help="The store that has the runs.")],
    target: Annotated[str, Option("--to", metavar="STORE", help="The store that gets them.")],
    workflow: Annotated[
        str | None, Option("--workflow", "-w", help="A workflow's name, or module:attribute.")
    ] = None,
    from_blobs: Annotated[
        str | None,
        Option(metavar="URL", help="The source's object store for large events and files."),
    ] = None,
    to_blobs: Annotated[
        str | None, Option(metavar="URL", help="The target's. It must be another.")
    ] = None,
    copy: Annotated[
        bool, Option("--copy", help="Keep the runs in the source too, for a backup or a trial.")
    ] = False,
) -> None:
    """Move runs to another store. Safe to interrupt and repeat."""
    import asyncio
    from contextlib import aclosing

    from ...store import open_store
    from ...tools.text import counted
    from ..loading import load_workflow

    if source.endswith(":memory:") or target.endswith(":memory:"):
        raise ValueError(":memory: ends with this command. Name a file or a server.")
    name = load_workflow(workflow).name if workflow and ":" in workflow else workflow
    old, new = open_store(source, blobs=from_blobs), open_store(target, blobs=to_blobs)
    require_file(source)

    async def main() -> Counter[bool]:
        async with aclosing(old), aclosing(new):
            await warn_if_empty(old, name)
            return await move_all(old, new, name, copy=copy)

    arrived = asyncio.run(main())
    verb = "Copied" if copy else "Moved"
    print(f"{verb} {counted(arrived[True], 'run')}, and left {arrived[False]:,}.")
    if copy and arrived[True]:
        say(COPY_WARNING)
    raise Exit(1 if arrived[False] else 0)


async def move_all(
    source: "Store", target: "Store", workflow: str | None = None, *, copy: bool = False
) -> Counter[bool]:
    """Count the runs by whether they arrived, and print why each of the others did not."""
    import asyncio

    from ...fsm.runtime.paging import newest_first
    from ...fsm.tree.routing import listed_as, parent_of
    from ...store import StoreError
    from ...store.move import check_apart, move_run

    arrived, held_back = Counter[bool](), set[str]()

    async def one(listing: "Listing") -> bool:
        try:
            if listing.id in held_back:  # In the target, it would take that child for deleted.
                raise StoreError("One of its children was left.")
            await move_run(source, target, listing, _standing, copy=copy)
        except StoreError as error:
            held_back.add(parent_of(listing.id))
            print(one_line(f"Left {listing.id}: {error}"), flush=True)
            return False
        return True

    async def flush(batch: list["Listing"]) -> None:
        outcomes = await asyncio.gather(*map(one, batch))
        arrived.update(outcomes)
        if not all(outcomes):  # An outage raises here, or every run would fail in its turn.
            for store in source, target:
                await store.backlog(batch[0].workflow)
        batch.clear()

    await check_apart(source, target)
    for warning in await target.warnings():
        say(warning)
    batch: list[Listing] = []
    for name in (listed_as(workflow), workflow) if workflow else (None,):
        async for listing in newest_first(source, workflow=name):
            if len(batch) == AT_ONCE or any(parent_of(each.id) == listing.id for each in batch):
                await flush(batch)
            batch.append(listing)
    await flush(batch)
    return arrived


def _standing(events: list[str]) -> "Standing":
    from ...fsm.fold import FINAL, Fold
    from ...fsm.journal import decode
    from ...fsm.runtime.finding import tags
    from ...store import StoreError
    from ...store.move import Standing

    try:
        fold = Fold.of("", map(decode, events))
    except StoreError:
        raise
    except Exception as error:  # Its message could quote a secret.
        raise StoreError(f"The journal is damaged ({type(error).__name__}).") from error
    return Standing(
        status=fold.status,
        has_ended=fold.status in FINAL,
        wake_at=None if fold.status == "running" else fold.due_at,
        phase=fold.visit.phase,
        tags=tags(fold.labels),
        files=[*fold.progress.files],
        files_of=_files_of,
    )


def _files_of(commands: Sequence[str]) -> list[str]:
    from ...fsm.journal import WITH_FILES, decode

    with_files = (decode(line) for line in commands if WITH_FILES in line)
    return [file.digest for command in with_files for file in vars(command).get("files", ())]
