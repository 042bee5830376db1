"""Values and functions as text, for models and for people."""

import ast
import inspect
import linecache
from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any

from pydantic_core import to_json


def as_text(value: object) -> str:
    """A string as it is, anything else as JSON."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # A lone surrogate cannot be journaled.
    return as_json(value)


def as_json(value: object) -> str:
    return to_json(value, fallback=str).decode()


def cut(text: str, length: int) -> str:
    """Keep the start and the end, where headings and conclusions are."""
    if len(text) <= length + 40:
        return text
    tail = length // 4
    gap = f" [… {len(text) - length} characters cut …] "
    return text[: length - tail] + gap + text[len(text) - tail :]


def explain(error: BaseException) -> str:
    return as_text(f"{type(error).__name__}: {error}".removesuffix(": "))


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
