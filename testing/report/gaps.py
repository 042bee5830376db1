"""What a check did not reach, and what would help it to."""

import ast
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import FunctionType

from pydantic import BaseModel

from ...phases.child import ChildTool
from ...tools import Tool
from ...tools.text import cut
from ..explore.introspect import functions, names, nested, written
from ..member import Member
from ..sim.tracing import is_traced
from ..subject import Subject
from .source import definition

_TIMED_OUT = (
    "Sleeps are skipped on virtual time, and only `time.monotonic()`, `time.time()` and "
    "`time.perf_counter()`, called by those names, keep up. Have it wait by one of them."
)


def _boxes(subject: Subject) -> Iterator[tuple[Member, str, Tool]]:
    for member in subject.current:
        for phase in member.workflow.phases:
            tools = member.workflow.plan.tools(phase) | member.opened.get(phase.name, {})
            yield from ((member, member.prefix + phase.name, tool) for tool in tools.values())


def idle_tools(subject: Subject) -> Iterator[str]:
    """Each tool that never succeeded, with the reason."""
    seen, boxes = subject.coverage, [*_boxes(subject)]
    for name, (member, tool) in {t.name: (member, t) for member, _, t in boxes}.items():
        homes = [place for _, place, each in boxes if each.name == name]
        if seen.tools[name]:
            continue
        if not any(seen.phases[place] for place in homes):
            yield f"{name} never succeeded: no run reached {' or '.join(homes)}."
        elif name not in seen.failures:
            yield f"{name} never succeeded: it was never called. Give examples that make it due."
        else:
            why = seen.failures[name].most_common(1)[0][0]
            mend = _TIMED_OUT if "no answer within" in why else _advice(subject, member, tool)
            yield f'{name} never succeeded. Most often: "{why}" {mend}'


def _advice(subject: Subject, member: Member, tool: Tool) -> str:
    if "user_messages" in names(tool.fn, member.workflow.state):
        return "It reads the user's words: give some that it accepts in messages=."
    if not (parameters := tool.parameters.get("properties")):
        return "Give examples for the tools before it, or fakes, that let it work."
    if subject.examples.get(tool.name):
        return "None of its examples worked: give one that fits the fakes and the earlier calls."
    shape = ", ".join(f'"{name}": ...' for name in tool.parameters.get("required") or parameters)
    return f'Give arguments that work: examples={{"{tool.name}": [{{{shape}}}]}}.'


def idle_invariants(subject: Subject) -> Iterator[str]:
    unused = {tool.name for *_, tool in _boxes(subject) if not subject.coverage.tools[tool.name]}
    named = {name for risk in subject.risks for name in risk.tools}  # Perhaps no phase has them.
    unused |= {name for name in named if not subject.coverage.tools[name]}
    return filter(None, (risk.idle(unused, partial(_setters, subject)) for risk in subject.risks))


def _setters(subject: Subject, fields: list[str]) -> list[str]:
    state: type[BaseModel] = subject.workflow.state
    tools = [t for m, _, t in _boxes(subject) if m is subject.root and t.context]
    return [*dict.fromkeys(t.name for t in tools if {*written(t.fn, state)} & {*fields})]


def idle_lines(subject: Subject) -> Iterator[str]:
    """The first line of each stretch that never ran, in the tools that did."""
    seen, users = subject.coverage, dict[FunctionType, list[str]]()
    for member, _, tool in _boxes(subject):
        if seen.tools[tool.name] and not isinstance(tool, ChildTool):
            own = functions(tool.fn, member.workflow.state)
            for fn in (f for f in own if is_traced(f.__code__.co_filename, tool.fn)):
                users.setdefault(fn, []).append(tool.name)
    for code, tools in {fn.__code__: tools for fn, tools in users.items()}.items():
        file, node = code.co_filename, definition(code)
        real = {line for each in nested(code) for *_, line in each.co_lines() if line}
        ran = {line for line in real if (file, line) in seen.lines}
        was_called = any(line in ran for *_, line in code.co_lines())
        if was_called and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for line, need in _unrun(node.body, real, ran, ""):
                text = cut(ast.unparse(line).partition("\n")[0], 60)
                where = f"{Path(file).name}:{line.lineno} never ran, in {code.co_name}: `{text}`."
                yield f"{where} Give {tools[0]} an example, a message or a fake with which {need}."


def _unrun(
    body: list[ast.stmt], real: set[int], ran: set[int], need: str
) -> Iterator[tuple[ast.stmt, str]]:
    """`need` says what would have to happen for this block to run."""
    for node in body:
        lines = real & {*range(node.lineno, (node.end_lineno or 0) + 1)}
        if lines and not lines & ran:
            yield node, need or "it gets that far"
            return
        test = cut(ast.unparse(getattr(node, "test", node)).partition("\n")[0], 80)
        holds, fails = f"`{test}` holds", f"`{test}` does not hold"
        is_test = isinstance(node, ast.If | ast.While)
        blocks = [(vars(node).get("body"), holds if is_test else f"`{test}` is entered")]
        blocks += [(vars(node).get("orelse"), fails if is_test else "")]
        for case in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            blocks += [(case.body, f"`{ast.unparse(case).partition(chr(10))[0]}` applies")]
        for block, why in blocks:
            yield from _unrun(block or [], real, ran, why)
        need = fails if isinstance(node, ast.If) else ""
