"""The runs' summaries in SQLite. A version is a run's time of creation and its length."""

from collections.abc import Sequence
from sqlite3 import Connection

from ..summaries import Summaries, Summary
from .database import File

OF_WORKFLOW = "workflow = coalesce(?, workflow)"


class SQLiteSummaries(Summaries):
    def __init__(self, reader: File, writer: File) -> None:
        self._reader, self._writer = reader, writer

    async def outdated(self, limit: int) -> dict[str, str]:
        query = (  # The runs that have not ended come first.
            "SELECT id, created, length FROM runs INDEXED BY runs_outdated"
            " WHERE summarised != length ORDER BY ended LIMIT ?"
        )
        rows = await self._reader.run(lambda db: db.execute(query, [limit]).fetchall())
        return {run: f"{created} {length}" for run, created, length in rows}

    async def put(self, summaries: Sequence[Summary]) -> None:
        def job(db: Connection) -> None:
            for each in summaries:
                created, length = each.version.split()
                run, where = (each.run, float(created)), "WHERE id = ? AND created = ?"
                db.execute(f"UPDATE runs SET summarised = ? {where}", (int(length), *run))
                db.execute(
                    "INSERT OR REPLACE INTO summaries"
                    f" SELECT id, workflow, status, created, ?, ?, ? FROM runs {where}",
                    (each.needy, each.words, each.row, *run),
                )

        await self._writer.run(job)

    async def needy(self, workflow: str | None, limit: int) -> tuple[list[str], int]:
        def job(db: Connection) -> tuple[list[str], int]:
            runs = f"FROM summaries INDEXED BY summaries_needy WHERE needy AND {OF_WORKFLOW}"
            rows = db.execute(f"SELECT row {runs} ORDER BY created, run LIMIT ?", (workflow, limit))
            (count,) = db.execute(f"SELECT count(*) {runs}", [workflow]).fetchone()
            return [row for (row,) in rows], count

        return await self._reader.run(job)

    async def find(
        self, workflow: str | None, status: str | None, terms: Sequence[str], limit: int
    ) -> list[str]:
        tests = [*["instr(words, ?)"] * len(terms), OF_WORKFLOW, "status = coalesce(?, status)"]
        query = f"SELECT row FROM summaries WHERE {' AND '.join(tests)}"
        query += " ORDER BY created DESC, run DESC LIMIT ?"
        values = (*terms, workflow, status, limit)
        return await self._reader.run(lambda db: [row for (row,) in db.execute(query, values)])
