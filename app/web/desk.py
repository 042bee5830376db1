"""What an operator looks at before deciding: a pending item, forms, and a forecast."""

import json
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from ...fsm import CommandError, Workflow
from ...fsm.commands import not_pending, why_closed
from ...fsm.decisions import GONE
from ...fsm.fold import FINAL, Fold
from ...fsm.migrate import current_state
from ...fsm.runtime import deciding
from ...fsm.tree.children import OUT_OF_BUDGET
from ...fsm.tree.routing import holder_of
from ...phases import Budget
from ...phases.arguments import aliases
from ...phases.fold.progress import WHOLE_RUN
from ...tools.state.secrets import MarkSecrets
from .access import Served, as_operator
from .api import Body
from .forms import FormField, Schema, fields
from .inspection import version
from .service import Service

router = APIRouter(prefix="/operator", dependencies=[Depends(as_operator)], tags=["operator"])


class Item(BaseModel):
    """An approval, a review or an unknown outcome, with what it takes to decide on it."""

    closed: str = Field(default="", description="Why it can no longer be decided, if so.")
    run: str = Field(default="", description="The run of the tree that itself waits for it.")
    ended: bool = Field(default=False, description="Whether that run has ended.")
    revision: int = Field(default=0, description="That run's. Pass it to resolve as `seen`.")
    can_retry: bool = Field(default=False, description="Whether an outcome's call can run again.")
    consented: bool = Field(default=False, description="Whether the owner has agreed to it.")
    arguments: list[FormField] = Field(default=[], description="As they will run, or ran.")
    state: list[FormField] = Field(default=[], description="That run's.")


class Forms(BaseModel):
    """What can be changed in a run, with the present values."""

    version: str = Field(description="Pass it as `seen`.")
    state: list[FormField]
    budget: list[FormField] = Field(description="Empty unless it is paused for its budget.")


class Supposing(Body):
    """The fields of the state that the call would have set."""

    state: dict[str, Any] | None = None


class Foreseen(BaseModel):
    """What the run would do next."""

    goes_on: bool = Field(description="False if it would pause, fail or give up at once.")
    stays: bool = Field(description="True if it would go on, but could not leave its phase yet.")
    text: str


@router.get("/runs/{id}/pending/{pending}")
async def item(id: str, pending: str, service: Served) -> Item:
    await service.reader.read(id)
    dispatcher = service.controller.dispatcher
    fold = await dispatcher.load(id)  # The reader's is shared, so it may change during an await.
    if why := why_closed(fold, pending):
        return Item(closed=fold.mask.text(why))
    if not (found := fold.find(pending)):
        raise CommandError(not_pending(fold, pending))
    holder = holder_of(fold, pending)
    whose = fold if holder == id else await dispatcher.load(holder)
    own_id = pending[len(holder) - len(id) :]
    if not whose.find(own_id):  # A child may be ahead of its last report.
        return Item(closed=whose.mask.text(why_closed(whose, own_id) or GONE))
    arguments, can_retry, consented = [], False, False
    if found.call:
        call, schema = whose.progress.calls[own_id.split("-")[1]], {}
        with suppress(CommandError):  # With no tool at hand, the values are shown as JSON.
            _, tool = await deciding.call_of(dispatcher, whose, own_id)
            schema = tool.parameters if tool else {}
        values = json.loads(call.pinned or call.call.arguments)
        alias = aliases(schema, values) if call.pinned else {}
        arguments = fields(schema, {alias.get(k, k): v for k, v in values.items()}, whose.mask)
        consented = call.approved.get("owner") == whose.progress.revision
        turn = whose.visit.turn  # A call of an earlier turn or phase never runs again.
        can_retry = found.kind == "outcome" and turn is not None and call.key in turn.open
    ended = whose.status in FINAL or bool(whose.commands.cancel)
    return Item(
        run=holder,
        ended=ended,
        revision=whose.progress.revision,
        can_retry=can_retry and not ended,
        consented=consented,
        arguments=arguments,
        state=await _state(service, whose),
    )


@router.post("/runs/{id}/pending/{pending}/forecast")
async def forecast(id: str, pending: str, body: Supposing, service: Served) -> Foreseen:
    """What would follow if this unknown outcome were resolved as "happened". Nothing is stored."""
    await service.reader.read(id)
    found = await service.controller.foresee(id, pending, body.state)
    mask = (await service.reader.read(id)).mask
    return Foreseen(goes_on=found.goes_on, stays=found.stays, text=mask.text(found.text))


@router.get("/runs/{id}/forms")
async def forms(id: str, service: Served) -> Forms:
    await service.reader.read(id)
    fold, budget = await service.controller.dispatcher.load(id), []
    if fold.pause and fold.wait.cause in OUT_OF_BUDGET:
        with suppress(CommandError):
            budget = _budget(await service.controller.dispatcher.workflow_for(fold), fold)
    return Forms(version=version(fold), state=await _state(service, fold), budget=budget)


async def _state(service: Service, fold: Fold) -> list[FormField]:
    schema: Schema = {}
    values = fold.state
    with suppress(CommandError):  # The workflow no longer fits the run.
        workflow = await service.controller.dispatcher.workflow_for(fold)
        codec = workflow.plan.codec
        values = codec.dump(codec.load(current_state(workflow, fold)))
        schema = codec.model.model_json_schema(by_alias=False, schema_generator=MarkSecrets)
    return fields(schema, values, fold.mask)


def _budget(workflow: Workflow, fold: Fold) -> list[FormField]:
    """The limits that a resume would replace, each with what has been spent of it."""
    given, name = fold.progress.budgets, fold.visit.phase
    limits, usage = workflow.plan.budget | given.get(WHOLE_RUN), fold.usage
    spent: dict[str, float] = {}
    if fold.wait.cause == "child_budget":  # The reason says which limit it was.
        return [FormField(name=each, kind="number", value="") for each in vars(limits)]
    if fold.wait.cause == "phase_budget":
        phase = workflow.plan.phases.get(name)
        limits = Budget(visits=limits.visits) | (phase.budget if phase else None) | given.get(name)
        usage, spent = fold.visit.usage, {"visits": fold.progress.visits[name] - 1}
    spent |= {each: getattr(usage, each) for each in ("steps", "tokens", "cost", "seconds")}
    return [
        FormField(
            name=each,
            kind="number",
            value=str(limit),
            description=f"Spent: {round(spent[each], 4)}",
        )
        for each, limit in vars(limits).items()
        if limit is not None and each in spent
    ]
