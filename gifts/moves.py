"""Carrying out a follow-up, whether it was written or came from a button."""

from decimal import Decimal

from ..tools import Context
from . import questions
from .answers import answer
from .cards import make_card
from .doubts import newest
from .finding import find_again
from .memory import count_as_shown
from .product import Product, Profile
from .search import Offer, objections
from .search.knowledge import is_familiar, separate, themes, understand, wants
from .search.listing import Listing, noun_of
from .search.relevance import relevance
from .search.shipping import money
from .state import CENT, GiftState, Likeness, Move, Seen

GOODBYE = "Thank you for stopping by. You are welcome to ask for more ideas at any time."


async def carry_out(ctx: Context[GiftState], move: Move, profile: Profile) -> None:
    """Reply to the shopper, ask them, or get ready to search for `profile`."""
    state = ctx.state
    if state.last_cards and len(move.about) == 1:
        state.last_cards.in_focus = move.about[0]
    if move.act == "close":
        state.reply = GOODBYE
    elif move.act == "ask":
        products = [await find_again(ctx, card) for card in move.about]
        state.reply = answer(state.said, move.about, products, state)
    elif move.act == "choose":
        _rule_out(state, move)
        await _choose(ctx, move.about)
    else:
        _search(state, move, profile)


def _search(state: GiftState, move: Move, profile: Profile) -> None:
    last = state.last_cards
    if move.act == "agree" and state.offered_budget:
        profile = profile.model_copy(update={"budget": state.offered_budget})
    if move.new_person:
        state.shown, state.ruled_out, state.doubts, state.last_cards = [], [], {}, None
    state.doubts = newest(state.doubts | move.doubts)
    if move.cheaper and last:
        state.ceiling = max(min(last.dearest, profile.budget or last.dearest) - CENT, CENT)
        lower = {"budget": min(last.cheaper_budget, state.ceiling), "currency": last.currency}
        profile = profile.model_copy(update=lower)
    if profile.budget and (profile.lowest_price or 0) >= profile.budget:
        profile = profile.model_copy(update={"lowest_price": None})
    if lifted := [phrase for phrase in state.profile.avoid if phrase not in profile.avoid]:
        _allow_again(state, lifted)
    state.profile = profile
    _rule_out(state, move)

    if move.act in ("others", "similar"):  # A partial result does not count as shown until now.
        count_as_shown(state, *move.about, *move.rejected)
    if move.act == "similar":
        state.like = _likeness(move.about[0], profile)
    elif not state.ceiling and not (move.rejected or move.owned):
        state.like = None
    state.only_new = move.act in ("others", "similar") and bool(state.shown) and not state.ceiling
    state.count, state.offered_budget = move.count, None
    state.left_out = [card.title for card in (*move.rejected, *move.owned)]
    start(state)


def start(state: GiftState, question: str = "") -> None:
    """Go on to search, unless there is something to ask first."""
    state.question = question or questions.about_missing(state.profile, state.question)
    state.ready = not state.question
    state.under_way |= state.ready


def _rule_out(state: GiftState, move: Move) -> None:
    """Note the unwanted cards. Who owns one lantern needs no other, so its kind is avoided too."""
    titles = [card.title for card in (*move.rejected, *move.owned)]
    state.ruled_out = list(dict.fromkeys([*state.ruled_out, *titles]))[-100:]
    if state.like and state.like.title in titles:
        state.like = None
    asked_for = {want.topic for want in wants(state.profile.interests)}
    for kind in (noun_of(card.title) for card in move.owned):
        # One novel is not like another, and a kind that was asked for must stay.
        spared = all(topic.exact or topic in asked_for for topic in understand(kind))
        if not spared and kind not in state.profile.avoid:
            state.profile.avoid = [*state.profile.avoid, kind][-20:]


def _allow_again(state: GiftState, lifted: list[str]) -> None:
    """Once a dislike is taken back, so are the cards that were ruled out with it."""
    old = Profile(avoid=lifted)
    freed = {c.title for c in state.seen if objections(_listing(c).product, old, state.today, {})}
    state.ruled_out = [title for title in state.ruled_out if title not in freed]


def _likeness(card: Seen, profile: Profile) -> Likeness:
    """What to search for: the card's kind, and then whatever suits the same interest."""
    item = _listing(card)
    suited = [want for want in wants(profile.interests) if relevance(item, want)]
    shelf = card.category.rpartition(">")[2].strip()
    shelves = [shelf] if shelf and len(separate(shelf)) == 1 else []  # Not "tea and treats".
    wider = [*shelves, *(want.label for want in suited)] or profile.interests
    pastimes = [want.label for want in suited if want.topic.themes and want.topic.known]
    pastime = next(iter([*pastimes, *sorted(themes().intersection(item.title.split()))]), "")
    kind = noun_of(card.title)
    if pastime and is_familiar(kind):
        kind = f"{kind} for {pastime}"
    return Likeness(title=card.title, kind=kind, wider=wider)


def _listing(card: Seen) -> Listing:
    facts = card.model_dump(include={"id", "title", "category"})
    return Listing(Product(price=Decimal(1), currency="USD", url="https://example.com", **facts))


async def _choose(ctx: Context[GiftState], chosen: list[Seen]) -> None:
    """Show the chosen cards again, as the catalog has them now."""
    state, lines = ctx.state, []
    for card in chosen:
        product = await find_again(ctx, card)
        if product is None or not product.in_stock:
            lines.append(f"I am sorry: I can no longer find “{card.title}” in stock.")
        elif faults := objections(product, state.profile, state.today, state.rates):
            lines.append(f"“{card.title}” {' and '.join(faults)}. It is at {product.url}")
        else:
            state.cards.append(make_card(state, Offer(shop=card.shop, product=product)))
            price = money(product.price, product.currency)
            lines.append(f"Good choice: “{product.title}”, at {price}.")
    state.reply = " ".join(lines)
