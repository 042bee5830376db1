"""The programs that test_fork.py runs. Each prints what a new reader finds in the store."""

import asyncio
import gc
import itertools
import os
import signal
import sys
import threading

from phasegate.store import Listing, StoreError, open_store


def create(store, run, event="0"):
    assert asyncio.run(store.create(Listing(run, "w", None, "running", 1, 1), [event]))


def show(url):
    """Print the runs from a new program, which knows only what is on the disk."""
    os.execv(sys.executable, [sys.executable, __file__, "runs", url])


def runs(url):
    print(*sorted(run.id for run in asyncio.run(open_store(url).listings())))


def in_child(work):
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        work()
        sys.stdout.flush()
        os._exit(0)  # As multiprocessing's children end, with nothing closed.
    return pid


def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def outlive(url, store, leave):
    """A child writes, the parent leaves, and the child writes again."""
    (written, tell), (left, stay) = os.pipe(), os.pipe()

    def child():
        os.close(stay)
        create(store, "child-1")
        os.write(tell, b".")
        os.read(left, 1)
        create(store, "child-2")
        show(url)

    pid = in_child(child)
    os.close(tell)
    os.read(written, 1)
    leave()
    os.close(stay)
    assert status(pid) == 0


def parent_leaves(url, how):
    create(store := open_store(url), "before")
    outlive(url, store, sys.exit if how == "exits" else lambda: asyncio.run(store.aclose()))


def dropped_store(url):
    gc.disable()
    create(open_store(url), "before")
    outlive(url, open_store(url), gc.collect)


def child_leaves(url):
    create(store := open_store(url), "before")
    if (pid := os.fork()) == 0:
        create(store, "child")
        asyncio.run(store.aclose())
        sys.exit()
    assert status(pid) == 0
    create(store, "parent")
    show(url)


def in_a_transaction(url):
    from phasegate.store.sqlite import SQLiteStore

    inside, forking = threading.Event(), threading.Event()

    def clock():  # A store asks the time inside its transactions.
        inside.set()
        forking.wait()
        return 1

    async def posts():
        slow = asyncio.create_task(store.post("a", "slow"))
        await asyncio.to_thread(inside.wait)
        both = asyncio.gather(slow, store.post("a", "queued"))
        await asyncio.sleep(0)
        queued.set()
        await both

    def child():
        os.read(done, 1)
        asyncio.run(store.post("a", "child"))

    create(open_store(url), "a")
    store, queued, (done, tell) = SQLiteStore(url, clock=clock), threading.Event(), os.pipe()
    (thread := threading.Thread(target=asyncio.run, args=(posts(),))).start()
    queued.wait()
    os.register_at_fork(before=threading.Timer(0.05, forking.set).start)
    pid = in_child(child)
    thread.join()
    os.write(tell, b".")
    assert status(pid) == 0
    print(*asyncio.run(store.acquire("a", "t", 0)).inbox)


def busy_parent(url):
    store, stop, busy, acknowledged = open_store(url), threading.Event(), threading.Event(), []

    async def parent():
        reader = asyncio.create_task(store.read("never", 0, wait=60))
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            assert await store.create(Listing(f"p{n}", "w", None, "running", 1, 1), [])
            acknowledged.append(f"p{n}")
            busy.set()
        reader.cancel()

    async def child(run):  # Only the poller can tell this reader of another store's write.
        reader = asyncio.create_task(store.read(run, 0, wait=600))
        await asyncio.sleep(0.02)
        await open_store(url).create(Listing(run, "w", None, "running", 1, 1), ["0"])
        assert await reader == ["0"]

    (thread := threading.Thread(target=asyncio.run, args=(parent(),))).start()
    busy.wait()
    children = [f"c{n}" for n in range(10)]
    pids = [in_child(lambda run=run: asyncio.run(child(run))) for run in children]
    stop.set()
    thread.join()
    print(*map(status, pids))
    found = asyncio.run(store.listings(limit=10**6))
    assert sorted(run.id for run in found) == sorted(acknowledged + children)


def sessions(url):
    store = open_store(url)

    def session():
        print(*asyncio.run(store._select("SELECT pg_backend_pid()")), flush=True)

    session()
    assert status(in_child(lambda: (session(), asyncio.run(store.aclose())))) == 0
    session()


def bucket(url, blobs):
    store, big = open_store(url, blobs=blobs), "é" * 40_000
    create(store, "before", big)

    def child():
        create(store, "child", big)
        assert asyncio.run(store.read("before")) == [big]
        asyncio.run(store._bucket.clear("before"))
        print("child")
        try:
            asyncio.run(store.read("before"))
        except StoreError as error:
            print("missing" if "missing" in str(error) else error)

    assert status(in_child(child)) == 0
    assert asyncio.run(store.read("child")) == [big]


def controllers(url):
    from phasegate.fsm import Controller, SyncController, Workflow
    from phasegate.phases import Exit, Phase

    flow = Workflow("w", phases=[Phase("p", exits=[Exit("done")])])
    blocking, plain = SyncController(flow, store=open_store(url)), Controller(flow, store=url)

    def use():
        blocking.start("Hi")
        asyncio.run(plain.start("Hi"))

    use()
    pid = in_child(use)
    use()
    blocking.close()
    asyncio.run(plain.aclose())
    assert status(pid) == 0
    print(*(run.status for run in asyncio.run(open_store(url).listings())))


globals()[sys.argv[1]](*sys.argv[2:])
