"""From the flags that `serve` and `mcp` share to what they run."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from ...fsm import Workflow
from ...gifts import Product
from ...gifts.catalog import read_catalog
from ...models import Model
from ..loading import load_model, load_workflow, remember
from ..shops import preload
from ..terminal.session import _require_models


@dataclass(frozen=True)
class Launch:
    workflow: Workflow
    model: Model | None
    options: dict[str, Any]
    image_origins: list[str]


def prepare(
    name: str | None,
    model_flags: tuple[str | None, str | None, str | None],
    options: dict[str, Any],
) -> Launch:
    """A bad workflow, model or catalog stops the start, and not the first caller's run."""
    workflow, model = load_workflow(name), load_model(*model_flags)
    if model is None and workflow.model is None:
        _require_models(workflow)
    origins = _image_origins(options) if preload(workflow, options) else []
    return Launch(workflow, model, {**options, "model": remember(model)}, origins)


def _image_origins(options: Mapping[str, Any]) -> list[str]:
    """An MCP host must be told beforehand. A catalog's first products stand for the rest."""
    given = {name: options.get(name) for name in ("shop_url", "currency")}
    images = [
        urlsplit(row.image_url)
        for path in options.get("catalogs", ())
        for row in islice(read_catalog(path, **given), 1000)
        if isinstance(row, Product) and row.image_url
    ]
    origins = {f"{url.scheme}://{url.netloc}" for url in images}
    return sorted(origin for origin in origins if not set(origin) & set(";,'\"*@"))
