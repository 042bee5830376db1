"""Finding the work: the runs that need a person, and a search of all runs.

Both go by the store's summaries, which are first brought up to date: see `store/summaries.py`.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from ...phases.events import adapter
from ...store import Store, Summary
from ...store.blob_store import Full
from ...store.forks import reset_after_fork
from ...store.summaries import EVERY_RUN
from ..errors import UnknownRun
from ..fold import Fold
from ..tree.routing import root_of
from .entries import Entry, entry, terms, words_of
from .finding import Finder, tags
from .listing import Unreadable
from .new_run import is_keyed, new_id

BATCH = 200  # Summaries that are stored together.
AT_ONCE = 8  # Journals being read. More would hold up the process's other work.
RETRY_SECONDS = 30.0  # Before a run that could not be read is tried again.
MOST_TERMS = 20
# Among the words of a run whose key is in no index, as release 0.1.0 stored them.
UNTAGGED = "#untagged"


@dataclass(frozen=True, slots=True)
class Found:
    """The first entries of a list."""

    entries: list[Entry]
    more: bool  # Whether a higher limit would give more.
    total: int | None = None  # A search does not count.
    complete: bool = True  # False if patience ran out first, or the store has no room.


class Worklist:
    """Lists runs for operators, less child runs: a tree's work shows on its root.

    `read` gives a run's fold, or raises `UnknownRun` or `Unreadable`. Wherever `patience` is given,
    the summaries get that many seconds to catch up, and then go on doing so in the background.
    """

    def __init__(self, store: Store, read: Callable[[str], Awaitable[Fold]]) -> None:
        self._store, self._read, self._summaries = store, read, store.summaries()
        self._unreadable: dict[str, float] = {}  # With when to try each again.
        self._begin()
        reset_after_fork(self, Worklist._begin)  # A child has none of its parent's tasks.

    def _begin(self) -> None:
        self._updating: asyncio.Task[bool] | None = None

    async def waiting(
        self, workflow: str | None = None, limit: int = 50, patience: float | None = None
    ) -> Found:
        """The runs that need an operator, oldest first."""
        complete = await self.update(patience)
        rows, total = await self._summaries.needy(workflow, max(limit, 0))
        return Found([*map(_decode, rows)], total > len(rows), total, complete)

    async def search(
        self,
        text: str,
        workflow: str | None = None,
        status: str | None = None,
        limit: int = 50,
        patience: float | None = None,
    ) -> Found:
        """The runs with this id or key, then those with all these words, newest first.

        A word may be the start of one. If not all fit, those with the whole words come first.
        """
        text = text.strip().encode(errors="replace").decode()
        if len(starts := terms(text)) > MOST_TERMS:
            raise ValueError(f"Search for at most {MOST_TERMS} words.")
        complete, find = await self.update(patience), self._summaries.find
        named = await self._named(text, workflow, limit + 1) if text else []
        by_id = any(each.id == root_of(text) for each in named)
        rows = await find(workflow, status, starts, limit + 1) if starts and not by_id else []
        if len(rows) > limit:  # Or "A-17" would be crowded out by "A-170" and its like.
            rows = await find(workflow, status, [f"{each} " for each in starts], limit + 1) + rows
        if not (named or rows):
            named = await self._with_untagged_key(text, workflow)
        found = {each.id: each for each in [*named, *map(_decode, rows)]}.values()
        entries = [each for each in found if status in (None, each.status)]
        return Found(entries[:limit], len(entries) > limit, complete=complete)

    async def _named(self, text: str, workflow: str | None, limit: int) -> list[Entry]:
        """The runs with this key, or this id. A call's idempotency key names its run too."""
        finder = Finder(self._store, self._read, text, None, {})
        # A store with no index of tags gives every run, and `_with_untagged_key` does better.
        indexed = type(self._store).tags_of is not Store.tags_of
        keyed = await finder.candidates(workflow=workflow, limit=limit) if indexed else []
        ids = [run.id for run in keyed if run.id == new_id(run.workflow, run.owner, text)]
        ids += [root_of(text)] if re.fullmatch(r"[\w.-]+", text, re.ASCII) else []
        found = []
        for run_id in ids:
            with suppress(UnknownRun, Unreadable):
                found.append(entry(await self._read(run_id)))
        return [each for each in found if workflow in (None, each.workflow)]

    async def _with_untagged_key(self, key: str, workflow: str | None) -> list[Entry]:
        """A keyed run's id is a digest of its workflow, owner and key, so try each run's."""
        rows = await self._summaries.find(workflow, None, [UNTAGGED], EVERY_RUN)

        def matching() -> list[Entry]:
            runs = map(_decode, rows)
            return [run for run in runs if run.id == new_id(run.workflow, run.owner, key)]

        return await asyncio.to_thread(matching) if rows else []

    async def update(self, patience: float | None = None) -> bool:
        """Summarise the runs that have changed. False if some are left to do."""
        if self._updating and not self._updating.done() and patience is None:
            await asyncio.wait([self._updating])  # It may have passed the latest changes by.
        if not self._updating or self._updating.done():
            self._updating = asyncio.create_task(self._update())
            # Nobody may be waiting for it when it fails. The next caller meets the same fault.
            self._updating.add_done_callback(lambda task: task.cancelled() or task.exception())
        done, _ = await asyncio.wait([task := self._updating], timeout=patience)
        return bool(done) and not task.cancelled() and task.result()

    async def _update(self) -> bool:
        """Each run is read once, so that this ends even if runs keep changing."""
        now, again = time.monotonic(), 0
        self._unreadable = {run: at for run, at in self._unreadable.items() if at > now}
        seen, lanes = {*self._unreadable}, asyncio.Semaphore(AT_ONCE)

        async def summarise(run_id: str, version: str) -> Summary | None:
            async with lanes:
                await asyncio.sleep(0)  # A store in memory never lets other tasks run.
                return await self._summary(run_id, version)

        while True:
            outdated = await self._summaries.outdated(limit := BATCH + again)
            new = {run: version for run, version in outdated.items() if run not in seen}
            if made := [*filter(None, await asyncio.gather(*map(summarise, new, new.values())))]:
                try:
                    await self._summaries.put(made)
                except Full:  # The summaries that it has can still be listed.
                    return False
            if len(outdated) < limit:
                return True
            seen.update(new)
            again = len(outdated) - len(made)

    async def _summary(self, run_id: str, version: str) -> Summary | None:
        if root_of(run_id) != run_id:
            return Summary(run_id, version)
        try:
            fold = await self._read(run_id)
        except UnknownRun:
            return Summary(run_id, version)
        except Unreadable:
            self._unreadable[run_id] = time.monotonic() + RETRY_SECONDS
            return None
        shown, words, by_labels = entry(fold), words_of(fold), {*tags(fold.labels)}
        if is_keyed(run_id) and by_labels.issuperset(await self._store.tags_of(run_id)):
            words += UNTAGGED
        row = adapter(Entry).dump_json(shown).decode()
        return Summary(run_id, version, bool(shown.kinds), words, row)

    async def aclose(self) -> None:
        if self._updating and self._updating.cancel():
            await asyncio.wait([self._updating])


def _decode(row: str) -> Entry:
    found: Entry = adapter(Entry).validate_json(row)
    return found
