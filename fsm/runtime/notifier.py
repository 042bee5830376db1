"""Calls the workflow's `on_rest` hook at least once for each rest, whatever crashes.

1. The write that stores a rest also makes the run due at once, and leaves an ended run open.
2. `notify` takes the lease again, and calls the hook.
3. Its own write records the call, and sets the run's real timer or closes the run.

After a crash between 1 and 3 the run is still due, so a sweep comes back to step 2. The hook may
have caused that crash, so it is recorded as a failed call, and the next call waits its delay.

The same steps take a child's report to its parent, and an ended parent's cancels to its children.
An ended run also stays open while an outcome is unknown, and takes the resolution in step 2.
"""

import asyncio
from hashlib import blake2b

from ...phases.perform.hooked import HOOK_SECONDS, run_hook
from ...tools.text import explain, trace
from ..events import Notified
from ..fold import FINAL, Fold
from ..run import to_run
from ..workflow import Workflow
from .courier import Courier
from .lease import Lease

LONGEST_DELAY = 3600.0  # Seconds between the calls of a hook that keeps failing.


def rest_key(fold: Fold) -> str:
    """The key of the run's present rest. It is the same if the run wakes and has nothing to do."""
    awaited, said = [p.id for p in fold.pending], len(fold.progress.conversation.messages)
    awaited = [] if fold.status in FINAL else awaited  # A late resolution is no second end.
    tries = len(fold.commands.taken) if fold.status == "paused" or fold.link else 0
    what = repr((len(fold.path), fold.usage.steps, said, awaited, tries))
    return f"{fold.id}-{fold.status}-{blake2b(what.encode(), digest_size=6).hexdigest()}"


async def notify(lease: Lease, workflow: Workflow | None, courier: Courier, died_at: str) -> bool:
    """Steps 2 and 3, unless another driver has the run. True if a command has come meanwhile.

    `died_at` is the key of the rest at which the run's last driver died, or "". With no
    `workflow`, a hook that is owed is left for a process that has it.
    """
    fold, hook = lease.fold, workflow.plan.hooks.get("on_rest") if workflow else None
    if await lease.acquire() is None:
        return False
    heart = asyncio.create_task(lease.keep_alive(asyncio.Event()))
    try:
        if fold.status == "running":
            await lease.release()
            return False
        notified = Notified(key=rest_key(fold))
        if fold.status in FINAL:
            lease.take_commands(None)
        await courier.deliver(lease, None)
        if fold.link and notified.key != fold.notices.last:
            notified.error = "" if await courier.tell_parent(fold) else "its parent is not stored"
            lease.record(notified)
        elif hook and notified.key != fold.notices.last:
            if notified.key == died_at:
                notified.error, notified.crashed = "the process that was calling it died", True
            else:
                try:
                    await run_hook(hook, to_run(fold, workflow), notified.key, seconds=HOOK_SECONDS)
                except Exception as error:
                    notified.error, notified.traceback = explain(error), trace(error)
            lease.skip_time()  # The hook is not the run's work.
            lease.record(notified)
        delay = min(2.0 ** min(fold.notices.failures, 20), LONGEST_DELAY)
        left = fold.notices.wanted and not (workflow or fold.link)
        await lease.settle(lease.now() + delay * (not left) if notified.error or left else None)
        return bool(lease.inbox)
    except BaseException:
        await lease.release()
        raise
    finally:
        heart.cancel()
