"""The contract suite, for testing a `Store` of your own. It needs pytest."""

import pytest

# So that a failure shows the values that were compared.
pytest.register_assert_rewrite(
    *(f"{__name__}.{part}" for part in ("suite", "extras", "summaries", "steps"))
)

from .suite import StoreContract  # noqa: E402

__all__ = ["StoreContract"]
