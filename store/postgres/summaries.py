"""The runs' summaries in PostgreSQL. A version is a run's creator and its length."""

from collections.abc import Sequence

from ..summaries import Summaries, Summary
from .link import Link
from .values import to_bytes, to_key, to_text

OF_WORKFLOW = "workflow = coalesce(%s, workflow)"


class PostgresSummaries(Summaries):
    def __init__(self, link: Link) -> None:
        self._link = link

    async def outdated(self, limit: int) -> dict[str, str]:
        query = "SELECT id, creator, length FROM {schema}.runs WHERE outdated"
        rows = await self._link.fetch(f"{query} ORDER BY ended NULLS FIRST LIMIT %s", limit)
        return {to_text(run): f"{creator.hex()} {length}" for run, creator, length in rows}

    async def put(self, summaries: Sequence[Summary]) -> None:
        versions = [each.version.split() for each in summaries]
        await self._link.fetch(
            "CALL {schema}.summarise(%s, %s, %s::integer[], %s, %s, %s)",
            [to_key(each.run) for each in summaries],
            [bytes.fromhex(creator) for creator, _ in versions],
            [int(length) for _, length in versions],
            [each.needy for each in summaries],
            [to_bytes(each.words) for each in summaries],
            [to_bytes(each.row) for each in summaries],
        )

    async def needy(self, workflow: str | None, limit: int) -> tuple[list[str], int]:
        runs, name = f"FROM {{schema}}.summaries WHERE needy AND {OF_WORKFLOW}", _optional(workflow)
        query = f"SELECT body, (SELECT count(*) {runs}) {runs} ORDER BY created, id LIMIT %s"
        rows = await self._link.fetch(query, name, name, max(limit, 1))
        return [to_text(body) for body, _ in rows[:limit]], rows[0][1] if rows else 0

    async def find(
        self, workflow: str | None, status: str | None, terms: Sequence[str], limit: int
    ) -> list[str]:
        tests = ["position(%s IN words) > 0"] * len(terms)
        tests += [OF_WORKFLOW, "status = coalesce(%s, status)"]
        query = f"SELECT body FROM {{schema}}.summaries WHERE {' AND '.join(tests)}"
        values = (*map(to_bytes, terms), _optional(workflow), _optional(status), limit)
        rows = await self._link.fetch(f"{query} ORDER BY created DESC, id DESC LIMIT %s", *values)
        return [to_text(body) for (body,) in rows]


def _optional(name: str | None) -> bytes | None:
    return None if name is None else to_bytes(name)
