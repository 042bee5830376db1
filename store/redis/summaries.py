"""The runs' summaries in Redis. summaries.lua says how they are kept."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from ..summaries import Summaries, Summary
from .index import PAGE, Index
from .keys import INDEX, ORDER_WIDTH, name, text
from .link import Link

SCANNED = (
    2_000  # Runs that one script of a search looks through. Redis does nothing else meanwhile.
)


class RedisSummaries(Summaries):
    """A version is a run's member of the set of outdated runs, and its score there."""

    def __init__(self, link: Link, index: Index) -> None:
        self._link, self._index = link, index

    async def outdated(self, limit: int) -> dict[str, str]:
        await self._index.repair()
        await self._index.refresh_outdated()
        await self._index.add_untagged()
        found = await self._run("outdated", limit)
        pairs = zip(found[::2], found[1::2], strict=True)
        return {text(member[ORDER_WIDTH:]): f"{member} {score}" for member, score in pairs}

    async def put(self, summaries: Sequence[Summary]) -> None:
        runs = [
            (*each.version.split(), int(each.needy), each.words, each.row) for each in summaries
        ]
        for first in range(0, len(runs), PAGE):
            await self._run("put", *chain(*runs[first : first + PAGE]))

    async def needy(self, workflow: str | None, limit: int) -> tuple[list[str], int]:
        rows, count = await self._run("needy", name(workflow), limit, reads=True)
        return rows, count

    async def find(
        self, workflow: str | None, status: str | None, terms: Sequence[str], limit: int
    ) -> list[str]:
        runs, start, rows = f"list:{name(workflow)}:{name(status)}:", "+", list[str]()
        while (most := limit - len(rows)) > 0:
            found = await self._run("find", runs, start, SCANNED, most, *terms, reads=True)
            if not found:
                break
            start, rows = f"({found[0]}", rows + found[1:]
        return rows

    async def _run(self, operation: str, *args: object, reads: bool = False) -> Any:
        head = (operation, ORDER_WIDTH)
        return await self._link.script("summaries.lua", [INDEX], *head, *args, reads=reads)
