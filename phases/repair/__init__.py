"""Repairs of a model's reply, made before it is journaled. The gate still checks every call.

What has one certain meaning is mended. What may be a call, but is unclear, is neither run nor
shown to the user: the model is asked again.
"""

from dataclasses import dataclass

from ...models import Call, Reply, Request
from ...tools.text import as_text
from .arguments import mend_arguments
from .reasoning import without_reasoning
from .stream import Hushed
from .written import calls_in, is_quoted

__all__ = ["Hushed", "Mended", "mend", "without_reasoning"]


@dataclass
class Mended:
    """These are the fields of the same names in the event `Replied`."""

    text: str
    calls: tuple[Call, ...]
    repairs: tuple[str, ...] = ()
    raw: str = ""
    stray: bool = False


def mend(reply: Reply, request: Request) -> Mended:
    raw = as_text(reply.text)
    mended = Mended(without_reasoning(raw), tuple(map(_storable, reply.calls)))
    if mended.text != raw:
        mended.repairs += ("took the reasoning out of the text",)
    _take_calls(mended, request, bool(reply.cut_off))
    schemas = {tool.name: tool.parameters for tool in request.tools}
    calls = tuple(mend_arguments(call, schemas.get(call.name)) for call in mended.calls)
    changed = [old for old, new in zip(mended.calls, calls, strict=True) if new != old]
    mended.repairs += tuple(f"mended the arguments of {call.name}" for call in changed)
    written = [raw] * (mended.text != raw)
    written += [f"{call.name} {call.arguments}" for call in changed if reply.calls]
    mended.calls, mended.raw = calls, "\n".join(written)
    return mended


def _storable(call: Call) -> Call:
    return Call(*map(as_text, (call.name, call.arguments, call.id)))


def _take_calls(mended: Mended, request: Request, cut_off: bool) -> None:
    found = calls_in(mended.text, request.tools)
    if found is None:
        return
    text, calls = found[0], tuple(map(_storable, found[1]))
    if mended.calls:  # Some servers leave a call in the text as well. It must not run twice.
        mended.text = text
        mended.repairs += ("left out a call in the text, beside the real ones",)
    elif calls and not cut_off and not is_quoted(calls, request.messages):
        mended.text, mended.calls = text, calls
        mended.repairs += tuple(f"read a call of {call.name} from the text" for call in calls)
    else:
        mended.text, mended.stray = "", True
        mended.repairs += ("sent back an unclear call in the text",)
