"""`phasegate mcp`: the workflow as one MCP tool, on standard input and output."""

from . import options as opt


def mcp(
    workflow: opt.WorkflowArgument = None,
    catalog: opt.CatalogOption = None,
    shop_url: opt.ShopUrlOption = None,
    currency: opt.CurrencyOption = None,
    rate: opt.RateOption = None,
    shop_name: opt.ShopNameOption = None,
    column: opt.ColumnOption = None,
    encoding: opt.EncodingOption = None,
    refresh: opt.RefreshOption = None,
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
    """Offer a workflow to a chat host as one MCP tool, on stdio."""
    import asyncio

    from ...fsm import Controller
    from ..loading import gift_options, load_budget, opened_store, pairs
    from ..terminal.logs import log_to_terminal
    from ..web.launch import prepare
    from ..web.mcp_server import build_server
    from ..web.service import Service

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
    budget = load_budget(steps, tokens, cost, seconds)

    async def main() -> None:
        async with (
            opened_store(store) as journals,
            Controller(launch.workflow, model=launch.model, store=journals) as controller,
            (service := Service(controller, launch.options, budget=budget)).sweeping(),
        ):
            await build_server(service, launch.image_origins).run_stdio_async()

    log_to_terminal()  # On standard error, which hosts keep as the server's log.
    asyncio.run(main())
