"""The sending side of live news: a reply's pieces and a tool's progress. `live.py` receives it.

Each drive has a `Board`, which holds the reply so far and each call's latest progress. Watchers in
this process are told of every change. For those elsewhere, the `Publisher` copies the whole board
to the store about ten times a second. So a lost write does no harm: the next one has it all.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ...models.base import KEYS, without_keys
from ...phases.events import Asked, Called, Intent
from ...store import Store
from ...tools.text import cut
from .lease import Lease

if TYPE_CHECKING:
    from .live import Watchers

NEWS_SECONDS = 0.1
RETRY_SECONDS = 1.0
CHARACTERS_A_SECOND = 500_000  # The most that a process sends, so long replies go less often.
LONGEST_PROGRESS = 500  # Characters.
LONGEST_REPLY = 100_000  # Characters kept on a board. The rest comes with the journaled reply.

log = logging.getLogger("phasegate")


class Note(NamedTuple):
    """Some text of one piece of work. Its numbers let a watcher drop what it has had already."""

    position: int  # Of the work's intent in the journal.
    version: int  # It rises when the text is replaced: by a restart, or by newer progress.
    offset: int  # How many characters of this version come before `text`.
    text: str


def read_notes(news: str) -> list[Note]:
    return [Note(int(p), int(v), int(o), str(text)) for p, v, o, text in json.loads(news)]


@dataclass(slots=True)
class _Entry:
    """The text so far of one piece of work."""

    intent: Intent
    version: int = 0
    length: int = 0
    pieces: list[str] = field(default_factory=list)
    held: str = ""  # The end of the reply, while it could be the start of an API key.


class Board:
    """The news of one drive. With `stream`, replies are streamed though no watcher is known."""

    def __init__(
        self, lease: Lease, publisher: "Publisher", watchers: "Watchers", stream: bool
    ) -> None:
        self.lease, self._publisher, self._watchers = lease, publisher, watchers
        self._stream, self._closed = stream, False
        self._entries: dict[int, _Entry] = {}  # By position.

    def streamer(self, intent: Intent) -> Callable[[str], None] | None:
        """Where to send a tool's progress, or a reply's pieces ("" restarts it), if anywhere."""
        if isinstance(intent, Called):
            return partial(self._report, _Entry(intent))
        wanted = self._stream or self.lease.watched or self.lease.fold.id in self._watchers.by_run
        return partial(self._say, _Entry(intent)) if wanted and isinstance(intent, Asked) else None

    def notes(self) -> list[Note]:
        """All the text so far of the work under way."""
        self._drop_finished()
        entries = self._entries.items()
        return [Note(at, e.version, 0, "".join(e.pieces)[:LONGEST_REPLY]) for at, e in entries]

    def close(self) -> None:
        self._closed = True
        self._publisher.remove(self)

    def _report(self, entry: _Entry, text: str) -> None:
        self._add(entry, cut(self.lease.fold.mask.text(text), LONGEST_PROGRESS), replaces=True)

    def _say(self, entry: _Entry, piece: str) -> None:
        text = without_keys(entry.held + piece) if piece else ""
        safe = _key_start(text)
        entry.held = text[safe:]
        self._add(entry, text[:safe], replaces=not piece)

    def _add(self, entry: _Entry, text: str, replaces: bool) -> None:
        if self._closed:
            return
        if entry.intent.position not in self._entries:
            self._drop_finished()
            self._entries[entry.intent.position] = entry
        if replaces:
            entry.version, entry.length, entry.pieces = entry.version + 1, 0, []
        note = Note(entry.intent.position, entry.version, entry.length, text)
        self._watchers.tell(self.lease.fold.id, [note])
        if entry.length < LONGEST_REPLY:
            entry.pieces.append(text)
            self._publisher.changed(self)
        entry.length += len(text)

    def _drop_finished(self) -> None:
        busy = {intent.position for intent in self.lease.fold.progress.busy.values()}
        self._entries = {at: entry for at, entry in self._entries.items() if at in busy}


def _key_start(text: str) -> int:
    """Where the end of this text begins to spell an API key. Its length if it does not."""
    first = len(text)
    for key in filter(None, KEYS):
        at = text.find(key[0], -len(key))
        while at >= 0 and not key.startswith(text[at:]):
            at = text.find(key[0], at + 1)
        first = first if at < 0 else min(first, at)
    return first


class Publisher:
    """Copies this process's boards to the store. No run waits for it, or hears of its failures."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.boards: dict[str, Board] = {}  # By run: those that have had any news.
        self._changed: dict[str, Board] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Task[None] | None = None

    def changed(self, board: Board) -> None:
        self.boards[board.lease.fold.id] = self._changed[board.lease.fold.id] = board
        if not self._timer and (self._writing is None or self._writing.done()):
            self._write_in(NEWS_SECONDS)

    def remove(self, board: Board) -> None:
        if self.boards.get(run_id := board.lease.fold.id) is board:
            del self.boards[run_id]
            self._changed.pop(run_id, None)
            if self._timer and not self._changed:
                self._timer.cancel()
                self._timer = None

    async def aclose(self) -> None:
        for board in [*self.boards.values()]:
            board.close()
        if (writing := self._writing) and not writing.done():
            writing.cancel()
            await asyncio.wait([writing])

    def _write_in(self, seconds: float) -> None:
        def begin() -> None:
            self._timer, self._writing = None, asyncio.create_task(self._write())

        self._timer = asyncio.get_running_loop().call_later(seconds, begin)

    async def _write(self) -> None:
        """One board at a time, and then a pause as long, so that runs keep most of the store."""
        clock = asyncio.get_running_loop().time
        began, pause, size = clock(), NEWS_SECONDS, 0
        for run_id in [*self._changed]:
            if (board := self._changed.pop(run_id, None)) and (notes := board.notes()):
                size += len(news := json.dumps(notes))
                if not await self._put(board, news):
                    pause = RETRY_SECONDS
        if self._changed:
            self._write_in(max(pause, clock() - began, size / CHARACTERS_A_SECOND))

    async def _put(self, board: Board, news: str) -> bool:
        run_id = board.lease.fold.id
        try:
            await self.store.put_news(run_id, board.lease.token, news)
        except Exception as error:
            log.debug("The news of run %s was not stored: %s", run_id, type(error).__name__)
            if self.boards.get(run_id) is board:
                self._changed[run_id] = board
            return False
        return True
