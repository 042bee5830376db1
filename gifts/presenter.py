"""How a gift run appears in the terminal, in the widget and to an MCP host."""

from collections.abc import Mapping
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from ..fsm import Workflow
from ..fsm.fold import Fold
from ..fsm.run import to_run
from .cards import catalog_facts
from .catalog import read_catalog
from .product import Product
from .results import Gifts
from .search import delivery
from .state import Card, GiftState


class GiftResult(BaseModel):
    """The fields that GiftGenius adds to the MCP tool's result."""

    gifts: list[Card] = []
    partial: bool = Field(description="The search stopped short, and these are all that it had.")
    sample: bool = Field(False, description="The products are made up.")
    notices: list[str] = []


class GiftPresenter:
    """GiftGenius's presenter. `Presenter`, in app/presenter.py, describes each member."""

    title = "GiftGenius"
    shows_cards = True
    tool_stem = "gift"
    tool_description = (
        "Find three to five gifts that can be bought, for a person and a budget. It never buys "
        "anything. Pass what the user said about the recipient, their interests and the budget; "
        "do not make up what they left out."
    )
    read_only = True
    result_model: type[BaseModel] = GiftResult

    def result_fields(self, output: Any, partial: Any) -> dict[str, Any]:
        return {**(output or partial or {}), "partial": bool(partial)}

    def partial_output(self, fold: Fold, workflow: Workflow) -> dict[str, Any] | None:
        """The gifts that passed the filter, in the shape of the output."""
        state = to_run(fold, workflow).state
        if not isinstance(state, GiftState) or not state.picks:
            return None
        cards = [
            Card(
                id=pick.product.id,
                shortDescription="",
                callToAction="View in shop",
                shop=pick.shop,
                delivery=delivery(pick.product, state.profile, state.today),
                **catalog_facts(pick.product),
            )
            for pick in state.picks
        ]
        return Gifts(gifts=cards, sample=state.sample, notices=state.notices).model_dump()

    def image_origins(self, options: Mapping[str, Any]) -> list[str]:
        """Where the images of each catalog's first 1,000 rows are hosted."""
        given = {name: options.get(name) for name in ("shop_url", "currency")}
        images = [
            urlsplit(row.image_url)
            for path in options.get("catalogs", ())
            for row in islice(read_catalog(path, **given), 1000)
            if isinstance(row, Product) and row.image_url
        ]
        origins = {f"{url.scheme}://{url.netloc}" for url in images}
        return sorted(origin for origin in origins if not set(origin) & set(";,'\"*@"))

    def output_lines(self, output: Any) -> list[tuple[str, str]]:
        if not hasattr(output, "gifts"):
            return []
        lines = []
        for number, card in enumerate(output.gifts, 1):
            lines += [
                (f"\n{number}. {card.title}  {card.price:,.2f} {card.currency}", "bold"),
                (f"   {card.shortDescription}", ""),
                (f"   {card.shop} · {card.delivery}", "dim"),
                (f"   {card.callToAction}: {card.purchaseUrl}", "cyan"),
            ]
        return [*lines, ("", "")]

    def follow_up(self, status: str, resume: str) -> str | None:
        wish = "cheaper, please" if status == "completed" else "what to change"
        return f'For other ideas: {resume} "{wish}"'
