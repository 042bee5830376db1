"""Whether an invariant was ever at risk. One that no run put to the test passes for nothing."""

import ast
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

from pydantic import BaseModel

from ...fsm import Run, Workflow
from ...tools.rules import wording
from ...tools.text import cut
from ..explore.introspect import enclosed, functions, names, nested
from ..sim.tracing import instructions
from .coverage import Coverage
from .source import definition, span, spans, within

Rule = Callable[[Any], object]


def risks_of(invariants: Sequence[Rule], workflow: Workflow) -> list["Risk"]:
    return [Risk(rule, workflow.state, of_run=True) for rule in invariants] + [
        Risk(rule, workflow.state, of_run=False) for rule in workflow.invariants
    ]


class Risk:
    """Watches one invariant, for three signs that it could not have failed.

    A tool that it names never succeeded; a part of it was never evaluated, as the right side of
    `not paid or approved`; or nothing that it reads ever changed.
    """

    def __init__(self, rule: Rule, state: type[BaseModel], of_run: bool) -> None:
        self.rule, self.of_run, self.tools = rule, of_run, getattr(rule, "tools", ())
        own = [] if self.tools else functions(rule, state)
        self._unreached = dict(part for fn in own for part in _parts(fn.__code__))
        named = names(rule, state)
        self._fields = [name for name in state.model_fields if name in named]
        self._outside = [value for fn in own for value in _outside(fn)]
        # Such as `run.calls`, which changes in every run.
        reads_run = of_run and named & {*Run.model_fields, "conversation"} - {"state"}
        self.of_state_alone = not (reads_run or self._outside or self.tools)
        self._changed = bool(reads_run or not (self._fields or self._outside))
        self._first: dict[str, object] = {}
        self._note("outside", self._outside)  # A first step may change it already.

    def watch(self, run: Run) -> None:
        if self._unreached:
            ran = instructions(self.rule, run if self.of_run else run.state)
            self._unreached = {k: each for k, each in self._unreached.items() if not each & ran}
        if not self._changed:
            self._note("fields", [getattr(run.state, name, None) for name in self._fields])
            self._note("outside", self._outside)

    def _note(self, what: str, values: list[Any]) -> None:
        try:
            now: object = pickle.dumps(values)
        except Exception:  # As with a connection, whose changes cannot be seen from here.
            now = object()
        on_disk = any(isinstance(value, PurePath) for value in values)
        self._changed |= self._first.setdefault(what, now) != now or on_disk

    def idle(self, seen: Coverage, setters: Callable[[list[str]], str]) -> str | None:
        """Why it was never at risk and what would help, or None. `setters` names fields' tools."""
        about = f"The invariant '{wording(self.rule)}'"
        if self.tools and not seen.tools[self.tools[0]]:
            why = f"{self.tools[0]} never succeeded"
            return f"{about} was never at risk: {why}. Give examples or messages that lead to it."
        if self._unreached:
            part = next(iter(self._unreached))[1]
            mend = f"Give examples or messages that make it matter{setters(self._fields)}."
            return f"{about} was not wholly at risk: `{part}` was never evaluated. {mend}"
        if not self._changed:
            mend = f"Give examples or messages that change it{setters(self._fields)}."
            return f"{about} was never at risk: nothing that it reads ever changed. {mend}"
        return None


def _outside(fn: FunctionType) -> Iterator[Any]:
    """The objects that it reads besides its argument, such as fakes."""
    used = (name for code in nested(fn.__code__) for name in code.co_names)
    values = [*enclosed(fn), *(fn.__globals__[name] for name in used if name in fn.__globals__)]
    ours = (v for v in values if not getattr(v, "__name__", "").startswith(("_pytest", "builtins")))
    return (value for value in ours if not isinstance(value, FunctionType | type))


def _parts(code: CodeType) -> Iterator[tuple[tuple[object, str], set[tuple[CodeType, int]]]]:
    """The parts of a function that it may skip, each with its instructions."""
    places = [((each, offset), where) for each in nested(code) for offset, where in spans(each)]
    for node in _skippable(definition(code)):
        if own := {place for place, where in places if within(where, span(node))}:
            yield (node, cut(ast.unparse(node), 80)), own


def _skippable(node: ast.AST | None) -> Iterator[ast.expr]:
    """What only a failure reaches, such as `return False` or a message, does not count."""
    parts: Sequence[ast.expr | None] = ()
    match node:
        case None | ast.Raise():
            return
        case ast.BoolOp():
            parts = node.values[1:]
        case ast.GeneratorExp() | ast.ListComp() | ast.SetComp():
            parts = [node.elt]
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.If() | ast.Assert():
            parts = [node.test]
        case ast.Return():
            parts = [node.value]
    yield from (part for part in parts if part and not isinstance(part, ast.Constant))
    for child in [node.test] if isinstance(node, ast.Assert) else ast.iter_child_nodes(node):
        yield from _skippable(child)
