"""The shipped contract on every bundled store, and what those promise beyond it."""

import subprocess
import sys
import time

import pytest
from store_steps import BIG, held, ids, listing, write

from phasegate.store import Extras, Fenced, StoreError
from phasegate.store.contract import StoreContract

OWN_STORE = """
import pytest
from phasegate.store.contract import StoreContract
from phasegate.store.memory import MemoryStore

class NeverFences(MemoryStore):
    async def renew(self, run_id, token):
        return []

class TestMine(StoreContract):
    @pytest.fixture
    def make_store(self):
        return NeverFences
"""


class TestEveryStore(StoreContract):
    @pytest.fixture
    async def make_store(self, place):
        yield place.make
        store = place.open()  # Whatever the test did, deleting its runs leaves nothing behind.
        for run in await ids(store):
            assert await store.delete(run)
        assert place.traces() == []


def test_it_finds_a_fault_in_a_store_of_ones_own_with_no_plugin(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_mine.py").write_text(OWN_STORE)
    command = [sys.executable, "-m", "pytest", "-k", "keeps_the_driver or stale_token"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in report and "assert [] == ['c', 'd']" in report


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


async def test_files_go_to_the_bucket_and_leave_it_with_their_run(place, tmp_path):
    def objects():
        return sorted(path.read_bytes() for path in tmp_path.glob("blobs/*/*"))

    store, plain = place.open(blobs=(tmp_path / "blobs").as_uri()), place.open()
    assert await store.create_with(listing(), ["0"], Extras({"1": b"\xff1"}))
    assert not await store.create_with(listing(), ["0"], Extras({"9": b"of a repeat"}))
    await held(store, "b")
    await store.attach("b", {"2": b"\xff2"})
    await store.attach("gone", {"3": b"of no run"})
    assert objects() == [await store.file("a", "1"), await store.file("b", "2")]
    assert objects() == [b"\xff1", b"\xff2"]
    for attempt in plain.file("a", "1"), plain.delete("a"), plain.delete("b"):
        with pytest.raises(StoreError, match="Name it with `blobs`"):
            await attempt
    await store.append("b", write(status="completed", then="end"))
    assert await store.purge(float("inf")) == 1 and objects() == [b"\xff1"]
    assert await store.delete("a") and objects() == place.traces() == []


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


async def test_a_running_run_that_is_released_with_a_timer_is_not_due_before_it(store):
    """A parent waits so for its children. The shipped contract lets a store list it anyway."""
    for run, wake_at in {"parked": 1e12, "timed": 10, "posted": 1e12, "plain": None}.items():
        await held(store, run)
        await store.append(run, write(then="release", wake_at=wake_at))
    await store.post("posted", "c")
    assert sorted(await store.due("w")) == ["plain", "posted", "timed"]
    assert await store.backlog("w") == 3 and len(await ids(store, status="running")) == 4
