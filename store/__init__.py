"""Where journals are kept: SQLite for one machine, Redis or PostgreSQL for several."""

from .protocol import Claim, Fenced, InboxFull, Listing, Store, StoreError, Write
from .urls import open_store

__all__ = ["Claim", "Fenced", "InboxFull", "Listing", "Store", "StoreError", "Write", "open_store"]
