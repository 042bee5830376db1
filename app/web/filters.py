"""The query parameters by which a listing is narrowed to a key, a phase and labels."""

from typing import Annotated

from fastapi import Depends, Query

from ...fsm.runtime.finding import Finder
from ...fsm.runtime.inputs import check_labels
from ..loading import pairs
from .access import Anyone, Served, as_operator


async def _finder(
    service: Served,
    caller: Anyone,
    key: Annotated[str | None, Query(description="The key that the run was started with.")] = None,
    phase: Annotated[str | None, Query(description="The phase that it is in now.")] = None,
    label: Annotated[list[str] | None, Query(description="NAME=VALUE. For operators.")] = None,
) -> Finder | None:
    if label:  # A user is not shown labels, and could guess them with a filter.
        await as_operator(caller)
    if not (key or phase or label):
        return None
    labels = check_labels(pairs(label, "label"))
    return Finder(service.controller.store, service.reader.read, key or None, phase or None, labels)


Filters = Annotated[Finder | None, Depends(_finder)]
