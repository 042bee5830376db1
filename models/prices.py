"""What tokens cost."""

from collections.abc import Sequence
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
