"""A reply's pieces and a tool's progress, for watchers here and elsewhere."""

import asyncio
import sys
from contextlib import asynccontextmanager

import pytest
from flows import FINISH, Clock, Job, playing, single
from store_steps import eventually

from phasegate.fsm import Controller, SyncController
from phasegate.fsm.runtime import news
from phasegate.models import Call, Reply, ScriptedModel, base
from phasegate.store import StoreError
from phasegate.store.memory import MemoryStore
from phasegate.tools import Context, tool

CHAT = single(asks_user=True)
DRIVER = """
import asyncio, sys
from phasegate.fsm import Controller, Workflow
from phasegate.models import Model, Reply
from phasegate.phases import Exit, Phase

class Slow(Model):
    name = "slow"
    async def complete(self, request):
        for piece in "Hel", "lo, ", "Ann":
            request.on_text(piece)
            print(flush=True)
            await asyncio.to_thread(input)
        return Reply("Hello, Ann")

async def main():
    talk = Phase("work", "Talk.", asks_user=True, exits=[Exit("done", offer="End.")])
    job = Workflow("job", phases=[talk])
    for url in sys.argv[1:]:
        async with Controller(job, model=Slow(), store=url) as c:
            await c.wait((await c.start("Hi", wait=False)).id)

asyncio.run(main())
"""


class Unscripted(ScriptedModel):
    """Hands each request's `on_text` to the test, and waits to be given the reply."""

    def __init__(self):
        super().__init__([])
        self.asked, self.replies = asyncio.Queue(), asyncio.Queue()

    async def complete(self, request):
        self.asked.put_nowait(request.on_text)
        return Reply(await self.replies.get())


class Screen:
    """What a front end would show of a run."""

    def __init__(self, controller, run_id, **options):
        self.text, self.events = "", []
        self.task = asyncio.create_task(self._watch(controller.events(run_id, **options)))

    async def _watch(self, events):
        async for event in events:
            self.events.append(event)
            if event.type == "text":
                self.text = event.text if event.restart else self.text + event.text

    @property
    def progress(self):
        return [event.text for event in self.events if event.type == "progress"]

    async def until(self, holds):
        async with asyncio.timeout(30):
            while not holds():
                await asyncio.sleep(0.005)

    async def shows(self, text):
        await self.until(lambda: self.text == text)


@asynccontextmanager
async def talking(store=None, **options):
    """A driver, its model, and another controller that shares only the store with it."""
    store, model = store or MemoryStore(), Unscripted()
    async with (
        Controller(CHAT, model=model, store=store, **options) as here,
        Controller(CHAT, store=store) as there,
    ):
        yield here, model, there


async def test_a_watcher_in_another_process_on_every_store(tmp_path, redis_url, postgres_url):
    urls = [str(tmp_path / "runs.db"), redis_url, postgres_url]
    command = (sys.executable, "-c", DRIVER, *urls)
    driver = await asyncio.create_subprocess_exec(*command, stdin=-1, stdout=-1)
    try:
        for url in urls:
            assert await driver.stdout.readline()
            async with playing(CHAT, store=url) as c:
                [run] = await c.runs()
                screen = Screen(c, run.id)
                for text in "Hel", "Hello, ", "Hello, Ann":
                    assert text == "Hel" or await driver.stdout.readline()
                    await screen.shows(text)
                    driver.stdin.write(b"\n")
                await screen.task
                kinds = [event.type for event in screen.events]
                assert kinds == ["started", "asked", "text", "text", "text", "replied", "rested"]
                assert await c.store.news_of([run.id]) == [None]
        assert await driver.wait() == 0
    finally:
        if driver.returncode is None:
            driver.kill()


async def test_a_late_watcher_gets_the_start_once_through_a_restart():
    async with talking() as (here, model, there):
        run = await here.start("Hi", wait=False)
        say = await model.asked.get()
        say("One, "), say("two, ")
        screens = [Screen(each, run.id) for each in (here, there)]
        for pieces, text in (["three."], "One, two, three."), (["", "Un, ", "deux"], "Un, deux"):
            for piece in pieces:
                say(piece)
            for screen in screens:
                await screen.shows(text)
        say(", trois.")  # Too late for a write to the store.
        model.replies.put_nowait("Un, deux, trois.")
        for screen in screens:
            await screen.task
            said = "".join("|" if e.restart else e.text for e in screen.events if e.type == "text")
            assert said == "One, two, three.|Un, deux, trois."
        assert not any('"text"' in line[:15] for line in await here.store.read(run.id))


async def test_a_takeover_takes_back_the_lost_reply_and_its_driver_is_not_heard():
    clock = Clock()
    store = MemoryStore(clock=clock)
    async with talking(store) as (old, frozen, there), talking(store) as (new, model, _):
        run = await old.start("Hi", wait=False)
        late = await frozen.asked.get()
        late("Lost. ")
        screens = [Screen(each, run.id) for each in (old, there)]
        for screen in screens:
            await screen.shows("Lost. ")
        clock.now += 60
        driving = asyncio.create_task(new.drive(run.id))
        (await model.asked.get())("Found. ")
        late("Ghost. ")
        for screen in screens:
            await screen.shows("Found. ")
        for each in model, frozen:
            each.replies.put_nowait("Found. ")
        await asyncio.gather(driving, *(screen.task for screen in screens))
        assert [screen.text for screen in screens] == ["Found. "] * 2


async def test_progress_outlasts_a_parallel_calls_result_and_needs_no_watcher_at_first():
    reports, gates = {}, {name: asyncio.Event() for name in "ab"}

    @tool(idempotent=True)
    async def scan(ctx: Context[Job], name: str) -> None:
        reports[name] = ctx.progress
        ctx.progress(f"{name}0"), ctx.progress(f"{name}1")
        await gates[name].wait()

    async def returned():
        return any('"returned"' in line for line in await here.store.read(run.id))

    calls = [Call("scan", {"name": name}) for name in "ab"]
    async with (
        playing(single(scan), [calls, FINISH]) as here,
        playing(CHAT, store=here.store) as there,
    ):
        waiting = asyncio.create_task(here.start("Scan"))
        [run] = await eventually(here.runs)
        await eventually(lambda: stored_news(here.store, run.id))
        gates["b"].set()
        await eventually(returned)
        screens = [Screen(each, run.id) for each in (here, there)]
        for expected in ["a1"], ["a1", "a2"]:
            for screen in screens:
                await screen.until(lambda: screen.progress == expected)  # noqa: B023
            reports["a"]("a2") if len(expected) == 1 else gates["a"].set()
        await asyncio.gather(waiting, *(screen.task for screen in screens))
        assert [screen.progress for screen in screens] == [["a1", "a2"]] * 2


async def stored_news(store, run_id):
    return (await store.news_of([run_id]))[0]


async def test_a_command_that_waits_streams_only_if_asked_or_watched():
    async def streams(command):
        model.replies.put_nowait("And?")
        run = await command
        await here.wait(run.id)
        return model.asked.get_nowait() is not None

    async def marked():
        return here.store._runs[run.id].watched

    async with talking(stream=True) as (here, model, _):
        assert await streams(here.start("Hi"))
    async with talking() as (here, model, there):
        assert await streams(here.start("Hi", wait=False))
        assert not await streams(here.start("Hi", key="k"))
        [run] = await here.runs(key="k")
        await Screen(there, run.id).task  # Reading the past is not watching.
        assert not await streams(here.send(run.id, "More"))
        screen = Screen(there, run.id, follow=True)
        await eventually(marked)
        assert await streams(here.send(run.id, "More"))
        screen.task.cancel()


def test_a_blocking_controller_takes_stream_too():
    model = ScriptedModel(["And?"])
    with SyncController(CHAT, model=model, store=":memory:", stream=True) as c:
        c.start("Hi")
    assert model.requests[0].on_text


async def test_writes_are_batched_bounded_and_hold_no_part_of_an_api_key(monkeypatch):
    class Recording(MemoryStore):
        async def put_news(self, run_id, token, text):
            writes.append(text)
            await super().put_news(run_id, token, text)

    writes, key = [], "sk-0123456789"
    monkeypatch.setattr(news, "LONGEST_REPLY", 100)
    base.KEYS.append(key)
    try:
        async with talking(Recording()) as (here, model, there):
            screen = Screen(there, (await here.start("Hi", wait=False)).id)
            say = await model.asked.get()
            say("It is sk-0123")
            await screen.shows("It is ")
            for piece in ["456789", *[" and"] * 200]:
                say(piece)
            await screen.until(lambda: len(screen.text) == 100)
            model.replies.put_nowait(f"It is {key}" + " and" * 200)
            await screen.task
    finally:
        base.KEYS.remove(key)
    assert screen.text == "It is [API key]" + " and" * 200
    assert len(writes) == 2 and "sk-" not in "".join(writes) and len(writes[1]) < 150


@pytest.mark.parametrize("fault", ["raises", "hangs"])
async def test_a_broken_channel_harms_neither_the_run_nor_its_watchers(fault, caplog):
    tried = {name: asyncio.Event() for name in ("put_news", "news_of")}

    def broken(name):
        async def method(*args):
            tried[name].set()
            if fault == "hangs":
                await asyncio.Event().wait()
            raise StoreError("Down.")

        return method

    store = MemoryStore()
    store.put_news, store.news_of = map(broken, tried)
    async with asyncio.timeout(30), talking(store) as (here, model, there):
        run = await here.start("Hi", wait=False)
        near, far = Screen(here, run.id), Screen(there, run.id)
        (await model.asked.get())("And?")
        await asyncio.gather(*(each.wait() for each in tried.values()))
        model.replies.put_nowait("And?")
        await asyncio.gather(near.task, far.task)
    assert (near.text, far.text, far.events[-1].status) == ("And?", "", "waiting")
    assert not caplog.records
