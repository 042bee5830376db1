"""Where journals are kept: SQLite for one machine, Redis or PostgreSQL for several."""

from .protocol import Census, Claim, Fenced, InboxFull, Listing, Remainder, Store, StoreError, Write
from .urls import open_store

__all__ = [
    "Census",
    "Claim",
    "Fenced",
    "InboxFull",
    "Listing",
    "Remainder",
    "Store",
    "StoreError",
    "Write",
    "open_store",
]
