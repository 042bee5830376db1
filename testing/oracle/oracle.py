"""`Oracle`: the judge of one simulation. It has a `RunOracle` for each run in it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ...fsm import Event, Run, Workflow
from ...fsm.fold import FINAL, Fold
from ...fsm.journal import decode
from ...fsm.run import CallRecord, to_run
from ...phases.events import Called, Returned, Spawned
from ..generate.ids import ids_in
from ..sim.tracing import Branch
from .guarantees import RunOracle

if TYPE_CHECKING:
    from ..member import Member
    from ..subject import Subject


@dataclass(frozen=True)
class Problem:
    """A broken guarantee or invariant."""

    rule: str  # Two problems with one rule are the same bug, when a failure is shrunk.
    text: str
    traceback: str | None = None


class Entry(NamedTuple):
    """A line of the log: an event of one run, or a sentence about a fault."""

    event: Event | str
    run: RunOracle
    tool: str = ""  # Of the call that the event is about.


class Oracle:
    """It is told all that happens, and keeps the first `problem`."""

    def __init__(self, subject: "Subject") -> None:
        self.subject = subject
        self.log: list[Entry] = []
        self.problem: Problem | None = None
        self.runs: dict[str, RunOracle] = {}
        self.top = subject.root  # The member that the next run which a person starts is of.
        self.root = RunOracle(self, "", self.top, None)  # The latest such run.
        self.overruled = False  # A person accepted work that its verifier had rejected.
        self.era = ""  # "follow-up" or "migrated", once that has happened.
        self.results: list[tuple[str, list[str]]] = []  # For each success, its tool and its ids.
        self.branches = defaultdict[str, set[Branch]](set)  # By tool, in the latest step.

    def flag(self, rule: str, text: str, traceback: str | None = None) -> None:
        self.problem = self.problem or Problem(rule, text, traceback)

    def record(self, event: Event, run: RunOracle, tool: str) -> None:
        self.log.append(Entry(event, run, tool))
        if isinstance(event, Returned) and event.kind == "ok":
            self.results.append((tool, ids_in(event)))

    def note(self, text: str) -> None:
        self.log.append(Entry(text, self.root))

    def created(self, run_id: str, lines: Sequence[str]) -> None:
        events = [*map(decode, lines)]
        if parent := self.runs.get(run_id.rpartition("-")[0]):
            phase, tool, _ = vars(events[0])["descent"].path[-1]
            run = RunOracle(self, run_id, parent.member.callees[phase, tool], parent)
        else:
            run = self.root = RunOracle(self, run_id, self.top, None)
            self.subject.coverage.runs += 1
            self.subject.coverage.follow_ups += self.era == "follow-up"
        self.runs[run_id] = run
        run.begin(events)

    @property
    def tree(self) -> list[RunOracle]:
        """The latest run that a person started, and all below it."""
        return [run for id, run in self.runs.items() if id.startswith(self.root.fold.id)]

    def upgrade(self) -> None:
        """From now on the runs are held to today's workflow."""
        self.era, self.top = "migrated", self.subject.root
        for run in self.tree:
            run.member = self.member_today(run.fold) or run.member

    def member_today(self, fold: Fold) -> "Member | None":
        member: Member | None = self.subject.root
        for phase, tool, name in fold.link.descent.path if fold.link else ():
            callees = member.callees if member else {}
            alike = (each for each in callees.values() if each.workflow.name == name)
            member = callees.get((phase, tool)) or next(alike, None)
        return member

    def whole(self, version: Workflow) -> Run:
        """The run as invariants get it: its `calls` include those of its children."""
        run, calls = to_run(self.root.fold, version), dict[object, CallRecord]()
        if not self.root.fold.children.all:
            return run
        for event, each, _ in self.log:
            if isinstance(event, Called | Spawned) and each.fold.id.startswith(run.id):
                c = each.fold.progress.calls[event.key]
                if c.attempts:
                    record = CallRecord(c.call.name, c.call.arguments, c.phase, c.outcome, c.child)
                    calls[each, event.key] = record
        return run.model_copy(update={"calls": [*calls.values()]})

    def check_no_orphan(self) -> None:
        """For when no process has anything left to do."""
        for run in self.tree:
            if run.parent and run.parent.fold.status in FINAL and run.fold.status not in FINAL:
                self.flag("orphan", f"A run of {run.fold.workflow} has outlived its parent.")
