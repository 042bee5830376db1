"""Checking, running and describing rules: guards, invariants and other small functions."""

import ast
import dis
import inspect
import linecache
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from itertools import pairwise
from types import AsyncGeneratorType, CodeType, CoroutineType, GeneratorType
from typing import Any

from .callables import docstring, is_async, layers, name_of

NONE_MEANS_NO = (
    "It returned None, which counts as false. If it only asserts, end it with `return True`, "
    "or use functools.wraps in its decorators."
)


def takes(function: Any, count: int, *keywords: str) -> bool:
    """Whether a function accepts `count` positional arguments and these keywords."""
    try:  # A decorator may supply arguments itself, so what it wraps is not asked.
        signature = inspect.signature(function, follow_wrapped=False)
        signature.bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    except ValueError:  # A builtin may have no signature.
        pass
    return True


def misfit(name: str, value: object) -> tuple[bool, str]:
    """Whether the option `name` is a function that would fail in a run, and how to mend it."""
    wrong = callable(value) and (is_async(value) or not takes(value, 1))
    return wrong, f"make {name}= a plain function of one argument, as in `lambda s: ...`, not async"


def objection(rule: Callable[[Any], object], subject: object, lenient: bool = False) -> str | None:
    """None if an invariant holds. Otherwise an explanation, which may be empty.

    A result of None passes only from a function that never returns a value, because
    `return not s.shipped or s.payment` gives None to mean no. With `lenient` it also passes from
    a named function that returns only constants, variables or the results of calls.
    """
    try:
        answer = rule(subject)
    except AssertionError as error:
        return str(error) if lenient else ""
    if answer is not None:
        if isinstance(answer, CoroutineType | GeneratorType | AsyncGeneratorType):
            return "It is async or it yields, so it never ran. Make it a plain function."
        return None if answer else ""
    code = getattr(layers(rule)[-1], "__code__", None)
    if lenient:
        passes = not code or (code.co_name != "<lambda>" and not returns(code) & _LOOKUPS)
    else:
        passes = code is not None and not returns(code)
    return None if passes else NONE_MEANS_NO


_LOOKUPS = {"JUMP", "LOAD_ATTR", "BINARY_SUBSCR", "BINARY_OP"}


@cache
def returns(code: CodeType) -> set[str]:
    """The opcodes that make the values which a function returns, other than a literal None.

    "JUMP" stands for a value that `and` or `or` may have chosen.
    """
    return {
        "JUMP" if last.is_jump_target and last.opname == "RETURN_VALUE" else maker.opname
        for before, last in pairwise(dis.get_instructions(code))
        if (maker := {"RETURN_VALUE": before, "RETURN_CONST": last}.get(last.opname))
        and not (maker.opname.endswith("_CONST") and maker.argval is None)
    }


def wording(rule: Callable[..., Any]) -> str:
    """A guard or an invariant in words: its docstring, its name, or a lambda's own source."""
    name, chain = name_of(rule), layers(rule)
    if name == "<lambda>":
        return _body(chain[-1].__code__) or "condition"
    doc = (
        inspect.getdoc(rule)
        if inspect.isroutine(rule)
        else isinstance(rule, partial) and docstring(rule)
    )
    return doc.splitlines()[0].rstrip(".") if doc else name.replace("_", " ").strip()


@cache
def _body(code: CodeType) -> str | None:
    """The source of a lambda's body, found by the positions of its instructions."""
    spots = [(line, column) for line, _, column, end in code.co_positions() if end]
    found = [
        node
        for node in _lambdas("".join(linecache.getlines(code.co_filename)))
        if node.lineno == code.co_firstlineno and all(_covers(node, *spot) for spot in spots)
    ]
    return (
        ast.unparse(_Bare(code.co_varnames[:1]).visit(deepcopy(found[-1].body))) if found else None
    )


@cache
def _lambdas(source: str) -> list[ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]
    except SyntaxError:  # The file was edited while the program ran.
        return []


def _covers(node: Any, line: int | None, column: int | None) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return bool(start <= (line, column) <= end)


class _Bare(ast.NodeTransformer):
    """Writes `s.paid` as `paid`."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id in self.names:
            return ast.Name(node.attr)
        return self.generic_visit(node)
