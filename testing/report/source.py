"""Finds the user's functions in their source, so that a report can quote them."""

import ast
import linecache
from collections.abc import Iterator
from functools import cache
from types import CodeType

Span = tuple[tuple[int, int], tuple[int, int]]  # The line and column of a start and an end.


def span(node: ast.stmt | ast.expr) -> Span:
    return (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def within(inner: Span, outer: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def spans(code: CodeType) -> Iterator[tuple[int, Span]]:
    """Each instruction's offset, with the source that it came from."""
    for number, (line, last, column, end) in enumerate(code.co_positions()):
        if line and last and column is not None and end:
            yield 2 * number, ((line, column), (last, end))


def definition(code: CodeType) -> ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef | None:
    """None if there is no source, as for code that was given to `exec`."""
    own, found = [each for _, each in spans(code)][-1:], None
    for node in ast.walk(_tree("".join(linecache.getlines(code.co_filename)))):
        if isinstance(node, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef):
            line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            named = getattr(node, "name", "<lambda>") == code.co_name
            if named and line == code.co_firstlineno and all(within(e, span(node)) for e in own):
                found = node
    return found


@cache
def _tree(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError:  # The file was edited while the program ran.
        return ast.Module([], [])
