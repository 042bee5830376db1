"""`Platform`, which reads a plain list, and the steps that the real platforms share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from unicodedata import normalize

from ..names import bare
from ..rows import Cells, Row
from ..stock import unlisted
from ..values import prose

# What a variant takes from its product where it says nothing itself.
INHERITED = ("description", "short_description", "product_type", "google_product_category", "tags",
             "brand", "gender", "age_group", "adult", "image_link", "currency")  # fmt: skip
# What a variant takes from its product in any case.
SHARED = ("id", "sku", "handle", "link", "page", "product_type", "tags")
NO_PARENT = "a variation whose parent is not in the file"
GROUP = "a group of products that are sold one by one"


class Platform:
    """A plain list of products. A subclass says how its platform's export differs.

    In `columns` and `ignored`, a * stands for any part of a name.

    Attributes:
        marks: Sets of column names. A file that has all of one set is this platform's.
        columns: One line for each field, with its names here, the preferred first. These outrank
            the common names, and a field need not be a common one.
        repeated: Fields with one column for each of something, such as a location. Their cell has
            a line for each column: what the * stood for, a tab, and the value.
        ignored: Columns that could be mistaken for a field, but have no bearing on an offer.
        warnings: What the owner should know of the rows read so far.
    """

    name = "product list"
    marks: tuple[str, ...] = ()
    columns = ""
    repeated: tuple[str, ...] = ()
    ignored = ""

    def __init__(self) -> None:
        self.warnings: set[str] = set()

    @classmethod
    def fits(cls, first: Cells) -> bool:
        """For a platform with no `marks`: whether a file with this first row is its export."""
        return False

    @classmethod
    def field_of(cls, name: str) -> tuple[str, int, str] | None:
        """As `names.field_of`, but for the platform's own names."""
        names, name = _names(cls.columns), bare(name)
        for rank, (pattern, field) in enumerate(names, -len(names)):
            if match := pattern.fullmatch(name):
                return field, rank, match[1] if field in cls.repeated else ""
        return None

    @classmethod
    def ignores(cls, name: str) -> bool:
        return bool(cls.ignored and _pattern(cls.ignored).fullmatch(bare(name)))

    def look_ahead(self, rows: Iterable[Row]) -> None:
        """Go through the file once beforehand, if `keyed` needs to know what comes later."""

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        """Each row with a key that its variants share; empty if it stands alone."""
        return ((row.cells["item_group_id"], row) for row in rows)

    def variants(self, rows: list[Row]) -> list[Row]:
        """The rows of one product, each made complete."""
        return rows


@cache
def _names(columns: str) -> list[tuple[re.Pattern[str], str]]:
    lines = filter(None, map(str.split, columns.splitlines()))
    return [(_pattern(name), field) for field, *names in lines for name in names]


@cache
def _pattern(names: str) -> re.Pattern[str]:
    return re.compile("|".join(names.replace("_", "").replace("*", "(.*)").split()))


def inherit(cells: Cells, head: Cells, *also: str) -> Cells:
    if cells is not head:
        cells.update({field: cells[field] or head[field] for field in (*INHERITED, *also)})
        cells["title"] = head["title"]
    return cells


def family(head: Row, rows: list[Row], variants: Sequence[Row], *also: str) -> list[Row]:
    """The rows of the product that `head` describes, of which only the variants are for sale.

    With no variants, the product itself is. `also` are further fields that a variant inherits.
    """
    fault = head.fault and f"its product's row, {head.number}, cannot be read"
    fault = fault or unlisted(head.cells)
    sold = {row.number for row in variants or [head]}
    for row in rows:
        inherit(row.cells, head.cells, *also)
        row.cells.update({key: head.cells[key] for key in SHARED})
        row.fault, row.for_sale = row.fault or fault, row.number in sold
    return rows


def refused(rows: list[Row], reason: str) -> list[Row]:
    for row in rows:
        row.fault = row.fault or reason
    return rows


def file_under(cells: Cells, paths: Iterable[str]) -> None:
    """Make the deepest of a product's categories its own, and the others tags."""
    named = (path for path in map(str.strip, paths) if path and not path.isdecimal())  # No ids.
    first, *others = sorted(named, key=lambda path: -path.count(">")) or [""]
    cells["product_type"] = first
    cells["tags"] = ",".join([cells["tags"], *(path.replace(",", "\\,") for path in others)])


def levels(path: str) -> list[str]:
    r"""The levels of a category such as Clothes/Hats\/Caps, in which \ protects a slash."""
    return [level.replace("\\/", "/").strip() for level in re.split(r"(?<!\\)/", path)]


def slug(title: str) -> str:
    return re.sub(r"\W+", "-", normalize("NFC", prose(title)).lower()).strip("-")


def whole(number: str) -> str:
    """An id or a code, which a spreadsheet may have taken for an amount: 12.00 is 12."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", number)
