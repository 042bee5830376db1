"""`Phase`: one stage of a workflow, as its author writes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from ..models import Call
from ..models.advice import is_mistaken, model_advice
from ..tools import Tool, WorkflowError, tool
from ..tools.callables import is_async
from ..tools.foreign import ForeignTool
from ..tools.rules import misfit, takes
from .budget import Budget
from .exit import Exit, ModelSource
from .long_results import READ_RESULT

Tools = Sequence[Tool | ForeignTool | Callable[..., Any]]
FILL_IN = "fill_in"


@dataclass(frozen=True, eq=False)
class Phase:
    """One stage of a workflow: a prompt, the only tools that may be called, and the ways out.

    Args:
        name: What exits call it.
        prompt: A text, or a function of the state or of `(state, deps)`. With none, `calls` and
            the exits act alone.
        tools: A list, or a function from the deps to a list.
        exits: The ways out, which are tried in order.
        asks_user: A reply with no call is a question, and the run waits for the answer.
        resets: Fields of the state that return to their defaults on entry.
        budget: Limits on each visit.
        model: This phase's model, or a function from the deps to it.
        view: What the model sees of the state: field names, or a function of the state.
        calls: From the state to the calls that code makes before the model gets a turn.
            Each distinct call is made once a visit.
        examples: Worked examples, each `(user's words, Call, result)`.
        label: What people are shown meanwhile: a text or a function of the deps.
        summariser: A cheap model that shortens long results, which are otherwise cut.
        concurrency: The most calls that run at once.
        context: How many characters of tool traffic, and as many of conversation, a request
            may hold. Above that, the oldest are dropped.
        fills: Fields of the state that the model sets, with the tool `fill_in`.
        question: From the state to the next question, or None when nothing is missing. Code
            asks it once the model has had one turn, if no exit fires.
        sees_earlier: The model also sees the calls and results of the run's earlier visits.
    """

    name: str
    prompt: str | Callable[[Any], str] | Callable[[Any, Any], str] = ""
    _: KW_ONLY
    tools: Tools | Callable[[Any], Tools] = ()
    exits: Sequence[Exit] = ()
    asks_user: bool = False
    resets: Sequence[str] = ()
    budget: Budget | None = None
    model: ModelSource = None
    view: Sequence[str] | Callable[[Any], object] | None = None
    calls: Callable[[Any], Iterable[Call]] | None = None
    examples: Sequence[tuple[str, Call, str]] = ()
    label: str | Callable[[Any], str] = ""
    summariser: ModelSource = None
    concurrency: int = 8
    context: int = 32_000
    fills: Sequence[str] = ()
    question: Callable[[Any], str | None] | None = None
    sees_earlier: bool = False

    def __post_init__(self) -> None:
        exits = isinstance(self.exits, Sequence) and all(isinstance(e, Exit) for e in self.exits)
        rules = ["tools", "view", "calls", "question", "model", "summariser", "label"]
        rules += [] if self.prompt_reads_deps else ["prompt"]
        for wrong, mend in [
            (not isinstance(self.name, str) or not self.name.strip(), "give it a name"),
            (not (isinstance(self.prompt, str) or callable(self.prompt)), "make its prompt text"),
            (isinstance(self.tools, Tool), "put its tool in a list: tools=[...]"),
            (not exits, "give its exits as a list: exits=[Exit(...)]"),
            (isinstance(self.resets, str), "put its field in a list: resets=[...]"),
            (isinstance(self.view, str), "put its field in a list: view=[...]"),
            (isinstance(self.fills, str), "put its field in a list: fills=[...]"),
            (not (self.question is None or callable(self.question)), "make question= a function"),
            (self.calls is not None and not callable(self.calls), "make calls= a function"),
            (is_mistaken(self.model), model_advice(self.model)),
            *(misfit(name, getattr(self, name)) for name in rules),
            (self.concurrency < 1, "give concurrency= at least 1"),
            (not all(map(_is_example, self.examples)), "write examples as (text, Call, result)"),
        ]:
            if wrong:
                raise WorkflowError(f"Phase {self.name!r} cannot work: {mend}.")
        if not callable(self.tools):
            self.toolbox(None)

    @cached_property
    def prompt_reads_deps(self) -> bool:
        prompt = self.prompt
        return callable(prompt) and not (takes(prompt, 1) or is_async(prompt)) and takes(prompt, 2)

    def prompt_for(self, state: Any, deps: Any) -> object:
        prompt: Any = self.prompt
        if self.prompt_reads_deps:
            return prompt(state, deps)
        return prompt(state) if callable(prompt) else prompt

    def toolbox(self, deps: Any) -> dict[str, Tool]:
        """The phase's tools by name, apart from `fill_in`, which the workflow makes."""
        return self._index(self.tools(deps)) if callable(self.tools) else self.static_tools

    @cached_property
    def static_tools(self) -> dict[str, Tool]:
        """The tools that are known without the deps."""
        return {} if callable(self.tools) else self._index(self.tools)

    def _index(self, functions: Tools) -> dict[str, Tool]:
        box: dict[str, Tool] = {}
        reserved = (READ_RESULT, FILL_IN) if self.fills else (READ_RESULT,)
        for each in (f if isinstance(f, Tool) else tool(f) for f in functions):
            if each.name in box or each.name in reserved:
                raise WorkflowError(
                    f"In phase {self.name!r} the tool name {each.name!r} is a duplicate or "
                    "reserved. Rename the tool with @tool(name=...)."
                )
            box[each.name] = each
        return box

    @cached_property
    def uses_model(self) -> bool:
        for_model = (self.tools and not self.calls) or self.fills or self.question
        by_model = any(e.offer or e.replied for e in self.exits)
        return bool(self.prompt or self.asks_user or for_model or by_model)


def _is_example(example: object) -> bool:
    return isinstance(example, tuple) and [*map(type, example)] == [str, Call, str]
