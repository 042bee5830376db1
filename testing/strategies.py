"""Hypothesis strategies for what a model may say. The check draws from the same sources."""

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from ..models import Call, Reply
from .generate.replies import Hostile, Spec
from .generate.values import Dice

__all__ = ["arguments", "calls", "replies"]


@st.composite
def arguments(draw: st.DrawFn, tool: Spec) -> dict[str, Any]:
    """Arguments that fit a tool's schema."""
    return Hostile(Dice.of(draw), [tool]).arguments(tool)


@st.composite
def calls(draw: st.DrawFn, tools: Sequence[Spec]) -> Call:
    """A call of one of these tools, with arguments that fit its schema."""
    return Hostile(Dice.of(draw), tools).valid()


@st.composite
def replies(draw: st.DrawFn, tools: Sequence[Spec], strays: Sequence[Spec] = ()) -> Reply:
    """Any reply: valid, invalid or stray calls, repeats, batches, talk, silence, a cut-off.

    Some need a repair: a call as text, reasoning tags, or arguments that are encoded twice.
    """
    return Hostile(Dice.of(draw), tools, strays).reply()
