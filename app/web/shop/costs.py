"""What the model's work costs, for the daily cap."""

from collections.abc import Callable

from ....fsm import Controller
from ....models import Model, Usage
from ....models.prices import Price

NO_PRICE = (
    "The daily cap needs the price of {}, which is not known. Add --price INPUT OUTPUT, in US "
    "dollars for a million tokens, or --price 0 0 if it is free. The 'prices' extra knows the "
    "prices of most hosted models."
)


def pricing(controller: Controller, given: Price | None) -> Callable[[Usage], float]:
    """The function from a run's usage to dollars. Raises if a model would seem to be free."""
    if given:
        return given
    workflow = controller.workflow
    default = controller.dispatcher.model or workflow.model
    sources = [s for phase in workflow.phases for s in workflow.plan.model_sources(phase, default)]
    if any(source and not isinstance(source, Model) for source in sources):
        raise ValueError(NO_PRICE.format("a model that comes from the deps"))
    models = workflow.plan.models(default)
    for model in models:
        if model.cost(Usage(input_tokens=1)) is None:
            raise ValueError(NO_PRICE.format(f"the model {model.name!r}"))

    def cost(usage: Usage) -> float:
        # A worker that does not know the price records the tokens, and a cost of 0.
        return usage.cost or max((model.cost(usage) or 0.0 for model in models), default=0.0)

    return cost
