"""What a workflow would make of the stored runs that have not ended. Nothing is written."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Literal

from ...store import Store, StoreError
from ..errors import CommandError
from ..fold import FINAL, Fold
from ..migrate import migration
from ..runtime.binding import Binding
from ..runtime.folds import Folds
from ..runtime.paging import newest_first
from ..tree.routing import listed_as
from ..workflow import Workflow


@dataclass(frozen=True, slots=True)
class Finding:
    """The verdict on one run. Its texts are masked, and leave out the id so that they group."""

    id: str
    verdict: Literal["fits", "migrated", "refused", "unreadable"]
    cause: str = ""
    warnings: tuple[str, ...] = ()


async def findings(workflow: Workflow, store: Store) -> AsyncIterator[Finding]:
    """Those of its runs, and then those of their children."""
    for name in workflow.name, listed_as(workflow.name):
        async for finding in _findings(workflow, store, name):
            yield finding


async def _findings(workflow: Workflow, store: Store, name: str) -> AsyncIterator[Finding]:
    folds = Folds(store)
    # Listing each status in turn would miss a run whose status changes meanwhile.
    async for listing in newest_first(store, workflow=name):
        if listing.status in FINAL:
            continue
        try:
            fold = await folds.take(listing.id)
        except Exception as error:
            await store.backlog(workflow.name)  # An outage raises here: it is not the run's fault.
            # Any other error's message could quote the journal, whose secrets are not yet known.
            known = isinstance(error, StoreError)
            cause = str(error) if known else f"The journal is damaged ({type(error).__name__})."
            yield Finding(listing.id, "unreadable", cause.replace(f" {listing.id!r}", ""))
        else:
            if fold.position and fold.status not in FINAL:
                yield await _judge(workflow, fold)
                for child in _untaken(fold):
                    if (ended := await folds.take(child)).position:
                        yield await _judge(workflow, ended)


def _untaken(fold: Fold) -> list[str]:
    """Its children that have completed, and whose states `then` has yet to read."""
    calls = (fold.progress.calls[key] for key in (fold.visit.turn.open if fold.visit.turn else ()))
    return [call.child for call in calls if call.child and call.outcome == "ok"]


async def _judge(workflow: Workflow, fold: Fold) -> Finding:
    try:
        if fold.link:
            async with AsyncExitStack() as stack:
                workflow = (await Binding(workflow, fold, None, None).descend(stack)).workflow
        migrated = migration(workflow, fold)
    except CommandError as error:
        cause = str(error).removeprefix(f"Run {fold.id} is left as it was: ")
        return Finding(fold.id, "refused", fold.mask.text(cause))
    if migrated:
        cause = f"from version {fold.version} to {migrated.version}"
        return Finding(fold.id, "migrated", cause, (*_lost_waits(workflow, fold, migrated.phase),))
    warnings = (*_lost_waits(workflow, fold, fold.visit.phase), *_ignored_fields(workflow, fold))
    return Finding(fold.id, "fits", warnings=warnings)


def _lost_waits(workflow: Workflow, fold: Fold, name: str) -> Iterator[str]:
    plan = workflow.plan
    if (phase := plan.phases.get(name)) is None:  # A migration has led it to an end.
        return
    signals = {route.exit.signal for route in plan.routes[name]}
    for pending in fold.awaited if fold.status == "waiting" else ():
        signal = pending.id.removeprefix("signal-")
        if pending.kind == "signal" and signal not in signals:
            yield f"it waits for the signal {signal!r}, for which phase {name!r} has no exit."
        # Tools that come from the deps are not known until those are opened.
        tool = pending.call.name if pending.call and not callable(phase.tools) else None
        if pending.kind == "approval" and tool and tool not in plan.tools(phase):
            yield f"it waits for approval of the tool {tool!r}, which phase {name!r} lacks."


def _ignored_fields(workflow: Workflow, fold: Fold) -> Iterator[str]:
    if workflow.state.model_config.get("extra") != "allow":
        for field in sorted(fold.state.keys() - {*workflow.plan.codec.fields}):
            yield f"its field {fold.mask.text(field)!r} is not in the model, and is ignored."
