"""The small functions that a workflow's author writes: guards, invariants and the like."""

import ast
import dis
import inspect
import linecache
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any


def takes(function: object, count: int) -> bool:
    """Whether this can be called with `count` arguments. A builtin that does not say, can."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))  # type: ignore[arg-type]
    except TypeError:
        return False
    except ValueError:
        pass
    return True


def holds(rule: Callable[[Any], object], subject: object) -> bool:
    """A rule answers with a truth value or, if it never returns one, just asserts."""
    try:
        answer = rule(subject)
    except AssertionError:
        return False
    return bool(answer) or (answer is None and not _returns_values(rule))


def _returns_values(rule: Callable[[Any], object]) -> bool:
    """The None of `return not s.shipped or s.payment` is a no; that of a bare end is not."""
    code = getattr(getattr(rule, "func", rule), "__code__", None)
    return code is None or _has_return(code)


@cache
def _has_return(code: CodeType) -> bool:
    return any(
        last.opname == "RETURN_VALUE" and (before.opname, before.argval) != ("LOAD_CONST", None)
        for before, last in pairwise(dis.get_instructions(code))
    )


def misfit(name: str, value: object) -> tuple[bool, str]:
    """Whether the option `name` is a function that would fail in a run, and how to mend it."""
    wrong = callable(value) and (inspect.iscoroutinefunction(value) or not takes(value, 1))
    return wrong, f"make {name}= a plain function of one argument, as in `lambda s: ...`, not async"


def wording(rule: Callable[..., Any]) -> str:
    """A guard or an invariant in words: its docstring, its name, or a lambda's own source."""
    name = getattr(rule, "__name__", type(rule).__name__)
    if name == "<lambda>":
        return _body(rule.__code__) or "condition"
    doc = inspect.getdoc(rule) if inspect.isroutine(rule) else None
    return doc.splitlines()[0].rstrip(".") if doc else name.replace("_", " ").strip()


@cache
def _body(code: CodeType) -> str | None:
    spots = [(line, column) for line, _, column, end in code.co_positions() if end]
    found = [
        node
        for node in _lambdas("".join(linecache.getlines(code.co_filename)))
        if node.lineno == code.co_firstlineno and all(_covers(node, *spot) for spot in spots)
    ]
    return ast.unparse(_Bare(code.co_varnames[:1]).visit(_copy(found[-1].body))) if found else None


@cache
def _lambdas(source: str) -> list[ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]
    except SyntaxError:  # The file was edited while the program ran.
        return []


def _covers(node: Any, line: int | None, column: int | None) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return bool(start <= (line, column) <= end)


def _copy(node: ast.expr) -> ast.AST:
    return ast.parse(ast.unparse(node), mode="eval")


class _Bare(ast.NodeTransformer):
    """Writes `s.paid` as `paid`."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id in self.names:
            return ast.Name(node.attr)
        return self.generic_visit(node)
