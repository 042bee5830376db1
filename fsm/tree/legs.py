"""A parent's decisions: which child works next, on what share, and why the tree must rest."""

from math import ceil
from typing import Any

from ...phases import Budget
from ...phases.budget import Halt
from ...phases.child import ChildTool
from ...phases.decide import Await
from ...phases.decide.scope import Scope
from ...phases.events import Event, Refused, Spawned
from ...tools import WorkflowError
from .. import events as ev
from ..fold import Fold
from .children import OUT_OF_BUDGET
from .tool import DEEPEST, WIDEST

LEAST_COST = 1e-9  # A smaller share could be lost in rounding, and the child would never go on.


def vetted(scope: Scope, fold: Fold, event: Spawned) -> Event:
    """The start of a child, or its refusal."""
    calls, turn = fold.progress.calls, fold.progress.turn
    if any(calls[key].call.name == event.tool for key in fold.children.waiting_for("outcome")):
        text = "Not run: the outcome of an earlier call is unknown, until a person resolves it."
        return Refused(key=event.key, why="unknown", text=text)
    if not (limit := _over_limit(scope, fold)):
        return event
    if turn.reply.by_code:  # Code cannot read a refusal.
        raise WorkflowError(limit)
    return Refused(key=event.key, why="limit", text=f"Not run: {limit}.")


def _over_limit(scope: Scope, fold: Fold) -> str:
    if fold.link and len(fold.link.descent.path) >= DEEPEST:
        return f"child runs may be nested at most {DEEPEST} deep"
    calls = fold.progress.turn.reply.calls
    if len(calls) > WIDEST:
        count = sum(isinstance(scope.tools.get(call.name), ChildTool) for call in calls)
        if count > WIDEST:
            return f"a turn may start at most {WIDEST:,} child runs, and this one has {count:,}"
    return ""


def next_leg(scope: Scope, fold: Fold, now: float) -> ev.Granted | None:
    """The next child to set going. Those that a person or a timer has woken come first."""
    children = fold.children
    if key := min(children.working.keys() & children.ready.keys(), default=""):
        same = children.all[key].allowance or Budget()  # It only gets its mail.
        return ev.Granted(key=key, allowance=same)
    if fold.progress.fatal or len(children.working) >= scope.phase.concurrency:
        return None
    due = (key for key, wake_at in children.timers.items() if wake_at <= now)
    woken = next(iter(children.ready), None) or next(due, None)
    if not (key := woken or next(iter(children.hungry), "")):
        return None
    shares = _shares(scope, fold)
    if not woken and (scope.overrun(new_turn=True) or not all(shares.values())):
        return None
    spent = children.all[key].spent
    totals: dict[str, Any] = {name: getattr(spent, name) + share for name, share in shares.items()}
    return ev.Granted(key=key, allowance=Budget(**totals))


def _shares(scope: Scope, fold: Fold) -> dict[str, float]:
    """An even part of what is neither spent nor granted. All children may use all the time left."""
    children, shares = fold.children, {}
    working = [children.all[key] for key in children.working]
    ways = max(min(scope.phase.concurrency, len(children.live)) - len(working), 1)
    for name in "steps", "tokens", "cost":
        if (left := scope.left(name)) is not None:
            for child in working:
                left -= max((getattr(child.allowance, name) or 0) - getattr(child.spent, name), 0)
            share = max(left / ways, LEAST_COST) if left > 0 else 0
            shares[name] = share if name == "cost" else ceil(share)
    seconds = scope.seconds_left()
    return shares if seconds is None else shares | {"seconds": max(seconds, 0)}


def standstill(scope: Scope, fold: Fold) -> Await | Halt | None:
    """Why a run rests when it has live children and none works."""
    children = fold.children
    if not children.live:
        return None
    halt = why_paused(scope, fold)
    if halt and halt.cause == "allowance":  # Its own parent may have more to give.
        return halt
    waiting = any(children.all[key].status == "waiting" for key in children.live)
    return halt if halt and not waiting else Await()


def why_paused(scope: Scope, fold: Fold) -> Halt | None:
    """Why some run below this one cannot go on until it is resumed."""
    children = fold.children
    if children.hungry and (spent := scope.overrun(new_turn=True)):
        return spent
    if not (key := next((key for key in children.live if children.all[key].is_paused), "")):
        return None
    child, call = children.all[key], fold.progress.calls[key]
    cause = "child_budget" if child.cause in OUT_OF_BUDGET else "child"
    return Halt(cause, f"{call.call.name} (run {call.child}) is paused. {child.reason}")
