"""Which run of a tree a command is for. People's commands enter at the root, and go down."""

import re
from dataclasses import replace
from typing import TypeVar

from ...phases.events import Event
from .. import events as ev
from ..fold import FINAL, Fold
from ..workflow import Workflow
from .children import route_of

C = TypeVar("C", bound=ev.Command)


def root_of(run_id: str) -> str:
    """A child's id is its parent's and its call's key, as in "9f3c-3.0"."""
    return re.sub(r"(-\d+\.\d+)+$", "", run_id)


def parent_of(run_id: str) -> str:
    """The id less its last key, or "" for a run that is no child."""
    return "" if root_of(run_id) == run_id else run_id.rpartition("-")[0]


def listed_as(root: str) -> str:
    """The name under which the store lists all the children of a workflow's runs.

    So its workers find them, and its listings and its retention pass them by.
    """
    return f"{root} (children)"


def names_of(workflow: Workflow) -> list[str]:
    """All the names under which the store may list runs that this workflow drives."""
    return [workflow.name, *[listed_as(workflow.name)] * workflow.plan.may_have_children]


def is_child_listing(name: str) -> bool:
    return name.endswith(listed_as(""))


def holder_of(fold: Fold, pending_id: str) -> str:
    """The id of the run that itself waits for this, which the keys that lead its id tell."""
    return f"{fold.id}-{route_of(pending_id)}" if fold.children.find(pending_id) else fold.id


def answered_by(fold: Fold, command: ev.Command) -> str:
    """The id of the run whose approval, review, outcome or question this command settles."""
    if isinstance(command, ev.Said) and command.consents:
        return holder_of(fold, command.consents)
    if isinstance(command, ev.Said) and not command.to:
        asked = (p.id for p in fold.children.pending(questions=False) if p.kind == "question")
        return holder_of(fold, next(asked, ""))
    return holder_of(fold, command.pending) if isinstance(command, ev.Decided) else fold.id


def from_root(fold: Fold, command: C) -> C:
    """A command to a child, as its root must get it."""
    route = fold.id.partition("-")[2]
    if isinstance(command, ev.Decided):
        return replace(command, pending=f"{route}-{command.pending}")
    if isinstance(command, ev.Said) and command.consents:
        return replace(command, to=route, consents=f"{route}-{command.consents}")
    return replace(command, to=route)


def addressed(fold: Fold, command: ev.Command) -> Event:
    """An admitted command as the journal keeps it, with the child that it is for."""
    children = fold.children
    if isinstance(command, ev.ChildRested):
        return _news(fold, command)
    if isinstance(command, ev.Decided) and children.find(command.pending):
        return replace(command, to=command.pending.partition("-")[0])
    if isinstance(command, ev.Said) and command.consents:
        return replace(command, to=route_of(command.consents))
    if isinstance(command, ev.Said) and not (command.to or command.for_all):
        return command if fold.wait.is_late(command) else replace(command, to=children.asker)
    return command


def _news(fold: Fold, report: ev.ChildRested) -> Event:
    """Only what the parent does not know, or a wide tree's journals would grow quadratically."""
    children, key = fold.children, report.call
    stale = key in children.live and report.leg < children.all[key].leg
    dismissed = not fold.visit.turn or key not in fold.visit.turn.open or fold.commands.cancel
    if key not in children.live or ((stale or dismissed) and report.status not in FINAL):
        return ev.Dropped(id=report.id)  # A later report is on its way, or has come.
    known, now = children.waits.get(key, {}), {each.id for each in report.pending}
    return replace(
        report,
        pending=tuple(each for each in report.pending if known.get(each.id) != each),
        gone=tuple(id for id in known if id not in now),
        taken={id: why for id, why in report.taken.items() if children.carried.get(id) == key},
        hidden=tuple(value for value in report.hidden if value not in fold.secrets.values),
    )
