"""`CheckFailed`: a counterexample as a story, as Python and as a picture."""

import ast
import inspect
import linecache
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

from ...diagrams import Overlay, diagram
from ...fsm import Event, Workflow
from ...tools.text import legible
from ..generate.ids import Origin
from ..oracle.oracle import Oracle
from ..sim.steps import Step
from ..sim.tracing import ENGINE
from .story import tell

if TYPE_CHECKING:
    from ..subject import Subject

_SETTING = (
    "deps",
    "invariants",
    "state",
    "options",
    "files",
    "reset",
    "stand_ins",
    "previous",
    "runs",
)
_STAND_INS = (
    "Stand-ins wrote this state. If the real tools never could, rule it out with an invariant of "
    "the workflow, or check with the real tools."
)
_FOLLOW_UP = (
    "It broke in a follow-up, where `run.calls` starts empty but the fakes and the fields in "
    "`keeps` carry over. If the invariant is meant for a first run only, pass follow_ups=False."
)


class CheckFailed(AssertionError):
    """The error that `check` and `Simulation` raise. Print it for the whole counterexample.

    Attributes:
        problem: What went wrong.
        story: The failing run, as numbered sentences.
        steps: The steps of that run, for `Simulation.play`. Empty if no one run is at fault, as
            when an exit is never taken.
    """

    def __init__(self, problem: str, workflow: Workflow, overlay: Overlay) -> None:
        super().__init__(problem)
        self.problem, self.workflow, self._overlay = problem, workflow, overlay
        self.rule = self.story = self.details = ""
        self.steps: list[Step] = []
        self.arguments = {"": "workflow"}  # Source code of `Simulation`'s arguments, by keyword.
        self.imports: list[str] = []
        self._renewed: dict[str, Origin] = {}

    @classmethod
    def of(cls, subject: "Subject", oracle: Oracle, steps: Sequence[Step]) -> "CheckFailed":
        """Build the failure for the problem that the oracle found. `Simulation` calls this."""
        problem, own = oracle.problem, (entry for entry in oracle.log if entry.run is oracle.root)
        events = [entry.event for entry in own if isinstance(entry.event, Event)]
        assert problem is not None
        failure = cls(problem.text, subject.workflow, _overlay(events))
        failure.rule, failure.steps, failure.story = problem.rule, list(steps), tell(oracle.log)
        followed = oracle.era == "follow-up" and problem.rule.startswith("invariant")
        notes = _STAND_INS * subject.stand_ins, _FOLLOW_UP * followed
        failure.details = "\n\n".join(filter(None, [_users_frames(problem.traceback), *notes]))
        failure.arguments |= {
            n: n for n in _SETTING if getattr(subject, n) not in (None, (), False)
        }
        failure.arguments |= {"stand_ins": "True"} if subject.stand_ins else {}
        failure._renewed = subject.ids.renewed
        return failure

    @property
    def code(self) -> str:
        """Python that reproduces the failure, or "" if there are no `steps`."""
        if not self.steps:
            return ""
        steps = [f"    sim.{step!r}" for step in self.steps]
        for id, origin in self._renewed.items():
            steps = [step.replace(repr(id), f"sim.id_from{origin}") for step in steps]
        imports = ["from phasegate.models import Call"] * any("Call(" in step for step in steps)
        imports += ["from phasegate.testing import Simulation", *self.imports]
        given = ", ".join(f"{n}={code}".removeprefix("=") for n, code in self.arguments.items())
        return "\n".join([*imports, "", f"with Simulation({given}) as sim:", *steps])

    def diagram(self, format: Any = "text") -> Any:
        """Draw the workflow with the failing run, or else the coverage, laid over it.

        Args:
            format: Any format of `phasegate.diagrams.diagram`.
        """
        return diagram(self.workflow, format=format, overlay=self._overlay)

    def __str__(self) -> str:
        code = self.code and f"To reproduce it, in place of the check:\n\n{self.code}"
        parts = [f"{self.workflow.name}: {self.problem}", self.story, self.details, code]
        return legible("\n\n".join(filter(None, parts)))

    def __reduce__(self) -> tuple[Any, ...]:
        return AssertionError, (str(self),)  # A workflow cannot be pickled.


def _overlay(events: list[Event]) -> Overlay:
    try:
        return Overlay.of(events)
    except Exception:  # The failure may be that the last event does not replay.
        return Overlay.of(events[:-1])


def _users_frames(traceback: str | None) -> str:
    """The end of a traceback, from the first frame that is not the engine's."""
    last = (traceback or "").rpartition("Traceback (most recent call last):\n")[2]
    frames = f"\n{last}".split('\n  File "')[1:]
    ours = [number for number, frame in enumerate(frames) if frame.startswith(ENGINE)]
    theirs = frames[max(ours, default=-1) + 1 :] or frames[-3:]
    return "\n".join(f'  File "{frame}' for frame in theirs).rstrip()


def arguments_at(frame: FrameType) -> dict[str, str]:
    """The source of the arguments that the frame's call of `check` shares with `Simulation`."""
    position: Any = inspect.getframeinfo(frame, context=0).positions
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except SyntaxError:
        return {}
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if (call.end_lineno, call.end_col_offset) == (position.end_lineno, position.end_col_offset):
            named = {str(k.arg): k.value for k in call.keywords if k.arg in _SETTING}
            given = dict(zip([""], call.args, strict=False)) | named
            return {n: ast.unparse(v) for n, v in given.items() if not isinstance(v, ast.Starred)}
    return {}
