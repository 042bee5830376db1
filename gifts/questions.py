"""What the shopper is asked. Code asks, since a small model asks needlessly or not at all."""

from .english.words import LONGEST
from .product import Profile
from .state import GiftState

QUESTIONS = {
    ("budget",): "What is the most you would like to spend?",
    ("interests",): "What do they enjoy? A hobby or two, or a kind of product, is enough.",
    ("budget", "interests"): "What do they enjoy, and what is the most you would like to spend?",
}
EXAMPLES = {"budget": "$50", "interests": "cooking, music or the outdoors"}
NOT_UNDERSTOOD = (
    "I did not understand that, so nothing has changed. You can give a new budget or interest, ask "
    'about a gift, or say "cheaper", "something else" or "more like the first".'
)
NO_SUCH_CARD = "I cannot tell which gift you mean, so nothing has changed. What is its name?"
WHEN = 'That date is past, or is not in the calendar. When is it needed? You can say "no rush".'
TOO_LONG = f"That is more than I can read. Please put it in {LONGEST:,} characters or fewer."


def missing(profile: Profile) -> tuple[str, ...]:
    return tuple(name for name in ("budget", "interests") if not getattr(profile, name))


def about_missing(profile: Profile, last_asked: str) -> str:
    """The question for what the profile lacks, or "". Asked again, it comes with examples."""
    names = missing(profile)
    question = QUESTIONS.get(names, "")
    if not question or question not in last_asked:
        return question
    examples = ", and ".join(EXAMPLES[name] for name in reversed(names))
    return f"I need a little more to go on. {question} For example: {examples}."


def next_question(state: GiftState) -> str | None:
    """The question to ask next. `state.question` is empty until the model has saved a profile."""
    if state.ready or state.reply or state.unsure:
        return None
    return state.question or about_missing(state.profile, "") or NOT_UNDERSTOOD
