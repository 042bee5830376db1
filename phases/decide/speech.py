"""What becomes of the text of the model's next reply.

Where text could reach nobody, the model is made to call a tool, which small models need.
"""

from ...tools.text import as_text
from ..exit import ENDS
from .scope import Scope


def question(scope: Scope) -> str:
    """What the phase's code would ask now, or "" if nothing is missing."""
    ask = scope.phase.question
    return as_text(ask(scope.state) or "").strip() if ask else ""


def may_answer(scope: Scope) -> bool:
    """Whether a reply in text would make an exit due."""
    return any(route.exit.replied and scope.holds(route) for route in scope.routes)


def must_call(scope: Scope) -> bool:
    """Whether a reply with no call would be of no use."""
    if may_answer(scope):
        return False
    if question(scope):
        return True
    if scope.phase.asks_user or any(exit.signal for exit in scope.phase.exits):
        return False  # The run would wait, and show the text meanwhile.
    # An offered end with no message of its own passes on the model's last words.
    parting = any(r.exit.to in ENDS and not r.exit.message for r in scope.offers.values())
    return not parting or bool(scope.progress.visit.unsaid)


def is_private(scope: Scope, forced: bool) -> bool:
    """Whether the text is kept from the user.

    It is if code asks instead, if no answer is allowed yet, or if a verifier reads it first.
    """
    if forced:
        return scope.phase.question is not None or any(r.exit.replied for r in scope.routes)
    return any(r.exit.replied and r.exit.verify and scope.holds(r) for r in scope.routes)
