"""What every store promises, as tests that use only the public protocol."""

import asyncio
import itertools
import time
from dataclasses import asdict
from typing import Any

import pytest

from ..protocol import Fenced, InboxFull, Store, StoreError
from ..records import Claim
from .extras import ExtrasContract
from .running import scenario, skip_unless_overridden
from .steps import BIG, eventually, held, ids, listing, write
from .summaries import SummariesContract


class StoreContract(ExtrasContract, SummariesContract):
    """The tests that a `Store` must pass, as a base class for a pytest class of your own.

    Give the subclass a name that starts with `Test`, and a fixture `make_store`. The fixture
    empties the database and returns a function. Each call of `make_store(lease=seconds)` gives a
    new store on that same database, with leases of that length. The tests close the stores.
    """

    @scenario
    async def test_events_come_back_as_written(self, store: Store) -> None:
        events = ['{"n": 12345678901234567890123}', '"é\x00😀"', "", "@store:x", "mark", BIG]
        assert await store.create(listing(), events)
        assert not await store.create(listing(workflow="other"), ["x"])
        assert await store.read("a") == events
        assert await store.read("a", 4) == events[4:]
        assert await store.listings() == [listing()]
        assert await store.acquire("a", "t", 5) == Claim([BIG], [], False)
        await store.append("a", write(6, [BIG] + ["1"] * 9000))
        assert await store.read("a", 6) == [BIG] + ["1"] * 9000

    @scenario
    async def test_an_unknown_run(self, store: Store) -> None:
        assert await store.read("a") == []
        assert not await store.post("a", "c")
        assert await store.acquire("a", "t", 0) is None
        assert not await store.delete("a")
        await store.release("a", "t")
        with pytest.raises(Fenced):
            await store.renew("a", "t")
        with pytest.raises(Fenced):
            await store.append("a", write(0, then="end"))
        assert await store.listings() == []

    @scenario
    async def test_one_of_many_creates_and_one_acquires(self, store: Store) -> None:
        assert sum(await asyncio.gather(*(store.create(listing(), ["0"]) for _ in range(50)))) == 1
        claims = await asyncio.gather(*(store.acquire("a", str(n), 0) for n in range(50)))
        assert sum(claim is not None for claim in claims) == 1
        assert await ids(store) == ["a"]

    @scenario
    async def test_a_stale_token_or_position_writes_nothing(self, store: Store) -> None:
        await held(store)
        for stale in (write(token="other"), write(0), write(2)):
            with pytest.raises(Fenced):
                await store.append("a", stale)
        await store.release("a", "other")
        assert await store.acquire("a", "other", 0) is None
        assert await store.acquire("a", "t", 0) == Claim(["0"], [], False)

    @scenario
    async def test_a_lapsed_lease_works_until_it_is_taken(self, store: Store) -> None:
        store = self.open(lease=0.05)
        await held(store)
        assert await eventually(lambda: store.due("w")) == ["a"]
        await store.append("a", write())
        assert await eventually(lambda: store.acquire("a", "u", 1)) == Claim(["1"], [], True)
        assert await store.acquire("a", "u", 2) == Claim([], [], True)
        with pytest.raises(Fenced):
            await store.append("a", write(2))
        await store.release("a", "u")
        assert await store.acquire("a", "v", 2) == Claim([], [], False)

    @scenario
    async def test_a_renewal_or_an_append_extends_the_lease(self, store: Store) -> None:
        brief = self.open(lease=0.05)
        await held(brief)
        await eventually(lambda: store.due("w"))
        await store.renew("a", "t")
        assert await store.due("w") == [] and await store.acquire("a", "u", 0) is None
        await brief.renew("a", "t")
        await eventually(lambda: store.due("w"))
        await store.append("a", write())
        assert await store.due("w") == [] and await store.acquire("a", "u", 0) is None

    @scenario
    async def test_a_repeated_write_adds_nothing(self, store: Store) -> None:
        await held(store)
        await store.post("a", "c")
        await store.post("a", "d")
        hold = write(consume=1)
        assert [await store.append("a", hold) for _ in range(2)] == [["d"], ["d"]]
        release = write(2, ["2"], "waiting", consume=1, then="release")
        assert await store.append("a", release) == []
        await store.post("a", "e")
        await store.acquire("a", "u", 0)
        await store.append("a", write(3, ["3"], token="u"))
        assert await store.append("a", release) == []
        end = write(4, ["4"], "completed", "u", consume=1, then="end")
        assert [await store.append("a", end) for _ in range(2)] == [[], []]
        assert await store.read("a") == list("01234")
        assert not await store.post("a", "f")
        assert await store.acquire("a", "v", 0) is None

    @scenario
    async def test_a_command_keeps_the_driver(self, store: Store) -> None:
        await held(store)
        await store.post("a", "c")
        await store.post("a", "d")
        for then in ("release", "end"):
            assert await store.append("a", write(status="failed", consume=1, then=then)) == ["d"]
        assert await store.renew("a", "t") == ["c", "d"]
        assert await store.read("a") == ["0"]
        assert await ids(store, status="running") == ["a"]

    @scenario
    async def test_a_post_that_races_a_release_is_never_stranded(self, store: Store) -> None:
        async def race(run: str, delay: float) -> str | None:
            await held(store, run)

            async def post() -> None:
                await asyncio.sleep(delay)
                await store.post(run, "c")

            rest = write(status="waiting", then="release")
            left, _ = await asyncio.gather(store.append(run, rest), post())
            return None if left else run

        runs = await asyncio.gather(*(race(f"r{n}", n / 1000) for n in range(40)))
        assert set(await store.due("w")) == set(runs) - {None}

    @scenario
    async def test_which_runs_are_due(self, store: Store) -> None:
        rests = {
            "idle": None,
            "later": time.time() + 999,
            "second": 20,
            "first": 10,
            "posted": None,
        }
        for run, wake_at in rests.items():
            await held(store, run)
            await store.append(run, write(status="waiting", then="release", wake_at=wake_at))
        await store.post("posted", "c")
        await held(store, "held")
        await held(store, "dropped", status="paused")
        await store.release("dropped", "t")
        await store.create(listing("new"), [])
        await store.create(listing("foreign", "other"), [])
        assert await store.due("w") == ["first", "second", "posted", "dropped", "new"]
        assert await store.due("w", 2) == ["first", "second"]
        assert await store.backlog("w") == 6

    @scenario
    async def test_a_running_run_with_a_timer_is_due_by_then_or_at_a_command(
        self, store: Store
    ) -> None:
        for run, wake_at in ("timed", 10), ("posted", 1e12):
            await held(store, run)
            await store.append(run, write(then="release", wake_at=wake_at))
        await store.post("posted", "c")
        assert sorted(await store.due("w")) == ["posted", "timed"]

    @scenario
    async def test_listings_by_every_filter_and_in_pages(self, store: Store) -> None:
        axes: dict[str, list[Any]] = {
            "workflow": ["w", "x"],
            "owner": [None, "", "o"],
            "status": ["running", "waiting"],
        }
        combinations = list(itertools.product(*axes.values()))
        runs = [listing(f"r{n:02}", w, o, s, n // 3) for n, (w, o, s) in enumerate(combinations)]
        for run in runs:
            await store.create(run, [])
        runs.reverse()
        for values in itertools.product(*({None, *each} for each in axes.values())):
            given = {name: v for name, v in zip(axes, values, strict=True) if v is not None}
            assert await store.listings(**given) == [
                r for r in runs if given.items() <= asdict(r).items()
            ]
        assert await store.listings(since=1, until=3) == runs[3:9]
        assert await store.listings(after=runs[3].id, limit=4) == runs[4:8]
        assert await store.listings(after=runs[0].id, until=1) == runs[9:]
        assert await store.listings(limit=0) == []
        with pytest.raises(StoreError, match="no such run"):
            await store.listings(after="nobody")

    @scenario
    async def test_a_listing_follows_its_run(self, store: Store) -> None:
        await held(store, status="waiting")
        await store.append("a", write())
        assert await ids(store, status="waiting") == []
        assert (await store.listings(status="running"))[0].updated > 1
        assert await store.backlog("w") == 1

    @scenario
    async def test_any_text_is_only_a_name(self, store: Store) -> None:
        names = [
            "",
            "index",
            "{a}",
            "}{",
            "a:b",
            "a%3Ab",
            "a b",
            "*",
            "' OR 1 --",
            "é\n\x00",
            "../x",
        ]
        for name in names:
            assert await store.create(listing(name, name, name), [name])
        for name in names:
            assert await store.listings(workflow=name, owner=name) == [listing(name, name, name)]
            assert await store.due(name) == await store.read(name) == [name]
            assert await store.delete(name)
        assert await store.listings() == []

    @scenario
    async def test_a_reader_waits_for_the_next_event(self, store: Store) -> None:
        other = self.open()
        await held(store)
        assert await store.read("a", 1, wait=0.01) == []
        readers = asyncio.gather(*(each.read("a", 1, wait=60) for each in [store, other] * 150))
        await asyncio.sleep(0.1)
        assert await store.renew("a", "t") == []
        await store.append("a", write())
        assert await asyncio.wait_for(readers, 20) == [["1"]] * 300

    @scenario
    async def test_a_full_inbox_refuses_only_a_new_offer(self, store: Store) -> None:
        skip_unless_overridden(store, "offer")
        await held(store)
        assert await store.offer("a", "1", 2) and await store.offer("a", "2", 2)
        with pytest.raises(InboxFull):
            await store.offer("a", "3", 2)
        assert await store.offer("a", "2", 2) and await store.post("a", "4")
        assert set(await store.renew("a", "t")) == {"1", "2", "4"}
        assert not await store.offer("unknown", "1", 2)

    @scenario
    async def test_a_snapshot_is_replaced_and_goes_with_its_run(self, store: Store) -> None:
        skip_unless_overridden(store, "snapshot")
        await store.save_snapshot("a", "of no run")
        await held(store)
        assert await store.snapshot("a") is None
        for text in ("é", BIG):
            await store.save_snapshot("a", text)
            assert await store.snapshot("a") == text
        await store.delete("a")
        assert await store.snapshot("a") is None

    @scenario
    async def test_purge_takes_only_ended_runs_and_delete_takes_any(self, store: Store) -> None:
        for run, workflow in [("a", "w"), ("b", "x"), ("live", "w")]:
            await held(store, run, workflow=workflow)
            await store.append(
                run, write(status="completed", then="hold" if run == "live" else "end")
            )
        await store.post("live", "c")
        assert await store.purge(time.time() - 999) == 0
        assert await store.purge(time.time() + 999, "w") == 1
        assert await store.purge(float("inf")) == 1
        assert await ids(store) == ["live"]
        assert await store.delete("live")
        with pytest.raises(Fenced):
            await store.append("live", write(2))
        assert await store.create(listing("live"), ["new"])
        assert await store.acquire("live", "u", 0) == Claim(["new"], [], False)

    @scenario
    async def test_it_can_be_used_again_after_closing(self, store: Store) -> None:
        await held(store)
        await store.aclose()
        assert await store.read("a") == ["0"]
        assert all(isinstance(warning, str) for warning in await store.warnings())
