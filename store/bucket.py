"""An object store that holds large events, in a folder for each run."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .protocol import StoreError

if TYPE_CHECKING:
    from obstore.store import ObjectStore


class Bucket:
    def __init__(self, url: str) -> None:
        if not url.startswith(("file:///", "s3://")):
            raise StoreError("blobs must be file:///an/absolute/folder or s3://bucket/prefix.")
        if "@" in urlsplit(url).netloc:
            raise StoreError("Give S3 its keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        self.url = url

    async def put(self, run_id: str, digest: str, text: str) -> None:
        with self._errors():
            await self._objects.put_async(f"{_folder(run_id)}/{digest}", text.encode())

    async def get(self, run_id: str, digest: str) -> str | None:
        with self._errors():
            try:
                found = await self._objects.get_async(f"{_folder(run_id)}/{digest}")
            except FileNotFoundError:
                return None
            return bytes(await found.bytes_async()).decode(errors="replace")

    async def clear(self, run_id: str) -> None:
        with self._errors():
            async for page in self._objects.list(_folder(run_id)):
                await self._objects.delete_async([each["path"] for each in page])

    @cached_property
    def _objects(self) -> "ObjectStore":
        from obstore.store import LocalStore, S3Store

        if self.url.startswith("file:"):
            return LocalStore.from_url(self.url, mkdir=True, automatic_cleanup=True)
        return S3Store.from_url(self.url, retry_config={"retry_timeout": timedelta(seconds=5)})

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            from obstore.exceptions import BaseError
        except ImportError:
            raise StoreError("An object store needs obstore: pip install obstore") from None
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"Cannot use the object store {self.url}: {cause}") from error


def _folder(run_id: str) -> str:
    # Hex, so that no id can name a path outside its own folder.
    return f"run-{run_id.encode().hex()}"
