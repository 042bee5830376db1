"""What goes into a catalog reader, and what can come out in place of a product."""

from dataclasses import dataclass


class CatalogError(ValueError):
    """The file cannot be read as a catalog. The message is one line and names the cause."""


@dataclass(frozen=True)
class Skipped:
    """A row that is not offered, numbered as a spreadsheet shows it."""

    row: int
    title: str
    reason: str
