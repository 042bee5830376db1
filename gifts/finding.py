"""The tools of search and filter."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from ..models import Call
from ..tools import Context, Tool, tool
from . import doubts
from .memory import remember
from .phrases import PHRASES, Phrases
from .product import Product, Profile
from .search import Offer, Query, Selection, objections, select
from .search.caveats import caveats, quoted
from .search.listing import identity
from .search.selection import shortlist
from .shops import Shops
from .state import CENT, FEWEST, SEARCHES, Found, GiftState, Seen
from .terms import unfamiliar, useful_terms, wider_terms

log = logging.getLogger("phasegate.gifts")
MOST_PRODUCTS = 10_000  # The most that are read from one shop's answer.
FORM = {"type": "object", "properties": {"terms": PHRASES}, "required": ["terms"]}


def search_tools(shops: Shops) -> list[Tool]:
    return [_search_tool(shops, name) for name in shops.by_name]


def _search_tool(shops: Shops, name: str) -> Tool:
    async def search(ctx: Context[GiftState], terms: Phrases | None = None) -> str:
        """Search one shop for the interests, and for these kinds of product."""
        state = ctx.state
        found = state.found.setdefault(name, Found())
        wider = wider_terms(state, ctx.user_messages) if state.advice else []
        wider = state.like.wider if state.like else wider
        found.terms = list(dict.fromkeys([*state.terms, *wider, *useful_terms(terms or [], state)]))
        limit = 20 + len(state.shown)
        query = Query(state.sought, found.terms, ctx.now.date(), state.rates, limit)
        products, found.problem = await _ask(shops, name, query)
        kept = await asyncio.to_thread(_worth_keeping, products, query)
        found.products = list({p.id: p for p in (*found.products, *kept)}.values())
        state.asked.append(name)
        return f"{name} {found.problem}." if found.problem else f"{len(products)} products found."

    about = f"Search the shop {name!r} for gifts that suit the profile."
    # Longer than the time-out in `_ask`, which must fire first to tell the user of a late shop.
    named = shops.tool_names[name]
    made = tool(search, name=named, description=about, idempotent=True, timeout=shops.timeout + 5)
    return replace(made, parameters=FORM)


async def _ask(shops: Shops, name: str, query: Query) -> tuple[list[Product], str | None]:
    """A shop's products, or else what went wrong, in words that are fit for a shopper."""
    try:
        async with asyncio.timeout(shops.timeout):
            answer = islice(await shops.by_name[name].search(query), MOST_PRODUCTS)
            return await asyncio.to_thread(list, map(Product.model_validate, answer)), None
    except TimeoutError:
        return [], "did not answer in time"
    except Exception:
        log.warning("The search of %s failed", name, exc_info=True)
        return [], "could not be searched"


def _worth_keeping(products: Sequence[Product], query: Query) -> list[Product]:
    """Trim a shop's answer, which may be huge, since the state is written to the journal."""
    if len(products) > 2 * query.limit:
        products = shortlist(products, query)
    return [
        # The cut must not hide a word that rules the product out.
        product
        if objections(product, query.profile, query.today, query.rates)
        else product.model_copy(update={"description": product.description[:400]})
        for product in products
    ]


def searches(state: GiftState) -> list[Call]:
    """The calls that code makes: one for each shop.

    The second search is left to the model if an interest is unknown to search, so that the model
    can suggest kinds of product for it.
    """
    if state.rounds == 1 and state.advice and unfamiliar(state) and not state.like:
        return []
    return [Call(name) for name in state.search_tools]


@tool(idempotent=True)
async def filter_and_score_gifts(ctx: Context[GiftState]) -> str:
    """Drop the products that break a constraint, and rank the rest."""
    state = ctx.state
    if state.asked:
        state.rounds += 1
    else:  # No search came before, so the run is back from format, which made no cards.
        state.plain_cards = True
    state.today, state.asked = ctx.now.date(), []
    priced_in = Counter(offer.product.currency for offer in state.offers)
    if priced_in and not state.profile.currency:  # Neither the user nor the shops named one.
        state.profile.currency = priced_in.most_common(1)[0][0]
    if state.stale:
        await _look_all_up(state, ctx.deps)
    doubts.avoid_doubted(state)
    selection = _choose(state)
    if state.ceiling and len(selection.picks) < FEWEST:  # "Cheaper" went too far.
        state.profile.budget = min(selection.enough_budget or state.ceiling, state.ceiling)
        selection = _choose(state)
        if not selection.picks and state.rounds >= SEARCHES:  # Go back to where the cards fit.
            state.profile.budget = state.ceiling + CENT
    state.filtered, state.advice = True, selection.advice
    state.picks, state.unmatched = selection.picks[: state.count], selection.unmatched
    too_few = len(state.picks) < state.fewest and not state.only_new
    state.offered_budget = selection.enough_budget if too_few else None
    state.notices = shop_notices(state, ctx.deps)
    if too_few and state.picks and state.rounds >= SEARCHES:  # They are shown as a partial result.
        state.notices += caveats_of(state, state.picks)
        remember(state, state.picks)
    return " ".join([f"{len(selection.picks)} gifts fit.", *selection.advice])


def _choose(state: GiftState) -> Selection:
    """Select the gifts. Products with no picture are used only when the others are too few."""
    unwanted = {*map(identity, state.ruled_out)}
    if state.only_new:
        unwanted |= {identity(card.title) for card in state.seen if card.id in state.shown}
    offers = [
        offer
        for offer in state.offers
        if identity(offer.product.title) not in unwanted
        and not (state.only_new and offer.product.id in state.shown)
    ]
    rules = (state.sought, state.today, state.rates, state.terms, state.shown)
    widened = state.rounds > 1 or bool(state.like)
    pictured = select([o for o in offers if o.product.image_url], *rules, widened=widened)
    return pictured if len(pictured.picks) >= FEWEST else select(offers, *rules, widened=widened)


async def _look_all_up(state: GiftState, shops: Shops) -> None:
    """Replace what the searches found with what the shops list now."""
    for name, found in state.found.items():
        offers = (Offer(shop=name, product=product) for product in found.products)
        products = await asyncio.gather(*(current(shops, offer) for offer in offers))
        found.products = [product for product in products if product]


async def current(shops: Shops, pick: Offer) -> Product | None:
    return await _look_up(shops, pick.shop, pick.product.id, pick.product)


async def find_again(ctx: Context[GiftState], card: Seen) -> Product | None:
    """A card's product. A shop with no look-up is searched for an older card's title."""
    state, shop = ctx.state, ctx.deps.by_name.get(card.shop)
    known = [pick.product for pick in state.last_cards.picks] if state.last_cards else []
    if shop and not shop.lookup and all(product.id != card.id for product in known):
        query = Query(Profile(interests=[card.title]), [], state.today, state.rates)
        known, _ = await _ask(ctx.deps, card.shop, query)
    stored = next((product for product in known if product.id == card.id), None)
    return await _look_up(ctx.deps, card.shop, card.id, stored)


async def _look_up(shops: Shops, name: str, id: str, known: Product | None) -> Product | None:
    """The product as the shop lists it now, or as it was `known` if the shop can't say."""
    if (shop := shops.by_name.get(name)) is None:
        return None
    if shop.lookup:
        try:
            async with asyncio.timeout(shops.timeout):
                return await shop.lookup(id)
        except Exception:
            log.warning("The look-up in %s failed", name, exc_info=True)
    return known


def shop_notices(state: GiftState, shops: Shops) -> list[str]:
    """Why gifts may be missing: a doubt, a shop that failed, or prices in another currency."""
    notices = doubts.notice(state) + [
        f"{shop} {found.problem}, so gifts from there may be missing."
        for shop, found in state.found.items()
        if found.problem
    ]
    if len(state.picks) < state.fewest:  # The advice names the currency itself.
        return notices
    ours, priced_in = state.profile.currency, {offer.product.currency for offer in state.offers}
    return notices + [
        f"Gifts priced in {theirs} were left out, since I cannot compare them with {ours}."
        for theirs in sorted({*priced_in, *shops.currencies})
        if theirs != ours and not {theirs, ours} <= state.rates.keys()
    ]


def caveats_of(state: GiftState, picks: Sequence[Offer]) -> list[str]:
    """Where these picks fall short of what was asked."""
    query = Query(state.sought, state.terms, state.today, state.rates)
    notes = caveats([pick.product for pick in picks], query, state.shown)
    if state.like and state.unmatched:
        return [f"I have no other close match for “{state.like.title}”.", *notes]
    # With one interest, the notes on weak matches say as much.
    if state.unmatched and len(state.profile.interests) > 1:
        return [f"I found no good match for {quoted(state.unmatched)}.", *notes]
    return notes
