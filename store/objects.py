"""The three operations on an object store, through obstore.

This file is also a script, for `Bucket` to run after a fork, so it imports nothing of phasegate's.
The arguments are those of `perform`, the data is on standard input, and the result is on standard
output.
"""

import asyncio
import os
import sys
from datetime import timedelta
from functools import cached_property

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

MISSING = 3  # The script's exit status when there is no such object.


class Objects:
    def __init__(self, url: str) -> None:
        self._url = url

    async def perform(self, operation: str, path: str, data: bytes) -> bytes | None:
        """Do "put", "get" or "clear". None if there is nothing to get; `OSError` on a failure."""
        try:
            if operation == "get":
                return await self._get(path)
            if operation == "put":
                await self._store.put_async(path, data)
            else:
                async for page in self._store.list(path):
                    await self._store.delete_async([each["path"] for each in page])
        except (BaseError, ValueError) as error:
            raise OSError(str(error)) from error
        return b""

    async def _get(self, path: str) -> bytes | None:
        try:
            found = await self._store.get_async(path)
        except FileNotFoundError:
            return None
        return bytes(await found.bytes_async())

    @cached_property
    def _store(self) -> LocalStore | S3Store:
        if self._url.startswith("file:"):
            return LocalStore.from_url(self._url, mkdir=True, automatic_cleanup=True)
        return S3Store.from_url(self._url, retry_config={"retry_timeout": timedelta(seconds=5)})


def main(url: str, operation: str, path: str) -> int:
    try:
        result = asyncio.run(Objects(url).perform(operation, path, sys.stdin.buffer.read()))
    except OSError as error:
        print(error, file=sys.stderr)
        return 1
    sys.stdout.buffer.write(result or b"")
    return MISSING if result is None else 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # obstore's threads can abort an interpreter that is shutting down.
