"""`Courier`: carries commands and reports between the runs of a tree. See `fsm/tree/`."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from ...models import Message
from ...phases.child import ChildTool
from ...phases.events import Event
from ...store import StoreError
from ...tools import Tool
from .. import events as ev
from ..fold import FINAL, Fold
from ..journal import encode
from ..migrate import fit
from ..run import Run, to_run
from ..tree.routing import parent_of
from .binding import Binding
from .files import contents
from .lease import Lease
from .new_run import started

if TYPE_CHECKING:
    from .dispatcher import Dispatcher

Follow = Callable[[str], Awaitable[object]]  # Has a run driven soon, given its id.


@dataclass
class Courier:
    """All that it does may be repeated after a crash."""

    dispatcher: "Dispatcher"
    follow: Follow

    async def deliver(self, lease: Lease, binding: Binding | None) -> None:
        """Empty a run's outbox, once its journal has what filled it."""
        fold, parcels = lease.fold, defaultdict[str, list[ev.AnyCommand]](list)
        if not fold.children.outbox:
            return
        await lease.flush()
        for key, command in fold.children.outbox:
            parcels[key].append(command)
        for key, commands in parcels.items():
            child = fold.progress.calls[key].child
            digests = {file.digest for each in commands for file in vars(each).get("files", ())}
            files = await contents(lease.store, fold.id, digests)
            first = any(isinstance(each, ev.Allowed) and each.leg == 1 for each in commands)
            made = first and binding and await self._create(lease, binding, key, commands, files)
            if made or await self._post(child, commands, files):
                self.dispatcher.drivers.alert(child)
                await self.follow(child)
            else:  # It has ended, or is not there. Without a report, the parent would wait on.
                await lease.store.post(fold.id, encode(await self._last_report(fold, key)))
        lease.skip_time()
        lease.record(ev.Delivered())

    async def _create(
        self,
        lease: Lease,
        binding: Binding,
        key: str,
        commands: list[ev.AnyCommand],
        files: dict[str, bytes],
    ) -> bool:
        """False if the child exists, or if new code no longer has its tool."""
        fold, call = lease.fold, lease.fold.progress.calls[key]
        if not isinstance(tool := binding.scope.tools.get(call.call.name), ChildTool):
            return False
        above = fold.link.descent if fold.link else ev.Descent(fold.workflow, (), 0)
        path = (*above.path, (fold.visit.phase, tool.name, tool.workflow.name))
        task = Message("user", tool.parse(call.call.arguments)["message"])
        first = replace(
            started(tool.workflow, [task], None, fold.owner, fold.options, {}, None),
            format=3,
            notifies=True,
            hidden=tuple(fold.secrets.values),
            descent=ev.Descent(above.root, path, fold.created, fold.progress.forked),
        )
        events: list[Event] = [replace(each, at=lease.now()) for each in (first, *commands)]
        while not await self.dispatcher.store_new(call.child, events, files, under=lease.observer):
            there = await self.dispatcher.folds.take(call.child)
            if there.link and there.link.descent.since == fold.created:
                return False
            await self.dispatcher.family.delete(call.child)  # Left by an earlier run with this id.
        return True

    async def _post(self, child: str, commands: list[ev.AnyCommand], files: Any) -> bool:
        if files:
            await self.dispatcher.store.attach(child, files)
        return all([await self.dispatcher.store.post(child, encode(each)) for each in commands])

    async def _last_report(self, parent: Fold, key: str) -> ev.ChildRested:
        fold = await self.dispatcher.folds.take(parent.progress.calls[key].child)
        if fold.status in FINAL:
            return report(fold)
        if fold.position:  # It was not there a moment ago, so a late driver has just made it.
            raise StoreError(f"Run {fold.id} appeared while it was being posted to.")
        spent = parent.children.all[key].spent
        given: dict[str, Any] = {"id": f"{key}-absent", "sent": 0, "leg": 0, "spent": spent}
        return ev.ChildRested(call=key, status="cancelled", reason="It is not stored.", **given)

    async def tell_parent(self, fold: Fold) -> bool:
        """False if the parent is not in the store, as while the tree is being moved into it."""
        parent, store = parent_of(fold.id), self.dispatcher.store
        if not await store.post(parent, encode(report(fold))):
            return bool(await store.read(parent))  # It has ended.
        await self.follow(parent)
        return True

    async def result(self, child: str, tool: Tool) -> Run | None:
        """A child that has ended, as `then` gets it. None if it is not stored."""
        fold, workflow = await self.dispatcher.folds.take(child), cast(ChildTool, tool).workflow
        if fold.status == "completed":
            fit(workflow, fold)  # The parent is left whole for code that can read the child.
        return to_run(fold, workflow) if fold.position else None


def report(fold: Fold) -> ev.ChildRested:
    """What a child at rest tells its parent."""
    assert fold.link
    assert fold.status != "running"
    key, run = fold.id.rpartition("-")[2], to_run(fold)
    for_user = any(pending.kind in ("question", "signal") for pending in run.pending)
    return ev.ChildRested(
        id=f"{key}-{len(fold.commands.taken)}-{fold.status}",
        sent=fold.updated,
        call=key,
        leg=fold.link.leg,
        status=fold.status,
        reason=run.pause or run.reason,
        cause=fold.wait.cause,
        spent=fold.usage,
        message="\n\n".join(fold.progress.conversation.told) if for_user else "",
        pending=tuple(run.pending),
        wake_at=fold.timer,
        taken=fold.commands.taken,
        hidden=tuple(fold.secrets.values),
    )
