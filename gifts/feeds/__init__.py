"""Keep a run's catalogs fresh, and keep the last good copy of each in use when one goes bad."""

from .fetching import local_copy
from .keeper import accept_size, keepers
from .source import sources

__all__ = ["accept_size", "keepers", "local_copy", "sources"]
