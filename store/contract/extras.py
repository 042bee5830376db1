"""The contract of the optional methods for files, searches and live news."""

from collections.abc import Callable
from typing import Any

from ..protocol import Store
from ..records import Extras, Search
from .running import scenario, skip_unless_overridden
from .steps import held, listing, write

PHOTO = bytes(range(256)) * 400


async def found(store: Store, **filters: Any) -> str:
    """The ids that a search of the workflow "w" gives, run together."""
    runs = await store.listings_by(Search(**{"workflow": "w", **filters}))
    return "".join(run.id for run in runs)


class ExtrasContract:
    """A part of `StoreContract`."""

    open: Callable[..., Store]  # During a test: opens another store on the same database.

    @scenario
    async def test_files_come_back_and_go_with_their_run(self, store: Store) -> None:
        skip_unless_overridden(store, "attach")
        await store.attach("a", {"0": b"of no run"})
        assert await store.create_with(listing(), ["0"], Extras({"1": PHOTO}))
        assert not await store.create_with(listing(), ["0"], Extras({"2": b"of a repeat"}))
        for _ in range(2):
            await store.attach("a", {"1": PHOTO, "3": b"@bucket"})
        files = [await self.open().file("a", digest) for digest in "0123"]
        assert files == [None, PHOTO, None, b"@bucket"]
        assert await store.file("b", "1") is None
        await store.delete("a")
        await store.create(listing(), ["0"])
        assert await store.file("a", "1") is None

    @scenario
    async def test_a_search_by_tags_with_the_other_filters(self, store: Store) -> None:
        skip_unless_overridden(store, "tags_of")
        for run, tags in [
            (listing("a", created=1), "xy"),
            (listing("b", created=2, owner="o"), "x"),
            (listing("c", created=2, status="waiting"), "xyx"),
            (listing("d", created=3), ""),
            (listing("e", "other", created=4), "x"),
        ]:
            await store.create_with(run, ["0"], Extras(tags=[*tags]))
        assert [await found(store, tags=[*t]) for t in ("x", "yx", "xz")] == ["cba", "ca", ""]
        assert await found(store, tags=["x"], workflow=None) == "ecba"
        assert await found(store, tags=["x"], owner="o") == "b"
        assert await found(store, tags=["x"], status="running") == "ba"
        assert await found(store, tags=["x"], since=2, until=3) == "cb"
        assert await found(store, tags=["x"], after="c", limit=1) == "b"
        assert sorted(await store.tags_of("c")) == ["x", "y"]
        await store.delete("c")
        await store.create(listing("c", created=2), ["0"])
        assert await found(store, tags=["y"]) == "a" and await store.tags_of("c") == []

    @scenario
    async def test_a_search_by_phase_includes_the_runs_with_none(self, store: Store) -> None:
        skip_unless_overridden(store, "index_phase")

        async def by_phase() -> list[str]:
            return [await found(store, phase=phase) for phase in ("p", "é\x00 :")]

        await store.create_with(listing("a"), ["0"], Extras(tags=["x"], phase="p"))
        await store.create(listing("b", status="waiting"), ["0"])
        assert await by_phase() == ["ba", "b"]
        assert await found(store, phase="p", limit=1) == "b"
        assert await found(store, phase="p", after="b", workflow=None) == "a"
        await store.index_phase("b", 0, "p")
        assert await by_phase() == ["ba", "b"]
        await store.index_phase("b", 1, "p")
        await store.acquire("a", "t", 0)
        await store.append("a", write(phase="é\x00 :"))
        assert await by_phase() == ["b", "a"]
        await store.append("a", write(2, [], "waiting"))
        assert await by_phase() == ["b", "a"]
        await store.append("a", write(2, status="waiting"))
        assert await by_phase() == ["ba", "a"]
        await store.append("a", write(3, status="completed", then="end", phase="p"))
        assert await by_phase() == ["ba", ""]
        assert await found(store, phase="p", tags=["x"], status="completed") == "a"

    @scenario
    async def test_an_ended_run_can_be_reopened(self, store: Store) -> None:
        skip_unless_overridden(store, "reopen")
        await held(store)
        await store.append("a", write(status="cancelled", then="end"))
        assert await store.reopen("a") and not await store.reopen("b")
        assert await store.purge(float("inf")) == 0 and await store.due("w") == []
        assert await store.post("a", "late") and await store.acquire("a", "t", 2)
        await store.append("a", write(2, status="cancelled", consume=1, then="end"))
        assert await store.purge(float("inf")) == 1

    @scenario
    async def test_news_is_fenced_and_lasts_as_long_as_the_lease(self, store: Store) -> None:
        skip_unless_overridden(store, "put_news")
        other = self.open()
        await store.put_news("b", "t", "of no run")
        await held(store)
        for token, text in ("t", "old"), ("t", "é"), ("stale", "late"):
            await store.put_news("a", token, text)
        await store.append("a", write())
        assert await other.news_of(["b", "a"]) == [None, "é"]
        for let_go in (
            lambda: store.release("a", "t"),
            lambda: store.append("a", write(2, then="release")),
            lambda: store.delete("a"),
        ):
            await store.acquire("a", "t", 0)
            await store.put_news("a", "t", "news")
            await let_go()
            await store.put_news("a", "t", "late")
            assert await other.news_of(["a"]) == [None]

    @scenario
    async def test_a_claim_says_whether_the_run_is_watched(self, store: Store) -> None:
        skip_unless_overridden(store, "mark_watched")
        await store.mark_watched("b", 999)
        await store.create(listing(), ["0"])
        for seconds in 999, -1:
            await self.open().mark_watched("a", seconds)
            claim = await store.acquire("a", "t", 0)
            assert claim and claim.watched == (seconds > 0)
