"""Creating the store's tables and procedures, and checking their version."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from psycopg.errors import DuplicateTable, InsufficientPrivilege

from ..blob_store import newer_layout
from ..protocol import StoreError
from .address import Address

LAYOUT = 1


async def prepare(address: Address, fetch: Callable[[str], Awaitable[list[Any]]]) -> None:
    """Create what the layout lacks, and refuse a newer one. `fetch` runs a statement."""
    name = address.schema  # `parse` allows nothing in it that needs escaping.
    tables = f"SELECT tablename FROM pg_tables WHERE schemaname = '{name}'"
    if not {("layout",), ("summaries",)} <= {*await fetch(tables)}:
        try:
            await fetch(_installation(name))
        except InsufficientPrivilege as error:
            if ("layout",) in await fetch(tables):
                raise StoreError(
                    f"The schema {name} of {address.name} needs one more table:"
                    f" {error.diag.message_primary}. Open it once as the user who created it."
                ) from error
            raise StoreError(
                f"Cannot create phasegate's tables in {address.name}:"
                f" {error.diag.message_primary}. Have an administrator run:"
                f" CREATE SCHEMA IF NOT EXISTS {name}; GRANT ALL ON SCHEMA {name} TO <this user>"
            ) from error
        except DuplicateTable as error:
            raise StoreError(
                f"The schema {name} of {address.name} holds another program's tables:"
                f" {error.diag.message_primary}. Name another with ?schema=."
            ) from error
    [(found,)] = await fetch(f'SELECT max(version) FROM "{name}".layout')
    if found != LAYOUT:
        raise newer_layout(f"The schema {name} of {address.name}", found)


def _installation(name: str) -> str:
    def source(file: str, **parts: str) -> str:
        text = Path(__file__).with_name(file).read_text()
        return text.format(schema=f'"{name}"', name=f"'{name}'", **parts)

    parts = {part: source(f"{part}.sql") for part in ("tables", "procedures", "summaries")}
    return source("install.sql", **parts)
