"""A workflow for workers: its one call naps, hangs or kills the process, as the state says."""

import asyncio
import os
import time

from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool


class Errand(BaseModel):
    nap: float = 0
    fate: str = ""
    wait: bool = False
    done: int = 0


@tool(idempotent=True)
async def work(ctx: Context[Errand]):
    await asyncio.sleep(ctx.state.nap)
    if ctx.state.fate == "poison":
        os._exit(9)
    if ctx.state.fate == "hang":
        time.sleep(600)
    ctx.state.done += 1


def errands_at(version=1, patience=3600):
    calls = {"tools": [work], "calls": lambda state: [Call("work")]}
    first = [Exit("idle", when=lambda s: s.wait), Exit("again", when=lambda s: s.done > 0)]
    phases = [
        Phase("work", exits=first, **calls),
        Phase("idle", exits=[Exit("again", signal="go"), Exit("gave_up", after=patience)]),
        Phase("again", exits=[Exit("done", when=lambda s: s.done > 1)], **calls),
    ]
    return Workflow("errands", state=Errand, phases=phases, version=version)


errands = errands_at()

if __name__ == "__main__":  # The command line, with a brief lease and little patience with hangs.
    from phasegate.app import cli, loading
    from phasegate.app.commands import worker
    from phasegate.store.sqlite import SQLiteStore

    loading.load_store = lambda path: SQLiteStore(path, lease=0.2)
    worker.HUNG_SECONDS = float(os.environ.get("HUNG_SECONDS", worker.HUNG_SECONDS))
    cli.main()
