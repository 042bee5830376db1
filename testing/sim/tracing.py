"""Sees which lines of the user's code run. The tracer is on only while that code is."""

import sys
import sysconfig
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, coroutine
from typing import Any

from ...tools.callables import layers

_FOLDERS = ("fsm", "phases", "tools", "models", "store", "testing")
ENGINE = tuple(f"{Path(__file__).parents[2] / name}/" for name in _FOLDERS)
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
Branch = tuple[str, int, int]  # A file, a line, and the line that ran after it.
Tracer = Callable[[FrameType, str, Any], Any]


@cache
def _is_the_users(file: str, home: str) -> bool:
    """`home` is the tool's own file, which counts even if it is installed."""
    foreign = (*INSTALLED, str(Path(__file__).parents[2] / "gifts"), "<frozen", "<string>")
    return not file.startswith(ENGINE) and (file == home or not file.startswith(foreign))


def _file_of(fn: Callable[..., Any]) -> str:
    return getattr(getattr(layers(fn)[-1], "__code__", None), "co_filename", "")


def is_traced(file: str, fn: Callable[..., Any]) -> bool:
    return _is_the_users(file, _file_of(fn))


def branches(fn: Callable[..., Any], found: set[Branch]) -> Tracer:
    """A tracer for a call of `fn`, which adds the branches taken to `found`."""
    home = _file_of(fn)

    def on_call(frame: FrameType, *_: Any) -> Tracer | None:
        file, last = frame.f_code.co_filename, frame.f_lineno

        def on_line(frame: FrameType, event: str, _: Any) -> Tracer:
            nonlocal last
            if event == "line":
                found.add((file, last, last := frame.f_lineno))
            return on_line

        return on_line if _is_the_users(file, home) else None

    return on_call


@contextmanager
def tracing(tracer: Tracer | None) -> Iterator[None]:
    before = sys.gettrace()  # A debugger's, say.
    sys.settrace(tracer or before)
    try:
        yield
    finally:
        sys.settrace(before)


@coroutine
def traced(work: Coroutine[Any, Any, Any], tracer: Tracer | None) -> Generator[Any, Any, Any]:
    """Await a coroutine, with the tracer off while it is suspended."""
    resume: Callable[[Any], Any] = work.send
    value: Any = None
    while True:
        try:
            with tracing(tracer):
                awaited = resume(value)
        except StopIteration as done:
            return done.value
        try:
            resume, value = work.send, (yield awaited)
        except BaseException as error:
            resume, value = work.throw, error


def instructions(rule: Callable[[Any], object], subject: object) -> set[tuple[CodeType, int]]:
    """Call a guard or an invariant, and give the instructions that ran."""
    ran: set[tuple[CodeType, int]] = set()
    home = _file_of(rule)

    def on_event(frame: FrameType, event: str, _: Any) -> Tracer | None:
        if event == "opcode":
            ran.add((frame.f_code, frame.f_lasti))
        elif event == "call" and not _is_the_users(frame.f_code.co_filename, home):
            return None
        elif event == "call":
            frame.f_trace = on_event  # Python 3.13 needs this before the next line.
            frame.f_trace_opcodes = True
        return on_event

    sys._getframe().f_trace_opcodes = True  # noqa: SLF001  And 3.12 needs this before `settrace`.
    with suppress(Exception), tracing(on_event):
        rule(subject)
    return ran
