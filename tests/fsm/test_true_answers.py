"""A command's caller learns what really became of it."""

import asyncio

import pytest
from flows import FINISH, journal, playing, single

from phasegate.fsm import CommandError
from phasegate.fsm.commands import MOST_UNREAD
from phasegate.models import Call
from phasegate.store import InboxFull, StoreError
from phasegate.store.memory import MemoryStore
from phasegate.tools import tool

ASKING = single(asks_user=True)


@tool(approval=True)
def pay(): ...


async def nobody(run_id): ...


class Unlucky(MemoryStore):
    """`after_post` runs once, between a post and its reply, and may stand for the reply."""

    after_post = None

    async def _post(self, run_id, command, limit):
        posted = await super()._post(run_id, command, limit)
        mishap, self.after_post = self.after_post, None
        return await mishap(run_id, command) if mishap else posted


@pytest.mark.parametrize("events_lost", [0, 3])
async def test_a_command_that_a_failover_lost_raises(events_lost):
    async def fail_over(run_id, command):
        stored = store._runs[run_id]
        stored.inbox.clear()
        del stored.journal.entries[len(stored.journal.entries) - events_lost :]
        return True

    store = Unlucky()
    async with playing(ASKING, lambda request: "And?", store) as c:
        run = await c.start("Please")
        store.after_post = fail_over
        with pytest.raises(StoreError, match="lost a command"):
            await asyncio.wait_for(c.send(run.id, "That"), 5)
        await c.send(run.id, "That")
        assert [event.text for event in await journal(c, run.id, "said")] == ["That"]


@pytest.mark.parametrize("rival_first", [True, False])
async def test_a_post_that_is_repeated_after_a_lost_reply_gets_the_first_one_s_answer(rival_first):
    async def lose_the_reply(run_id, command):
        await c.drive(run_id)
        return await store.post(run_id, command)

    async def reject_first(run_id, command):
        await c.reject(run_id, run.pending[0].id, wait=False)
        if rival_first:
            store._runs[run_id].inbox.reverse()
        return await lose_the_reply(run_id, command)

    store = Unlucky()
    async with playing(single(pay), [Call("pay"), FINISH], store, wake=nobody) as c:
        run = await c.start("Please")
        store.after_post = reject_first
        (answer,) = await asyncio.gather(
            c.approve(run.id, run.pending[0].id), return_exceptions=True
        )
        paid = "pay" in [call.name for call in (await c.get(run.id)).calls]
    assert (isinstance(answer, CommandError), paid) == (rival_first, not rival_first)


async def test_a_store_that_fails_after_the_post_does_not_deny_it():
    async def fail(run_id, command):
        raise StoreError("The store is away.")

    store = Unlucky()
    async with playing(ASKING, ["Which?"], store) as c:
        run = await c.start("Please")
        store.after_post = fail
        with pytest.raises(StoreError, match=r"away\. The command may have been stored"):
            await c.send(run.id, "That")


async def test_an_approval_that_comes_behind_a_cancel_is_refused():
    async with playing(single(pay), [Call("pay")], wake=nobody) as c:
        run = await c.start("Please")
        sent = await c.cancel(run.id, wait=False)
        with pytest.raises(CommandError, match="cancelled"):
            await c.approve(run.id, run.pending[0].id)
        assert [event.id for event in await journal(c, run.id, "cancelled")] == [sent.command]


async def test_a_flood_has_one_task_and_a_limit_which_a_cancel_passes():
    async def think(request):
        await asyncio.Event().wait()

    async with playing(ASKING, think) as c:
        run = await c.start("Please", wait=False)
        while not c.asked:
            await asyncio.sleep(0)
        for number in range(MOST_UNREAD):
            await c.send(run.id, f"Message {number}", wait=False)
        with pytest.raises(InboxFull):
            await c.send(run.id, "One more", wait=False)
        assert len(c.dispatcher.background) == 1
        assert (await c.cancel(run.id)).status == "cancelled"
        assert len(await journal(c, run.id, "said")) == MOST_UNREAD


async def test_waiting_for_a_run_includes_the_commands_that_wait_for_a_worker():
    async with playing(ASKING, ["Which?", "And?"], wake=nobody) as c:
        run = await c.start("Please")
        await c.send(run.id, "That", wait=False)
        assert (await c.wait(run.id)).message == "And?"


async def test_a_caller_who_is_cancelled_as_it_gets_the_lease_leaves_the_run_free():
    class Cancelling(MemoryStore):
        async def acquire(self, *args):
            await super().acquire(*args)
            raise asyncio.CancelledError

    async with playing(ASKING, store=Cancelling()) as c:
        with pytest.raises(asyncio.CancelledError):
            await c.start("Please")
        assert len(await c.store.due("job")) == 1
