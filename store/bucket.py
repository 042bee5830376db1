"""An object store that holds large events and files, in a folder for each run."""

import asyncio
import os
import subprocess
import sys
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .protocol import StoreError

if TYPE_CHECKING:
    from .objects import Objects

# obstore starts its threads once in a process. The child of a fork has lost them, and any call
# there would hang for ever. So such a child does each operation in a new process.
_obstore_is_inherited = False


def _in_child() -> None:
    global _obstore_is_inherited
    _obstore_is_inherited = "obstore" in sys.modules


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_in_child)


class Bucket:
    """The large events and files at a file:// or s3:// address, by run and name."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("file:///", "s3://")):
            raise StoreError("blobs must be file:///an/absolute/folder or s3://bucket/prefix.")
        if "@" in urlsplit(url).netloc:
            raise StoreError("Give S3 its keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        self.url = url

    async def put(self, run_id: str, name: str, data: bytes) -> None:
        await self._perform("put", f"{_folder(run_id)}/{name}", data)

    async def get(self, run_id: str, name: str) -> bytes | None:
        return await self._perform("get", f"{_folder(run_id)}/{name}")

    async def clear(self, run_id: str) -> None:
        await self._perform("clear", _folder(run_id))

    async def _perform(self, operation: str, path: str, data: bytes = b"") -> bytes | None:
        try:
            if _obstore_is_inherited:
                return await asyncio.to_thread(self._in_new_process, operation, path, data)
            return await self._objects.perform(operation, path, data)
        except ImportError:
            raise StoreError("An object store needs obstore: pip install obstore") from None
        except OSError as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"Cannot use the object store {self.url}: {cause}") from error

    @cached_property
    def _objects(self) -> "Objects":
        from .objects import Objects

        return Objects(self.url)

    def _in_new_process(self, operation: str, path: str, data: bytes) -> bytes | None:
        from . import objects

        # -P keeps the script's folder off the path, where our `redis` would hide the real one.
        command = [sys.executable, "-P", objects.__file__, self.url, operation, path]
        done = subprocess.run(command, input=data, capture_output=True)
        if done.returncode == objects.MISSING:
            return None
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace") or f"status {done.returncode}")
        return done.stdout


def _folder(run_id: str) -> str:
    # Hex, so that no id can name a path outside its own folder.
    return f"run-{run_id.encode().hex()}"
