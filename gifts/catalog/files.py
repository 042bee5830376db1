"""Open a catalog file, whichever kind it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .columns import Columns
from .documents import json_rows, xml_rows
from .rows import CatalogError, Row
from .tables import text_rows, workbook_rows
from .values import line

MAX_BYTES = 4_000_000_000  # A million products at 4 kB each.
READERS: dict[str, Callable[[Path, Columns, str], Iterator[Row]]] = {
    "delimited text": text_rows,
    "xlsx": workbook_rows,
    "XML": xml_rows,
    "JSON": json_rows,
}
SUFFIXES = {".csv": "delimited text", ".tsv": "delimited text", ".xml": "XML", ".json": "JSON"}
GZIP = b"\x1f\x8b"
UNREADABLE = {
    GZIP: "is compressed with gzip: unpack it first",
    b"\xd0\xcf\x11\xe0": "is an old or password-protected workbook: save it as .xlsx or CSV",
    b"%PDF": "is a PDF: export the products as CSV",
}
NOT_UTF8 = (
    'is not UTF-8 text: save it again as UTF-8 (in Excel, as "CSV UTF-8"), '
    "or name its encoding, as in --encoding cp1252"
)


def check_size(path: Path) -> None:
    if not path.is_file():
        raise CatalogError("is not a file" if path.exists() else "does not exist")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise CatalogError(f"is {size / 1e9:.1f} GB, past the limit of 4 GB: split it")


def kind_of(path: Path, encoding: str) -> str:
    check_size(path)
    with path.open("rb") as file:
        start = file.read(512)
    for signature, problem in UNREADABLE.items():
        if start.startswith(signature):
            raise CatalogError(problem)
    if start.startswith(b"PK\x03\x04"):
        return "xlsx"
    text = start.decode(encoding or "utf-8", "ignore").lstrip("\ufeff \t\r\n")
    if text.lower().startswith(("<!doctype html", "<html")):
        raise CatalogError("is a web page, not a list of products")
    by_content = {"<": "XML", "[": "JSON", "{": "JSON"}.get(text[:1], "delimited text")
    return SUFFIXES.get(path.suffix.lower(), by_content)


@contextmanager
def reading(name: str, encoding: str = "") -> Iterator[None]:
    """Whatever is wrong with the file becomes one line that begins with its name."""
    try:
        yield
    except CatalogError as error:
        problem = str(error)
    except UnicodeError:
        problem = f"is not {encoding} text: check --encoding" if encoding else NOT_UTF8
    except OSError as error:
        problem = f"cannot be read: {error.strerror or error}"
    else:
        return
    raise CatalogError(line(f"{name} {problem}")) from None
