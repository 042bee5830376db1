"""The store on PostgreSQL. It needs the `postgres` extra."""

from .store import PostgresStore

__all__ = ["PostgresStore"]
