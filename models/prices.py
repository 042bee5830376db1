"""What tokens cost."""

import re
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
    cache_write: float

    @classmethod
    def given(cls, price: Sequence[float]) -> "Price":
        if not (
            isinstance(price, tuple | list)
            and len(price) in (2, 3, 4)
            and all(isinstance(part, int | float) and 0 <= part < inf for part in price)
        ):
            raise ValueError(
                "price must be (input, output), which cached input and then cache writes may "
                f"follow, in dollars for a million tokens, not {price!r}"
            )
        return cls(*[*price, price[0], price[0]][:4])  # What is not given costs as much as input.

    def __call__(self, usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        read = fresh * self.input + usage.cached_tokens * self.cached
        read += usage.cache_write_tokens * self.cache_write
        return (read + usage.output_tokens * self.output) / 1e6


def listed(name: str, base_url: str) -> Callable[[Usage], float | None]:
    """The price that genai-prices lists for this model at this address.

    The address decides, for a local model or a private gateway may bear a hosted model's name.
    """
    known = base_url.startswith("https:")  # A local server has no price: skip the slow import.
    # The table does not know OpenAI's regional addresses.
    base_url = re.sub(r"^https://[\w.-]+\.(?=api\.openai\.com([:/]|$))", "https://", base_url)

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
        cache_write_tokens=usage.cache_write_tokens,
    )
    return float(genai_prices.calc_price(tokens, name, provider_api_url=base_url).total_price)
