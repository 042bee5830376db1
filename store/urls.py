"""Choosing a store by its address."""

import os
import re

from .protocol import Store, StoreError

FORMS = "Name a SQLite file, :memory:, or a redis://, rediss://, unix:// or postgresql:// address."
REDIS = ("redis://", "rediss://", "unix://", "redis+sentinel://", "rediss+sentinel://")
POSTGRES = ("postgresql://", "postgres://")


def open_store(url: str | os.PathLike[str] | None = None, *, blobs: str | None = None) -> Store:
    """Make the store that an address names. It connects on first use.

    Args:
        url: A Redis or PostgreSQL address, the path of a SQLite file, or ":memory:". By default,
            a SQLite file in the user's data folder.
        blobs: An object store (file:// or s3://) for events over 64 KB. By default they stay in
            the store itself.

    Raises:
        StoreError: The address is malformed, or of a kind that no store takes.
    """
    if isinstance(url, str) and url.lower().startswith(REDIS):
        from .redis import RedisStore

        return RedisStore(url, blobs=blobs)
    if isinstance(url, str) and url.lower().startswith(POSTGRES):
        from .postgres import PostgresStore

        return PostgresStore(url, blobs=blobs)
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
    # No message repeats the address, which may hold a password.
    if scheme := re.match(r"\s*([\w+.-]{2,}):/", path):
        raise StoreError(f"Cannot use this {scheme[1]}: address as a store. {FORMS}")
    if re.fullmatch(r"([^/\\]*@)?[^/\\]*:\d+(/\d*)?", path):
        raise StoreError(f"The store looks like a host and port with no scheme. {FORMS}")
    if re.match(r"\s*(host|hostaddr|port|dbname|user|password)=\S*\s+\w+=", path):
        raise StoreError(f"The store looks like PostgreSQL's key=value settings. {FORMS}")
    return path
