"""Results that are too long to show whole: what the model sees, and how it reads the rest."""

from ..models import ToolSpec
from ..tools.text import cut
from .events import Returned

PREVIEW, PAGE = 800, 4000  # Characters: of what is shown at first, and of each later read.
READER = ToolSpec(
    "read_result",
    "Read a part of a result that was shortened.",
    {
        "type": "object",
        "properties": {"handle": {"type": "string"}, "start": {"type": "integer", "default": 0}},
        "required": ["handle"],
    },
)
READ_RESULT = READER.name


def shown(returned: Returned, summary: str | None) -> str:
    """A result as the model first sees it."""
    if not returned.long:
        return returned.text
    short = returned.short or summary or cut(returned.text, PREVIEW)
    return f'{short}\n[Shortened. {READ_RESULT}(handle="{returned.key}") gives the whole.]'


def page(whole: str, start: int) -> str:
    stop = start + PAGE
    rest = f"\n[{len(whole) - stop} characters follow: start={stop}]" * (stop < len(whole))
    return whole[start:stop] + rest
