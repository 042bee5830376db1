"""The GiftGenius workflow: collect_profile → search → filter → format → done."""

from ..fsm import Workflow
from ..models import Call
from ..phases import Budget, Exit, Phase
from . import prompts
from .cards import format_gift_cards, unmet_criteria, verify_cards
from .finding import filter_and_score_gifts, search_tools, searches
from .follow_up import sort_message
from .offline import OfflineModel
from .profile import save_profile
from .questions import NOT_UNDERSTOOD, next_question
from .results import giving_up, no_others, output, presenting, shops_failed
from .shops import open_shops
from .state import FEWEST, SEARCHES, GiftState, collect_view, format_view, profile_view, sort_view

change_of_mind = Exit(
    "collect_profile",
    offer="Only if the shopper's last message contradicts the profile.",
    reason="change of mind",
)

ready = Exit("search", when=lambda s: s.ready, reason="budget and interests known")
replied = Exit("done", when=lambda s: bool(s.reply), reason="replied", message=lambda s: s.reply)

collect_profile = Phase(
    "collect_profile",
    prompts.collect,
    label="Understanding your request…",
    tools=[save_profile],
    view=collect_view,
    calls=lambda s: [Call("save_profile")] if s.pressed else [],
    question=next_question,
    asks_user=True,  # Stored runs may be waiting on a question that the model put.
    resets=["ready", "question", "found", "filtered", "picks", "advice", "notices", "cards"],
    exits=[
        ready,
        replied,
        Exit("follow_up", when=lambda s: s.unsure is not None, reason="unsure what is meant"),
    ],
)

follow_up = Phase(
    "follow_up",
    prompts.sort,
    label=collect_profile.label,
    tools=[sort_message],
    view=sort_view,
    resets=["question"],
    budget=Budget(steps=2),
    exits=[
        ready,
        replied,
        Exit("collect_profile", when=lambda s: bool(s.question), reason="something is missing"),
        Exit("done", exhausted=True, reason="not understood", message=NOT_UNDERSTOOD),
    ],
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
        Exit("format", when=lambda s: len(s.picks) >= s.fewest, reason="enough gifts"),
        Exit("search", when=lambda s: s.filtered and s.rounds < SEARCHES, reason="too few gifts"),
        Exit(
            "done",
            when=lambda s: s.filtered and s.fewest == 1 and not shops_failed(s),
            reason="no other gifts",
            message=no_others,
        ),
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
    calls=lambda s: (
        [Call("format_gift_cards", {"cards": []})] if s.plain_cards or len(s.picks) < FEWEST else []
    ),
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
        Exit("filter", when=lambda s: not s.picks, reason="the catalog has changed"),
    ],
)

workflow = Workflow(
    "gifts",
    state=GiftState,
    phases=[collect_profile, follow_up, search, filter_, format_],
    budget=Budget(steps=12, seconds=600),  # A small model on a CPU can take a minute a request.
    output=output,
    keeps=[
        *("profile", "messages_read", "shown", "seen", "last_cards"),
        *("ruled_out", "like", "doubts", "offered_budget"),
    ],
    deps=open_shops,
    model=OfflineModel(),
)
