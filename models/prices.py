"""What tokens cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

from .messages import Usage


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float

    @classmethod
    def given(cls, price: Sequence[float]) -> "Price":
        if not (
            isinstance(price, tuple | list)
            and len(price) in (2, 3)
            and all(isinstance(part, int | float) and 0 <= part < inf for part in price)
        ):
            raise ValueError(
                "price must be (input, output) or (input, output, cached input), "
                f"in dollars for a million tokens, not {price!r}"
            )
        return cls(price[0], price[1], price[2] if len(price) == 3 else price[0])

    def __call__(self, usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cached_tokens
        read = fresh * self.input + usage.cached_tokens * self.cached
        return (read + usage.output_tokens * self.output) / 1e6


def listed(name: str, base_url: str) -> Callable[[Usage], float | None]:
    """The price that genai-prices lists for this model at this address.

    The address decides, for a local model or a private gateway may bear a hosted model's name.
    """
    known = base_url.startswith("https:")  # Spares local servers the import.

    def cost(usage: Usage) -> float | None:
        nonlocal known
        try:
            return _look_up(name, base_url, usage) if known else None
        except (ImportError, LookupError):
            known = False
            return None

    return cost


def _look_up(name: str, base_url: str, usage: Usage) -> float:
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
    )
    return float(genai_prices.calc_price(tokens, name, provider_api_url=base_url).total_price)
