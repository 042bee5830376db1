"""The GiftGenius workflow: collect_profile → search → filter → format → done."""

from ..fsm import Workflow
from ..models import Call
from ..phases import Budget, Exit, Phase
from . import prompts
from .cards import format_gift_cards, unmet_criteria, verify_cards
from .finding import filter_and_score_gifts, search_tools, searches
from .offline import OfflineModel
from .profile import save_profile
from .questions import next_question
from .results import giving_up, output, presenting
from .shops import open_shops
from .state import FEWEST, SEARCHES, GiftState, format_view, profile_view

change_of_mind = Exit(
    "collect_profile",
    offer="Only if the shopper's last message contradicts the profile.",
    reason="change of mind",
)

collect_profile = Phase(
    "collect_profile",
    prompts.collect,
    label="Understanding your request…",
    tools=[save_profile],
    view=profile_view,
    question=next_question,
    asks_user=True,  # Stored runs may be waiting on a question that the model put.
    resets=["ready", "question", "found", "filtered", "picks", "advice", "notices", "cards"],
    exits=[Exit("search", when=lambda s: s.ready, reason="budget and interests known")],
)

search = Phase(
    "search",
    prompts.SEARCH,
    label=lambda shops: f"Searching {len(shops)} shop{'s' * (len(shops) > 1)}…",
    tools=search_tools,
    view=profile_view,
    calls=searches,
    resets=["asked"],
    budget=Budget(visits=SEARCHES),
    exits=[
        change_of_mind,
        Exit("filter", when=lambda s: bool(s.asked), reason="shops searched"),
        Exit("gave_up", exhausted=True, reason="search exhausted", message=giving_up),
    ],
)

filter_ = Phase(
    "filter",
    prompts.FILTER,
    label="Choosing the best…",
    tools=[filter_and_score_gifts],
    view=profile_view,
    calls=lambda s: [Call("filter_and_score_gifts")],
    resets=["filtered", "picks"],
    exits=[
        change_of_mind,
        Exit("format", when=lambda s: len(s.picks) >= FEWEST, reason="enough gifts"),
        Exit("search", when=lambda s: s.filtered and s.rounds < SEARCHES, reason="too few gifts"),
        Exit("gave_up", when=lambda s: s.filtered, reason="still too few gifts", message=giving_up),
    ],
)

format_ = Phase(
    "format",
    prompts.FORMAT,
    label="Writing the cards…",
    tools=[format_gift_cards],
    view=format_view,
    resets=["cards"],
    calls=lambda s: [Call("format_gift_cards", {"cards": []})] if s.plain_cards else [],
    budget=Budget(steps=3),
    exits=[
        change_of_mind,
        Exit(
            "done",
            when=lambda s: not unmet_criteria(s),
            verify=verify_cards,
            reason="cards verified",
            message=presenting,
        ),
        Exit("filter", exhausted=True, reason="no cards written"),
    ],
)

workflow = Workflow(
    "gifts",
    state=GiftState,
    phases=[collect_profile, search, filter_, format_],
    budget=Budget(steps=12, seconds=600),  # A small model on a CPU can take a minute a request.
    output=output,
    keeps=["profile", "messages_read", "shown", "last_cards"],
    deps=open_shops,
    model=OfflineModel(),
)
