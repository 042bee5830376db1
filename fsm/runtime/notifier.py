"""Calls the workflow's `on_rest` hook at least once for each rest, whatever crashes.

1. The write that stores a rest also makes the run due at once, and leaves an ended run open.
2. `notify` takes the lease again, and calls the hook.
3. Its own write records the call, and sets the run's real timer or closes the run.

After a crash between 1 and 3 the run is still due, so a sweep comes back to step 2.
"""

import asyncio
from hashlib import blake2b

from ...phases.perform.hooked import HOOK_SECONDS
from ...tools.execute import invoke
from ...tools.text import explain, trace
from ..events import Notified
from ..fold import Fold
from ..run import to_run
from ..workflow import Workflow
from .lease import Lease

LONGEST_DELAY = 3600.0  # Seconds between the calls of a hook that keeps failing.


def rest_key(fold: Fold) -> str:
    """Names a rest by what it is for, so that it stays the same if the run rests for it again."""
    awaited = [pending.id for pending in fold.pending]
    tries = len(fold.commands.taken) if fold.status == "paused" else 0
    what = blake2b(repr((len(fold.path), awaited, tries)).encode(), digest_size=6).hexdigest()
    return f"{fold.id}-{fold.status}-{what}"


async def notify(lease: Lease, workflow: Workflow) -> None:
    """Steps 2 and 3. If another driver has the run, they are left to that one."""
    fold, hook = lease.fold, workflow.plan.hooks.get("on_rest")
    if await lease.acquire() is None:
        return
    heart = asyncio.create_task(lease.keep_alive(asyncio.Event()))
    try:
        if fold.status == "running":
            await lease.release()
            return
        notified = Notified(key=rest_key(fold))
        if hook and notified.key != fold.notices.last:
            try:
                async with asyncio.timeout(HOOK_SECONDS):
                    await invoke(hook, to_run(fold, workflow), notified.key)
            except Exception as error:
                notified.error, notified.traceback = explain(error), trace(error)
            lease.skip_time()  # The hook is not the run's work.
            lease.record(notified)
        delay = min(2.0 ** min(fold.notices.failures, 20), LONGEST_DELAY)
        await lease.settle(retry_at=lease.now() + delay if notified.error else None)
    except BaseException:
        await lease.release()
        raise
    finally:
        heart.cancel()
