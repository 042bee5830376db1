"""The store for several machines."""

from .store import RedisStore

__all__ = ["RedisStore"]
