"""What the model sees of the state, and how it reads what was too long to show."""

from typing import Any

from pydantic_core import to_json, to_jsonable_python

from ...tools.text import as_text
from ..fold.transcript import abridge
from ..long_results import READ_RESULT
from .scope import Scope

WHOLE_STATE = 8000  # Characters up to which the default view shows all of the state.


def view_of(scope: Scope) -> tuple[Any, bool]:
    """The view, and whether it was shortened. Only the default view ever is."""
    view = scope.phase.view
    if callable(view):
        return to_jsonable_python(view(scope.state), fallback=str), False
    shown = scope.state.model_dump(mode="json", include=None if view is None else set(view))
    handles = [*_cut_fields(shown)] if view is None else []
    if not handles:
        return shown, False
    note = f"Shortened. {READ_RESULT} gives the whole, with the handle {' or '.join(handles)}."
    return {name: abridge(value) for name, value in shown.items()} | {"…": note}, True


def readable(scope: Scope) -> dict[str, str]:
    """The whole text of each field that the view shortens, by its handle."""
    if scope.phase.view is not None:
        return {}
    fields = _cut_fields(scope.state.model_dump(mode="json"))
    return {handle: as_text(value) for handle, value in fields.items()}


def _cut_fields(state: dict[str, Any]) -> dict[str, Any]:
    if len(to_json(state)) <= WHOLE_STATE:
        return {}
    return {f"state.{name}": value for name, value in state.items() if abridge(value) != value}
