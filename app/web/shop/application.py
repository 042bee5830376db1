"""The app that `phasegate serve` runs: the service, the script for the shop's pages, and totals."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from ....fsm import Controller
from .. import pages
from ..access import Access, Anyone, Identify, as_operator
from ..api import Body
from ..application import add_page, build_app
from .cards import cards_of
from .service import ShopService
from .settings import Site
from .totals import Clicked, DayTotals
from .visitors import PublicAccess

router = APIRouter()


def shop_app(
    controller: Controller,
    site: Site,
    *,
    user: Identify | None = None,
    operator: Identify | None = None,
    options: Mapping[str, Any] | None = None,
    hosts: Sequence[str] | None = None,
    origins: Sequence[str] = (),
    image_origins: Sequence[str] = (),
    **limits: Any,
) -> FastAPI:
    """As `create_app`, with the owner's settings."""
    service = ShopService(controller, dict(options or {}), site=site, **limits)
    access = (PublicAccess if site.public else Access)(user, operator)
    features = {"public": site.public, "clicks": service.totals is not None}
    app = build_app(service, access, hosts, origins, image_origins, features)
    app.include_router(router)
    add_page(app, "/totals", pages.totals_page(service), "'none'")
    script = pages.embed_script(service, origins)

    async def embed(_: Request) -> Response:
        # The header lets a page load it that admits only resources which opt in.
        headers = {"Cross-Origin-Resource-Policy": "cross-origin"}
        return Response(script, media_type="text/javascript", headers=headers)

    app.add_route("/embed.js", embed)
    return app


async def _shop(request: Request) -> ShopService:
    service: ShopService = request.app.state.service
    return service


Shop = Annotated[ShopService, Depends(_shop)]


class Click(Body):
    """The card whose link was opened."""

    card: str


class Report(BaseModel):
    """The owner's totals."""

    cap: float | None = Field(description="The daily cap on cost, in US dollars.")
    days: list[DayTotals] = Field(description="Today (UTC) first.")


@router.post("/runs/{id}/clicks", status_code=204)
async def click(id: str, body: Click, service: Shop, caller: Anyone) -> None:
    """Count a click. Each card of a run counts once a day."""
    run = await service.get(caller, id)
    if body.card not in [card["id"] for card in cards_of(run.view, service.presenter)]:
        raise ValueError("The run has no such card.")
    if service.totals:
        service.totals.note(Clicked(run=id, card=body.card))


@router.get("/operator/totals", dependencies=[Depends(as_operator)], tags=["operator"])
async def totals(service: Shop, days: Annotated[int, Query(ge=1, le=366)] = 30) -> Report:
    if not service.totals:
        raise HTTPException(404, "Totals are kept only with --public or --daily-cost.")
    cap = None if service.site.cap == math.inf else service.site.cap
    return Report(cap=cap, days=await service.totals.of_last(days))
