"""Which column holds which field: as the owner maps it, the platform names it, or shops do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from unicodedata import normalize

from .lookalikes import KINDS, by_name, by_value
from .names import AMOUNTS, NAMES, ONLY_MAPPED, bare, currency_in, field_of, plain
from .platforms import Platform, marked_by
from .rows import CatalogError, Cells
from .values import flag

SAMPLE = 500  # Rows in which the values of every unread column are looked at.
MOST_NOTED = 200  # Unread columns. In JSON, every item can bring new names.
# Of several columns for these fields, such as "Active" and "Visible", one can withhold the row.
VETOES = {"published": False, "hidden": True}


class Header:
    """One row of column names.

    Attributes:
        columns: The rank, index and field of each column that is read, and what its name adds.
        unread: The indexes of the others, less those that the platform is known not to need.
    """

    def __init__(self, names: tuple[str, ...], mapped: Mapping[str, str]) -> None:
        self.names, self.platform = names, marked_by(names)
        self._repeated = ("shipping", *(self.platform.repeated if self.platform else ()))
        self.columns: list[tuple[int, int, str, str]] = []
        self.unread: list[int] = []
        for index, name in enumerate(names):
            found = [(rank, index, field, note) for field, rank, note in self._read(name, mapped)]
            self.columns += found
            if not found and not (self.platform and self.platform.ignores(name)):
                self.unread.append(index)
        self.columns.sort()
        self.fields = {field for _, _, field, _ in self.columns}
        self._blank = dict.fromkeys(self.fields, "")

    def _read(self, name: str, mapped: Mapping[str, str]) -> list[tuple[str, int, str]]:
        if fields := [field for field, header in mapped.items() if _same(header, name)]:
            return [(field, 0, currency_in(name) * (field in AMOUNTS)) for field in fields]
        found = self.platform.field_of(name) if self.platform else None
        if not found and not (self.platform and self.platform.ignores(name)):
            found = field_of(name)
        return [found] if found and found[0] not in mapped else []

    def cells(self, values: Sequence[str]) -> Cells:
        cells, length = Cells(self._blank), len(values)
        for _, index, field, note in self.columns:
            if index >= length or not (value := values[index].strip()):
                continue
            if field in self._repeated:  # One line for each column, with what its name adds.
                cells[field] += f"{note}\t{' '.join(value.split())}\n"
            elif not cells[field] or (field in VETOES and flag(value) is VETOES[field]):
                cells[field] = f"{value} {note}" if note and value[-1].isdigit() else value
        return cells

    def suspects(self) -> Iterator[tuple[int, str, str]]:
        """The columns to warn of if they hold anything: index, kind, and field if it has one.

        A column with a field is a second one, such as "Retail price" beside "Price".
        """
        yield from ((i, kind, "") for i in self.unread if (kind := by_name(self.names[i])))
        taken = set[str]()
        for _, index, field, _ in [] if self.platform else self.columns:
            if field in taken and field in KINDS and field not in VETOES:
                yield index, KINDS[field], field
            taken.add(field)


class Columns:
    """The columns of one file: it turns rows into cells, and notes what it leaves unread.

    Attributes:
        platform: The platform that the file's own column names point to, if any.
        unread: What each unread column that seems to matter looks like, by its name.
    """

    def __init__(self, mapped: Mapping[str, str]) -> None:
        self._mapped = {_field(name): header for name, header in mapped.items()}
        self.platform: type[Platform] | None = None
        self.unread: dict[str, str] = {}
        self.seen: dict[str, None] = {}  # Names, in order. In XML and JSON each item has its own.
        self.header = lru_cache(maxsize=256)(lambda names: Header(names, self._mapped))
        self._last: Header | None = None
        self._suspects: list[tuple[int, str, str]] = []
        self._rows = 0

    def cells(self, header: Header, values: Sequence[str]) -> Cells:
        if header is not self._last:
            self._last, self._suspects = header, list(header.suspects())
            self.platform = self.platform or header.platform
            if self._mapped:
                self.seen.update(dict.fromkeys(header.names))
        cells = header.cells(values)
        for index, kind, field in self._suspects:
            value = values[index].strip() if index < len(values) else ""
            if value and value not in (cells[field], cells[field].rpartition(" ")[0]):
                self._note(header.names[index], kind)
        self._rows += 1
        if self._rows <= SAMPLE:
            for index in (index for index in header.unread if index < len(values)):
                self._note(header.names[index], by_value(values[index].strip()[:40]))
        return cells

    def _note(self, name: str, kind: str) -> None:
        if kind and len(self.unread) < MOST_NOTED:
            self.unread.setdefault(name, kind)

    def require(self, names: Iterable[str]) -> None:
        """Raise unless every column that the owner has mapped is among `names`."""
        names = [name for name in names if name.strip()]
        for header in filter(None, self._mapped.values()):
            if not any(_same(header, name) for name in names):
                found = ", ".join(repr(name[:30]) for name in names[:60])
                raise CatalogError(f"has no column {header!r} for --column; it has {found}")


def _field(name: str) -> str:
    """The field that the owner means. Any of its usual names will do."""
    field = plain(name) if plain(name) in ONLY_MAPPED else NAMES.get(bare(name), [""])[0]
    if not field:
        raise CatalogError(
            f"--column takes FIELD=HEADER, and {name!r} is no field. The main ones are title, "
            "price, sale_price, stock, availability, status, link, image, category and id"
        )
    return str(field)


def _same(header: str, name: str) -> bool:
    """Unlike in `bare`, signs count, so that "Discount" and "Discount %" can be told apart."""
    first, second = (normalize("NFKC", text).casefold().split() for text in (header, name))
    return bool(first) and first == second
