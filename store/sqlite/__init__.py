"""The store for one machine."""

from .store import SQLiteStore

__all__ = ["SQLiteStore"]
