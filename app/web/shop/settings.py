"""The owner's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from ....models.prices import Price
from ..look import Look

PUBLIC_DAILY_COST = 10.0  # US dollars. Strangers must never be able to spend without limit.


@dataclass(frozen=True, kw_only=True)
class Site:
    """The flags of `phasegate serve` that are for a shop's site. docs/shop.md describes each."""

    public: bool = False
    visitor_limit: int
    address_limit: int
    daily_cost: float | None = None
    price: Price | None = None
    retain: timedelta | None = None
    link_params: Mapping[str, str] = field(default_factory=dict)
    look: Look = field(default_factory=Look)

    def __post_init__(self) -> None:
        if self.daily_cost is not None and not self.daily_cost >= 0:
            raise ValueError(f"--daily-cost takes US dollars, not {self.daily_cost}.")
        if "" in self.link_params:
            raise ValueError("--link-param takes NAME=VALUE, as in utm_source=giftgenius.")

    @property
    def cap(self) -> float | None:
        """The most that the model may cost in a day. Totals are kept only where there is a cap."""
        return PUBLIC_DAILY_COST if self.public and self.daily_cost is None else self.daily_cost
