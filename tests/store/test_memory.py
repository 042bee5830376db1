"""The store in memory stands in for the others in tests, so it must answer as they do."""

import asyncio
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from store_steps import listing

from phasegate.store import StoreError, Write, open_store
from phasegate.store.memory import MemoryStore
from phasegate.store.sqlite import SQLiteStore

RUNS, TOKENS, FEW = st.sampled_from("aab"), st.sampled_from("ttu"), st.integers(0, 2)
WRITES = st.builds(
    Write,
    id=st.sampled_from("1234"),
    token=TOKENS,
    position=FEW,
    events=st.sampled_from([(), ("e",)]),
    status=st.sampled_from(["running", "waiting"]),
    consume=FEW,
    then=st.sampled_from(["hold", "hold", "release", "end"]),
    wake_at=st.sampled_from([None, 5.5, 30.5]),
)
CALLS = st.one_of(
    st.tuples(st.just("create"), RUNS.map(listing), st.just([])),
    st.tuples(st.just("post"), RUNS, st.just("c")),
    st.tuples(st.just("acquire"), RUNS, TOKENS, FEW),
    st.tuples(st.just("append"), RUNS, WRITES),
    st.tuples(st.just("append"), st.just("a"), WRITES),
    st.tuples(st.sampled_from(["renew", "release"]), RUNS, TOKENS),
    st.tuples(st.just("purge"), st.integers(0, 40)),
)


async def answers(open, calls):
    now, said = 0, []
    store = open(clock=lambda: now)
    for seconds, (name, *arguments) in calls:
        now += seconds
        try:
            said.append(await getattr(store, name)(*arguments))
        except StoreError as error:
            said.append(repr(error))
        said += [await store.read("a"), await store.listings(), await store.backlog("w")]
        said.append(set(await store.due("w")))
    await store.aclose()
    return said


def test_it_answers_any_calls_as_sqlite_does(tmp_path):
    files = (tmp_path / f"{number}.db" for number in count())
    opening = [(0, ("create", listing(), [])), (0, ("acquire", "a", "t", 0))]

    @settings(max_examples=60, deadline=None, database=None, derandomize=True)
    @given(st.lists(st.tuples(st.sampled_from([1, 3, 9]), CALLS), min_size=10, max_size=25))
    def compare(calls):
        on_file = answers(lambda clock: SQLiteStore(next(files), clock=clock), opening + calls)
        assert asyncio.run(on_file) == asyncio.run(answers(MemoryStore, opening + calls))

    compare()


async def test_each_way_to_name_it_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ":memory:", "sqlite://:memory:", "sqlite:///:memory:":
        store = open_store(url)
        assert isinstance(store, MemoryStore) and await store.create(listing(), ["0"])
    assert list(tmp_path.iterdir()) == []


def test_sqlite_refuses_the_name():
    with pytest.raises(StoreError, match="open_store"):
        SQLiteStore(":memory:")
