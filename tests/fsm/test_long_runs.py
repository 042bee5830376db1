"""A long conversation costs what a short one does, and its caches never change the answer."""

import pytest
from flows import DONE, Clock, everything, flow, journal, noting, phase, playing, single
from hypothesis import given, settings
from hypothesis import strategies as st

from phasegate.fsm import Controller, UnknownRun
from phasegate.fsm.runtime import folds
from phasegate.models import Call
from phasegate.phases import Budget, Exit
from phasegate.store import StoreError
from phasegate.store.memory import MemoryStore

MANY = Budget(steps=10_000)
CHAT = flow(phase(asks_user=True, context=2000), budget=MANY)


class Counting(MemoryStore):
    lines = 0

    async def read(self, *args, **options):
        self.lines += len(lines := await super().read(*args, **options))
        return lines


def talking(workflow=CHAT, store=":memory:", **options):
    return playing(workflow, lambda request: "And then?", store, **options)


async def talk(controller, turns, **start):
    run = await controller.start("The first message", **start)
    for number in range(turns):
        run = await controller.send(run.id, f"Message {number:03}")
    return run


async def without_caches(store, run_id):
    await store.save_snapshot(run_id, "")
    return await Controller(CHAT, store=store).get(run_id)


async def test_a_command_reads_only_the_end_of_the_journal():
    store = Counting()
    async with talking(store=store) as same, talking(store=store) as new:
        run = await talk(same, 150)
        for controller, most in (same, 4), (new, folds.LONG + 8):
            store.lines = 0
            await controller.send(run.id, "More")
            assert store.lines <= most
        for read in same.runs, lambda: same.get(run.id), lambda: same.wait(run.id):
            store.lines = 0
            await read()
            assert store.lines <= 8
        last = [event async for event in same.events(run.id, start=605)]
        assert store.lines < 20 and last == (await journal(same, run.id))[605:]
        assert await same.get(run.id) == await without_caches(store, run.id)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: "",
        lambda text: "nonsense",
        lambda text: text[: len(text) // 2],
        lambda text: text.replace("Message 001", "Massage 001"),
        lambda text: "f" + text.replace('"steps":', '"steps":9'),
    ],
)
async def test_a_damaged_snapshot_is_ignored_and_replaced(spoil):
    async with talking() as c:
        run = await talk(c, 30)
        await c.store.save_snapshot(run.id, bad := spoil(await c.store.snapshot(run.id)))
        async with talking(store=c.store) as new:
            assert await new.get(run.id) == run
            await new.send(run.id, "More")
        assert "Message 001" in everything(new.asked[0])
        assert await c.store.snapshot(run.id) != bad


async def test_so_is_one_from_other_code_or_of_another_run(monkeypatch):
    store = Counting()
    async with talking(store=store) as c:
        run, other = await talk(c, 30), await talk(c, 1)
    await store.save_snapshot(other.id, await store.snapshot(run.id))
    assert await Controller(CHAT, store=store).get(other.id) == other
    monkeypatch.setattr(folds, "_code", lambda: "another release")
    store.lines = 0
    assert await Controller(CHAT, store=store).get(run.id) == run and store.lines > 120


async def test_a_snapshot_that_cannot_be_saved_harms_nothing():
    class Full(MemoryStore):
        async def save_snapshot(self, run_id, text):
            raise StoreError("Full.")

    async with talking(store=Full()) as c:
        assert (await talk(c, 30)).usage.steps == 31


async def test_a_kept_run_that_another_process_deleted_or_replaced_is_not_used():
    async with talking(clock=Clock()) as c, talking(store=c.store, clock=Clock()) as other:
        run = await talk(c, 30, key="k")
        await other.delete(run.id)
        again = await talk(other, 35, key="k", state={"count": 7})
        assert await c.get(run.id) == again
        await other.delete(run.id)
        with pytest.raises(UnknownRun):
            await c.get(run.id)


async def test_a_caller_cannot_spoil_a_kept_run():
    async with talking() as c:
        run = await talk(c, 30, options={"shops": ["a"]})
        run.options["shops"].append("b")
        run.path.clear()
        assert await c.get(run.id) == await without_caches(c.store, run.id)


@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["send", "note", "get"])), min_size=8))
async def test_three_controllers_with_caches_agree_with_the_whole_fold(commands):
    def reply(request):
        return noting(len(request.messages)) if request.messages[-1].content == "note" else "So?"

    store = MemoryStore()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folds, "LONG", 6)
        async with (
            playing(CHAT, reply, store) as a,
            playing(CHAT, reply, store) as b,
            playing(CHAT, reply, store) as c,
        ):
            run = await a.start("Hello")
            for who, what in commands:
                one = (a, b, c)[who]
                run = await (one.get(run.id) if what == "get" else one.send(run.id, what))
    assert run == await without_caches(store, run.id)


@pytest.mark.parametrize("visits", ["one", "one for each message"])
async def test_requests_and_storage_stay_bounded(visits):
    again = [] if visits == "one" else [Exit("work", offer="Next.")]
    workflow = flow(phase(asks_user=True, context=2000, exits=[DONE, *again]), budget=MANY)

    def reply(request):
        fresh = c.leaves and again
        c.leaves = False
        return Call("go_to_work") if fresh else "And then?"

    async with playing(workflow, reply) as c:
        c.leaves, sizes = False, []
        run = await c.start("The first message")
        for number in range(240):
            c.leaves = True
            await c.send(run.id, f"Message {number:03} " * 5)
            if number % 80 == 79:
                sizes.append(len("".join(await c.store.read(run.id))))
    last = everything(c.asked[-1])
    assert "The first message" in last and "Message 239" in last and "Message 238" in last
    assert "Message 100" not in last and max(len(everything(r)) for r in c.asked) < 4500
    assert sizes[2] - sizes[1] < 1.1 * (sizes[1] - sizes[0])


async def test_messages_that_the_model_has_not_read_are_never_dropped():
    async def nobody(run_id): ...

    async with talking(single(asks_user=True, context=100), wake=nobody) as c:
        run = await c.start("Hello")
        for number in range(5):
            await c.send(run.id, f"Unread {number} " * 10, wait=False)
        await c.drive(run.id)
    assert all(f"Unread {number}" in everything(c.asked[-1]) for number in range(5))
