"""A workflow's presenter: what the terminal, the widget and the MCP tool show of its runs.

GiftGenius has its own, in gifts/presenter.py. Every other workflow gets the plain one.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from pydantic import BaseModel

from ..fsm import Run, Workflow
from ..phases import Phase
from .loading import GIFTS


class Presenter(Protocol):
    """The parts of a run's presentation that depend on its workflow."""

    title: str  # Of the widget.
    # Whether the output's `gifts` are product cards, each with an `id` and a `purchaseUrl`, and
    # the state's `profile` is what was understood. The widget then has a form and buttons.
    shows_cards: bool
    tool_stem: str  # The MCP tool is named run_<stem>_workflow.
    tool_description: str
    read_only: bool  # Whether an MCP host may be told that the tool changes nothing.
    result_model: type[BaseModel]  # The workflow's own fields in the MCP tool's result.

    def result_fields(self, output: Any, partial: Any) -> dict[str, Any]:
        """The values for `result_model`."""

    def partial_output(self, run: Run) -> dict[str, Any] | None:
        """The cards that a run had found when it paused or gave up, if there are any."""

    def image_origins(self, options: Mapping[str, Any]) -> list[str]:
        """The sites that the widget loads images from. An MCP host must be told beforehand."""

    def output_lines(self, output: Any) -> list[tuple[str, str]]:
        """The output for a terminal, as (text, Rich style). If empty, it is printed as JSON."""

    def follow_up(self, status: str, resume: str) -> str | None:
        """A line that suggests how to follow up an ended run with the command `resume`."""

    def action(self, action: Mapping[str, Any], before: Run | None) -> tuple[str, Any]:
        """The message and the first state of a run that a form or a button starts after `before`.

        The action comes from a remote caller. Raise `ValueError` unless it is a valid one.
        """

    def unmet(self, state: Mapping[str, Any]) -> str:
        """What the user asked for and did not find, or the empty string."""

    def catalog_health(self, options: Mapping[str, Any]) -> dict[str, list[str]]:
        """The catalogs' "problems" and "warnings", for /health."""

    async def refresh(self, options: Mapping[str, Any]) -> None:
        """Fetch the catalogs' feeds that are due."""


def presenter_for(workflow: Workflow | str) -> Presenter:
    """Pick the presenter for a workflow, or for its name where only a stored run is at hand."""
    if isinstance(workflow, str) and workflow != GIFTS:
        return PlainPresenter(workflow)
    from ..gifts.presenter import GiftPresenter  # Slow to import.
    from ..gifts.state import GiftState

    if isinstance(workflow, str) or issubclass(workflow.state, GiftState):
        return GiftPresenter()
    return PlainPresenter(workflow.name, [phase.name for phase in workflow.phases])


def stepper_phases(workflow: Workflow) -> list[Phase]:
    """The phases that count as steps. GiftGenius's `follow_up` is a detour within its first."""
    detour = "follow_up" if presenter_for(workflow).shows_cards else None
    return [phase for phase in workflow.phases if phase.name != detour]


class Result(BaseModel):
    """The field that the plain presenter adds to the MCP tool's result."""

    output: Any


class PlainPresenter:
    """The presenter for any workflow: it shows the output as it is."""

    shows_cards = False
    read_only = False
    result_model: type[BaseModel] = Result

    def __init__(self, name: str, phases: Sequence[str] = ()) -> None:
        self.title = self.tool_stem = name
        self.tool_description = f"Run the workflow {name!r}: {', '.join(phases)}."

    def result_fields(self, output: Any, partial: Any) -> dict[str, Any]:
        return {"output": output}

    def partial_output(self, run: Run) -> dict[str, Any] | None:
        return None

    def image_origins(self, options: Mapping[str, Any]) -> list[str]:
        return []

    def output_lines(self, output: Any) -> list[tuple[str, str]]:
        return []

    def follow_up(self, status: str, resume: str) -> str | None:
        return None

    def action(self, action: Mapping[str, Any], before: Run | None) -> tuple[str, Any]:
        raise ValueError("This workflow takes messages, and no actions.")

    def unmet(self, state: Mapping[str, Any]) -> str:
        return ""

    def catalog_health(self, options: Mapping[str, Any]) -> dict[str, list[str]]:
        return {}

    async def refresh(self, options: Mapping[str, Any]) -> None:
        pass
