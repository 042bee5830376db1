"""What every store promises, in memory, on SQLite, on Redis and on a Redis Cluster."""

import asyncio
import itertools
import time

import pytest
from store_steps import BIG, eventually, held, ids, listing, write

from phasegate.store import Claim, Fenced, InboxFull, StoreError


async def test_events_come_back_as_written(store):
    events = ['{"n": 12345678901234567890123}', '"é\x00😀"', "", "@store:x", "mark", BIG]
    assert await store.create(listing(), events)
    assert not await store.create(listing(workflow="other"), ["x"])
    assert await store.read("a") == events
    assert await store.read("a", 4) == events[4:]
    assert await store.listings() == [listing()]
    assert await store.acquire("a", "t", 5) == Claim([BIG], [], False)
    await store.append("a", write(6, [BIG] + ["1"] * 9000))
    assert await store.read("a", 6) == [BIG] + ["1"] * 9000


async def test_an_unknown_run(store, place):
    assert await store.read("a") == []
    assert not await store.post("a", "c")
    assert await store.acquire("a", "t", 0) is None
    assert not await store.delete("a")
    await store.release("a", "t")
    with pytest.raises(Fenced):
        await store.renew("a", "t")
    with pytest.raises(Fenced):
        await store.append("a", write(0, then="end"))
    assert place.traces() == []


async def test_one_of_many_creates_and_one_acquires(store):
    assert sum(await asyncio.gather(*(store.create(listing(), ["0"]) for _ in range(50)))) == 1
    claims = await asyncio.gather(*(store.acquire("a", str(n), 0) for n in range(50)))
    assert sum(claim is not None for claim in claims) == 1
    assert await ids(store) == ["a"]


async def test_a_stale_token_or_position_writes_nothing(store):
    await held(store)
    for stale in (write(token="other"), write(0), write(2)):
        with pytest.raises(Fenced):
            await store.append("a", stale)
    await store.release("a", "other")
    assert await store.acquire("a", "other", 0) is None
    assert await store.acquire("a", "t", 0) == Claim(["0"], [], False)


async def test_a_lapsed_lease_works_until_it_is_taken(place):
    store = place.open(lease=0.05)
    await held(store)
    assert await eventually(lambda: store.due("w")) == ["a"]
    await store.append("a", write())
    assert await eventually(lambda: store.acquire("a", "u", 1)) == Claim(["1"], [], True)
    assert (await store.acquire("a", "u", 1)).lapsed
    with pytest.raises(Fenced):
        await store.append("a", write(2))
    await store.release("a", "u")
    assert not (await store.acquire("a", "v", 0)).lapsed


@pytest.mark.parametrize("place", ["memory", "file"], indirect=True)
async def test_renewals_and_appends_extend_the_lease_by_the_given_clock(place):
    now = 0
    store = place.open(clock=lambda: now)
    await held(store)
    now = 7
    await store.renew("a", "t")
    now = 14
    assert await store.due("w") == []
    await store.append("a", write())
    now = 21
    assert await store.acquire("a", "u", 0) is None
    now = 22
    assert (await store.acquire("a", "u", 0)).lapsed


async def test_a_repeated_write_adds_nothing(store):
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


@pytest.mark.parametrize("then", ["release", "end"])
async def test_a_command_keeps_the_driver(store, then):
    await held(store)
    await store.post("a", "c")
    await store.post("a", "d")
    assert await store.append("a", write(status="failed", consume=1, then=then)) == ["d"]
    assert await store.renew("a", "t") == ["c", "d"]
    assert await store.read("a") == ["0"]
    assert await ids(store, status="running") == ["a"]


async def test_a_post_that_races_a_release_is_never_stranded(store):
    async def race(run, delay):
        await held(store, run)

        async def post():
            await asyncio.sleep(delay)
            await store.post(run, "c")

        rest = write(status="waiting", then="release")
        left, _ = await asyncio.gather(store.append(run, rest), post())
        return None if left else run

    runs = await asyncio.gather(*(race(f"r{n}", n / 1000) for n in range(40)))
    assert set(await store.due("w")) == set(runs) - {None}


async def test_which_runs_are_due(store):
    rests = {"idle": None, "later": time.time() + 999, "second": 20, "first": 10, "posted": None}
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


async def test_listings_by_every_filter_and_in_pages(store):
    axes = {"workflow": ["w", "x"], "owner": [None, "", "o"], "status": ["running", "waiting"]}
    combinations = list(itertools.product(*axes.values()))
    runs = [listing(f"r{n:02}", *each, n // 3) for n, each in enumerate(combinations)]
    for run in runs:
        await store.create(run, [])
    runs.reverse()
    for values in itertools.product(*({None, *each} for each in axes.values())):
        given = {name: v for name, v in zip(axes, values, strict=True) if v is not None}
        assert await store.listings(**given) == [r for r in runs if given.items() <= fields(r)]
    assert await store.listings(since=1, until=3) == runs[3:9]
    assert await store.listings(after=runs[3].id, limit=4) == runs[4:8]
    assert await store.listings(after=runs[0].id, until=1) == runs[9:]
    assert await store.listings(limit=0) == []
    with pytest.raises(StoreError, match="no such run"):
        await store.listings(after="nobody")


def fields(run):
    return {name: getattr(run, name) for name in run.__slots__}.items()


async def test_a_listing_follows_its_run(store):
    await held(store, status="waiting")
    await store.append("a", write())
    assert await ids(store, status="waiting") == []
    assert (await store.listings(status="running"))[0].updated > 1
    assert await store.backlog("w") == 1


async def test_any_text_is_only_a_name(store, place):
    names = ["", "index", "{a}", "}{", "a:b", "a%3Ab", "a b", "*", "' OR 1 --", "é\n\x00", "../x"]
    for name in names:
        assert await store.create(listing(name, name, name), [name])
    for name in names:
        assert await store.listings(workflow=name, owner=name) == [listing(name, name, name)]
        assert await store.due(name) == await store.read(name) == [name]
        assert await store.delete(name)
    assert place.traces() == []


async def test_a_reader_waits_for_the_next_event(store, place):
    other = place.open()
    await held(store)
    assert await store.read("a", 1, wait=0.01) == []
    readers = asyncio.gather(*(each.read("a", 1, wait=60) for each in [store, other] * 150))
    await asyncio.sleep(0.1)
    assert await store.renew("a", "t") == []
    await store.append("a", write())
    assert await asyncio.wait_for(readers, 20) == [["1"]] * 300


@pytest.mark.parametrize("bucket", [False, True])
async def test_delete_and_purge_leave_nothing(place, tmp_path, bucket):
    store = place.open(blobs=(tmp_path / "blobs").as_uri() if bucket else None)
    for run, workflow in [("a", "w"), ("b", "x"), ("live", "w")]:
        await held(store, run, workflow=workflow, owner="o")
        then = "hold" if run == "live" else "end"
        await store.append(run, write(1, [BIG], "completed", then=then))
    await store.post("live", "c")
    assert await store.read("a", 1) == [BIG]
    assert len(list(tmp_path.glob("blobs/*/*"))) == 3 * bucket
    assert await store.purge(time.time() - 999) == 0
    assert await store.purge(time.time() + 999, "w") == 1
    assert await store.purge(float("inf")) == 1
    assert await ids(store) == ["live"]
    assert await store.delete("live")
    with pytest.raises(Fenced):
        await store.append("live", write(2, [BIG]))
    assert place.traces() == list(tmp_path.glob("blobs/*")) == []


async def test_a_full_inbox_refuses_an_offer_but_not_its_repeat_or_a_post(store):
    await held(store)
    assert await store.offer("a", "1", 2) and await store.offer("a", "2", 2)
    with pytest.raises(InboxFull):
        await store.offer("a", "3", 2)
    assert await store.offer("a", "2", 2) and await store.post("a", "4")
    assert set(await store.renew("a", "t")) == {"1", "2", "4"}
    assert not await store.offer("unknown", "1", 2)


async def test_a_snapshot_is_replaced_and_goes_with_its_run(store, place):
    await store.save_snapshot("a", "of no run")
    await held(store)
    assert await store.snapshot("a") is None
    for text in ("é", BIG):
        await store.save_snapshot("a", text)
        assert await store.snapshot("a") == text
    await store.delete("a")
    assert await store.snapshot("a") is None and place.traces() == []
