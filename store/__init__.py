"""Where journals are kept: SQLite for one machine, Redis or PostgreSQL for several."""

from .protocol import Fenced, InboxFull, Store, StoreError
from .records import Census, Claim, Extras, Listing, Remainder, Search, Write
from .summaries import Summaries, Summary
from .urls import open_store

__all__ = [
    "Census",
    "Claim",
    "Extras",
    "Fenced",
    "InboxFull",
    "Listing",
    "Remainder",
    "Search",
    "Store",
    "StoreError",
    "Summaries",
    "Summary",
    "Write",
    "open_store",
]
