"""The start-up that `serve` and `mcp` share."""

from dataclasses import dataclass
from typing import Any

from ...fsm import Workflow
from ...models import Model
from ..loading import load_model, load_workflow, remember, require_models
from ..presenter import presenter_for
from ..shops import preload


@dataclass(frozen=True)
class Launch:
    """What a server runs: the workflow and model, loaded and checked, and their settings."""

    workflow: Workflow
    model: Model | None
    options: dict[str, Any]
    image_origins: list[str]


def prepare(
    name: str | None,
    model_flags: tuple[str | None, str | None, str | None, str | None],
    options: dict[str, Any],
) -> Launch:
    """Load everything now, so that a bad workflow, model or catalog fails at start-up."""
    workflow, model = load_workflow(name), load_model(*model_flags)
    require_models(workflow, model)
    origins = presenter_for(workflow).image_origins(options) if preload(workflow, options) else []
    return Launch(workflow, model, {**options, "model": remember(model)}, origins)
