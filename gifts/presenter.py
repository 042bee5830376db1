"""How a gift run appears in the terminal, in the widget and to an MCP host."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from ..fsm import Run
from . import results, shops
from .actions import first_state
from .cards import catalog_facts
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
    """GiftGenius's presenter. `Presenter`, in app/presenter.py, describes each member.

    A turn that only answers or closes ("How much is the hammock?", "thanks", "show others" when
    there are none) ends as `completed`, with a message and with no `gifts` in its output. If the
    shopper chooses a card ("I like 2"), `gifts` holds just that one. The next run, started `after=`
    such a run, can still refer to the last cards.

    A shopper may correct every field of `Profile`; `actions.Fields` has their limits. A field that
    is left out stays as it was, and null or "" clears it.
    """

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

    def action(self, action: Mapping[str, Any], before: Run | None) -> tuple[str, dict[str, Any]]:
        """The message and the `state=` with which to start a run for the form or a card's button.

        Raises:
            ValueError: If the action is not valid. The message is fit for the shopper.
        """
        return first_state(action, GiftState.model_validate(before.state if before else {}))

    def unmet(self, state: Mapping[str, Any]) -> str:
        """The interests and the budget that this run found no good gifts for, or ""."""
        return results.unmet(GiftState.model_validate(state))

    def catalog_health(self, options: Mapping[str, Any]) -> dict[str, list[str]]:
        problems, warnings = shops.catalog_health(options), shops.catalog_warnings(options)
        return {"problems": problems, "warnings": warnings}

    async def refresh(self, options: Mapping[str, Any]) -> None:
        await shops.refresh_catalogs(options)

    def result_fields(self, output: Any, partial: Any) -> dict[str, Any]:
        return {**(output or partial or {}), "partial": bool(partial)}

    def partial_output(self, run: Run) -> dict[str, Any] | None:
        """The gifts that passed the filter, in the shape of the output."""
        state = run.state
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
        return shops.image_origins(options)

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
