"""The store's protocol on Redis. run.lua holds the rules, and index.py the way to find runs."""

import os
from collections.abc import Sequence
from itertools import chain
from secrets import token_hex
from typing import Any

from ..blob_store import NEW, Backend, Full, Packed, fenced, inbox_full
from ..polling import Poller
from ..protocol import LEASE_SECONDS
from ..records import Census, Claim, Listing, Remainder, Search, Write
from ..summaries import Summaries
from .index import PAGE, Index
from .keys import FAR, INDEX, key, name, order, text
from .link import Link
from .search import listings
from .summaries import RedisSummaries

NEEDED = {
    "appendonly": ("yes", "a restart loses runs, and a tool may then run twice"),
    "appendfsync": ("always", "a power cut loses the last writes, and a tool may then run twice"),
    "maxmemory-policy": ("noeviction", "runs may be evicted when memory is short"),
}


class RedisStore(Backend):
    """A store in Redis: a single server, a primary that Sentinel watches, or a cluster."""

    def __init__(self, url: str, *, blobs: str | None = None, lease: float = LEASE_SECONDS) -> None:
        super().__init__(blobs)
        self._link = Link(url)
        self._index = Index(self._link, lease)
        self._pid = os.getpid()

    async def read(self, run_id: str, position: int = 0, wait: float = 0) -> list[str]:
        if self._pid != os.getpid():  # The parent's polling task does not run in a forked child.
            self._pid, self.poller = os.getpid(), Poller(self._lengths)
        return await super().read(run_id, position, wait)

    async def _create(self, listing: Listing, packed: Packed, rest: Remainder = NEW) -> bool:
        names = map(name, (listing.workflow, listing.owner, listing.status))
        times = (listing.created, listing.updated, order(listing.created))
        others = ["" if at is None else at for at in (rest.wake_at, rest.ended)]
        inbox = (len(rest.inbox), *rest.inbox)
        terms = (name(rest.extras.phase), " ".join(map(name, set(rest.extras.tags))))
        args = (token_hex(8), *names, *times, *others, *terms, *inbox, *_flat(packed))
        try:
            return bool(await self._index.marked(listing.id, "create", *args))
        except Full:
            if await self._in_bucket(listing.id) is not None:  # A repeated start needs no memory.
                return False
            raise

    async def _read(self, run_id: str, position: int) -> list[str]:
        return list(await self._link.call("LRANGE", key(run_id, "journal"), position, -1))

    async def _lengths(self, run_ids: list[str]) -> list[int]:
        return await self._link.calls([("LLEN", key(run_id, "journal")) for run_id in run_ids])

    async def _post(self, run_id: str, command: str, limit: int | None) -> bool:
        outcome = await self._index.marked(run_id, "post", command, "" if limit is None else limit)
        if outcome == "full":
            raise inbox_full(run_id, limit or 0)
        return bool(outcome)

    async def _acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        found = await self._index.unmarked(run_id, "acquire", token, position)
        return Claim(found[0], found[1], found[2] == "1", bool(found[3])) if found else None

    async def renew(self, run_id: str, token: str) -> list[str]:
        return _inbox(run_id, await self._index.unmarked(run_id, "renew", token))

    async def _append(self, run_id: str, write: Write, packed: Packed) -> list[str]:
        # A change of status needs a mark. Taking a command usually changes the status, so marking
        # first saves the round trip in which the script would ask for one.
        plain = write.then == "hold" and not write.consume
        send = self._index.unmarked if plain else self._index.marked
        fence = (write.id, write.token, write.position)
        wake_at = "" if write.wake_at is None else write.wake_at
        effect = (name(write.status), write.consume, write.then, wake_at, name(write.phase))
        return _inbox(run_id, await send(run_id, "append", *fence, *effect, *_flat(packed)))

    async def release(self, run_id: str, token: str) -> None:
        await self._index.marked(run_id, "release", token)

    async def reopen(self, run_id: str) -> bool:
        return bool(await self._index.marked(run_id, "reopen"))

    async def listings_by(self, search: Search) -> list[Listing]:
        return await listings(self._link, self._index, search)

    async def tags_of(self, run_id: str) -> list[str]:
        tags = await self._link.call("HGET", key(run_id, "run"), "tags")
        return [text(tag) for tag in (tags or "").split()]

    async def index_phase(self, run_id: str, position: int, phase: str) -> None:
        await self._index.marked(run_id, "index_phase", position, name(phase))

    def summaries(self) -> Summaries:
        return RedisSummaries(self._link, self._index)

    async def put_news(self, run_id: str, token: str, text: str) -> None:
        await self._index.unmarked(run_id, "put_news", token, text)

    async def news_of(self, run_ids: Sequence[str]) -> list[str | None]:
        return await self._link.calls([("HGET", key(each, "run"), "news") for each in run_ids])

    async def mark_watched(self, run_id: str, seconds: float) -> None:
        await self._index.unmarked(run_id, "mark_watched", seconds)

    async def due(self, workflow: str, limit: int = 100) -> list[str]:
        await self._index.repair()
        found: dict[str, None] = {}
        offset = 0
        while len(found) < limit:
            now, names = await self._index.ask("due", name(workflow), offset, PAGE)
            run_ids = [text(each) for each in names]
            rows = await self._fields(run_ids, "due", "lease")
            for run_id, (due, lease) in zip(run_ids, rows, strict=True):
                if due and max(float(due), float(lease or 0)) <= float(now):
                    found[run_id] = None
            if len(names) < PAGE:
                break
            offset += PAGE
        return list(found)[:limit]

    async def backlog(self, workflow: str) -> int:
        return int(await self._index.ask("backlog", name(workflow)))

    async def census(self, workflow: str, statuses: Sequence[str]) -> Census:
        await self._index.repair()
        lists = [f"{INDEX}list:{name(workflow)}:{name(each)}:" for each in statuses]
        counts = await self._link.calls([("ZCOUNT", each, "-inf", "+inf") for each in lists])
        runs = dict(zip(statuses, counts, strict=True))
        # The index also holds the runs that are being driven. Those are near its front.
        now, names = await self._index.ask("due", name(workflow), 0, 10 * PAGE)
        rows = await self._fields([text(each) for each in names], "due", "lease")
        times = [max(float(due), float(lease or 0)) for due, lease in rows if due]
        free = [at for at in times if at <= float(now)]
        beyond = max(await self.backlog(workflow) - len(names), 0) if len(names) == 10 * PAGE else 0
        return Census(runs, len(free) + beyond, float(now) - min(free, default=float(now)))

    async def _blob(self, run_id: str, digest: str) -> str | None:
        blob: str | None = await self._link.call("HGET", key(run_id, "blobs"), digest)
        return blob

    async def _put_blob(
        self, run_id: str, name: str, text: str, in_bucket: bool = False, token: str | None = None
    ) -> None:
        await self._index.unmarked(run_id, "put_blob", name, text, int(in_bucket), token or "")

    async def _in_bucket(self, run_id: str) -> bool | None:
        status, flag = await self._link.call("HMGET", key(run_id, "run"), "status", "in_bucket")
        return bool(flag) if status else None

    async def _delete(self, run_id: str, ended_before: float | None) -> bool:
        condition = "" if ended_before is None else min(ended_before, FAR)
        return bool(await self._index.marked(run_id, "delete", condition))

    async def _ended(self, before: float, workflow: str | None, limit: int) -> list[str]:
        await self._index.repair()
        await self._index.refresh_outdated()  # So that no entry outlasts its run for long.
        span = ("-inf", f"({before}", "LIMIT", 0, limit)
        names = await self._link.call("ZRANGEBYSCORE", f"{INDEX}ended:{name(workflow)}", *span)
        return [text(each) for each in names]

    async def warnings(self) -> list[str]:
        nodes = await self._link.settings(*NEEDED)
        if nodes is None or any(len(node) < len(NEEDED) for node in nodes):
            wanted = ", ".join(f"{setting} {value}" for setting, (value, _) in NEEDED.items())
            return [f"Redis does not show its settings. Check that it has {wanted}."]
        sentences = (
            f"Redis has {setting} {node[setting]}, so {risk}: set it to {value}."
            for setting, (value, risk) in NEEDED.items()
            for node in nodes
            if node[setting] != value
        )
        return list(dict.fromkeys(sentences))

    async def aclose(self) -> None:
        await self._link.aclose()

    async def _fields(self, run_ids: list[str], *fields: str) -> list[Any]:
        return await self._link.calls([("HMGET", key(each, "run"), *fields) for each in run_ids])


def _flat(packed: Packed) -> list[object]:
    blobs = chain.from_iterable(packed.blobs.items())
    return [int(packed.in_bucket), len(packed.entries), *packed.entries, *blobs]


def _inbox(run_id: str, outcome: str | list[str]) -> list[str]:
    if isinstance(outcome, str):
        raise fenced(run_id)
    return outcome
