"""What a run would do next if a person gave a certain answer. No tool runs, and no model."""

from dataclasses import dataclass

from ...phases.events import Asked, Event, Intent, Replied, Spawned
from ...tools.rules import wording
from .. import events as ev
from ..fold import FINAL
from ..runtime.binding import Binding

MOST_EVENTS = 10_000  # Of the gate's, before any work would start.


@dataclass(frozen=True)
class Forecast:
    """What `Controller.foresee` found.

    Attributes:
        goes_on: False if the run would pause, fail or give up before it did anything more.
        text: What it would do, in a sentence or two for the person who decides.
        stays: Whether it would go on in its phase, with a guard that does not hold.
    """

    goes_on: bool
    text: str
    stays: bool = False


def forecast(binding: Binding, decided: ev.Decided, run: str) -> Forecast:
    """This changes the binding's fold, so give it a copy. `run` is what the text calls it."""
    fold = binding.fold
    fold.progress.allowance = None  # A child gets a new share with the answer.
    if fold.status in FINAL or fold.commands.cancel:
        return Forecast(True, f"{run} has ended, so this only goes on record.")
    event: Event | None = decided
    for _ in range(MOST_EVENTS):
        if event is None or isinstance(event, Intent | Replied | Spawned | ev.Rested | ev.Moved):
            break
        fold.apply(event)
        event = binding.decide(decided.sent, move=False)
    match event:
        case ev.Moved(to="done"):
            return Forecast(True, f"{run} would complete.")
        case ev.Moved() if event.to == "gave_up" or event.cause == "exhaustion":
            return Forecast(False, f"{run} would give up on this phase. {_unmet(binding)}".strip())
        case ev.Moved():
            return Forecast(True, f"{run} would move on to {event.to}.")
        case ev.Rested(status="waiting"):
            return Forecast(True, f"{run} would go on waiting. {event.reason}")
        case ev.Rested():
            why = _unmet(binding) * (event.cause == "stuck") or event.reason
            return Forecast(False, f"{run} could not go on. {why}")
        case Asked():
            unmet = _unmet(binding)
            return Forecast(True, f"The model would get another turn. {unmet}".strip(), bool(unmet))
    return Forecast(True, f"{run} would go on with its next step.")


def _unmet(binding: Binding) -> str:
    scope = binding.scope
    guards = [
        f"{route.exit.to} needs: {wording(route.exit.when)}"
        for route in scope.routes
        if route.exit.when and not scope.holds(route)
    ]
    return f"It could not leave {scope.phase.name} ({'; '.join(guards)})." if guards else ""
