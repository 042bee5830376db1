"""The cards in a run's view, in the form that `Presenter.shows_cards` promises."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode

from ...presenter import Presenter
from ..views import Frame, RunView


def cards_of(view: RunView, presenter: Presenter) -> list[dict[str, Any]]:
    shown = (view.output or view.partial) if presenter.shows_cards else None
    return list(shown["gifts"]) if shown else []


def with_link_params(run: Frame, presenter: Presenter, params: Mapping[str, str]) -> Frame:
    """The view with the shop's tracking parameters on each link. The journal keeps it plain."""
    if not (params and (cards := cards_of(run.view, presenter))):
        return run
    gifts = [{**card, "purchaseUrl": tracked(card["purchaseUrl"], params)} for card in cards]
    field = "output" if run.view.output else "partial"
    return run.changed(**{field: {**getattr(run.view, field), "gifts": gifts}})


def tracked(url: str, params: Mapping[str, str]) -> str:
    """These parameters replace any of the same name. The rest of the link stays byte for byte."""
    url, mark, fragment = url.partition("#")
    page, _, query = url.partition("?")
    others = [p for p in query.split("&") if p and unquote_plus(p.partition("=")[0]) not in params]
    return f"{page}?{'&'.join([*others, urlencode(params, quote_via=quote)])}{mark}{fragment}"
