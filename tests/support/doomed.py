"""A gift run that dies at the write holding a text: `doomed.py STORE LOG TEXT before|after`."""

import asyncio
import os
import signal
import sys

from gift_shops import shop

from phasegate.fsm import Controller
from phasegate.gifts import Shops, workflow
from phasegate.gifts.offline import OfflineModel

REQUEST = "for my sister who loves camping, under $80"


def open_brief(url, lease=0.2):
    """A store whose leases lapse soon."""
    if url.startswith("redis"):
        from phasegate.store.redis import RedisStore

        return RedisStore(url, lease=lease)
    from phasegate.store.sqlite import SQLiteStore

    return SQLiteStore(url, lease=lease)


class Log:
    def __init__(self, path, name):
        self.path, self.name = path, name

    def append(self, _):
        with open(self.path, "a") as file:
            print(self.name, file=file)


async def run_gifts(store, log):
    class Logged(OfflineModel):
        async def complete(self, request):
            Log(log, f"model:{request.phase}").append(request)
            return await super().complete(request)

    shops = Shops(*(shop(name, log=Log(log, f"search_{name}")) for name in "ab"))
    async with Controller(workflow, store=store, deps=shops, model=Logged()) as controller:
        run = await controller.start(REQUEST, key=str(log))
        return run, [event async for event in controller.events(run.id)]


def main(url, log, mark, when):
    store = open_brief(url)
    append = store.append

    async def deadly(run_id, write):
        fatal = any(mark in event for event in write.events)
        if not fatal or when == "after":
            inbox = await append(run_id, write)
        if fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return inbox

    store.append = deadly
    asyncio.run(run_gifts(store, log))


if __name__ == "__main__":
    main(*sys.argv[1:])
