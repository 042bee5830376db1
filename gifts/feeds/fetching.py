"""Copy a catalog's file, or download its feed."""

import gzip
import logging
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..catalog.files import GZIP, MAX_BYTES, check_size, reading
from ..catalog.rows import CatalogError
from ..search.index import version_of
from .source import Source

CONNECT_SECONDS = 10.0
SILENT_SECONDS = 60.0  # Many shops write the feed only when it is asked for.
TOTAL_SECONDS = 600.0
TOO_LARGE = "is past the limit of 4 GB"

_downloading = ContextVar("downloading", default=False)
# httpx2 logs the URL of every request, and with it a feed's token.
logging.getLogger("httpx2").addFilter(lambda record: not _downloading.get())


def fetch(source: Source, folder: Path) -> Path:
    """Put the catalog, as it is now, in a new file in `folder`. Raises CatalogError."""
    copy = folder / ("catalog" if source.is_feed else f"catalog{Path(source.location).suffix}")
    with reading(source.name):
        if source.is_feed:
            _download(source.location, copy)
            _unpack(copy)
        else:
            _copy(Path(source.location), copy)
    return copy


@contextmanager
def local_copy(source: Source) -> Iterator[Path]:
    """The file itself, or a temporary download of the feed. Errors in the block are masked."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield fetch(source, Path(folder)) if source.is_feed else Path(source.location)
        except CatalogError as error:
            raise CatalogError(source.masked(str(error))) from None


def _copy(file: Path, copy: Path) -> None:
    check_size(file)
    before = version_of(file)
    shutil.copyfile(file, copy)
    if version_of(file) != before:
        raise CatalogError("is still being written")


def _download(url: str, copy: Path) -> None:
    import httpx2

    timeout = httpx2.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS)
    headers = {"User-Agent": "phasegate"}
    mark = _downloading.set(True)
    try:
        with httpx2.stream(
            "GET", url, headers=headers, timeout=timeout, follow_redirects=True
        ) as response:
            if (code := response.status_code) != 200:
                raise CatalogError(
                    f"answers with HTTP {code} {httpx2.codes.get_reason_phrase(code)}"
                )
            if int(response.headers.get("Content-Length", 0)) > MAX_BYTES:
                raise CatalogError(TOO_LARGE)
            _write(response.iter_bytes(), copy)
    except httpx2.TimeoutException:
        raise CatalogError("does not answer in time") from None
    except httpx2.ConnectError as error:
        raise CatalogError(f"cannot be reached: {error}") from None
    except (httpx2.RemoteProtocolError, httpx2.ReadError):
        raise CatalogError("broke off before its end") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:  # Its own text may hold the URL.
        raise CatalogError(f"cannot be downloaded ({type(error).__name__})") from None
    finally:
        _downloading.reset(mark)


def _unpack(copy: Path) -> None:
    """Feeds are often published as .gz files, which their owner has no chance to unpack."""
    with copy.open("rb") as file:
        if file.read(len(GZIP)) != GZIP:
            return
    packed = copy.replace(copy.with_suffix(".gz"))
    try:
        with gzip.open(packed) as archive:
            _write(iter(lambda: archive.read(2**20), b""), copy)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise CatalogError("is a damaged gzip file") from None
    packed.unlink()


def _write(chunks: Iterable[bytes], copy: Path) -> None:
    deadline = time.monotonic() + TOTAL_SECONDS
    with copy.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            if file.tell() > MAX_BYTES:
                raise CatalogError(TOO_LARGE)
            if time.monotonic() > deadline:
                raise CatalogError(f"takes more than {TOTAL_SECONDS:.0f} seconds to download")
