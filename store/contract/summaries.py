"""The contract of a store's summaries."""

from collections.abc import Callable

from ..protocol import Store
from ..summaries import Summaries, Summary
from .running import scenario
from .steps import held, listing, write


async def summarise(summaries: Summaries, needy: str = "") -> str:
    """Summarise what is outdated, and give those ids run together. A run's row is its id."""
    outdated = await summaries.outdated(99)
    made = [Summary(r, v, r in needy, f" {r} é%\x00 all ", r) for r, v in outdated.items()]
    await summaries.put(made)
    return "".join(sorted(outdated))


class SummariesContract:
    """A part of `StoreContract`."""

    open: Callable[..., Store]  # During a test: opens another store on the same database.

    @scenario
    async def test_summaries_are_listed_and_searched(self, store: Store) -> None:
        summaries = store.summaries()
        await store.create(listing("a", created=3), ["0"])
        await store.create(listing("b", created=1, status="paused"), ["0"])
        await store.create(listing("c", created=2), ["0"])
        await store.create(listing("d", "other", created=4), ["0"])
        assert len(await summaries.outdated(3)) == 3
        assert await summarise(summaries, needy="abd") == "abcd"
        assert await summaries.outdated(9) == {}
        assert await summaries.needy("w", 9) == (["b", "a"], 2)
        assert await summaries.needy(None, 1) == (["b"], 3)
        assert await summaries.find("w", None, [" all", "é%\x00"], 9) == ["a", "c", "b"]
        assert await summaries.find(None, "running", [" all"], 2) == ["d", "a"]
        assert await summaries.find("w", None, [" all", " c "], 9) == ["c"]
        assert await summaries.find("w", None, ["a%l"], 9) == []
        await store.delete("a")
        assert await summarise(summaries) == ""
        assert await summaries.needy("w", 9) == (["b"], 1)
        assert await summaries.find("w", None, [" a "], 9) == []

    @scenario
    async def test_a_write_outdates_a_summary(self, store: Store) -> None:
        summaries = store.summaries()
        await held(store)
        assert await summarise(summaries) == "a"
        await store.append("a", write(status="waiting", then="release"))
        early = await summaries.outdated(9)
        await store.acquire("a", "t", 0)
        await store.append("a", write(2, status="waiting", then="release"))
        await summaries.put([Summary("a", early["a"])])
        assert await summarise(summaries, needy="a") == "a"
        assert await summaries.needy("w", 9) == (["a"], 1)

    @scenario
    async def test_a_late_summary_does_not_outlive_its_run(self, store: Store) -> None:
        summaries = store.summaries()
        for run in "ab":
            await store.create(listing(run), ["0"])
        late = [Summary(r, v, True, " old", r) for r, v in (await summaries.outdated(9)).items()]
        for run in "ab":
            await store.delete(run)
        await store.create(listing("b", created=2), ["0"])
        await summaries.put(late)
        other = self.open().summaries()
        assert await other.find(None, None, [" old"], 9) == []
        assert await other.needy(None, 9) == ([], 0)
        assert await summarise(other) == "b"
