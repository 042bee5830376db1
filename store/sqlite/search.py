"""Listing runs by the index that has the fewest of them, since SQLite keeps no counts."""

from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from ..blob_store import no_such_page
from ..records import Listing, Search

MOST_COUNTED = 500


@dataclass(frozen=True, slots=True)
class Range:
    """A part of an index, which holds runs in the order of a listing."""

    table: str
    test: str
    time: str = "created"
    id: str = "id"
    join: str = ""


def listings(db: Connection, search: Search) -> list[Listing]:
    end = (float("inf") if search.until is None else search.until, "")
    if search.after is not None:
        last = db.execute("SELECT created FROM runs WHERE id = ?", [search.after]).fetchone()
        if not last:
            raise no_such_page(search.after)
        end = min(end, (last["created"], search.after))
    equal = {"workflow": search.workflow, "status": search.status, "owner": search.owner}
    names = [name for name, value in equal.items() if value is not None]
    tags = {f"tag{number}": tag for number, tag in enumerate(search.tags)}
    values: dict[str, Any] = {**equal, **tags, "phase": search.phase, "end": end[0], "id": end[1]}
    values["since"] = float("-inf") if search.since is None else search.since
    values["limit"] = limit = max(search.limit, 0)

    tests = [f"{name} = :{name}" for name in names] or ["1"]
    plain = Range(f"runs INDEXED BY {'_'.join(['runs_by', *names])}", " AND ".join(tests))
    join = "CROSS JOIN runs ON id = run"  # CROSS keeps SQLite to this order.
    choices = [[Range("tags", f"tag = :{tag}", "at", "run", join)] for tag in tags]
    tests += [
        f"EXISTS (SELECT 1 FROM tags WHERE (tag, at, run) = (:{t}, created, id))" for t in tags
    ]
    if search.phase is not None:
        tests.append("(phase = :phase OR phase_at != length)")
        if search.workflow is not None:
            choices.append(
                [_in("phase", "phase = :phase"), _in("unknown_phase", "phase_at != length")]
            )
    choices.append([plain])

    def size(ranges: list[Range]) -> int:
        rows = (f"SELECT 1 FROM {r.table} WHERE {r.test} LIMIT {MOST_COUNTED}" for r in ranges)
        counts = (db.execute(f"SELECT count(*) FROM ({each})", values).fetchone() for each in rows)
        return min(sum(count for (count,) in counts), MOST_COUNTED)

    found = {
        Listing(*row)
        for r in (min(choices, key=size) if len(choices) > 1 else choices[0])
        for row in db.execute(
            f"SELECT id, workflow, owner, status, created, updated FROM {r.table} {r.join}"
            f" WHERE {' AND '.join([r.test, *tests])}"
            f" AND {r.time} >= :since AND ({r.time}, {r.id}) < (:end, :id)"
            f" ORDER BY {r.time} DESC, {r.id} DESC LIMIT :limit",
            values,
        )
    }
    return sorted(found, key=lambda run: (run.created, run.id), reverse=True)[:limit]


def _in(index: str, test: str) -> Range:
    return Range(f"runs INDEXED BY runs_in_{index}", f"workflow = :workflow AND {test}")
