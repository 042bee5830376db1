"""`phasegate serve`: a workflow over HTTP and MCP, with its widget and operator's page."""

from datetime import timedelta
from typing import Annotated, Any

from typer import Option

from . import options as opt


def _tokens(variable: str, whose: str) -> Any:
    about = f"A bearer token for {whose}. Repeatable. The variable keeps it out of process lists."
    return Option(metavar="[NAME:]TOKEN", envvar=variable, show_envvar=True, help=about)


def _pairs(about: str, *flags: str) -> Any:
    return Option(*flags, metavar="NAME=VALUE", help=f"{about} Repeatable.")


def serve(
    workflow: opt.WorkflowArgument = None,
    host: Annotated[str, Option(help="Beyond loopback needs a token or --public.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    token: Annotated[list[str] | None, _tokens("PHASEGATE_TOKEN", "users")] = None,
    operator_token: Annotated[
        list[str] | None, _tokens("PHASEGATE_OPERATOR_TOKEN", "those who approve and signal")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name to answer to. Repeatable.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site that may call or frame it. Repeatable."),
    ] = None,
    max_message: Annotated[int, Option(help="The most characters in a message.")] = 10_000,
    max_queue: Annotated[int, Option(help="The most runs at work or queued.")] = 1_000,
    worker: Annotated[bool, Option(help="With Redis or PostgreSQL: also drive runs here.")] = True,
    catalog: opt.CatalogOption = None,
    shop_url: opt.ShopUrlOption = None,
    currency: opt.CurrencyOption = None,
    rate: opt.RateOption = None,
    option: opt.RunOptions = None,
    model: opt.ModelOption = None,
    base_url: opt.BaseUrlOption = None,
    api: opt.ApiOption = None,
    provider: opt.ProviderOption = None,
    store: opt.StoreOption = None,
    steps: opt.StepsOption = None,
    tokens: opt.TokensOption = None,
    cost: opt.CostOption = None,
    seconds: opt.SecondsOption = None,
    shop_name: opt.ShopNameOption = None,
    column: opt.ColumnOption = None,
    encoding: opt.EncodingOption = None,
    refresh: opt.RefreshOption = None,
    public: Annotated[
        bool, Option("--public", help="Let anonymous visitors in. Each sees only their own runs.")
    ] = False,
    visitor_limit: Annotated[
        int, Option(min=1, help="The most messages from one visitor in ten minutes.")
    ] = 20,
    address_limit: Annotated[
        int, Option(min=1, help="The same for all the visitors at one network address.")
    ] = 60,
    daily_cost: Annotated[
        float | None,
        Option(metavar="USD", help="The cap on the model's cost in a day. With --public, 10."),
    ] = None,
    price: Annotated[
        tuple[float, float] | None,
        Option(metavar="INPUT OUTPUT", help="For the cap: US dollars for a million tokens."),
    ] = None,
    retain: Annotated[
        float | None,
        Option(min=0, max=36500, metavar="DAYS", help="Delete runs that ended longer ago."),
    ] = None,
    colour: Annotated[
        list[str] | None,
        _pairs("The widget's accent, background, card or text colour.", "--colour", "--color"),
    ] = None,
    word: Annotated[list[str] | None, _pairs("A word of the widget, such as title.")] = None,
    link_param: Annotated[list[str] | None, _pairs("A parameter to add to buy links.")] = None,
) -> None:
    """Serve a workflow: HTTP API, widget, operator's page and MCP."""
    from ...models.prices import Price
    from ..loading import gift_options, load_budget, pairs
    from ..web.launch import prepare
    from ..web.look import Look
    from ..web.server import admission, run_server
    from ..web.shop.settings import Site

    access = admission(host, token or [], operator_token or [], allow_host or [], public)
    site = Site(
        public=public,
        visitor_limit=visitor_limit,
        address_limit=address_limit,
        daily_cost=daily_cost,
        price=Price.given(price) if price else None,
        retain=None if retain is None else timedelta(days=retain),
        link_params=pairs(link_param, "--link-param"),
        look=Look(pairs(colour, "--colour"), pairs(word, "--word")),
    )
    options = pairs(option, "--option") | gift_options(
        catalog,
        shop_url,
        currency,
        rate,
        shop_name=shop_name,
        column=column,
        encoding=encoding,
        refresh=refresh,
    )
    launch = prepare(workflow, (model, base_url, api, provider), options)
    limits = {"origins": allow_origin or (), "max_message": max_message, "max_queue": max_queue}
    budget = load_budget(steps, tokens, cost, seconds)
    run_server(
        launch, host, port, store, worker, access | limits | {"budget": budget, "site": site}
    )
