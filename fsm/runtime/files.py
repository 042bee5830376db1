"""Reads a run's files back from its store."""

from collections.abc import Iterable
from hashlib import sha256

from ...store import Store, StoreError


async def contents(store: Store, run_id: str, digests: Iterable[str]) -> dict[str, bytes]:
    """The bytes of these files, by digest."""
    found = {}
    for digest in digests:
        data = await store.file(run_id, digest)
        if data is None or sha256(data).hexdigest() != digest:
            fault = "missing" if data is None else "damaged"
            raise StoreError(f"A file of run {run_id!r} is {fault} ({digest}).")
        found[digest] = data
    return found
