"""Read the product export that a shop already has."""

from .reader import read_catalog
from .rows import CatalogError, Skipped

__all__ = ["CatalogError", "Skipped", "read_catalog"]
