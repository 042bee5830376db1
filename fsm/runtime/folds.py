"""`Folds`: loads a long run without reading its whole journal.

It starts from a fold that this process has kept, or else from the snapshot in the store, and adds
the events since. Both are only caches: one that is missing or does not fit is ignored.
"""

from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from zlib import crc32

from ...store import Store, StoreError
from ..fold import FINAL, Fold
from ..journal import decode, restore, save

LONG = 100  # Events. A shorter run is quick to fold anew, so it is not cached.
MOST_KEPT = 64


class Folds:
    """A cache of folds. They are mutable, so `take` removes one and `keep` puts it back."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._kept: dict[str, Fold] = {}  # The least recently used first.

    async def take(self, run_id: str) -> Fold:
        """The run as the store has it now. That of an unknown run has no events."""
        fold = self._kept.pop(run_id, None)
        if fold and await self._catch_up(fold):
            return fold
        fold = _restored(run_id, await self.store.snapshot(run_id))
        if fold and await self._catch_up(fold):
            return fold
        return Fold.of(run_id, map(decode, await self.store.read(run_id)))

    async def _catch_up(self, fold: Fold) -> bool:
        """False if the journal lacks the fold's last event, as after a deletion or a failover."""
        # Times can repeat, but a command's id is random. So read from the last, if it is near.
        at, name = fold.commands.last
        start = at if name and fold.position - at < LONG else fold.position - 1
        events = [*map(decode, await self.store.read(fold.id, start))]
        known, news = events[: fold.position - start], events[fold.position - start :]
        fits = len(known) == fold.position - start and known[-1].at == fold.updated
        if fits := fits and (start != at or vars(known[0]).get("id") == name):
            fold.extend(news)
        return fits

    def keep(self, fold: Fold) -> None:
        if fold.position >= LONG:
            self._kept[fold.id] = fold
            if len(self._kept) > MOST_KEPT:
                del self._kept[next(iter(self._kept))]

    def forget(self, run_id: str | None = None) -> None:
        """Drop what is kept of one run, or of all."""
        self._kept = {key: fold for key, fold in self._kept.items() if run_id not in (None, key)}

    async def save_if_due(self, fold: Fold) -> None:
        """Save less often as the run grows, so that the total written stays linear."""
        if fold.position - fold.saved >= max(LONG, fold.saved // 40) and fold.status not in FINAL:
            fold.saved = fold.position
            with suppress(StoreError):
                body = save(fold)
                await self.store.save_snapshot(fold.id, f"{_seal(body)} {body.decode()}")


def _restored(run_id: str, snapshot: str | None) -> Fold | None:
    seal, _, text = (snapshot or "").partition(" ")
    body = text.encode()
    with suppress(ValueError):
        if body and seal == _seal(body) and (fold := restore(body)).id == run_id:
            return fold
    return None


def _seal(body: bytes) -> str:
    """It differs if the snapshot is damaged, or if other code would fold the events otherwise."""
    return f"{_code()}-{crc32(body):08x}"


@cache
def _code() -> str:
    root = Path(__file__).parents[2]
    files = [
        f for name in ("fsm", "phases", "tools", "models") for f in (root / name).rglob("*.py")
    ]
    return blake2b(b"".join(map(Path.read_bytes, sorted(files))), digest_size=8).hexdigest()
