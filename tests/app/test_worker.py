import asyncio
import gc
import signal
import subprocess
import sys
from datetime import timedelta

import errands as module
import pytest
import redis
from errands import errands, errands_at
from redis_server import RedisServer, free_port

from phasegate.app import queue
from phasegate.app.queue import queue_waker, run_worker
from phasegate.fsm import Controller
from phasegate.fsm.fold import Fold
from phasegate.fsm.runtime import scheduler

STREAM = "phasegate:queue:errands:stream"


async def lost(run_id):
    """A wake-up that never arrives."""


@pytest.fixture
async def client(tmp_path):
    """A controller that drives nothing itself."""
    async with Controller(errands, store=tmp_path / "runs.db", wake=lost) as controller:
        yield controller


@pytest.fixture
def launch(tmp_path):
    started = []

    def launch(*flags, store=tmp_path / "runs.db", **env):
        command = [sys.executable, module.__file__, "worker", f"{module.__file__}:errands"]
        command += ["--store", store, *flags]
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def no_sweeps(monkeypatch):
    async def nothing(self):
        pass

    monkeypatch.setattr(scheduler.Scheduler, "sweep", nothing)


async def submit(controller, **state):
    return (await controller.start("Go", state=state, wait=False)).id


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


async def reaches(controller, status, *run_ids):
    async def there():
        return all([(await controller.get(each)).status == status for each in run_ids])

    await until(there)


async def calling(controller, *run_ids):
    async def begun():
        return all([(await controller.get(each)).calls for each in run_ids])

    await until(begun)


async def exits(process):
    return (await asyncio.to_thread(process.communicate, timeout=60))[1]


async def test_the_queue_alone_carries_starts_and_commands(redis_url, no_sweeps):
    async with (
        queue_waker(redis_url, "errands") as wake,
        Controller(errands, store=redis_url, wake=wake) as controller,
    ):
        starts = [
            controller.start("Go", key="k", state={"wait": True}, wait=False) for _ in range(50)
        ]
        (run_id,) = {run.id for run in await asyncio.gather(*starts)}
        assert [(run.id, run.calls) for run in await controller.runs()] == [(run_id, [])]
        async with run_worker(controller, redis_url):
            await reaches(controller, "waiting", run_id)
            await controller.signal(run_id, "go", wait=False)
            await reaches(controller, "completed", run_id)
        assert len((await controller.get(run_id)).calls) == 2


async def test_the_queue_works_on_a_cluster(tmp_path, no_sweeps):
    settings = ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
    settings += ["--cluster-announce-ip", "127.0.0.1"]
    with RedisServer(tmp_path, *settings) as server, redis.Redis.from_url(server.url) as node:
        node.execute_command("CLUSTER ADDSLOTS", *range(16384))

        async def formed():
            return node.cluster("info")["cluster_state"] == "ok"

        await until(formed)
        async with (
            queue_waker(server.url, "errands") as wake,
            Controller(errands, store=server.url, wake=wake) as controller,
            run_worker(controller, server.url),
        ):
            await reaches(controller, "completed", await submit(controller))


async def test_a_burst_of_wake_ups_loses_none(redis_url, monkeypatch):
    monkeypatch.setattr(queue, "WAKE_SECONDS", 60)
    async with queue_waker(redis_url, "errands") as wake:
        await asyncio.gather(*(wake(f"run-{number}") for number in range(300)))
    with redis.Redis.from_url(redis_url) as server:
        assert server.xlen(STREAM) == 300


async def test_sweeps_find_lost_wake_ups_and_add_nothing_to_the_queue(redis_url, caplog):
    async with Controller(errands, store=redis_url, wake=lost) as controller:
        run_ids = [await submit(controller) for _ in range(10)]
        async with run_worker(controller, redis_url), run_worker(controller, redis_url):
            await reaches(controller, "completed", *run_ids)
        assert {len(run.calls) for run in await controller.runs()} == {2}
    with redis.Redis.from_url(redis_url) as server:
        assert (
            not server.exists(STREAM) or server.xinfo_stream(STREAM)["last-generated-id"] == b"0-0"
        )
    assert "appendonly no" in caplog.text


async def test_a_wake_up_that_fails_loses_nothing(tmp_path, caplog):
    with RedisServer(tmp_path) as server:
        async with (
            queue_waker(server.url, "errands") as wake,
            Controller(errands, store=tmp_path / "runs.db", wake=wake) as controller,
        ):
            server.kill()
            run_id = await submit(controller)
            assert f"Run {run_id} is stored" in caplog.text
            async with run_worker(controller):
                await reaches(controller, "completed", run_id)


async def test_the_queue_works_again_after_redis_restarts(tmp_path, no_sweeps):
    with RedisServer(tmp_path) as server:
        async with (
            queue_waker(server.url, "errands") as wake,
            Controller(errands, store=server.url, wake=wake) as controller,
            run_worker(controller, server.url),
        ):
            await reaches(controller, "completed", await submit(controller))
            server.kill()
            await asyncio.to_thread(server.start)
            await reaches(controller, "completed", await submit(controller))


async def test_after_an_outage_a_live_driver_gets_to_renew_first(client, monkeypatch):
    monkeypatch.setattr(scheduler, "OUTAGE_SECONDS", 0)
    monkeypatch.setattr(scheduler, "RENEW_SECONDS", 0.01)
    renewed, orphan = await submit(client), await submit(client)
    answers = [[renewed, orphan]]

    async def due(*_):
        return answers.pop() if answers else [orphan]

    monkeypatch.setattr(client.store, "due", due)
    async with run_worker(client):
        await reaches(client, "completed", orphan)
    assert not (await client.get(renewed)).calls


async def test_a_waiting_run_holds_no_slot_and_no_memory(client):
    run_ids = [await submit(client, wait=True) for _ in range(3)]

    async def forgotten():
        gc.collect()
        return not any(type(o) is Fold and o.id in run_ids for o in gc.get_objects())

    async with run_worker(client, concurrency=1):
        await reaches(client, "waiting", *run_ids)
        await until(forgotten)


async def test_a_wait_expires_with_no_command():
    async with Controller(errands_at(patience=0.1), store=":memory:") as controller:
        run = await controller.start("Go", state={"wait": True})
        async with run_worker(controller):
            await reaches(controller, "gave_up", run.id)


async def test_no_more_runs_are_driven_than_the_concurrency(client):
    first, second, third = [await submit(client, nap=600) for _ in range(3)]
    async with run_worker(client, concurrency=2, drain=0):
        await calling(client, first, second)
        await asyncio.sleep(2 * queue.POLL_SECONDS)
        assert not (await client.get(third)).calls
    assert await client.store.due("errands") == [
        first,
        second,
        third,
    ]  # Released, not left to lapse.


async def test_refused_runs_are_reported_once_and_hold_up_no_other(caplog):
    async with Controller(errands, store=":memory:", wake=lost) as old:
        refused = [await submit(old) for _ in range(120)]
        async with Controller(errands_at(2), store=old.store, wake=lost) as new, run_worker(new):
            await reaches(new, "completed", await submit(new))
            await asyncio.sleep(1.3)  # They have been tried again by now.
        assert caplog.text.count("no migration from version 1") == 120
        assert [len(await old.store.read(run_id)) for run_id in refused] == [1] * 120


async def test_retention_leaves_no_key_of_an_ended_run(redis_url, monkeypatch, no_sweeps):
    monkeypatch.setattr(queue, "PURGE_SECONDS", 0.05)
    async with (
        queue_waker(redis_url, "errands") as wake,
        Controller(errands, store=redis_url, wake=wake) as controller,
    ):
        ended, waiting = await submit(controller), await submit(controller, wait=True)
        async with run_worker(controller, redis_url, retain=timedelta(days=1)):
            await reaches(controller, "completed", ended)
            await reaches(controller, "waiting", waiting)

        async def purged():
            with redis.Redis.from_url(redis_url, decode_responses=True) as server:
                keys = server.keys(f"*{ended}*") + server.keys("*:errands:runs:*")
                return not keys and not server.xlen(STREAM)

        assert len(await controller.runs()) == 2
        async with run_worker(controller, redis_url, retain=timedelta(0)):
            await until(purged)
        assert [run.id for run in await controller.runs()] == [waiting]


async def test_sigterm_finishes_the_call_under_way_and_starts_no_other(client, launch):
    run_id, process = await submit(client, nap=1.5), launch()
    await calling(client, run_id)
    process.send_signal(signal.SIGTERM)
    assert "Stopped." in await exits(process)
    run = await client.get(run_id)
    assert (process.returncode, {call.outcome for call in run.calls}) == (0, {"ok"})
    assert (run.status, await client.store.due("errands")) == ("running", [run_id])


async def test_a_second_signal_cuts_the_drain_short(client, launch):
    run_id, process = await submit(client, nap=600), launch("--drain", "600")
    await calling(client, run_id)
    process.send_signal(signal.SIGTERM)
    while "Finishing" not in await asyncio.to_thread(process.stderr.readline):
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    await exits(process)
    last = (await client.store.read(run_id))[-1]
    assert (process.returncode, '"cause":"stop"' in last) == (0, True)


@pytest.mark.slow
async def test_a_run_that_kills_its_workers_fails_alone(client, launch):
    before = await submit(client, nap=0.6)
    poison = await submit(client, nap=0.1, fate="poison")
    after = await submit(client, nap=0.6)
    for _ in range(5):
        await exits(process := launch())
        assert process.returncode == 9
    async with run_worker(client):
        await reaches(client, "failed", poison)
        await reaches(client, "completed", before, after)
    assert "died 5 times" in (await client.get(poison)).reason


async def test_a_worker_whose_event_loop_hangs_exits_and_shows_where(client, launch):
    await submit(client, fate="hang")
    process = launch(HUNG_SECONDS="1.5")
    assert "Timeout" in await exits(process)
    assert process.returncode == 1


@pytest.mark.parametrize("options", [{"concurrency": 0}, {"retain": timedelta(days=-1)}])
async def test_limits_that_make_no_sense_are_refused(client, options):
    with pytest.raises(ValueError, match="A worker needs"):
        async with run_worker(client, **options):
            pass
