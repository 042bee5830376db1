"""`phasegate serve`: a workflow over HTTP and MCP, with its widget and operator's page."""

from typing import Annotated, Any

from typer import Option

from . import options as opt


def _tokens(variable: str, whose: str) -> Any:
    about = f"A bearer token for {whose}. Repeatable. The variable keeps it out of process lists."
    return Option(metavar="[NAME:]TOKEN", envvar=variable, show_envvar=True, help=about)


def serve(
    workflow: opt.WorkflowArgument = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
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
) -> None:
    """Serve a workflow: HTTP API, widget, operator's page and MCP."""
    from ..loading import gift_options, load_budget, pairs
    from ..web.launch import prepare
    from ..web.server import admission, run_server

    access = admission(host, token or [], operator_token or [], allow_host or [])
    options = pairs(option, "--option") | gift_options(catalog, shop_url, currency, rate)
    launch = prepare(workflow, (model, base_url, api, provider), options)
    limits = {"origins": allow_origin or (), "max_message": max_message, "max_queue": max_queue}
    budget = load_budget(steps, tokens, cost, seconds)
    run_server(launch, host, port, store, worker, access | limits | {"budget": budget})
