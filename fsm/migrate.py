"""Fit a stored run to today's workflow, or refuse it and leave it whole."""

from copy import deepcopy
from typing import Any

from ..phases.exit import ENDS
from ..tools.state.codec import Json
from ..tools.state.patch import apply, diff
from ..tools.text import explain
from .errors import Misfit
from .events import Migrated
from .fold import FINAL, Fold
from .workflow import Workflow


def current_state(workflow: Workflow, fold: Fold) -> Json:
    migrated = migration(workflow, fold)
    return apply(fold.state, migrated.patch) if migrated else fold.state


def migration(workflow: Workflow, fold: Fold) -> Migrated | None:
    """The event that brings the run up to date, if it needs one."""
    return fit(workflow, fold)[1]


def fit(workflow: Workflow, fold: Fold) -> tuple[Any, Migrated | None]:
    """The state as the workflow's own type, and the migration that makes it so."""
    mend = (
        f" Set version={fold.version + 1} on the workflow, with migrations={{{fold.version}: ...}}."
    )
    if fold.workflow != workflow.name:
        raise misfit(fold, f"it belongs to the workflow {fold.workflow!r}.")
    if fold.version > workflow.version:
        raise misfit(fold, f"it is at version {fold.version}, newer than this workflow.")
    state, phase = fold.state, fold.visit.phase
    missing = [
        old for old in range(fold.version, workflow.version) if old not in workflow.migrations
    ]
    if missing:
        raise misfit(fold, f"the workflow has no migration from version {missing[0]}.")
    current = fold.version == workflow.version
    try:
        for old in range(fold.version, workflow.version):
            state, phase = workflow.migrations[old](deepcopy(state), phase)
        codec = workflow.plan.codec
        typed = codec.load(state)
        # An unknown field is kept, for a rollback. With another missing, it looks like a rename.
        gone = [name for name in state if name not in codec.fields]
        harmless = current and not (gone and codec.dump(typed).keys() - state.keys())
        if gone and not (harmless or typed.model_extra or fold.status in FINAL):
            raise ValueError(f"the field {gone[0]!r} would be lost")
        state = state if current else codec.store(typed)
    except Exception as error:
        raise misfit(
            fold, f"its state does not fit. {fold.mask.text(explain(error))}.{mend * current}"
        ) from error
    if phase not in workflow.plan.phases and phase not in ENDS:
        raise misfit(fold, f"the workflow has no phase {phase!r}.{mend * current}")
    if current:
        return typed, None
    return typed, Migrated(version=workflow.version, phase=phase, patch=diff(fold.state, state))


def misfit(fold: Fold, why: str) -> Misfit:
    return Misfit(f"Run {fold.id} is left as it was: {why}")
