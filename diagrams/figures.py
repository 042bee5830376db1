"""Times and tokens, as diagrams and traces write them."""

from ..models import Usage
from ..tools.text import counted


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


def spent(usage: Usage) -> str:
    """Usage as short text. A tilde marks tokens that were estimated."""
    parts = [
        duration(usage.seconds),
        "~" * usage.estimated + counted(usage.tokens, "token") if usage.tokens else "",
        f"${usage.cost:.4f}" if usage.cost else "",
    ]
    return " · ".join(filter(None, parts))
