"""From what a user types to a store."""

import os
import re

from .protocol import Store, StoreError

FORMS = "Name a SQLite file, :memory:, or a redis://, rediss:// or unix:// address."


def open_store(url: str | os.PathLike[str] | None = None, *, blobs: str | None = None) -> Store:
    """The store at `url`, which connects on first use.

    With no `url` it is a SQLite file in the user's data folder. `blobs` names an object store
    (file:// or s3://) for events over 64 KB.
    """
    if isinstance(url, str) and url.lower().startswith(("redis://", "rediss://", "unix://")):
        from .redis import RedisStore

        return RedisStore(url, blobs=blobs)
    if url in (":memory:", "sqlite://:memory:", "sqlite:///:memory:"):
        from .memory import MemoryStore

        return MemoryStore(blobs=blobs)
    from .sqlite import SQLiteStore

    return SQLiteStore(_file(url), blobs=blobs)


def _file(url: str | os.PathLike[str] | None) -> str | os.PathLike[str]:
    if url is None:
        from platformdirs import user_data_path

        return user_data_path("phasegate", appauthor=False) / "runs.db"
    if not isinstance(url, str):
        return url
    path = url.removeprefix("sqlite://")
    if not path.strip():
        raise StoreError(f"The store's name is empty. {FORMS}")
    # Neither message repeats the address, which may hold a password.
    if scheme := re.match(r"\s*([\w+.-]{2,}):/", path):
        raise StoreError(f"Cannot use this {scheme[1]}: address as a store. {FORMS}")
    if re.fullmatch(r"([^/\\]*@)?[^/\\]*:\d+(/\d*)?", path):
        raise StoreError(f"The store looks like a host and port with no scheme. {FORMS}")
    return path
