"""A catalog's rows, and what is said of those that cannot be read."""

from dataclasses import dataclass


class CatalogError(ValueError):
    """The error for a file that cannot be read as a catalog. Its one line names the cause."""


@dataclass(frozen=True)
class Skipped:
    """A row of a catalog that is not offered.

    Attributes:
        row: Its number, as a spreadsheet shows it.
        title: The product's title, if the row has one.
        reason: Why it is left out, such as "sold out".
    """

    row: int
    title: str
    reason: str


class Cells(dict[str, str]):
    """Text by field. A column that the file lacks reads as an empty cell."""

    def __missing__(self, field: str) -> str:
        return ""


@dataclass
class Row:
    """One row of a catalog, with its cells under standard field names."""

    number: int
    cells: Cells
    fault: str = ""  # Why it cannot be offered, when that is known before it is priced.
    for_sale: bool = True  # False for a row that only describes others: an image, a parent.
