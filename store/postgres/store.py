"""The store's protocol on PostgreSQL. Reads are here; procedures.sql has the rules for writes."""

import math
from collections.abc import Iterable, Sequence
from secrets import token_bytes
from typing import Any

from ..blob_store import NEW, Backend, Packed, fenced, inbox_full, no_such_page
from ..protocol import LEASE_SECONDS
from ..records import Census, Claim, Listing, Remainder, Search, Write
from ..summaries import Summaries
from .address import parse
from .link import Link
from .summaries import PostgresSummaries
from .values import to_bytes, to_key, to_text

NOW = "date_part('epoch', now())"  # Unlike clock(), it is fixed in a statement, as an index needs.
DUE = f"FROM {{schema}}.runs WHERE sha256(workflow) = %s AND due <= {NOW}"
MOST = 2**63 - 1  # The largest LIMIT.

RISKS = {
    "fsync": "a power cut can corrupt the database",
    "synchronous_commit": "a crash loses the last writes",
}


class PostgresStore(Backend):
    """A store in one schema of a PostgreSQL database, which it creates on first use.

    Args:
        url: A libpq address. It may also have `schema=` and `connections=` in its query.
        blobs: An object store for large events, as for `open_store`.
        lease: Seconds until a lease lapses, by the server's clock.
    """

    def __init__(self, url: str, *, blobs: str | None = None, lease: float = LEASE_SECONDS) -> None:
        super().__init__(blobs)
        self._link, self._lease = Link(parse(url)), lease

    async def _create(self, listing: Listing, packed: Packed, rest: Remainder = NEW) -> bool:
        owner = None if listing.owner is None else to_bytes(listing.owner)
        names = (to_bytes(listing.id), to_bytes(listing.workflow), owner, to_bytes(listing.status))
        values = (token_bytes(16), *names, listing.created, listing.updated, *_columns(packed))
        others = ([to_bytes(command) for command in rest.inbox], rest.wake_at, rest.ended)
        terms = (_phase(rest.extras.phase), [to_bytes(tag) for tag in rest.extras.tags])
        [is_creator] = await self._call("create_run", listing.id, *values, *others, *terms)
        return bool(is_creator)

    async def _read(self, run_id: str, position: int) -> list[str]:
        query = "SELECT body FROM {schema}.events WHERE run = %s AND position >= %s"
        return _texts(await self._select(f"{query} ORDER BY position", to_key(run_id), position))

    async def _lengths(self, run_ids: list[str]) -> list[int]:
        keys = [to_key(run_id) for run_id in run_ids]
        query = "SELECT key, length FROM {schema}.runs WHERE key = ANY(%s)"
        lengths = dict(await self._link.fetch(query, keys))
        return [lengths.get(key, 0) for key in keys]

    async def _post(self, run_id: str, command: str, limit: int | None) -> bool:
        [outcome] = await self._call("post", run_id, token_bytes(16), to_bytes(command), limit)
        if outcome == "full":
            raise inbox_full(run_id, limit or 0)
        return bool(outcome == "stored")

    async def _acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        values = (to_bytes(token), position, self._lease)
        events, inbox, lapsed, watched = await self._call("acquire", run_id, *values)
        return None if lapsed is None else Claim(_texts(events), _texts(inbox), lapsed, watched)

    async def renew(self, run_id: str, token: str) -> list[str]:
        [inbox] = await self._call("renew", run_id, to_bytes(token), self._lease, urgent=True)
        return _inbox(run_id, inbox)

    async def _append(self, run_id: str, write: Write, packed: Packed) -> list[str]:
        fence = (to_bytes(write.id), to_bytes(write.token), write.position, self._lease)
        effect = (
            to_bytes(write.status),
            write.consume,
            write.then,
            write.wake_at,
            _phase(write.phase),
        )
        [inbox] = await self._call("append", run_id, *fence, *effect, *_columns(packed))
        return _inbox(run_id, inbox)

    async def release(self, run_id: str, token: str) -> None:
        await self._call("release", run_id, to_bytes(token))

    async def reopen(self, run_id: str) -> bool:
        query = "UPDATE {schema}.runs SET ended = NULL WHERE key = %s RETURNING 1"
        return bool(await self._select(query, to_key(run_id)))

    async def listings_by(self, search: Search) -> list[Listing]:
        end = (math.inf if search.until is None else search.until, b"")
        if search.after is not None:
            if (created := await self._field(search.after, "created")) is None:
                raise no_such_page(search.after)
            end = min(end, (created, to_bytes(search.after)))
        # Ordered by the first tag's time, a page can be read straight from that tag's index.
        time = "t0.at" if search.tags else "created"
        tags = {f"t{number}": to_bytes(tag) for number, tag in enumerate(search.tags)}
        filters = {
            "sha256(workflow) = %s": None if search.workflow is None else to_key(search.workflow),
            "status = %s": None if search.status is None else to_bytes(search.status),
            "sha256(owner) = %s": None if search.owner is None else to_key(search.owner),
            f"{time} >= %s": search.since,
            f"{time} <= %s": end[0],
            **{f"{name}.tag = %s": tag for name, tag in tags.items()},
        }
        selects, values, limit = [], list[object](), _count(search.limit)
        for phase in [None] if search.phase is None else [to_key(search.phase), b""]:
            given = {t: v for t, v in (filters | {"phase = %s": phase}).items() if v is not None}
            selects.append(
                "(SELECT id, workflow, owner, status, created, updated FROM {schema}.runs"
                + "".join(f" JOIN {{schema}}.tags {name} ON {name}.run = key" for name in tags)
                + f" WHERE {' AND '.join(given)} AND ({time} < %s OR id < %s)"
                f" ORDER BY {time} DESC, id DESC LIMIT %s)"
            )
            values += [*given.values(), *end, limit]
        rows = await self._link.fetch(" UNION ALL ".join(selects), *values)
        rows.sort(key=lambda row: (row[4], row[0]), reverse=True)
        return [_listing(*row) for row in rows[:limit]]

    async def tags_of(self, run_id: str) -> list[str]:
        query = "SELECT tag FROM {schema}.tags WHERE run = %s"
        return _texts(await self._select(query, to_key(run_id)))

    async def index_phase(self, run_id: str, position: int, phase: str) -> None:
        await self._call("index_phase", run_id, position, to_key(phase))

    def summaries(self) -> Summaries:
        return PostgresSummaries(self._link)

    async def put_news(self, run_id: str, token: str, text: str) -> None:
        await self._call("put_news", run_id, to_bytes(token), to_bytes(text))

    async def news_of(self, run_ids: Sequence[str]) -> list[str | None]:
        keys = [to_key(run_id) for run_id in run_ids]
        query = "SELECT run, body FROM {schema}.news WHERE run = ANY(%s)"
        found = {key: to_text(body) for key, body in await self._link.fetch(query, keys)}
        return [found.get(key) for key in keys]

    async def mark_watched(self, run_id: str, seconds: float) -> None:
        await self._call("mark_watched", run_id, seconds)

    async def due(self, workflow: str, limit: int = 100) -> list[str]:
        query = f"SELECT id {DUE} AND (token IS NULL OR lease <= {NOW}) ORDER BY due LIMIT %s"
        return _texts(await self._select(query, to_key(workflow), _count(limit)))

    async def backlog(self, workflow: str) -> int:
        return sum(await self._select(f"SELECT count(*) {DUE}", to_key(workflow)))

    async def census(self, workflow: str, statuses: Sequence[str]) -> Census:
        query = "SELECT status, count(*) FROM {schema}.runs WHERE sha256(workflow) = %s GROUP BY 1"
        counts = dict(await self._link.fetch(query, to_key(workflow)))
        first = "min(greatest(due, CASE WHEN token IS NOT NULL THEN lease END))"
        query = f"SELECT count(*), {NOW} - {first} {DUE} AND (token IS NULL OR lease <= {NOW})"
        [(due, overdue)] = await self._link.fetch(query, to_key(workflow))
        return Census({each: counts.get(to_bytes(each), 0) for each in statuses}, due, overdue or 0)

    async def _blob(self, run_id: str, digest: str) -> str | None:
        query = "SELECT body FROM {schema}.blobs WHERE run = %s AND name = %s"
        found = await self._select(query, to_key(run_id), to_bytes(digest))
        return to_text(found[0]) if found else None

    async def _put_blob(
        self, run_id: str, name: str, text: str, in_bucket: bool = False, token: str | None = None
    ) -> None:
        await self._call("put_blob", run_id, to_bytes(name), to_bytes(text), in_bucket)

    async def _in_bucket(self, run_id: str) -> bool | None:
        in_bucket: bool | None = await self._field(run_id, "in_bucket")
        return in_bucket

    async def _delete(self, run_id: str, ended_before: float | None) -> bool:
        # Looking first keeps the answer True when the deletion's reply is lost.
        query = "SELECT creator, ended FROM {schema}.runs WHERE key = %s"
        for creator, ended in await self._link.fetch(query, to_key(run_id)):
            if ended_before is None or (ended is not None and ended < ended_before):
                await self._call("delete_run", run_id, creator)
                return True
        return False

    async def _ended(self, before: float, workflow: str | None, limit: int) -> list[str]:
        query = (
            "SELECT id FROM {schema}.runs WHERE ended < %s AND workflow = coalesce(%s, workflow)"
            " ORDER BY ended LIMIT %s"
        )
        name = None if workflow is None else to_bytes(workflow)
        return _texts(await self._select(query, before, name, limit))

    async def warnings(self) -> list[str]:
        return [
            f"PostgreSQL has {setting} off, so {risk}, and a tool may then run twice: set it to on."
            for setting, risk in RISKS.items()
            if await self._select("SELECT current_setting(%s)", setting) == ["off"]
        ]

    async def aclose(self) -> None:
        await self._link.aclose()

    async def _call(self, name: str, run_id: str, *values: object, urgent: bool = False) -> Any:
        """Call one of procedures.sql on a run, and return its INOUT parameters."""
        query = f"CALL {{schema}}.{name}(%s{', %s' * len(values)})"
        rows = await self._link.fetch(query, to_key(run_id), *values, urgent=urgent)
        return rows[0] if rows else ()

    async def _select(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in await self._link.fetch(query, *values)]

    async def _field(self, run_id: str, column: str) -> Any:
        query = f"SELECT {column} FROM {{schema}}.runs WHERE key = %s"
        return next(iter(await self._select(query, to_key(run_id))), None)


def _texts(column: Iterable[bytes]) -> list[str]:
    return [to_text(each) for each in column]


def _phase(name: str | None) -> bytes | None:
    return None if name is None else to_key(name)


def _count(limit: int) -> int:
    return min(max(limit, 0), MOST)


def _columns(packed: Packed) -> list[object]:
    arrays = (packed.entries, packed.blobs.keys(), packed.blobs.values())
    return [*([to_bytes(text) for text in array] for array in arrays), packed.in_bucket]


def _listing(
    run_id: bytes, workflow: bytes, owner: bytes | None, status: bytes, *times: float
) -> Listing:
    owned_by = None if owner is None else to_text(owner)
    return Listing(to_text(run_id), to_text(workflow), owned_by, to_text(status), *times)


def _inbox(run_id: str, inbox: list[bytes] | None) -> list[str]:
    if inbox is None:
        raise fenced(run_id)
    return _texts(inbox)
