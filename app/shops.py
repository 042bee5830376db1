"""Open GiftGenius's shops before a run starts, so that a bad file is an error and not a pause."""

import asyncio
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from ..fsm import Workflow
from .loading import GIFTS
from .terminal.plain import say


def preload(workflow: Workflow, options: Mapping[str, Any], *, patient: bool = False) -> Any:
    """The deps of a gift run. None for any other workflow, which opens its own.

    A `patient` command waits for a feed that is due, since it may end before the download would.
    """
    if workflow.name != GIFTS:
        return None
    from .. import gifts
    from ..gifts.feeds import keepers

    if workflow is not gifts.workflow:
        return None
    for keeper in keepers(options):
        with _progress() as progress:
            skipped = keeper.start(progress, patient=patient).skipped
        if skipped:
            where = "URL" if keeper.source.is_feed else shlex.quote(keeper.source.location)
            say(f"Rows not offered: {skipped:,}. For why: phasegate catalog {where}")

    async def shops() -> Any:
        async with workflow.deps(options, None) as opened:  # They hold nothing to close.
            return opened

    return asyncio.run(shops())


@contextmanager
def _progress() -> Iterator[Callable[[int], None] | None]:
    """A bar on a terminal, shown only once an index is really being built."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(count: int) -> None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            if not bars:
                columns = "Indexing the catalog", BarColumn(), "{task.completed:,.0f} products"
                bar = Progress(*columns, console=Console(stderr=True), transient=True)
                bars.append((stack.enter_context(bar), bar.add_task("", total=None)))
            bars[0][0].update(bars[0][1], completed=count)

        yield advance if sys.stderr.isatty() else None
