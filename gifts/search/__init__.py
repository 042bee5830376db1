"""Finding gifts: shops answer a query, and `select` picks from what they offer."""

from .constraints import objections
from .index import open_catalog
from .selection import Selection, select
from .shipping import delivery
from .shop import Offer, Query, Shop

__all__ = [
    "Offer",
    "Query",
    "Selection",
    "Shop",
    "delivery",
    "objections",
    "open_catalog",
    "select",
]
