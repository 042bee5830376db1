"""The operator's inbox and search, on each kind of store."""

import asyncio
import time

import pytest
from pydantic import BaseModel, SecretStr
from trees import World, chief
from web_service import refunds

from phasegate.fsm import Controller, Workflow
from phasegate.fsm.runtime import worklist
from phasegate.fsm.runtime.stored import StoredRuns
from phasegate.models import ScriptedModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.store import Listing, Remainder, Store, open_store, summaries
from phasegate.store.memory import MemoryStore


class OwnStore(MemoryStore):
    """It has only the methods that a store must have."""

    create_with, tags_of = Store.create_with, Store.tags_of


@pytest.fixture(params=["own", "memory", "file", "redis", "postgres"])
async def c(request, tmp_path, monkeypatch):
    monkeypatch.setattr(worklist, "BATCH", 2)
    urls = {"own": ":memory:", "memory": ":memory:", "file": tmp_path / "runs.db"}
    url = urls.get(request.param) or request.getfixturevalue(f"{request.param}_url")
    store = OwnStore() if request.param == "own" else open_store(url)
    async with Controller(refunds, store=store) as controller:
        yield controller
    await store.aclose()


async def start(c, message, **given):
    await asyncio.sleep(0.002)  # So that no two are created in the same millisecond.
    return await c.start(message, **given)


async def inbox(c):
    return [(each.id, *each.kinds) for each in (await c.worklist.waiting("refunds")).entries]


async def found(c, text, **given):
    return [each.id for each in (await c.worklist.search(text, "refunds", **given)).entries]


async def test_the_inbox_has_all_that_needs_an_operator_oldest_first(c):
    assert await inbox(c) == []
    lost, asked = await start(c, "#lost"), await start(c, "It broke")
    paused = await start(c, "#1", budget=Budget(steps=1))
    paid = await start(c, "#2")
    assert await inbox(c) == [(lost.id, "approval"), (paused.id, "paused"), (paid.id, "approval")]

    await c.approve(paid.id, paid.pending[0].id)  # It now waits for the bank's signal.
    await c.approve(lost.id, lost.pending[0].id)
    await c.cancel(lost.id)
    await c.send(asked.id, "It is #3")
    assert await inbox(c) == [(lost.id, "outcome"), (asked.id, "approval"), (paused.id, "paused")]

    await c.delete(lost.id)
    page = await StoredRuns(c.store).worklist.waiting(limit=1)
    assert (page.total, page.more, page.complete) == (2, True, True)
    assert [(e.request, e.latest, e.needs[:8]) for e in page.entries] == [
        ("It broke", "It is #3", "pay_back")
    ]


async def test_a_search_by_id_key_label_and_words(c):
    kettle = await start(c, "My KETTLE leaks", key="order/7", owner="ana", labels={"shop": "A-17"})
    cafe = await start(c, "Les cafés, 水壶坏了", labels={"shop": "A-170"})
    await c.send(kettle.id, "and the lid, 100%")
    expected = {
        kettle.id: [kettle.id],
        kettle.id[:9]: [kettle.id],
        kettle.id[9:]: [],
        f"{cafe.id}-2.0": [cafe.id],  # A call's idempotency key.
        "order/7": [kettle.id],
        "ana": [kettle.id],
        "shop=A-170": [cafe.id],
        "a-17": [cafe.id, kettle.id],
        " lid  kettle ": [kettle.id],
        "lid cafe": [],
        "CAFE": [cafe.id],
        "坏了": [cafe.id],
        "Which order": [],  # The assistant's words.
        "% ' \" * \x00 \\": [],
        "": [],
    }
    assert {text: await found(c, text) for text in expected} == expected
    assert await found(c, "shop", limit=1) == [cafe.id]
    assert await found(c, "a-17", limit=1) == [kettle.id]  # The whole word, not the newer run.
    await c.cancel(cafe.id)
    assert await found(c, "shop", status="waiting") == [kettle.id]
    assert (await c.worklist.search(kettle.id, "another")).entries == []
    with pytest.raises(ValueError, match="at most 20 words"):
        await found(c, " ".join(map(str, range(21))))

    await c.delete(kettle.id)
    assert await found(c, "kettle") == await found(c, "order/7") == []


async def test_unreadable_runs_hide_no_others_and_are_logged_once(c, caplog):
    run = await start(c, "#1")
    for name in "vwxyz":
        await c.store.create(Listing(name, "refunds", None, "waiting", time.time(), 1), ["{"])
    assert await inbox(c) == await inbox(c) == [(run.id, "approval")]
    assert caplog.text.count("Run x cannot be read") == 1


async def test_an_unchanged_run_is_read_once_and_impatience_loses_nothing(c, monkeypatch):
    monkeypatch.setattr(summaries, "SETTLE_SECONDS", 0)
    runs, read, go = [await start(c, f"#{n}") for n in range(5)], [], asyncio.Event()

    async def slowly(run_id):
        await go.wait()
        read.append(run_id)
        return await c._read(run_id)

    listing = worklist.Worklist(c.store, slowly)
    assert not (await listing.waiting(patience=0.01)).complete
    go.set()
    for _ in range(2):
        assert (await listing.waiting()).total == 5
    assert sorted(read) == sorted(run.id for run in runs)


async def test_a_tree_is_listed_once_by_its_root():
    async with Controller(chief(), store=":memory:", deps=World()) as c:
        run = await c.start("pay 1,a;pay 2")
        (entry,) = (await c.worklist.waiting()).entries
        assert (entry.id, entry.needs.count("pay(amount=")) == (run.id, 2)
        assert [each.id for each in (await c.worklist.search("pay")).entries] == [run.id]


async def test_a_secret_is_neither_shown_nor_found():
    class Login(BaseModel):
        password: SecretStr = SecretStr("")

    asks = Phase("ask", "Ask.", asks_user=True, exits=[Exit("done", offer="Done.")])
    flow = Workflow("login", state=Login, phases=[asks], model=ScriptedModel(["And?"]))
    async with Controller(flow, store=":memory:") as c:
        await c.start("mine is hunter22", state={"password": "hunter22"})
        assert (await c.worklist.search("hunter22")).entries == []
        assert (await c.worklist.search("mine")).entries[0].request == "mine is **********"


async def test_an_outcome_that_release_0_1_0_ended_a_run_with_is_listed_and_resolved(c):
    async with Controller(refunds, store=":memory:") as other:
        run = await other.start("#lost")
        await other.approve(run.id, run.pending[0].id)
        run = await other.cancel(run.id)
        (listing,), events = await other.store.listings(), await other.store.read(run.id)
    await c.store.adopt(listing, events, Remainder(ended=listing.updated))
    assert await inbox(c) == [(run.id, "outcome")]
    run = await c.resolve(run.id, run.pending[0].id, "happened", state={"paid": True})
    assert (run.status, run.state.paid, await inbox(c)) == ("cancelled", True, [])
