"""The rows of a trace as lines for a terminal, each with a style for `rich`."""

from collections.abc import Iterable, Iterator
from textwrap import wrap

from ..models import Message, ToolSpec
from ..tools.text import as_text, legible
from .timeline import VALUES, Row

Line = list[tuple[str, str]]  # Pieces of text, each with its style.
_TONES = {"plain": "", "good": "green", "warn": "yellow", "bad": "red"}
_MARKS = {"person": "  ● ", "turn": "  ", "call": "    ", "check": "  ? ", "exit": "  → "}
_MARKS |= {"phase": "", "rest": "  ■ ", "busy": "    … "}
_BELOW = "      │ "  # Before the lines of a child run.
BRIEF = 2  # Lines for each text.


def lines(rows: Iterable[Row], width: int, *, full: bool = False) -> Iterator[Line]:
    for row in rows:
        style = "bold underline" if row.kind == "phase" else f"bold {_TONES[row.tone]}"
        if row.kind == "phase":
            yield []
        figures = [(f"  {row.figures}", _TONES[row.tone] or "dim")] if row.figures else []
        yield [(_MARKS[row.kind], _TONES[row.tone]), (_flat(row.head), style), *figures]
        indent = " " * (6 if row.kind in ("call", "busy") else 4)
        for label, text in (each for each in row.details if full or each[0] != VALUES):
            room = max(width - len(indent) - 8, 30)
            whole = full or label == "traceback"
            for number, piece in enumerate(
                legible(text).splitlines() if whole else _brief(text, room)
            ):
                yield [(f"{indent}{'' if number else label:<7} ", "dim"), (piece, "")]
        for line in filter(None, lines(row.below, width - len(_BELOW), full=full)):
            yield [(_BELOW, "dim"), *line]


def request_lines(row: Row) -> Iterator[Line]:
    """Every word that the model was sent."""
    for heading, text in [*map(message_text, row.messages), *map(tool_text, row.tools)]:
        yield [(_flat(heading), "bold cyan")]
        yield from ([(f"  {line}", "")] for line in legible(text).splitlines())


def message_text(message: Message) -> tuple[str, str]:
    calls = [f"{call.name} {call.arguments} [{call.id}]" for call in message.calls]
    heading = f"{message.role} [{message.call_id}]" if message.call_id else message.role
    return heading, "\n".join(filter(None, [message.content, *calls]))


def tool_text(tool: ToolSpec) -> tuple[str, str]:
    return f"offered tool {tool.name}", f"{tool.description}\n{as_text(tool.parameters)}"


def _flat(text: str) -> str:
    return legible(" ".join(text.split()))


def _brief(text: str, width: int) -> list[str]:
    pieces = wrap(_flat(text[: width * (BRIEF + 20)]), width, break_on_hyphens=False)
    if len(pieces) <= BRIEF and len(text) <= width * (BRIEF + 20):
        return pieces
    more = f"… [{len(text):,} characters]"
    rest = " ".join(pieces[BRIEF - 1 : BRIEF + 1])
    return [*pieces[: BRIEF - 1], rest[: width - len(more)] + more]
