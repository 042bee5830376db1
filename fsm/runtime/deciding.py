"""Checks a person's decision against the workflow, before anything is stored."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ...models import Message
from ...phases import Pending
from ...phases.arguments import corrected
from ...phases.fold.ledger import CallState
from ...tools import ArgumentError, Tool
from ...tools.state.patch import Patch, portable
from ...tools.text import explain, trace
from ..audit.forecast import Forecast, forecast
from ..audit.replay import Silent, needs_deps
from ..commands import not_pending, too_late, why_closed
from ..decisions import CHANGED
from ..errors import CommandError
from ..events import Decided
from ..fold import FINAL, Fold
from ..journal import restore, save
from ..migrate import current_state, migration
from ..tree.routing import holder_of
from .binding import Binding
from .dispatcher import Dispatcher
from .inputs import check_id
from .observer import log

Fields = Mapping[str, Any]
INVALID = "Nothing was approved, as the arguments are invalid."


def awaiting(fold: Fold, pending_id: str, verdict: str) -> Pending:
    """What this id names. If it cannot be decided now, raise the reason."""
    if why := why_closed(fold, pending_id):
        raise CommandError(fold.mask.text(too_late(why, verdict)))
    if not (pending := fold.find(pending_id)):
        raise CommandError(not_pending(fold, pending_id))
    return pending


async def holder(dispatcher: Dispatcher, fold: Fold, pending_id: str) -> tuple[Fold, str]:
    """The run of the tree that itself waits for this, and the id that it has there."""
    if (run_id := holder_of(fold, pending_id)) == fold.id:
        return fold, pending_id
    return await dispatcher.open(run_id), pending_id[len(run_id) - len(fold.id) :]


@asynccontextmanager
async def bound(dispatcher: Dispatcher, fold: Fold) -> AsyncIterator[Binding]:
    """The workflow bound to a copy of the run, to try things on. Nothing of it is stored."""
    assert dispatcher.workflow
    copy, model = restore(save(fold)), dispatcher.model or dispatcher.workflow.model or Silent()
    binding = Binding(dispatcher.workflow, copy, model, dispatcher.deps)
    async with AsyncExitStack() as stack:
        binding = await binding.descend(stack) if fold.link else binding
        if migrated := migration(binding.workflow, copy):
            copy.apply(migrated)
        if needs_deps(binding.workflow) and (failure := await binding.open(stack)):
            raise CommandError(failure.reason)
        yield binding


async def call_of(
    dispatcher: Dispatcher, fold: Fold, pending_id: str, verdict: str = "approve"
) -> tuple[CallState, Tool | None]:
    """The call that an approval or an outcome is about, and its tool if its phase still has it."""
    if not (pending := awaiting(fold, pending_id, verdict)).call:
        raise ValueError(f"A {pending.kind} is about no call, so it has no arguments.")
    whose, own_id = await holder(dispatcher, fold, pending_id)
    awaiting(whose, own_id, verdict)  # A child may be ahead of its last report.
    call = whose.progress.calls[own_id.split("-")[1]]
    async with bound(dispatcher, whose) as binding:
        name = call.phase if pending.kind == "outcome" else binding.fold.visit.phase
        phase = binding.plan.phases.get(name)
        return call, phase.toolbox(binding.deps).get(call.call.name) if phase else None


async def correction(
    dispatcher: Dispatcher, fold: Fold, pending_id: str, arguments: Fields
) -> tuple[str, str]:
    """`Decided.arguments` and `Decided.pinned`. Both are empty if the changes change nothing."""
    if not isinstance(arguments, Mapping):
        raise ValueError('Give the arguments to correct by name, as in {"amount": 40}.')
    call, tool = await call_of(dispatcher, fold, pending_id)
    if tool is None:
        raise CommandError(f"The workflow no longer has the tool {call.call.name!r} there.")
    try:
        return corrected(tool, call.call.arguments, call.pinned, dict(arguments)) or ("", "")
    except (ArgumentError, ValueError) as error:
        why = fold.mask.text(str(error))
        raise ValueError(f"{INVALID} {why}") from None


async def change(dispatcher: Dispatcher, fold: Fold, fields: Fields) -> Patch:
    """The validated change that sets these fields of the state."""
    workflow = await dispatcher.workflow_for(fold)
    data, codec = current_state(workflow, fold), workflow.plan.codec
    return portable(data, codec.diff(data, codec.assign(data, fields)))


async def resolution(
    dispatcher: Dispatcher,
    fold: Fold,
    pending_id: str,
    outcome: str,
    state: Fields | None,
    seen: int | None = None,
) -> Patch:
    """The change to the state of the run whose outcome it is."""
    check_id(pending_id, "pending")
    pending = awaiting(fold, pending_id, outcome)
    whose, _ = await holder(dispatcher, fold, pending_id)
    if pending.kind == "outcome" and seen not in (None, whose.progress.revision):
        raise CommandError(too_late(CHANGED, outcome))
    if whose.link and whose.status in FINAL and (state or outcome == "retry"):
        plain = "only a plain 'happened' or 'not_happened' is recorded"
        raise CommandError(f"Run {whose.id} has ended, so {plain}.")
    return await change(dispatcher, whose, state) if state else []


async def foreseen(
    dispatcher: Dispatcher, fold: Fold, pending_id: str, state: Fields | None
) -> Forecast:
    patch = await resolution(dispatcher, fold, pending_id, "happened", state)
    whose, own_id = await holder(dispatcher, fold, pending_id)
    if awaiting(whose, own_id, "happened").kind != "outcome":
        raise CommandError(f"{pending_id!r} is not an unknown outcome.")
    decided = Decided(
        id="", sent=dispatcher.clock(), pending=own_id, verdict="happened", patch=patch
    )
    run = "The run" if whose is fold or fold.status in FINAL else "The child run"
    async with bound(dispatcher, whose) as binding:
        return forecast(binding, decided, run)


async def consents(dispatcher: Dispatcher, fold: Fold, message: Message, seen: str | None) -> str:
    """The id of the approval to which this message is the yes, or ""."""
    if seen is None:
        seen = fold.consent.id if fold.consent else ""
    asked = fold.find(seen)  # It may be open still, though a child now works or asks a question.
    if not asked or asked.approver != "owner" or message.files:
        return ""
    whose, _ = await holder(dispatcher, fold, seen)
    rule = (await dispatcher.binding_for(whose)).means_yes
    try:
        return seen if rule and rule(message.content) else ""
    except Exception as error:
        text = fold.mask.text(f"{explain(error)}\n{trace(error)}")
        log.error("The rule means_yes raised, so the message is no consent: %s", text)
        return ""
