"""The model that GiftGenius uses when none is named: rules, behind the same interface and gate.

Like any model it sees only the request, and keeps nothing from one to the next.
"""

import json

from ..models import Call, Model, Reply, Request, Usage
from .english.draft import Draft
from .questions import NO_SUCH_CARD, NOT_UNDERSTOOD


class OfflineModel(Model):
    """A `Model` made of rules for English, which needs no key and no network."""

    name = "offline"
    provider = "phasegate"

    async def complete(self, request: Request) -> Reply:
        calls = _calls(request)
        return Reply("" if calls else "Noted.", tuple(calls), usage=Usage())

    def cost(self, usage: Usage) -> float:
        return 0.0


def _calls(request: Request) -> list[Call]:
    system = request.messages[0].content
    view = json.JSONDecoder().raw_decode(system.partition("\nState:")[2].lstrip())[0]
    tools = [tool.name for tool in request.tools]
    if "sort_message" in tools:  # Another model began this run. The rules' own guess is used.
        return [Call("sort_message", {"kind": "unclear"})]
    draft = Draft(view["profile"]).hear_all(_said(request), view["user_messages_in_profile"])
    if "save_profile" in tools:
        return [Call("save_profile", draft.changes())]
    if draft.changes() and "go_to_collect_profile" in tools:
        return [Call("go_to_collect_profile")]
    if "format_gift_cards" in tools:  # Write no text: the catalog's own is used.
        cards = [{"number": gift["number"]} for gift in view["gifts"]]
        return [Call("format_gift_cards", {"cards": cards})]
    return [Call(name) for name in tools if not name.startswith("go_to_")]


def _said(request: Request) -> list[str]:
    """The user's messages, with a blank for each that was answered "nothing has changed".

    The view is the one from the start of the visit, so the visit's earlier messages are read again.
    """
    said: list[str] = []
    for message in request.messages:
        if message.role == "user" and not message.content.startswith("[controller]"):
            said.append(message.content)
        elif message.role == "assistant" and message.content in (NOT_UNDERSTOOD, NO_SUCH_CARD):
            said[-1] = ""
    return said
