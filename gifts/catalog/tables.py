"""Rows from delimited text and from workbooks."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from .columns import Columns, Header
from .lookalikes import by_name, described
from .names import plain
from .prices import written
from .rows import CatalogError, Row

HEADER_WITHIN = 50  # Rows.
MAX_LINE = 10_000_000  # Characters. Descriptions can hold whole images.
MAX_UNPACKED = 1_000_000_000
MAX_RATIO = 100  # Real sheets unpack to 5 to 30 times their size.
MAX_SHEET_ROWS = 1_048_576  # Excel's own limit.


def text_rows(path: Path, columns: Columns, encoding: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
        lines = map(_bounded, iter(lambda: file.readline(MAX_LINE), ""))
        top = list(islice(lines, HEADER_WITHIN))
        if top and top[0].lower().startswith("sep="):  # A hint to Excel, which does not show it.
            del top[0]
        delimiter = max("\t,;|", key=lambda mark: _fit(top, mark, columns))
        yield from _rows(_records(chain(top, lines), delimiter), columns)


def workbook_rows(path: Path, columns: Columns, encoding: str) -> Iterator[Row]:
    try:
        _check_unpacked_size(path)
        with path.open("rb") as file:  # Given a name, openpyxl would insist on the suffix.
            yield from _rows(_values(_product_sheet(file, columns)), columns)
    except CatalogError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes.
        raise CatalogError(f"cannot be read as a workbook: {error.__cause__ or error}") from error


def _product_sheet(file: BinaryIO, columns: Columns) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # They are about styles.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    lists = [sheet for sheet in sheets if _has_header(_values(sheet), columns)]
    if len(lists) > 1:
        names = " and ".join(repr(sheet.title) for sheet in lists)
        raise CatalogError(f"has products on sheets {names}: save each as its own file")
    return (lists or sheets)[0]


def _rows(records: Iterable[list[str]], columns: Columns) -> Iterator[Row]:
    numbered = enumerate(records, 1)
    header = _find_header((values for _, values in numbered), columns)
    width = max(index for index, name in enumerate(header.names, 1) if name.strip())
    for number, values in numbered:
        if not "".join(values).strip():
            continue
        row = Row(number, columns.cells(header, values))
        if tuple(values) == header.names:
            row.fault = "repeats the header"
        elif len(values) > len(header.names) and "".join(values[width:]).strip():
            row.fault = "more cells than the header: put quotes around text that has a separator"
        yield row


def _find_header(records: Iterable[list[str]], columns: Columns) -> Header:
    nearest = columns.header(())
    for names in islice(records, HEADER_WITHIN):
        header = columns.header(tuple(names))
        if _is_header(header):
            columns.require(header.names)
            _check_unique(header)
            return header
        nearest = max(nearest, header, key=_likeness) if any(nearest.names) else header
    if not any(nearest.names):
        raise CatalogError("is empty")
    columns.require(nearest.names)
    field = "price" if "title" in nearest.fields else "title"
    found = ", ".join(repr(name[:30]) for name in nearest.names[:12] if name)
    hints = described(
        {nearest.names[index]: by_name(nearest.names[index]) for index in nearest.unread}
    )
    raise CatalogError(
        f"has no {field} column in a header row: name one with --column {field}=HEADER. "
        f"The nearest row has {found}" + (f". Not read: {hints}" if hints else "")
    )


def _likeness(header: Header) -> tuple[int, int]:
    """How much a row looks like a header: by its known names, then by its cells of words alone."""
    words = (name for name in header.names if name and not re.search(r"\d", name))
    return len(header.fields), sum(1 for _ in words)


def _is_header(header: Header) -> bool:
    prices = {"price", "regular_price", "sale_price"}
    return "title" in header.fields and not prices.isdisjoint(header.fields)


def _has_header(records: Iterable[list[str]], columns: Columns) -> bool:
    return any(_is_header(columns.header(tuple(row))) for row in islice(records, HEADER_WITHIN))


def _check_unique(header: Header) -> None:
    read = {index for _, index, field, _ in header.columns if field != "shipping"}
    names = [plain(header.names[index]) for index in sorted(read)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise CatalogError(f"has two columns named {repeated[0]!r}: remove or rename one")


def _fit(lines: list[str], delimiter: str, columns: Columns) -> tuple[int, int]:
    """How good a header the lines hold, if this is their delimiter."""
    splits = (line[:20_000].split(delimiter) for line in lines)
    headers = (columns.header(tuple(name.strip('" \r\n') for name in split)) for split in splits)
    return max(map(_likeness, headers), default=(0, 0))


def _bounded(line: str) -> str:
    if len(line) >= MAX_LINE:
        raise CatalogError(f"has a line past the limit of {MAX_LINE:,} characters")
    return line


def _records(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    """Quotes follow the CSV rules where they can, and are otherwise part of the text.

    Feeds often leave them bare, as in `"Best Dad" mug`, and that must not swallow later rows.
    """
    again: list[str] = []
    taken: list[str] = []

    def supply() -> Iterator[str]:
        while line := (again.pop() if again else next(lines, "")):
            taken.append(line)
            yield line

    while True:
        try:
            for values in csv.reader(
                supply(), delimiter=delimiter, strict=True, skipinitialspace=True
            ):
                if len(taken) > 1 and _swallowed_rows(taken, values, delimiter):
                    raise csv.Error
                taken.clear()
                yield values
            return
        except csv.Error:
            if len(taken) > 1:  # The quote that broke this record may rightly open the next.
                again.append(taken.pop())
            yield from (_loosely(line, delimiter) for line in taken)
            taken.clear()


def _swallowed_rows(lines: list[str], values: list[str], delimiter: str) -> bool:
    """Whether a stray quote has pulled whole rows into one cell, up to a quote as in `12"`."""
    if not any("\n" in value and delimiter in value for value in values):
        return False
    widths = {line.count(delimiter) + 1 for line in lines if line.strip()}
    return len(widths) == 1 if delimiter == "\t" else widths == {len(values)}


def _loosely(line: str, delimiter: str) -> list[str]:
    """One line's cells, of which only those that are quoted from end to end lose their quotes."""
    cell = rf'[{delimiter}](?:"((?:[^"]|"")*+)"(?![^{delimiter}])|([^{delimiter}]*))'
    found = re.findall(cell, delimiter + line.rstrip("\r\n"))
    return [quoted.replace('""', '"') or bare for quoted, bare in found]


def _check_unpacked_size(path: Path) -> None:
    """zipfile never unpacks more than a member declares, so the declared sizes can be trusted."""
    with zipfile.ZipFile(path) as archive:
        if "[Content_Types].xml" not in archive.namelist():
            raise CatalogError("is a zip archive but no .xlsx workbook: unpack it, or save as CSV")
        size = sum(member.file_size for member in archive.infolist())
    if size > min(MAX_UNPACKED, max(10_000_000, MAX_RATIO * path.stat().st_size)):
        raise CatalogError(
            f"unpacks to {size / 1e6:,.0f} MB, past a workbook's limit of 1 GB and "
            f"{MAX_RATIO} times its own size: save it as CSV"
        )


def _values(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs record too small a range, which would hide rows.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > MAX_SHEET_ROWS:
            raise CatalogError(f"has a sheet past the limit of {MAX_SHEET_ROWS:,} rows")
        yield [_text(value) for value in values]


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return written(value).removesuffix(" 00:00:00")  # A date has no time of day.
