"""GiftGenius: from a request in plain words to gift cards that can be bought."""

from .flow import workflow
from .product import Product
from .search import Query, Shop
from .shops import Shops
from .state import Card

__all__ = ["Card", "Product", "Query", "Shop", "Shops", "workflow"]
