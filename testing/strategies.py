"""Hypothesis strategies for what a model may say. `check` uses the same generators."""

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from ..models import Call, Reply
from .generate.replies import Replies, Spec
from .generate.values import Dice

__all__ = ["arguments", "calls", "replies"]


@st.composite
def arguments(draw: st.DrawFn, tool: Spec) -> dict[str, Any]:
    """A strategy for arguments that fit a tool's schema.

    Args:
        tool: A `Tool` or a `ToolSpec`.
    """
    return Replies(Dice.of(draw), [tool]).arguments(tool)


@st.composite
def calls(draw: st.DrawFn, tools: Sequence[Spec]) -> Call:
    """A strategy for valid calls.

    Args:
        tools: The tools to choose from. The call's arguments fit the chosen tool's schema.
    """
    return Replies(Dice.of(draw), tools).valid()


@st.composite
def replies(draw: st.DrawFn, tools: Sequence[Spec], strays: Sequence[Spec] = ()) -> Reply:
    """A strategy for any reply, good or bad.

    It draws valid, invalid and stray calls, repeats, batches, text, silence and cut-off replies.
    Some need a repair: a call as text, reasoning tags, or arguments that are encoded twice.

    Args:
        tools: The tools that the model is offered.
        strays: Tools that it is not offered but may call anyway, such as those of other phases.
    """
    return Replies(Dice.of(draw), tools, strays).reply()
