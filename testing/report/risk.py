"""Whether an invariant was ever at risk. One that no run put to the test passes for nothing."""

import ast
import pickle
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from ...fsm import Run, Workflow
from ...tools.rules import wording
from ...tools.text import cut
from ..explore.introspect import constants, enclosed, functions, names, nested
from ..sim.tracing import instructions
from .source import definition, span, spans, within

Rule = Callable[[Any], object]
_DEEDS = {"calls", "path", "usage", "conversation"}  # The parts of a `Run` that tell of its past.
_CONSTANT = Number, str, tuple, frozenset, ModuleType


def risks_of(invariants: Sequence[Rule], workflow: Workflow) -> list["Risk"]:
    return [Risk(rule, workflow.state, of_run=True) for rule in invariants] + [
        Risk(rule, workflow.state, of_run=False) for rule in workflow.invariants
    ]


class Risk:
    """Watches one invariant, for three signs that it could not have failed.

    A tool that it is about never succeeded; a part of it was never evaluated, as the right side of
    `not paid or approved`; or nothing that it reads ever changed.
    """

    def __init__(self, rule: Rule, state: type[BaseModel], of_run: bool) -> None:
        self.rule, self.of_run, self.tools = rule, of_run, getattr(rule, "tools", ())
        self._own = [] if self.tools else functions(rule, state)
        self._unreached = dict(part for fn in self._own for part in _parts(fn.__code__))
        named, outside = names(rule, state), self._outside()
        self._fields = [name for name in state.model_fields if name in named]
        self._words = self.tools or [*constants(rule, state)] * (of_run and "calls" in named)
        fakes = any(not isinstance(value, _CONSTANT) for value in outside)
        self.reads_deeds = bool(fakes or named & _DEEDS or not self._fields)
        # Such as `run.calls`, which changes in every run.
        reads_run = of_run and named & {*Run.model_fields, "conversation"} - {"state"}
        self._changed = bool(reads_run or not (self._fields or outside))
        self._still = [*self._fields]  # Those that have never changed.
        self._first: dict[str, object] = {}
        self._changed |= self._differs("", outside)  # A first step may change them already.

    def watch(self, run: Run) -> None:
        if self._unreached:
            ran = instructions(self.rule, run if self.of_run else run.state)
            self._unreached = {k: each for k, each in self._unreached.items() if not each & ran}
        self._still = [
            f for f in self._still if not self._differs(f, [getattr(run.state, f, None)])
        ]
        if not self._changed:
            self._changed = self._still != self._fields or self._differs("", self._outside())

    def _outside(self) -> list[Any]:
        return [value for fn in self._own for value in _outside(fn)]

    def _differs(self, what: str, values: list[Any]) -> bool:
        """Whether the values are no longer those first seen under this name."""
        try:
            now: object = pickle.dumps(values)
        except Exception:  # As with a connection, whose changes cannot be seen from here.
            now = object()
        on_disk = any(isinstance(value, PurePath) for value in values)
        return self._first.setdefault(what, now) != now or on_disk

    def idle(self, unused: set[str], setters: Callable[[list[str]], list[str]]) -> str | None:
        """Why it was never at risk and what would help, or None.

        `unused` are the tools that never succeeded, and `setters` names those that set some fields.
        """
        about, mend = f"The invariant '{wording(self.rule)}'", "Give examples or messages that"
        helpers = " or ".join(setters(self._fields)[:3])
        perhaps = f", perhaps for {helpers}" if helpers else ""
        if tool := next((word for word in self._words if word in unused), None):
            return f"{about} was never at risk: {tool} never succeeded. {mend} lead to it."
        if self._unreached:
            why = f"`{next(iter(self._unreached))[1]}` was never evaluated"
            return f"{about} was not wholly at risk: {why}. {mend} make it matter{perhaps}."
        if not self._changed:
            why = "nothing that it reads ever changed"
            return f"{about} was never at risk: {why}. {mend} change it{perhaps}."
        for field in self._still:
            if tool := next((name for name in setters([field]) if name in unused), None):
                why = f"`{field}` never changed, as {tool} never succeeded"
                return f"{about} was not wholly at risk: {why}. {mend} lead to it."
        return None


def _outside(fn: FunctionType) -> Iterator[Any]:
    """The objects that it reads besides its argument, such as fakes."""
    # pytest's rewritten asserts read its own modules, by names that start with "@".
    used = (name for code in nested(fn.__code__) for name in code.co_names if name[0] != "@")
    values = [*enclosed(fn), *(fn.__globals__[name] for name in used if name in fn.__globals__)]
    return (value for value in values if not isinstance(value, FunctionType | type))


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
        case ast.GeneratorExp():
            parts = [node.elt]
        case ast.ListComp() | ast.SetComp():  # With a filter, it may be a list of offenders.
            parts = node.generators[-1].ifs[:1] or [node.elt]
        case ast.Call(args=[ast.ListComp(elt=item) | ast.SetComp(elt=item)]):  # As in sum([...]).
            parts = [item]
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.If() | ast.Assert():
            parts = [node.test]
        case ast.Return():
            parts = [node.value]
    yield from (part for part in parts if part and not isinstance(part, ast.Constant))
    for child in [node.test] if isinstance(node, ast.Assert) else ast.iter_child_nodes(node):
        yield from _skippable(child)
